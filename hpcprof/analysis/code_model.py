"""Where in the code a job's time went."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

FEWEST_SURE_SAMPLES = 25


@dataclass(frozen=True)
class Line:
    file: str
    line: int
    function: str
    source: str | None
    hits: int | None  # exact, summed over processes; None when only sampled
    seconds: float  # callees included, summed over threads and processes
    share: float | None  # of its function's time when traced, as line_profiler's "% Time"
    # The rest is None without the sampler, or when no main thread was seen on the line.
    wall_seconds: float | None = None  # of the job's elapsed time, callees included
    cores_busy: float | None = None  # the whole job's mean during wall_seconds
    own_wall_seconds: float | None = None  # while it was the innermost line of the user's code
    own_cores_busy: float | None = None  # the whole job's mean during own_wall_seconds
    idle_core_seconds: float | None = None  # during own_wall_seconds
    # The time that the hits took: less than seconds when tracing stopped or the job was killed.
    traced_seconds: float | None = None
    samples: int | None = None  # that saw it, callees included; None where they were not counted
    running_share: float | None = None  # of its sampled time, in which its thread was not waiting
    shell: bool = False  # of a shell script, whose seconds count its processes once
    memory_growth_bytes: int | None = None  # the most that it held at once, of what it took itself

    @property
    def is_rough(self) -> bool:
        """Its sampled figures may well be off by a fifth or more."""
        return self.samples is not None and self.samples < FEWEST_SURE_SAMPLES

    @property
    def has_rough_time(self) -> bool:
        return self.is_rough and not self.hits

    @property
    def counted_seconds(self) -> float:
        """For a traced line, the time that its hits took."""
        return self.seconds if self.traced_seconds is None else self.traced_seconds

    @property
    def seconds_per_hit(self) -> float | None:
        return self.counted_seconds / self.hits if self.hits else None

    @property
    def own_seconds(self) -> float:
        """Without its callees, as far as that is known."""
        return self.seconds if self.own_wall_seconds is None else self.own_wall_seconds


@dataclass(frozen=True)
class Function:
    file: str
    function: str
    line: int | None
    calls: int | None
    self_seconds: float
    seconds: float
    cpu_seconds: float | None = None


@dataclass(frozen=True)
class Frame:
    file: str
    line: int
    function: str


@dataclass(frozen=True)
class Stack:
    frames: tuple[Frame, ...]  # outermost first
    seconds: float
    cpu_seconds: float | None


@dataclass(slots=True)  # a frozen one is slow to make, and an array has a great many
class LineShare:
    """A line's part of one window or one process, while it was the innermost."""

    index: int  # into CodeSummary.lines
    seconds: float
    cpu_seconds: float  # the whole job's in a window, the process's own in a process


class Window(NamedTuple):
    """What the main thread ran during a stretch of the job."""

    start_seconds: float
    end_seconds: float
    lines: tuple[LineShare, ...]  # longest first


@dataclass(frozen=True)
class ProcessLines:
    node: str
    pid: int
    rank: int | None
    lines: tuple[LineShare, ...]  # longest first


@dataclass(frozen=True)
class Region:
    """A phase named with hpcprof.region()."""

    name: str
    count: int
    seconds: float
    cores_busy: float | None
    efficiency: float | None
    idle_core_seconds: float | None


@dataclass(frozen=True)
class CodeSummary:
    lines: tuple[Line, ...] = ()  # hottest first
    functions: tuple[Function, ...] = ()
    stacks: tuple[Stack, ...] = ()
    windows: tuple[Window, ...] = ()  # a few hundred at most
    processes: tuple[ProcessLines, ...] = ()
    regions: tuple[Region, ...] = ()
    # With the lines' idle_core_seconds, this adds up to the job's idle time.
    idle_outside_python_seconds: float | None = None
    cpu_coverage: float | None = None  # share of the job's CPU time that the line data covers
    traced: bool = False
    distorted: bool = False  # the profiler slowed the job enough to change its efficiency
    notes: tuple[str, ...] = ()  # as sentences, each with its fix
