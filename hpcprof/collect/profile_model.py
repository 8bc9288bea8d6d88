"""What the profilers recorded of a job's Python processes. See docs/profile-files.md."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

from hpcprof.record.profile_files import Frame

SampledFrame = Frame


class Usage(NamedTuple):
    seconds: float
    cpu_seconds: float


@dataclass(frozen=True, eq=False)
class SampledStack:
    frames: tuple[SampledFrame, ...]  # outermost first
    innermost: SampledFrame  # of the user's own
    sampled: Usage  # summed over threads and processes
    leading: Usage  # the node's wall time, and the whole job's CPU time there meanwhile
    waiting: Usage  # the same while a program that it started led in its place
    samples: int | None = None
    running_seconds: float | None = None  # the part of sampled.seconds not spent waiting

    @property
    def is_shell(self) -> bool:
        """A stack is all a script's lines, or all Python's."""
        return self.innermost.shell


class LibraryStack(NamedTuple):
    """Where in Python's libraries some threads were."""

    role: str  # main, worker or helper
    caller: SampledFrame | None  # the user's line, if one led there
    frames: tuple[SampledFrame, ...]  # the function by which each file was entered, then the line
    sampled: Usage


class SampledWindow(NamedTuple):
    start_seconds: float
    end_seconds: float
    stacks: tuple[tuple[SampledStack, Usage], ...]  # as they led


@dataclass(frozen=True)
class SampledProcess:
    pid: int
    rank: int | None
    lines: tuple[tuple[SampledFrame, Usage], ...]


@dataclass(frozen=True)
class SampledRegion:
    name: str
    count: int
    usage: Usage  # the node's wall time, and the whole job's CPU time there meanwhile


@dataclass(frozen=True)
class NodeProfile:
    node: str
    stacks: tuple[SampledStack, ...] = ()
    windows: tuple[SampledWindow, ...] = ()
    processes: tuple[SampledProcess, ...] = ()
    regions: tuple[SampledRegion, ...] = ()
    library_stacks: tuple[LibraryStack, ...] = ()
    tracing_seconds: float = 0.0  # the CPU time that tracing is thought to have added
    # Traced lines that were still running when last reported. None where any may lack time.
    unfinished_lines: frozenset[tuple[str, int]] | None = None


class TracedLine(NamedTuple):
    line: int
    hits: int
    seconds: float


@dataclass(frozen=True)
class TracedFunction:
    file: str
    first_line: int
    name: str
    lines: tuple[TracedLine, ...]  # none if it was never called


@dataclass(frozen=True)
class CountedFunction:
    """A row of a function profiler's table."""

    file: str
    first_line: int
    name: str
    calls: int | None  # only cProfile counts them
    self_seconds: float
    seconds: float


@dataclass(frozen=True)
class Profile:
    """Empty when no profiler ran."""

    nodes: tuple[NodeProfile, ...] = ()
    traced: tuple[TracedFunction, ...] = ()  # summed over all nodes
    counted: tuple[CountedFunction, ...] = ()
    notes: tuple[str, ...] = ()
