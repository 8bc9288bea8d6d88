"""The programs and libraries that samples fell in, with their functions and their CPU time."""

from __future__ import annotations

import os
import stat
import time
from bisect import bisect_right
from collections.abc import Sequence

from hpcprof.agent.native import runtimes
from hpcprof.agent.native.runtimes import Doing
from hpcprof.record.native_files import GENERATED, OTHERS, UNKNOWN

_MOST_BINARIES, _MOST_FUNCTIONS, _LONGEST_NAME = 400, 5000, 300
# A file server's clock may be this far ahead of the node's.
_CLOCK_SKEW_SECONDS = 1.0


class Function:
    """One with no name stands for all of a file's code that has none."""

    __slots__ = ("doing", "name", "overhead_seconds", "seconds", "spinning_seconds")

    def __init__(self, name: str | None, doing: Doing) -> None:
        self.name, self.doing = name, doing
        self.seconds = self.spinning_seconds = self.overhead_seconds = 0.0


class Binary:
    room = _MOST_FUNCTIONS  # for names, among all binaries

    def __init__(self, path: str, changed_at: int | None = None) -> None:
        """``changed_at`` is None where the file that was mapped cannot be read."""
        self.path, self.changed_at = path, changed_at
        self.rules = runtimes.rules_for(os.path.basename(path))
        self.unnamed = Function(None, runtimes.doing(self.rules, None))
        self.functions: dict[int, Function] = {}
        self.is_read = changed_at is None
        self.pid = 0  # a process that has it, through which a file in a container is reached
        self._starts: Sequence[int] = ()
        self._ends: Sequence[int] = ()
        self._names: Sequence[int] = ()
        self._names_at, self._is_gone = 0, False

    def find_file(self) -> str | None:
        """A path to the very file that was mapped. None is kept open: NFS could not delete it."""
        for path in _ways_to(self.path, self.pid):
            if (status := _regular_file(path)) and status.st_mtime_ns == self.changed_at:
                return path
        return None

    def learn(self, columns: bytes, names_at: int) -> None:
        numbers, count = memoryview(columns).cast("I"), len(columns) // 12
        self._starts, self._ends = numbers[:count], numbers[count : 2 * count]
        self._names, self._names_at, self.is_read = numbers[2 * count :], names_at, True

    @property
    def has_symbols(self) -> bool:
        return bool(self._starts)

    def function_at(self, offset: int) -> Function:
        index = bisect_right(self._starts, offset) - 1
        if index < 0 or offset >= self._ends[index]:
            return self.unnamed
        return self.functions.get(index) or self._name(index)

    def _name(self, index: int) -> Function:
        # A runtime's names decide what its time counts as, so they have room of their own.
        if self._is_gone or Binary.room <= (-_MOST_FUNCTIONS if self.rules else 0):
            return self.unnamed
        try:
            with open(self.find_file() or "", "rb", buffering=0) as file:
                text = os.pread(file.fileno(), _LONGEST_NAME, self._names_at + self._names[index])
        except OSError:
            self._is_gone = True
            return self.unnamed
        name = text.partition(b"\0")[0].decode(errors="replace")
        Binary.room -= 1
        self.functions[index] = Function(name, runtimes.doing(self.rules, name))
        return self.functions[index]


class Binaries:
    def __init__(self) -> None:
        self.known: dict[tuple[str, int | None], Binary] = {}
        self.unknown = self._named(UNKNOWN, None)

    def of(self, path: str, inode: int, mapped_at: float, pid: int) -> Binary:
        if path == "[vdso]":
            binary = self._named(path, None)
        elif not inode or path.startswith(("/memfd:", "/dev/zero", "/anon_hugepage")):
            binary = self._named(GENERATED, None)
        else:
            binary = self._named(path, _changed_at(path, inode, mapped_at, pid))
        binary.pid = pid
        return binary

    def _named(self, path: str, changed_at: int | None) -> Binary:
        key = path, changed_at
        if key not in self.known:
            if len(self.known) >= _MOST_BINARIES:
                # A runtime keeps its name, so that its waiting is still told from work.
                name = os.path.basename(path)
                key = (name if runtimes.may_spin(runtimes.rules_for(name)) else OTHERS), None
            self.known.setdefault(key, Binary(*key))
        return self.known[key]


def _changed_at(path: str, inode: int, mapped_at: float, pid: int) -> int | None:
    """None if the file is no longer the one that was mapped, whose inode may have been reused."""
    mapped_at += time.time() - time.monotonic()
    for way in _ways_to(path, pid):
        status = _regular_file(way)
        if status and status.st_ino == inode:
            # An inode is not reused while it is mapped, so then a later time is a clock's error.
            is_running = os.path.exists(f"/proc/{pid}")
            if status.st_mtime <= mapped_at + _CLOCK_SKEW_SECONDS * is_running:
                return status.st_mtime_ns
    return None


def _ways_to(path: str, pid: int) -> tuple[str, ...]:
    """The file may be in a container, or be a running program that has been deleted."""
    return path, f"/proc/{pid}/root{path}", f"/proc/{pid}/exe"


def _regular_file(path: str) -> os.stat_result | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status if stat.S_ISREG(status.st_mode) else None
