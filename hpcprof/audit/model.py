"""Everything that an audit says, as plain rows. Unknown is None; fractions run from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

GROUPINGS = ("user", "account", "partition")


@dataclass(frozen=True)
class Usage:
    """Sums over some jobs. Each figure covers only the jobs for which it is known."""

    jobs: int
    rated_jobs: int  # those with a known CPU efficiency
    core_hours: float | None  # allocated to the rated jobs
    wasted_core_hours: float | None
    cpu_efficiency: float | None  # weighted by core-hours
    unrated_core_hours: float  # allocated to the other jobs
    memory_efficiency: float | None  # weighted by GiB-hours
    wasted_gib_hours: float | None
    time_efficiency: float | None  # the part of the time limit used, weighted by core-hours
    unused_limit_core_hours: float | None
    wasted_cost: float | None  # None without a price
    patterns: Mapping[str, int]  # Pattern.id -> jobs, where there are any


@dataclass(frozen=True)
class GroupRow:
    name: str | None  # of the user, account or partition
    rank: int | None  # None with nothing rated, or under the policy's floor
    usage: Usage


@dataclass(frozen=True)
class Profiled:
    """What a run folder measured, beside what Slurm recorded for the same job."""

    path: str | None
    cpu_efficiency: float | None
    slurm_cpu_efficiency: float | None
    peak_memory_bytes: int | None
    slurm_peak_memory_bytes: int | None
    finding: str | None  # the id of the root cause
    cause: str | None
    fix: str | None
    difference: str | None  # why the two disagree, where they do


class JobRow(NamedTuple):
    """One attempt at a job or, where ``tasks`` is above 1, a whole array.

    A NamedTuple, since an export makes millions of them.
    """

    job_id: str
    rank: int | None  # None when unrated, exempt or under the floor
    name: str | None
    user: str | None
    account: str | None
    partition: str | None
    qos: str | None
    cluster: str | None
    state: str | None
    start: str | None  # ISO 8601, in the cluster's local time
    tasks: int
    cpus: int | None
    nodes: int | None
    gpus: int | None
    elapsed_seconds: float | None
    cpu_seconds: float | None
    core_hours: float | None
    cpu_efficiency: float | None
    wasted_core_hours: float | None
    wasted_cost: float | None
    requested_memory_bytes: int | None
    peak_memory_bytes: int | None
    memory_efficiency: float | None
    wasted_gib_hours: float | None
    time_limit_seconds: float | None
    time_efficiency: float | None
    patterns: tuple[str, ...]  # ids, explained in Audit.patterns
    flags: tuple[str, ...]  # ids, explained in Audit.flags
    unknown: str | None  # why there is no CPU efficiency: an id in Audit.unknown
    exempt: str | None  # an id in Audit.exempted
    profiled: Profiled | None


@dataclass(frozen=True)
class Pattern:
    """A kind of waste, and the jobs that show it."""

    id: str
    title: str
    fix: str
    jobs: int
    amount: float
    unit: str  # of amount, such as "wasted core-hours"
    users: tuple[str, ...]  # the few with the largest amounts


@dataclass(frozen=True)
class Week:
    monday: date
    usage: Usage  # of the jobs that ended in it


@dataclass(frozen=True)
class Tally:
    """Jobs set apart for one reason."""

    id: str
    reason: str  # worded to follow a count of jobs: "3 jobs: still running"
    jobs: int
    core_hours: float
    wasted_core_hours: float | None


@dataclass(frozen=True)
class Skipped:
    """Input that could not be read: some rows of a source, or all of it."""

    source: str
    reason: str  # for a whole file or folder, worded to follow its name
    rows: int | None  # None for a whole file or folder
    first_line: int | None = None


@dataclass(frozen=True)
class Audit:
    by: str  # the ranking to lead with: "job", or one of GROUPINGS
    verdict: str  # the answer, in a sentence or two
    first_day: date | None
    last_day: date | None
    total: Usage  # exempt jobs are in none of the sums
    rankings: Mapping[str, tuple[GroupRow, ...]]  # for each of GROUPINGS: all rows, worst first
    top_jobs: tuple[JobRow, ...]  # the worst, with arrays folded
    profiled_jobs: tuple[JobRow, ...]  # those with a run folder, worst first
    patterns: tuple[Pattern, ...]
    weeks: tuple[Week, ...]  # in order; a week without jobs is left out
    unknown: tuple[Tally, ...]
    flags: tuple[Tally, ...]
    exempted: tuple[Tally, ...]
    skipped: tuple[Skipped, ...]
    duplicate_jobs: int  # records of a job that had been read already
    currency: str  # written after a cost; may be empty
    notes: tuple[str, ...]  # sentences on what the input lacks and what was assumed
    # Every job unfolded, worst first. Rows are made on demand, since there may be millions.
    every_job: Callable[[], Iterator[JobRow]]
    # A user's worst few jobs, with arrays folded.
    worst_jobs_of: Callable[[str], tuple[JobRow, ...]]

    def is_partial(self, week: Week) -> bool:
        """Whether the audit's period starts or ends inside it."""
        first, last = self.first_day or week.monday, self.last_day or week.monday
        return first > week.monday or (last - week.monday).days < 6

    @property
    def skipped_rows(self) -> int:
        return sum(entry.rows or 0 for entry in self.skipped)
