"""What ``hpcprof.region`` keeps inside a profiled job: totals in a file that the agent reads.

The file is mapped, so entering a region makes no system call but the clock's, needs no thread,
and is not lost to a kill.
"""

from __future__ import annotations

import os
from _thread import RLock
from struct import Struct
from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, clock_gettime

from .quietly import Quietly
from .spool import create_folder, own_identity

PREFIX = "regions-"  # then the process's identity, and a word that no other file has
MOST_NAMES = 1000
HEADER = Struct("q")  # how many names have been used, those that did not fit included
# Entries, the seconds and CPU seconds of those that have ended, and both clocks at an open one.
ROW = Struct("q4d")
TABLE_BYTES = HEADER.size + MOST_NAMES * ROW.size  # the names follow, one a line, escaped
_SHARED, _READ_AND_WRITE = 1, 3


class RegionWriter:
    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._reset()
        os.register_at_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        """After a fork, the regions that are open are the parent's."""
        self._lock = RLock()
        self._table: memoryview | None = None
        self._path = ""
        self._places: dict[str, int] = {}
        self._depths: dict[str, int] = {}

    def enter(self, name: str) -> None:
        self._step(name, 1)

    def leave(self, name: str) -> None:
        self._step(name, -1)

    def _step(self, name: str, step: int) -> None:
        with self._lock:
            depth = self._depths.get(name, 0) + step
            at = depth >= 0 and (self._places.get(name) or self._add(name))
            if not (at and self._table):
                return
            self._depths[name] = depth
            count, seconds, cpu, since, cpu_since = ROW.unpack_from(self._table, at)
            now, cpu_now = clock_gettime(CLOCK_MONOTONIC), clock_gettime(CLOCK_PROCESS_CPUTIME_ID)
            if since:
                seconds, cpu = seconds + now - since, cpu + cpu_now - cpu_since
            row = ROW.pack(count + (step > 0), seconds, cpu, depth and now, cpu_now)
            self._table[at : at + ROW.size] = row  # in one copy, since the agent may be reading

    def _add(self, name: str) -> int:
        with Quietly():
            if not self._path:
                self._map()
            if self._table and len(self._places) >= MOST_NAMES:
                self._table[: HEADER.size] = HEADER.pack(MOST_NAMES + 1)
            elif self._table:
                with open(self._path, "ab") as file:
                    file.write(name.encode("unicode_escape") + b"\n")
                self._places[name] = HEADER.size + len(self._places) * ROW.size
                self._table[: HEADER.size] = HEADER.pack(len(self._places))
        return self._places.get(name, 0)

    def _map(self) -> None:
        """Not by the mmap module, which would keep a descriptor that the program may close."""
        self._path = f"{self._folder}/{PREFIX}{own_identity()}-{os.urandom(4).hex()}"
        import ctypes

        mmap = ctypes.CDLL(None).mmap
        mmap.restype = ctypes.c_ssize_t
        mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_long]
        create_folder(self._folder)  # on other nodes the agent may start after the job
        with open(self._path, "x+b") as file:
            # Written out, because a page that a full disk has no room for would raise SIGBUS.
            file.write(bytes(TABLE_BYTES))
            file.flush()
            address = mmap(None, TABLE_BYTES, _READ_AND_WRITE, _SHARED, file.fileno(), 0)
        if address != -1:
            self._table = memoryview((ctypes.c_char * TABLE_BYTES).from_address(address)).cast("B")
