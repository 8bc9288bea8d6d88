"""Made-up run folders of any size, in the documented format. The same seed gives the same files.

python -m benchmarks.synthetic week /tmp/results
"""

from __future__ import annotations

import argparse
import json
import zipfile
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcprof import __version__, rundir
from hpcprof.units import GIB

SCRIPT = "/home/user/project/train.py"
SOURCE = '''\
"""Fit a solubility model to a library of molecules."""

import numpy as np

from chem import featurize, fit_epoch, read_library


def prepare(path):
    molecules = read_library(path)
    features = [featurize(m) for m in molecules]
    return np.stack(features)


def train(features, epochs):
    weights = np.zeros(features.shape[1])
    for epoch in range(epochs):
        gram = features.T @ features
        weights = fit_epoch(gram, weights, rate=0.1 / (1 + epoch))
        np.save(f"checkpoint-{epoch}.npy", weights)
    return weights


features = prepare("library.sdf")
weights = train(features, epochs=12)
'''
STARTED_AT = 1_767_600_000.0


@dataclass(frozen=True)
class Phase:
    """A stretch of the job, spent on one line."""

    weight: float  # its length, relative to the other phases
    stack: tuple[tuple[str, int], ...]  # function and line, outermost first
    parallel: bool
    busy: float  # of each CPU that it uses
    memory: float  # share of the job's peak reached by its end


def _phases(read: float, featurize: float, epoch: float, save: float) -> tuple[Phase, ...]:
    prepare, train = ("<module>", 23), ("<module>", 24)
    epochs = 12 * (
        Phase(0.3 * epoch, (train, ("train", 17)), True, 0.99, 1.0),
        Phase(0.7 * epoch, (train, ("train", 18)), True, 0.93, 0.9),
        Phase(save, (train, ("train", 19)), False, 0.4, 0.85),
    )
    return (
        Phase(read, (prepare, ("prepare", 9)), False, 0.6, 0.3),
        Phase(featurize, (prepare, ("prepare", 10)), False, 1.0, 0.7),
        *epochs,
    )


@dataclass(frozen=True)
class Job:
    id: str = "4812"
    name: str = "train.py"
    phases: tuple[Phase, ...] = _phases(read=0.3, featurize=0.7, epoch=8, save=0.1)
    seconds: float = 2520.0
    nodes: int = 1
    cpus: int = 16  # on each node, as are the memory figures
    peak_memory: int = 26 * GIB
    requested_memory: int = 32 * GIB
    time_limit: float = 3600.0
    gpus: int = 0
    state: str = "COMPLETED"
    exit_code: int = 0
    array_tasks: int | None = None
    # Rows are this many times closer together than the logger writes them by default.
    row_density: float = 1.0
    seed: int = 1


HEALTHY = Job()
WASTEFUL = Job(
    phases=_phases(read=4, featurize=70, epoch=2, save=0.15),
    peak_memory=11 * GIB,
    requested_memory=64 * GIB,
    time_limit=12 * 3600,
)
WEEK = Job(
    phases=_phases(read=2, featurize=14, epoch=6.5, save=0.5),
    seconds=7 * 86400,
    cpus=128,
    peak_memory=410 * GIB,
    requested_memory=500 * GIB,
    time_limit=8 * 86400,
)
WIDE = Job(seconds=4 * 3600, nodes=64, cpus=32, time_limit=5 * 3600)
TASK = replace(WASTEFUL, seconds=600, cpus=4, peak_memory=3 * GIB, requested_memory=16 * GIB)


def write_job(results: Path, job: Job) -> Path:
    """Write one run folder under ``results`` and return it."""
    folder = results / job.id
    random = np.random.default_rng(job.seed)
    names = [f"cn{index + 1:03}" for index in range(job.nodes)]
    for rank, name in enumerate(names):
        node = folder / rundir.NODES / name
        node.mkdir(parents=True, exist_ok=True)
        log = _cpu_log(job, random, speed=0.55 if rank % 23 == 11 else 1.0)
        _write_csv(node / rundir.CPU_LOG, log)
        _write_json(node / rundir.NODE_STATE, _node_state(job, rank, log))
    _write_json(folder / rundir.MANIFEST, _manifest(job, names))
    end = {"state": job.state, "exit_code": job.exit_code, "signal": None}
    _write_json(folder / rundir.END, {**end, "elapsed_seconds": job.seconds})
    with zipfile.ZipFile(folder / rundir.SOURCES, "w") as archive:
        archive.writestr(zipfile.ZipInfo("index.json"), json.dumps({SCRIPT: "0.py"}))
        archive.writestr(zipfile.ZipInfo("0.py"), SOURCE)
    return folder


def write_array(results: Path, tasks: int, task: Job = TASK, array_id: str = "5000") -> list[Path]:
    """Tasks of uneven length, with a few stragglers and a few failures."""
    random = np.random.default_rng(task.seed)
    folders = []
    for index in range(tasks):
        failed, straggler = index % 97 == 13, index % 211 == 7
        length = random.lognormal(0, 0.15) * (0.1 if failed else 4 if straggler else 1)
        job = replace(
            task,
            id=f"{array_id}_{index}",
            phases=_phases(read=4, featurize=random.uniform(20, 90), epoch=2, save=0.15),
            seconds=round(task.seconds * length, 1),
            peak_memory=int(task.peak_memory * random.uniform(0.7, 1.2)),
            state="FAILED" if failed else "COMPLETED",
            exit_code=int(failed),
            array_tasks=tasks,
            seed=task.seed + index,
        )
        folders.append(write_job(results, job))
    return folders


def _row_times(job: Job) -> np.ndarray:
    times = [0.0]
    while times[-1] < job.seconds:
        times.append(times[-1] + max(1.0, times[-1] / 1200) / job.row_density)
    times[-1] = job.seconds
    return np.unique(np.round(times, 3))


def _phase_edges(job: Job) -> np.ndarray:
    ends = np.cumsum([0.0, *(phase.weight for phase in job.phases)])
    return ends / ends[-1] * job.seconds


def _overlap(edges: np.ndarray, phase_edges: np.ndarray) -> np.ndarray:
    """Seconds that each interval between ``edges`` (a row) spends in each phase (a column)."""
    starts = np.maximum(edges[:-1, None], phase_edges[None, :-1])
    return np.maximum(0, np.minimum(edges[1:, None], phase_edges[None, 1:]) - starts)


def _cpu_log(job: Job, random: np.random.Generator, speed: float) -> dict[str, np.ndarray]:
    times, phase_edges = _row_times(job), _phase_edges(job)
    overlap, widths = _overlap(times, phase_edges), np.diff(times)
    busy = np.zeros((len(job.phases), job.cpus))
    for row, phase in zip(busy, job.phases, strict=True):
        row[: job.cpus if phase.parallel else 1] = phase.busy * (speed if phase.parallel else 1)
    busy *= random.uniform(0.94, 1, job.cpus)
    per_cpu = (overlap @ busy) * random.uniform(0.96, 1, (len(widths), job.cpus))
    cpu = per_cpu.sum(axis=1)
    cores, phase_cores = cpu / widths, np.where(overlap > 0, busy.sum(axis=1), np.nan)
    levels = [0.01, *(phase.memory for phase in job.phases)]
    memory = np.interp(times[1:], phase_edges, levels) * job.peak_memory
    in_parallel = overlap @ [phase.parallel for phase in job.phases] / widths
    unknown, ones = np.full(len(widths), np.nan), np.ones(len(widths))
    return {
        "seconds": times[1:],
        "cpu_seconds": cpu.cumsum(),
        "system_seconds": cpu.cumsum() * 0.02,
        "wait_seconds": cpu.cumsum() * 0.002,
        "read_bytes": np.minimum(1, times[1:] / phase_edges[1]) * job.peak_memory // 8,
        "write_bytes": times[1:] // 1 * 4096,
        "cores_min": np.minimum(cores, np.nanmin(phase_cores, axis=1)),
        "cores_max": np.maximum(cores, np.nanmax(phase_cores, axis=1)),
        "memory_bytes": memory // 1,
        "processes": ones,
        "threads": ones * job.cpus,
        "running_threads": cores,
        "blocked_threads": ones * 0,
        "gpu_busy": in_parallel * random.uniform(0.8, 0.95, len(widths)) if job.gpus else unknown,
        "gpu_memory_bytes": memory // 2 if job.gpus else unknown,
        **{f"cpu{index}_seconds": column for index, column in enumerate(per_cpu.cumsum(axis=0).T)},
    }


def _node_state(job: Job, rank: int, log: dict[str, np.ndarray]) -> dict:
    last = {name: None if np.isnan(column[-1]) else column[-1] for name, column in log.items()}
    peak = int(log["memory_bytes"].max())
    running = last["cpu_seconds"] / job.seconds
    per_thread = sorted((last[f"cpu{cpu}_seconds"] for cpu in range(job.cpus)), reverse=True)
    process = {
        "pid": 21000 + rank,
        "parent_pid": 20999,
        "name": "python",
        "command": "python train.py",
        "start_seconds": 0.0,
        "end_seconds": job.seconds,
        "exited": True,
        "forked": False,
        "step": "0" if job.nodes > 1 else None,
        "rank": rank if job.nodes > 1 else None,
        "mpi": True if job.nodes > 1 else None,
        **{name: last[name] for name in ("cpu_seconds", "system_seconds", "wait_seconds")},
        **{name: int(last[name]) for name in ("read_bytes", "write_bytes")},
        "peak_rss_bytes": peak,
        "max_threads": job.cpus,
        "running_threads": running,
        "sleeping_threads": job.cpus - running,
        "blocked_threads": 0.0,
        "thread_cpu_seconds": per_thread[:32],
        "voluntary_switches": int(job.seconds * 3),
        "affinity": [[0.0, f"0-{job.cpus - 1}"]],
        "variables": {"OMP_NUM_THREADS": str(job.cpus)},
    }
    gpus = [
        {
            "index": index,
            "name": "NVIDIA A100",
            "memory_total_bytes": 40 * GIB,
            "busy_mean": np.average(log["gpu_busy"], weights=np.diff(log["seconds"], prepend=0)),
            "memory_peak_bytes": peak // 2 // job.gpus,
        }
        for index in range(job.gpus)
    ]
    return {
        "written_at": STARTED_AT + job.seconds,
        "complete": True,
        "latest": last,
        "machine_cpus": max(job.cpus, 128),
        "cpu_ids": list(range(job.cpus)),
        "smt_siblings": [],
        "peak_memory_bytes": peak,
        "oom_kills": 0,
        "cgroup": None,
        "gpus": gpus,
        "processes": [process],
        "omitted_processes": 0,
        "logger_cpu_seconds": job.seconds * 0.002,
        "notes": [],
    }


def _manifest(job: Job, nodes: list[str]) -> dict:
    array_id, _, task = job.id.partition("_")
    return {
        "format_version": rundir.FORMAT_VERSION,
        "hpcprof_version": __version__,
        "job": {
            "id": job.id,
            "name": job.name,
            "started_at": STARTED_AT,
            "command": ["python", "train.py"],
            "workdir": str(Path(SCRIPT).parent),
            "user": "user",
            "slurm_job_id": str(int(array_id) + int(task) + 1) if task else job.id,
            "batch": True,
            "cluster": "cluster",
            "account": "chemistry",
            "partition": "compute",
            "array_job_id": array_id if task else None,
            "array_task_id": int(task) if task else None,
            "array_task_count": job.array_tasks,
            "attempt": 1,
        },
        "request": {
            "cpus": job.cpus * job.nodes,
            "cpus_per_task": job.cpus,
            "tasks": job.nodes,
            "memory_per_node_bytes": job.requested_memory,
            "memory_per_cpu_bytes": None,
            "time_limit_seconds": job.time_limit,
            "gpus": job.gpus or None,
        },
        "nodes": [{"name": name, "allocated_cpus": job.cpus} for name in nodes],
        "recording": {"profiler": "auto", "interval_seconds": 1 / job.row_density},
    }


def _write_json(path: Path, content: dict) -> None:
    path.write_text(json.dumps(content))


def _write_csv(path: Path, log: dict[str, np.ndarray]) -> None:
    whole = ("processes", "threads")
    layout = ",".join("%.0f" if name in whole or "bytes" in name else "%.3f" for name in log)
    rows = (layout % tuple(row) for row in np.column_stack(list(log.values())).tolist())
    path.write_text(",".join(log) + "\n" + "\n".join(rows).replace("nan", "") + "\n")


def write_example(kind: str, results: Path, scale: float = 1.0) -> Path:
    """One of KINDS, with ``scale`` times the usual data. Returns the folder of its first job."""
    if kind == "array":
        return write_array(results, round(1000 * scale))[0]
    if kind == "wide":
        return write_job(results, replace(WIDE, nodes=round(WIDE.nodes * scale)))
    job = {"healthy": HEALTHY, "wasteful": WASTEFUL, "week": WEEK}[kind]
    return write_job(results, replace(job, row_density=scale))


KINDS = {
    "healthy": "42 minutes on 16 CPUs, well used",
    "wasteful": "the same, mostly on one core",
    "week": "7 days on 128 CPUs",
    "wide": "4 hours on 64 nodes of 32 CPUs",
    "array": "1,000 tasks of about 10 minutes",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("kind", choices=KINDS, help="; ".join(map(": ".join, KINDS.items())))
    parser.add_argument("results", type=Path, help="the results folder to write into")
    parser.add_argument("--scale", type=float, default=1.0, help="times the usual amount of data")
    options = parser.parse_args()
    print(write_example(options.kind, options.results, options.scale))


if __name__ == "__main__":
    main()
