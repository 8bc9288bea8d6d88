"""Everything that a report on a job array says."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass

from hpcprof.analysis.code_model import Line, Region
from hpcprof.analysis.model import Accounting, Finding, Recommendation


@dataclass(frozen=True)
class ArrayTask:
    task_id: int | None
    job_id: str | None  # what `hpcprof report` takes to show this task
    state: str | None
    exit_code: int | None
    attempt: int
    elapsed_seconds: float | None
    cpus: int | None
    cpu_seconds: float | None
    cpu_efficiency: float | None
    idle_core_seconds: float | None
    peak_memory_bytes: int | None
    finding: str | None  # the id of its first warning


@dataclass(frozen=True)
class Spread:
    minimum: float
    p10: float
    median: float
    p90: float
    maximum: float


@dataclass(frozen=True)
class Outlier:
    task_id: int | None
    job_id: str | None
    metric: str  # elapsed_seconds, cpu_efficiency or peak_memory_bytes
    value: float
    median: float
    message: str


@dataclass(frozen=True)
class ArrayFinding:
    finding: Finding  # as told for the task where it cost the most
    job_id: str | None  # that task
    tasks: int  # how many tasks have it


@dataclass(frozen=True)
class ArraySummary:
    array_job_id: str
    name: str | None
    verdict: str
    tasks: tuple[ArrayTask, ...]  # by task id; the latest attempt of each
    expected_tasks: int | None
    missing_tasks: int | None  # with no record: still pending, or ended before starting
    missing_task_ids: tuple[int, ...]  # those of them that can be named
    failed_task_ids: tuple[int, ...]  # ended in any way but COMPLETED
    states: dict[str, int]  # the commonest first
    # Over all tasks.
    cpu_seconds: float | None
    core_hours: float | None
    idle_core_seconds: float | None
    efficiency: float | None
    requested_memory_bytes: int | None  # of one task
    time_limit_seconds: float | None
    # Over the completed tasks, or over all while none has completed.
    elapsed_spread: Spread | None  # seconds
    efficiency_spread: Spread | None
    memory_spread: Spread | None  # peak bytes
    outliers: tuple[Outlier, ...]  # the furthest first
    findings: tuple[ArrayFinding, ...]
    recommendation: Recommendation  # safe for every task
    notes: tuple[str, ...]
    regions: tuple[Region, ...] = ()  # summed over the tasks
    lines: tuple[Line, ...] = ()  # likewise
    requested_cpus: int | None = None  # of one task
    lead: Finding | None = None  # the finding that the verdict states
    healthy: bool = False  # the verdict says so
    started_at: float | None = None  # its first task's, in Unix time
    accounting: Accounting | None = None  # where the figures are Slurm's alone

    @property
    def state(self) -> str:
        """RUNNING while any task is, and COMPLETED only if every recorded task did."""
        if "RUNNING" in self.states:
            return "RUNNING"
        return next((state for state in self.states if state != "COMPLETED"), "COMPLETED")

    @property
    def cores_busy_mean(self) -> float | None:
        """Of one task."""
        return self.efficiency and self.efficiency * (self.largest("cpus") or 0)

    def tasks_by_efficiency(self) -> list[tuple[int, int]]:
        """For each tenth of CPU efficiency that has tasks: its lowest per cent, and their count."""
        known = (task.cpu_efficiency for task in self.tasks if task.cpu_efficiency is not None)
        return sorted(Counter(10 * min(int(10 * efficiency), 9) for efficiency in known).items())

    def largest(self, field: str) -> float | None:
        """Of one of ArrayTask's figures, over the tasks that have it."""
        values: list[float | None] = [getattr(task, field) for task in self.tasks]
        return max((value for value in values if value is not None), default=None)
