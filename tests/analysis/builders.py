"""Recorded jobs made in memory, for what two cores cannot show.

make_run(Phase(600, 1), Phase(200, 12.6), cpus=16)    serial, then parallel
make_run(nodes=[make_node(Phase(60, 8), cpus=8), Node("n2", 8)])    one node unobserved
"""

from dataclasses import dataclass, replace

import numpy as np

from hpcprof.analysis.array import digest_task, summarize_array
from hpcprof.analysis.thresholds import thresholds_from
from hpcprof.collect.model import Affinity, Job, Node, Process, Request, Run, Samples
from hpcprof.units import MIB


@dataclass(frozen=True)
class Phase:
    """A stretch of a job in which nothing changes."""

    seconds: float
    cores: float
    waiting: float = 0.0  # threads ready to run, with no CPU
    blocked: float = 0.0  # threads waiting for a disk
    kernel: float = 0.02  # share of the CPU time
    read_rate: float = 0.0
    memory: float = 200 * MIB
    gpu: float = np.nan
    spinning: float = np.nan  # of the cores
    sleeping: float = np.nan  # workers that wait for anything but a disk


def make_samples(phases, cpus, interval=1.0):
    ends = np.cumsum([phase.seconds for phase in phases])
    seconds = np.append(np.arange(0, ends[-1] - 1e-9, interval), ends[-1])
    index = np.searchsorted(ends, seconds - 1e-9)

    def gauge(value):
        values = np.array([value(phase) for phase in phases], dtype=float)[index]
        values[0] *= 0
        return values

    def counter(rate):
        totals = np.cumsum([rate(phase) * phase.seconds for phase in phases])
        return np.interp(seconds, [0, *ends], [0, *totals])

    cpu = counter(lambda p: p.cores)
    cores = np.append(0, np.diff(cpu) / np.diff(seconds))
    per_cpu = [counter(lambda p, n=n: np.clip(p.cores - n, 0, 1)) for n in range(cpus)]
    return Samples(
        seconds=seconds,
        cpu_seconds=cpu,
        system_seconds=counter(lambda p: p.cores * p.kernel),
        wait_seconds=counter(lambda p: p.waiting),
        read_bytes=counter(lambda p: p.read_rate),
        write_bytes=counter(lambda p: 0),
        spinning_seconds=counter(lambda p: p.spinning),
        waiting_seconds=counter(lambda p: p.sleeping),
        per_cpu_seconds=np.column_stack(per_cpu),
        cores_min=cores,
        cores_max=cores,
        memory_bytes=gauge(lambda p: p.memory),
        processes=gauge(lambda p: 1),
        threads=gauge(lambda p: max(1, np.ceil(p.cores + p.waiting + p.blocked))),
        running_threads=gauge(lambda p: p.cores + p.waiting),
        blocked_threads=gauge(lambda p: p.blocked),
        gpu_busy=gauge(lambda p: p.gpu),
        gpu_memory_bytes=gauge(lambda p: p.gpu * 8192 * MIB),
    )


def make_process(pid, cpu_seconds, end, *, start=0.0, threads=1, on=None, **fields):
    """A Python process whose threads share its CPU time evenly. ``on`` is its affinity."""
    defaults = {
        "node": "n1",
        "parent_pid": 1,
        "name": "python",
        "command": "python train.py",
        "max_threads": threads,
        "thread_cpu_seconds": (cpu_seconds / threads,) * threads,
        "affinity": (Affinity(start, tuple(on)),) if on else (),
    }
    times = {"start_seconds": start, "end_seconds": end, "cpu_seconds": cpu_seconds}
    return Process(pid=pid, **times, **defaults | fields)


def make_node(*phases, cpus, name="n1", usable=None, interval=1.0, processes=(), **fields):
    usable = usable or cpus
    defaults = {
        "cpu_ids": tuple(range(usable)),
        "machine_cpus": max(usable, 64),
        "peak_memory_bytes": int(max(phase.memory for phase in phases)),
        "processes": tuple(replace(process, node=name) for process in processes),
    }
    return Node(name, cpus, make_samples(phases, usable, interval), **defaults | fields)


def make_array(job_id, runs):
    limits = thresholds_from(None)
    return summarize_array(job_id, [digest_task(run, limits) for run in runs], limits)


def make_run(*phases, nodes=None, job=None, request=None, sources=None, **node_fields):
    """A completed batch job. ``job`` and ``request`` are dicts of the fields to change."""
    nodes = tuple(nodes or [make_node(*phases, **node_fields)])
    ends = [float(node.samples.seconds[-1]) for node in nodes if node.samples]
    cpus = sum(node.allocated_cpus for node in nodes)
    job_defaults = {
        "id": "4812",
        "slurm_job_id": "4812",
        "name": "train.py",
        "state": "COMPLETED",
        "exit_code": 0,
        "elapsed_seconds": max(ends, default=None),
        "command": ("python", "train.py"),
        "batch": True,
    }
    asked = {"cpus": cpus, "cpus_per_task": cpus // len(nodes), "tasks": len(nodes)}
    asked |= request or {}
    if per_node := asked.get("memory_per_node_bytes"):
        asked["memory_bytes"] = per_node * len(nodes)
    if per_cpu := asked.get("memory_per_cpu_bytes"):
        asked["memory_bytes"] = per_cpu * cpus
    return Run(
        job=Job(**job_defaults | (job or {})),
        request=Request(**asked),
        nodes=nodes,
        sources=sources or {},
        interval_seconds=1.0,
    )
