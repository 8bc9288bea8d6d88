"""Reads a run folder into a Run."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcprof.collect import ending
from hpcprof.collect.files import read_json
from hpcprof.collect.model import Job, Node, Request, Run
from hpcprof.collect.node import read_node
from hpcprof.collect.profile import read_profile
from hpcprof.collect.sources import read_sources
from hpcprof.collect.steps import account_for_unseen_steps
from hpcprof.errors import HpcprofError
from hpcprof.masking import masked_text, masked_words
from hpcprof.record import layout
from hpcprof.record.job_files import End, JobRow, Manifest, RequestRow
from hpcprof.record.node_files import NodeState
from hpcprof.record.profilers import profiler_named
from hpcprof.slurm.accounts import Account, Accounts
from hpcprof.units import MIB, format_duration

_MOST_CPUS_ON_A_NODE = 65_535  # as in Slurm


def read_manifest(folder: Path) -> Manifest:
    manifest = read_json(Manifest, folder, layout.MANIFEST, limit=16 * MIB)
    version = manifest.format_version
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
    # end.json is written last. Reading it first ensures that if it exists, the rest is final.
    end = _read_end(folder, notes)
    read = [
        read_node(folder, listed, notes)
        for listed in manifest.nodes
        if listed.name and 0 < listed.allocated_cpus <= _MOST_CPUS_ON_A_NODE
    ]
    if not read:
        raise HpcprofError(f"{folder / layout.MANIFEST} is damaged: it lists no nodes.")
    nodes, first_node = tuple(node for node, _ in read), read[0][1]
    job = ending.with_ending(_job(manifest.job), end, first_node, nodes)
    if account := accounts and ending.find_account(job, end, first_node, accounts):
        job = ending.as_slurm_says(job, end, account, notes)
        nodes = _as_charged(nodes, account)
    notes += ending.notes_on_gaps(job, end, nodes)
    began = [state.watched_from_seconds for _, state in read]
    nodes, unseen_step_seconds = account_for_unseen_steps(job, nodes, began, notes)
    if suspended := first_node.suspended_seconds:
        notes.append(
            f"The job was suspended for {format_duration(suspended)}. As in Slurm's accounts, that "
            "is not part of its elapsed time; a traced line's time does include it."
        )
    if (components := job.components or 1) > 1:
        notes.append(
            f"This is a heterogeneous job, and only the first of its {components} components "
            "was recorded. The figures and the advice are for that one alone."
        )
    try:
        sources = read_sources(folder, notes, [node.name for node in nodes if node.samples])
    except HpcprofError as error:
        sources = {}
        notes.append(f"The source lines cannot be shown: {error}")
    recording = manifest.recording
    return Run(
        job=job,
        request=_request(manifest.request, first_node, nodes),
        nodes=nodes,
        profile=read_profile(folder, [node.name for node in nodes]),
        sources=sources,
        profiler=recording.profiler,
        interval_seconds=recording.interval_seconds,
        path=folder,
        profiler_file=_profiler_file(folder, recording.profiler),
        unseen_step_seconds=unseen_step_seconds,
        notes=tuple(dict.fromkeys(notes)),
    )


def _profiler_file(folder: Path, profiler: str | None) -> Path | None:
    name = profiler_named(profiler).own_file
    return min(folder.glob(f"{layout.NODES}/*/{name}"), default=None) if name else None


def _read_end(folder: Path, notes: list[str]) -> End:
    try:
        return read_json(End, folder, layout.END, limit=MIB)
    except HpcprofError as error:
        notes.append(f"How the job ended is unknown: {error}")
        return End()


def _job(row: JobRow) -> Job:
    """Records from before the agent masked secrets are masked here."""
    name, command = row.name and masked_text(row.name), tuple(masked_words(row.command))
    return replace(Job(**vars(row)), name=name, command=command)


def _as_charged(nodes: tuple[Node, ...], account: Account) -> tuple[Node, ...]:
    """Corrects the CPUs and memory by sacct, for a job that did not ask the controller."""
    recorded = sum(node.allocated_cpus for node in nodes)
    threads_a_core, rest = divmod(account.cpus or recorded, recorded)
    if threads_a_core > 1 and not rest:
        nodes = tuple(replace(n, allocated_cpus=n.allocated_cpus * threads_a_core) for n in nodes)
    each = account.memory_bytes // len(nodes) if account.memory_bytes else None
    return tuple(replace(node, memory_bytes=node.memory_bytes or each) for node in nodes)


def _request(row: RequestRow, first_node: NodeState, nodes: Sequence[Node]) -> Request:
    per_node, per_cpu = row.memory_per_node_bytes, row.memory_per_cpu_bytes or 0
    memory = [
        per_node or per_cpu * (node.offered_cpus or 0) or node.memory_bytes or 0 for node in nodes
    ]
    request = Request(**vars(row), memory_bytes=sum(memory) if all(memory) else None)
    # The limit that the job learnt from Slurm, even "none", overrules what its script asked for.
    if "time_limit_seconds" in vars(first_node):
        return replace(request, time_limit_seconds=first_node.time_limit_seconds)
    return request
