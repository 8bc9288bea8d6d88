"""Reads a run folder into a Run."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from pathlib import Path

from hpcprof import rundir
from hpcprof.collect.files import Fields, read_json
from hpcprof.collect.model import Job, Node, Request, Run
from hpcprof.collect.node import read_node
from hpcprof.collect.profile import read_profile
from hpcprof.collect.sources import read_sources
from hpcprof.collect.steps import less_blind_nodes
from hpcprof.errors import HpcprofError
from hpcprof.units import MIB, format_duration

# A logger writes every 5 s, and NFS may show a login node what it wrote a minute ago.
_SILENT_FOR_DEAD_SECONDS = 90.0
_MOST_CPUS_ON_A_NODE = 65_535  # as in Slurm


def read_manifest(folder: Path) -> Fields:
    manifest = Fields(read_json(folder, rundir.MANIFEST, limit=16 * MIB))
    version = manifest.integer("format_version")
    if version is None:
        raise HpcprofError(
            f"{folder} is not a run folder: it has no {rundir.MANIFEST} of hpcprof's. "
            "If the job ran, its standard error says why nothing was recorded."
        )
    if version > rundir.FORMAT_VERSION:
        raise HpcprofError(
            f"{folder} was recorded by a newer hpcprof (format {version}; this one reads up to "
            f"{rundir.FORMAT_VERSION}). Upgrade hpcprof to open it."
        )
    return manifest


def read_run(folder: Path) -> Run:
    manifest = read_manifest(folder)
    notes: list[str] = []
    # Read first: once it exists, so does everything that was written before it.
    end = _read_end(folder, notes)
    read = [
        read_node(folder, name, cpus, notes)
        for entry in manifest.children("nodes")
        if (name := entry.text("name")) and (cpus := entry.integer("allocated_cpus"))
        if cpus <= _MOST_CPUS_ON_A_NODE
    ]
    if not read:
        raise HpcprofError(f"{folder / rundir.MANIFEST} is damaged: it lists no nodes.")
    nodes, head = tuple(node for node, _ in read), read[0][1]
    job = _job(manifest.child("job"), end, head, nodes)
    notes += _notes_on_gaps(job, end, nodes)
    nodes = less_blind_nodes(job, read, notes)
    if suspended := head.number("suspended_seconds"):
        notes.append(
            f"The job was suspended for {format_duration(suspended)}. As in Slurm's accounts, that "
            "is not part of its elapsed time; a traced line's time does include it."
        )
    if (components := manifest.child("job").integer("components") or 1) > 1:
        notes.append(
            f"This is a heterogeneous job, and only the first of its {components} components "
            "was recorded. The figures and the advice are for that one alone."
        )
    try:
        sources = read_sources(folder)
    except HpcprofError as error:
        sources = {}
        notes.append(f"The source lines cannot be shown: {error}")
    recording = manifest.child("recording")
    return Run(
        job=job,
        request=_request(manifest.child("request"), head, nodes),
        nodes=nodes,
        profile=read_profile(folder, [node.name for node in nodes]),
        sources=sources,
        profiler=recording.text("profiler"),
        interval_seconds=recording.number("interval_seconds"),
        path=folder,
        notes=tuple(dict.fromkeys(notes)),
    )


def _read_end(folder: Path, notes: list[str]) -> Fields:
    try:
        return Fields(read_json(folder, rundir.END, limit=MIB))
    except HpcprofError as error:
        notes.append(f"How the job ended is unknown: {error}")
        return Fields(None)


def _job(fields: Fields, end: Fields, head: Fields, nodes: Sequence[Node]) -> Job:
    elapsed = end.number("elapsed_seconds")
    if elapsed is None:
        elapsed = max((float(n.samples.seconds[-1]) for n in nodes if n.samples), default=None)
    return Job(
        id=fields.text("id"),
        name=fields.text("name"),
        state=end.text("state") or _state_without_end(head, fields.number("started_at")),
        exit_code=end.integer("exit_code"),
        signal=end.integer("signal"),
        elapsed_seconds=elapsed,
        started_at=fields.number("started_at"),
        command=fields.texts("command"),
        workdir=fields.text("workdir"),
        user=fields.text("user"),
        slurm_job_id=fields.text("slurm_job_id"),
        batch=bool(fields.flag("batch")),
        cluster=fields.text("cluster"),
        account=fields.text("account"),
        partition=fields.text("partition"),
        array_job_id=fields.text("array_job_id"),
        array_task_id=fields.integer("array_task_id"),
        array_task_count=fields.integer("array_task_count"),
        attempt=fields.integer("attempt") or 1,
    )


def _state_without_end(head: Fields, started_at: float | None) -> str:
    if _logger_is_alive(head.child("logger"), head.number("written_at") or started_at or 0.0):
        return "RUNNING"
    # Slurm's KILL follows its TERM, or the kernel's out-of-memory killer took the whole job.
    return head.text("ending") or ("OUT_OF_MEMORY" if head.integer("oom_kills") else "INTERRUPTED")


def _logger_is_alive(logger: Fields, written_at: float) -> bool:
    pid, started_at = logger.integer("pid"), logger.number("started_at")
    if pid and pid < 2**31 and started_at and logger.text("host") == os.uname().nodename:
        import psutil

        try:
            process = psutil.Process(pid)
            is_same = abs(process.create_time() - started_at) < 60
            return is_same and process.status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.Error:
            pass
    return time.time() - written_at < _SILENT_FOR_DEAD_SECONDS


def _request(fields: Fields, head: Fields, nodes: Sequence[Node]) -> Request:
    per_node = fields.integer("memory_per_node_bytes")
    per_cpu = fields.integer("memory_per_cpu_bytes")
    total = None
    if per_node:
        total = per_node * len(nodes)
    elif per_cpu:
        total = per_cpu * sum(node.allocated_cpus for node in nodes)
    # What the job learnt from Slurm beats what its script asked for.
    limit = head if "time_limit_seconds" in head.raw else fields
    return Request(
        cpus=fields.integer("cpus"),
        cpus_per_task=fields.integer("cpus_per_task"),
        tasks=fields.integer("tasks"),
        memory_bytes=total,
        memory_per_node_bytes=per_node,
        memory_per_cpu_bytes=per_cpu,
        time_limit_seconds=limit.number("time_limit_seconds"),
        gpus=fields.integer("gpus"),
    )


def _notes_on_gaps(job: Job, end: Fields, nodes: Sequence[Node]) -> list[str]:
    notes = []
    if (problem := end.text("peer_problem")) and not all(node.samples for node in nodes):
        notes.append(f"The loggers on the other nodes failed: {problem}")
    if job.attempt > 1:
        notes.append(
            f"Slurm requeued this job. This is attempt {job.attempt}; "
            "each earlier one has its own run folder."
        )
    for node in nodes:
        if node.samples and not node.complete and end.raw and job.elapsed_seconds:
            recorded = float(node.samples.seconds[-1])
            if job.elapsed_seconds - recorded > 0.05 * job.elapsed_seconds:
                notes.append(
                    f"The record of node {node.name} stops after {format_duration(recorded)} of "
                    f"the job's {format_duration(job.elapsed_seconds)}; "
                    "its figures cover that part."
                )
    return notes
