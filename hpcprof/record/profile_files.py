"""The fields of profile.json and functions.json. See docs/profile-files.md and profilers.md."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.record.row import Row


class Frame(NamedTuple):
    """A tuple, because stacks of them are keys. It is written as an object."""

    file: str
    line: int
    function: str
    first_line: int = 0  # of the function
    own: bool = True  # the user's code, not a library function that it called
    shell: bool = False  # a line of a shell script


class TimeOn(NamedTuple):
    """The time on one stack or frame. It is written as a list."""

    position: int  # in the file's list of stacks, or of frames
    seconds: float
    cpu_seconds: float


class SampleColumns(Row):
    """Summed over threads and processes."""

    seconds: float = 0.0
    cpu_seconds: float = 0.0
    running_seconds: float | None = None  # the part of seconds not spent waiting
    samples: int | None = None


class StackColumns(SampleColumns):
    # The node's wall time while this stack led, and the whole job's CPU time there meanwhile.
    wall_seconds: float = 0.0
    node_cpu_seconds: float = 0.0
    # The same two while a program that it started led in its place.
    waiting_seconds: float = 0.0
    waiting_cpu_seconds: float = 0.0


class StackRow(StackColumns):
    frames: Sequence[int] = ()  # positions in the file's list of frames, outermost first


class LibraryStackRow(SampleColumns):
    role: str = ""  # main, worker or helper
    frames: Sequence[int] = ()


class WindowRow(Row):
    start_seconds: float
    end_seconds: float
    stacks: Sequence[TimeOn] = ()


class ProcessLinesRow(Row):
    pid: int
    rank: int | None = None
    lines: Sequence[TimeOn] = ()


class RegionRow(Row):
    name: str
    count: int = 0
    wall_seconds: float = 0.0
    node_cpu_seconds: float = 0.0


class SourceLine(NamedTuple):
    """It is written as a list."""

    file: str
    line: int


class ProfileFile(Row):
    format_version: int | None = None
    # Other rows refer to these two by position, so a damaged one is read as None, not dropped.
    frames: Sequence[Frame | None] = ()
    stacks: Sequence[StackRow | None] = ()
    windows: Sequence[WindowRow] = ()
    processes: Sequence[ProcessLinesRow] = ()
    library_stacks: Sequence[LibraryStackRow] = ()
    notes: Sequence[str] = ()
    tracing_seconds: float = 0.0
    tracing_stopped: bool | None = None
    unfinished_lines: Sequence[SourceLine] = ()
    regions: Sequence[RegionRow] = ()


class FunctionRow(Row):
    file: str
    line: int | None
    function: str
    calls: int | None  # only cProfile counts them
    self_seconds: float
    seconds: float


class FunctionsFile(Row):
    format_version: int | None = None
    functions: Sequence[FunctionRow] = ()


def is_python_source(path: str, content: bytes) -> bool:
    """Anything else among the sources may hold command lines, and has no coding line."""
    first_line = content.partition(b"\n")[0]
    is_named = first_line.startswith(b"#!") and b"python" in first_line
    return is_named or path.endswith(".py") or ".ipynb" in path
