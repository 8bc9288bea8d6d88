"""Reads a run folder into a Run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcprof.collect import ending
from hpcprof.collect.files import Fields, read_json
from hpcprof.collect.model import Job, Node, Request, Run
from hpcprof.collect.node import read_node
from hpcprof.collect.profile import read_profile
from hpcprof.collect.sources import read_sources
from hpcprof.collect.steps import less_blind_nodes
from hpcprof.errors import HpcprofError
from hpcprof.masking import masked_text, masked_words
from hpcprof.record import layout
from hpcprof.record.profilers import profiler_named
from hpcprof.slurm.accounts import Account, Accounts
from hpcprof.units import MIB, format_duration

_MOST_CPUS_ON_A_NODE = 65_535  # as in Slurm


def read_manifest(folder: Path) -> Fields:
    manifest = Fields(read_json(folder, layout.MANIFEST, limit=16 * MIB))
    version = manifest.integer("format_version")
    if version is None:
        raise HpcprofError(
            f"{folder} is not a run folder: it has no {layout.MANIFEST} of hpcprof's. "
            "If the job ran, its standard error says why nothing was recorded."
        )
    if version > layout.FORMAT_VERSION:
        raise HpcprofError(
            f"{folder} was recorded by a newer hpcprof (format {version}; this one reads up to "
            f"{layout.FORMAT_VERSION}). Upgrade hpcprof to open it."
        )
    return manifest


def read_run(folder: Path, accounts: Accounts | None = None) -> Run:
    """With ``accounts``, Slurm is asked how the job ended and what it was charged."""
    manifest = read_manifest(folder)
    notes: list[str] = []
    # Read first: once it exists, so does everything that was written before it.
    end = _read_end(folder, notes)
    read = [
        read_node(folder, name, cpus, entry, notes)
        for entry in manifest.children("nodes")
        if (name := entry.text("name")) and (cpus := entry.integer("allocated_cpus"))
        if cpus <= _MOST_CPUS_ON_A_NODE
    ]
    if not read:
        raise HpcprofError(f"{folder / layout.MANIFEST} is damaged: it lists no nodes.")
    nodes, head = tuple(node for node, _ in read), read[0][1]
    job = ending.with_ending(_job(manifest.child("job")), end, head, nodes)
    if account := accounts and ending.find_account(job, end, head, accounts):
        job = ending.as_slurm_says(job, end, account, notes)
        nodes = _as_charged(nodes, account)
    notes += ending.notes_on_gaps(job, end, nodes)
    began = [state.number("watched_from_seconds") or 0.0 for _, state in read]
    nodes, unseen_step_seconds = less_blind_nodes(job, nodes, began, notes)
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
        profiler_file=_profiler_file(folder, recording.text("profiler")),
        unseen_step_seconds=unseen_step_seconds,
        notes=tuple(dict.fromkeys(notes)),
    )


def _profiler_file(folder: Path, profiler: str | None) -> Path | None:
    name = profiler_named(profiler).own_file
    return min(folder.glob(f"{layout.NODES}/*/{name}"), default=None) if name else None


def _read_end(folder: Path, notes: list[str]) -> Fields:
    try:
        return Fields(read_json(folder, layout.END, limit=MIB))
    except HpcprofError as error:
        notes.append(f"How the job ended is unknown: {error}")
        return Fields(None)


def _job(fields: Fields) -> Job:
    return Job(
        id=fields.text("id"),
        name=(name := fields.text("name")) and masked_text(name),
        started_at=fields.number("started_at"),
        command=tuple(masked_words(fields.texts("command"))),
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


def _as_charged(nodes: tuple[Node, ...], account: Account) -> tuple[Node, ...]:
    """For a job that could not ask the controller, or a record from before jobs did."""
    recorded = sum(node.allocated_cpus for node in nodes)
    threads_a_core, rest = divmod(account.cpus or recorded, recorded)
    if threads_a_core > 1 and not rest:
        nodes = tuple(replace(n, allocated_cpus=n.allocated_cpus * threads_a_core) for n in nodes)
    each = account.memory_bytes // len(nodes) if account.memory_bytes else None
    return tuple(replace(node, memory_bytes=node.memory_bytes or each) for node in nodes)


def _request(fields: Fields, head: Fields, nodes: Sequence[Node]) -> Request:
    per_node = fields.integer("memory_per_node_bytes")
    per_cpu = fields.integer("memory_per_cpu_bytes")
    memory = [
        per_node or (per_cpu or 0) * (node.offered_cpus or 0) or node.memory_bytes or 0
        for node in nodes
    ]
    # What the job learnt from Slurm beats what its script asked for.
    limit = head if "time_limit_seconds" in head.raw else fields
    return Request(
        cpus=fields.integer("cpus"),
        cpus_per_task=fields.integer("cpus_per_task"),
        tasks=fields.integer("tasks"),
        memory_bytes=sum(memory) if all(memory) else None,
        memory_per_node_bytes=per_node,
        memory_per_cpu_bytes=per_cpu,
        memory_per_gpu_bytes=fields.integer("memory_per_gpu_bytes"),
        time_limit_seconds=limit.number("time_limit_seconds"),
        gpus=fields.integer("gpus"),
    )
