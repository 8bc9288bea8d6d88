"""The fields of native.json."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.record.row import Row

# In place of a path: code that a JIT compiler made, code whose file was not seen, and the files
# beyond the most that are told apart.
GENERATED, UNKNOWN, OTHERS = "[generated code]", "[unknown]", "[other files]"


class LibraryRow(NamedTuple):
    """Time in user space. Spinning and overhead are parts of ``cpu_seconds``."""

    path: str
    cpu_seconds: float
    spinning_seconds: float
    overhead_seconds: float


class SymbolRow(NamedTuple):
    name: str  # as in the symbol table
    path: str
    cpu_seconds: float
    spinning_seconds: float
    overhead_seconds: float


class ThreadRow(NamedTuple):
    """One thread's time in user space, by its samples. The others are parts of ``cpu_seconds``."""

    pid: int
    is_main: bool
    cpu_seconds: float
    spinning_seconds: float
    # Work in functions that no other thread of its process was seen to run: serial code.
    alone_seconds: float


class NativeFile(Row):
    refusal: str | None = None  # why nothing was sampled
    samples: int = 0
    period_seconds: float | None = None
    # The job's totals on this node when the file was written.
    cpu_seconds: float | None = None
    system_seconds: float | None = None
    spinning_system_seconds: float | None = None
    # The kinds of overhead in user space. What they leave of the libraries' total is starting up:
    # loading, importing and compiling.
    collecting_seconds: float | None = None  # garbage
    serializing_seconds: float | None = None
    threads: Sequence[ThreadRow] = ()  # the busiest
    libraries: Sequence[LibraryRow] = ()
    functions: Sequence[SymbolRow] = ()
    notes: Sequence[str] = ()
