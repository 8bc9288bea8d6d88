"""A job in one row, for a list of several."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.model import Summary


@dataclass(frozen=True)
class ListedJob:
    id: str | None
    name: str | None
    state: str | None
    verdict: str
    recorded: bool = True
    window: bool = False  # `attach` saw only a part of it
    started_at: float | None = None  # Unix time
    elapsed_seconds: float | None = None  # of an array's longest task
    array_tasks: int | None = None
    cpus: int | None = None  # of one task of an array
    nodes: int | None = None
    cpu_efficiency: float | None = None
    core_hours: float | None = None
    idle_core_seconds: float | None = None
    peak_memory_bytes: int | None = None
    requested_memory_bytes: int | None = None
    cause: str | None = None  # the id of the finding that its verdict states
    directives: tuple[str, ...] = ()
    folder: str | None = None


def listed_run(summary: Summary) -> ListedJob:
    job, cpu = summary.run.job, summary.cpu
    return ListedJob(
        job.id,
        job.name,
        job.state,
        summary.verdict,
        recorded=not summary.accounting,
        window=bool(job.window),
        started_at=job.started_at,
        elapsed_seconds=job.elapsed_seconds,
        cpus=cpu.allocated or cpu.requested,
        nodes=len(summary.nodes) or None,
        cpu_efficiency=cpu.efficiency,
        core_hours=cpu.core_hours,
        idle_core_seconds=cpu.idle_core_seconds,
        peak_memory_bytes=summary.memory.peak_bytes,
        requested_memory_bytes=summary.memory.requested_bytes,
        cause=summary.lead.id if summary.lead else None,
        directives=summary.recommendation.directives,
        folder=str(summary.run.path) if summary.run.path else None,
    )


def listed_array(array: ArraySummary, results: Path | None = None) -> ListedJob:
    cpus, peak = array.largest("cpus"), array.largest("peak_memory_bytes")
    return ListedJob(
        array.array_job_id,
        array.name,
        array.state,
        array.verdict,
        recorded=not array.accounting,
        started_at=array.started_at,
        elapsed_seconds=array.largest("elapsed_seconds"),
        array_tasks=array.expected_tasks or len(array.tasks),
        cpus=None if cpus is None else int(cpus),
        cpu_efficiency=array.efficiency,
        core_hours=array.core_hours,
        idle_core_seconds=array.idle_core_seconds,
        peak_memory_bytes=None if peak is None else int(peak),
        requested_memory_bytes=array.requested_memory_bytes,
        cause=array.lead.id if array.lead else None,
        directives=array.recommendation.directives,
        folder=str(results) if results else None,
    )
