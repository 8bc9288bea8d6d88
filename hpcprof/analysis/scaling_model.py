"""Everything that a report on a scaling study says."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

from hpcprof.analysis.model import Finding, Recommendation
from hpcprof.collect.study import Size
from hpcprof.groups import grouped


@dataclass(frozen=True)
class StudyRun:
    cpus: int
    repeat: int
    job_id: str | None
    state: str  # a job's state, PENDING with no record yet, or NOT_RUN
    elapsed_seconds: float | None
    folder: str | None  # what `hpcprof report` takes to show this run
    tasks: int | None = None
    nodes: int | None = None

    @property
    def size(self) -> Size:
        return Size(self.cpus, self.tasks, self.nodes)


@dataclass(frozen=True)
class ScalePoint:
    """One size. Figures are medians of its completed runs, and None while there is none."""

    cpus: int  # per task
    state: str  # COMPLETED if any of its runs is
    completed_runs: int
    elapsed_seconds: float | None = None
    elapsed_min_seconds: float | None = None
    elapsed_max_seconds: float | None = None
    speedup: float | None = None  # over Study.baseline
    ideal_speedup: float | None = None
    amdahl_speedup: float | None = None  # what the fit gives at this size
    parallel_efficiency: float | None = None  # speedup over ideal_speedup
    cpu_seconds: float | None = None
    cpu_efficiency: float | None = None
    core_hours: float | None = None
    peak_memory_bytes: int | None = None
    tasks: int | None = None
    nodes: int | None = None
    total_cpus: int | None = None  # over all tasks, as its runs recorded

    @property
    def size(self) -> Size:
        return Size(self.cpus, self.tasks, self.nodes)

    @property
    def scale(self) -> int:
        """What the ideal speed-up is in proportion to; 0 while that is unknown."""
        return self.cpus if self.size.is_cpus_only else self.total_cpus or 0


@dataclass(frozen=True)
class AmdahlFit:
    """Elapsed time on n CPUs = serial_seconds + parallel_seconds / n."""

    serial_seconds: float
    parallel_seconds: float
    serial_fraction: float
    max_speedup: float | None  # over one CPU; None when no serial part was found
    error: float | None  # the worst relative miss; None when two sizes fit exactly

    @property
    def holds(self) -> bool:
        """With a larger miss, something other than a serial part shapes the curve."""
        return (self.error or 0.0) <= 0.15


@dataclass(frozen=True)
class LineScaling:
    file: str
    line: int
    function: str
    source: str | None
    seconds: tuple[float | None, ...]  # its own wall time at each of Study.points
    speedup: float | None  # from the smallest completed size to the largest
    share: float  # of the elapsed time at the largest
    scales: bool


@dataclass(frozen=True)
class RegionScaling:
    name: str
    # Medians, at each of Study.points.
    seconds: tuple[float | None, ...]
    efficiency: tuple[float | None, ...]
    speedup: float | None  # from the smallest completed size to the largest


@dataclass(frozen=True)
class Study:
    name: str
    verdict: str
    points: tuple[ScalePoint, ...]  # smallest first
    runs: tuple[StudyRun, ...]
    baseline: Size | None  # the smallest that completed
    efficient: Size | None  # the largest that is still efficient
    efficiency_threshold: float  # the parallel efficiency that counts as efficient
    amdahl: AmdahlFit | None
    lines: tuple[LineScaling, ...]  # the longest at the largest size first
    findings: tuple[Finding, ...]
    recommendation: Recommendation
    notes: tuple[str, ...]
    regions: tuple[RegionScaling, ...] = ()
    lead: Finding | None = None  # the finding that the verdict states

    @property
    def curve(self) -> list[ScalePoint]:
        return fastest_at_each_scale(self.points)


def fastest_at_each_scale(points: Iterable[ScalePoint]) -> list[ScalePoint]:
    """Several sizes may divide the same number of CPUs in different ways."""
    done = grouped((point for point in points if point.elapsed_seconds), lambda point: point.scale)
    return [
        min(done[scale], key=lambda point: point.elapsed_seconds or 0) for scale in sorted(done)
    ]
