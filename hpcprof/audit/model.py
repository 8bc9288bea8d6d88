"""Everything that an audit says, as plain rows. Unknown is None; fractions run from 0 to 1."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import date
from typing import TYPE_CHECKING, Any, NamedTuple

from hpcprof.audit.resources import RESOURCES

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

GROUPINGS = ("user", "account", "partition", "qos", "cluster")
# The names that chose an audit's jobs, by field, and "source" where they are only the profiled
# ones. Empty where it has all of each user's jobs.
Scope = Mapping[str, tuple[str, ...]]


class Waste(NamedTuple):
    """The part of one resource's waste that is held against some jobs, in that resource's hours."""

    resource: str  # one of resources.JUDGED
    hours: float
    held_hours: float  # of the jobs for which it is known, less any that are excused
    aim: float  # the policy's efficiency, weighted where partitions differ
    worth: float  # in core-hours
    cost: float | None
    over_aim: bool
    unused_hours: float  # ``hours``, and for memory the headroom that nobody is blamed for

    @property
    def efficiency(self) -> float:
        return round(1 - self.unused_hours / self.held_hours, 12)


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
    excused_core_hours: float | None  # the part of wasted_core_hours that nobody is blamed for
    gpu_jobs: int
    gpu_hours: float | None  # allocated, whether or not their use is known
    gpu_efficiency: float | None
    wasted_gpu_hours: float | None
    unrated_gpu_hours: float
    lost_jobs: int
    lost_core_hours: float | None
    lost_gpu_hours: float | None
    billing_hours: float | None
    wasted_billing_hours: float | None
    # The rest is behind the words of a report, and is not exported.
    run_hours: float
    unrated_billing_hours: float
    core_hours_beside_gpus: float
    core_hours_for_memory: float
    lost_by_state: tuple[int, ...]  # jobs, in the order of states.LOST
    pattern_amounts: Mapping[str, float]
    known_wastes: tuple[Waste, ...]  # of each resource whose use is known

    @property
    def wastes(self) -> Mapping[str, Waste]:
        return {waste.resource: waste for waste in self.known_wastes}

    @property
    def over_aim(self) -> list[Waste]:
        """The largest first."""
        return sorted((it for it in self.known_wastes if it.over_aim), key=lambda it: -it.worth)

    @property
    def rated_billing_hours(self) -> float:
        """Of the jobs that ``wasted_billing_hours`` covers."""
        return round((self.billing_hours or 0) - self.unrated_billing_hours, 7)

    def waste(self, resource: str) -> float | None:
        """All of it, blamed or not."""
        waste: float | None = getattr(self, RESOURCES[resource].key)
        return waste

    def at_fault(self, resource: str) -> float:
        """The blamed waste, or 0 where the policy's aim is met."""
        if resource == "billing":
            return (self.wasted_billing_hours or 0) * any(
                w.resource != "lost" for w in self.over_aim
            )
        return next((it.hours for it in self.over_aim if it.resource == resource), 0)

    def reaches(self, floor: float, resource: str) -> bool:
        """Whether this waste is known, and worth this many core-hours."""
        waste = self.waste(resource)
        if waste is not None and resource != "cpu" and resource in self.wastes:
            waste = self.wastes[resource].worth
        return waste is not None and round(waste, 7) >= floor


@dataclass(frozen=True)
class GroupRow:
    name: str | None  # of the user, or of another of GROUPINGS
    rank: int | None  # None where the waste is unknown, or under the policy's floor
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
    excused_core_hours: float | None
    gpu_hours: float | None
    gpu_efficiency: float | None
    wasted_gpu_hours: float | None
    lost_core_hours: float | None
    billing_hours: float | None
    wasted_billing_hours: float | None
    peak_gpu_memory_bytes: int | None
    gpu_source: str | None  # one of measures.GPU_SOURCES


class Counts(NamedTuple):
    """A column of whole numbers. NaN is unknown."""

    figures: NDArray[np.floating[Any]]


class Choices(NamedTuple):
    """A column of anything but numbers: each row has the value at its code."""

    values: Sequence[Any]
    codes: NDArray[np.integer[Any]]
    plain: bool = False  # the values are texts that need no quoting or escape anywhere


# Some jobs' rows, by JobRow's fields. A bare array is of floats, with NaN for unknown.
JobColumns = Mapping[str, "NDArray[np.float64] | Counts | Choices"]


class Advice(NamedTuple):
    sentences: tuple[str, ...]  # what was wrong, with its figures
    request: str | None  # sbatch's options that would mend it
    like_jobs: int = 0  # other jobs from the same script, all of which the request suits
    examples: tuple[str, ...] = ()  # the ids of the worst of them


@dataclass(frozen=True)
class StateRow:
    state: str | None
    jobs: int
    core_hours: float
    gpu_hours: float | None
    lost: bool


@dataclass(frozen=True)
class Mark:
    """A place among a user's jobs."""

    start: int  # on the local clock, and 0 where the input has no dates
    job_id: str


class LaterJobs(NamedTuple):
    """One user's jobs after a mark."""

    usage: Usage
    last: Mark
    rated_hours: Mapping[str, float]  # by resource, the lengths of those whose use of it is known


@dataclass(frozen=True)
class FollowUp:
    """One resource that a user's last note asked about, in the jobs since."""

    user: str
    noted: str  # the note's date
    resource: str
    jobs: int
    efficiency_before: float
    efficiency_since: float | None
    improved: bool | None  # None where the use is unknown, or the jobs are too short to tell
    saved_hours: float | None  # in the resource's own hours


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


class Order(NamedTuple):
    rank: str  # the resource that ranks and exports go by
    lead: str  # the resource that the verdict and the report lead with


@dataclass(frozen=True)
class Audit:
    by: str  # the ranking to lead with: "job", or one of GROUPINGS
    verdict: str  # the answer, in a sentence or two
    first_day: date | None
    last_day: date | None
    total: Usage  # exempt jobs are in none of the sums
    # All rows, worst first. QOS and cluster are here if asked for, or if there are several.
    rankings: Mapping[str, tuple[GroupRow, ...]]
    # The worst in one resource, with arrays folded. With True, only those that miss its aim.
    worst_jobs: Callable[[str, bool], tuple[JobRow, ...]]
    profiled_jobs: tuple[JobRow, ...]  # those with a run folder, worst first
    patterns: tuple[Pattern, ...]
    weeks: tuple[Week, ...]  # in order; a week without jobs is left out
    unknown: tuple[Tally, ...]
    flags: tuple[Tally, ...]
    exempted: tuple[Tally, ...]
    skipped: tuple[Skipped, ...]
    duplicate_jobs: int  # records of a job that had been read already
    floor_core_hours: float
    currency: str  # written after a cost; may be empty
    notes: tuple[str, ...]  # sentences on what the input lacks and what was assumed
    # Every job unfolded, worst first. Rows are made on demand, since there may be millions.
    every_job: Callable[[], Iterator[JobRow]]
    # The same by column, for a writer that must be fast. None once the rows have been rewritten.
    every_column: Callable[[], Iterator[JobColumns]] | None
    # A user's worst few jobs, with arrays folded, and what to do about each.
    advice_for: Callable[[str], tuple[tuple[JobRow, Advice], ...]]
    # The sums over several rows of one ranking.
    together: Callable[[str, Sequence[str | None]], Usage]
    # Each user's sums over the jobs after their mark, if they have one, and the last such job.
    usage_since: Callable[[Mapping[str, Mark]], Mapping[str, LaterJobs]]
    order: Order
    clipped: bool  # only the hours inside the period count
    states: tuple[StateRow, ...]
    running_jobs: tuple[JobRow, ...]  # those that could be rated, and miss an aim
    scope: Scope
    follow_ups: tuple[FollowUp, ...] = ()

    @property
    def rank(self) -> str:
        return self.order.rank

    @property
    def lead(self) -> str:
        return self.order.lead

    @property
    def top_jobs(self) -> tuple[JobRow, ...]:
        return self.worst_jobs(self.rank, False)

    def worst_jobs_of(self, user: str) -> tuple[JobRow, ...]:
        return tuple(job for job, _ in self.advice_for(user))

    def is_partial(self, week: Week) -> bool:
        """Whether the audit's period starts or ends inside it."""
        first, last = self.first_day or week.monday, self.last_day or week.monday
        return first > week.monday or (last - week.monday).days < 6

    @property
    def skipped_rows(self) -> int:
        return sum(entry.rows or 0 for entry in self.skipped)
