"""The fields of memory.json. See docs/memory.md."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.record.row import Row

# A line is behind a peak only if it holds this share of it.
NOTABLE_SHARE = 0.1
# The group of the files in memory and the shared segments that no one process answers for.
SHARED_FILES = "(shared memory)"
OTHER_PROGRAMS = "(other programs)"
# Values of ErrorRow.kind.
PYTHON_ERROR, JAVA_HEAP, JAVA_OTHER, REFUSED = "python", "java-heap", "java-other", "refused"
# Values of LimitRow.option: those of ulimit.
ADDRESS_SPACE, DATA = "-v", "-d"


class LineMemoryRow(Row):
    file: str
    line: int
    function: str = ""
    shell: bool = False
    most_bytes: int = 0  # held at once. A script's line has all that its processes held
    # Held at the node's peak. Here a script's line has only what no line of Python has.
    at_peak_bytes: int = 0
    taken_at_seconds: float = 0.0  # the mean time at which those bytes were first touched
    touched_bytes: int = 0  # an estimate of all that it touched, with what was given back


class GroupRow(Row):
    """The processes of one program that one script line started, or their workers."""

    name: str
    workers: bool = False
    file: str | None = None
    line: int | None = None
    most_bytes: int = 0
    most_with_workers_bytes: int = 0
    at_peak_bytes: int = 0
    held_bytes: Sequence[int] = ()  # at the highest reading of each step


class LimitRow(NamedTuple):
    option: str
    limit_bytes: int
    used_bytes: int


class HolderRow(Row):
    """One of the processes that held the most. What it only shared is left out."""

    pid: int
    name: str = ""
    most_bytes: int = 0
    last_bytes: int = 0
    last_rss_bytes: int = 0  # with what it shared, which is what the kernel picks a victim by
    gone_by_seconds: float | None = None  # None while it lives
    # The line behind its latest rise.
    file: str | None = None
    line: int | None = None
    limit: LimitRow | None = None  # the one that it came nearest to


class ErrorRow(Row):
    """A message in the job's error output that says that it was refused memory."""

    kind: str
    name: str = ""  # such as MemoryError
    wanted_bytes: int | None = None
    # A Python traceback's lines, outermost first.
    files: Sequence[str] = ()
    lines: Sequence[int] = ()


class MemoryFile(Row):
    format_version: int | None = None
    lines: Sequence[LineMemoryRow] = ()
    # What was on no line at the peak, and the mean time at which that was first touched.
    unplaced_bytes: int = 0
    unplaced_at_seconds: float = 0.0
    step_seconds: float = 0.0
    highest_bytes: Sequence[int] = ()  # in each step
    groups: Sequence[GroupRow] = ()
    holders: Sequence[HolderRow] = ()
    kill_seconds: Sequence[float] = ()  # the readings that found a new out-of-memory kill
    errors: Sequence[ErrorRow] = ()
    notes: Sequence[str] = ()
