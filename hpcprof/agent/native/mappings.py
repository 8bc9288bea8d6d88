"""Which file each address of a process's code comes from."""

from __future__ import annotations

import os
import re
import time
from bisect import bisect_right

from hpcprof.agent import procfs
from hpcprof.agent.native.binaries import Binaries, Binary

_CODE_LINE = re.compile(rb"(?m)^(\w+)-(\w+) ..x. (\w+) \S+ (\d+) *(.*)$")
_MOST_UNSORTED, _MOST_MAPPINGS = 256, 4096


class Mapping:
    __slots__ = ("_path", "binary", "end", "inode", "mapped_at", "shift", "start")

    def __init__(
        self, start: int, end: int, offset: int, inode: int, path: bytes, mapped_at: float
    ) -> None:
        self.start, self.end, self.inode, self._path = start, end, inode, path
        self.shift = offset - start  # from an address to its offset in the file
        self.mapped_at = mapped_at  # by time.monotonic(), or a time after that
        self.binary: Binary | None = None  # found at its first sample

    @property
    def path(self) -> str:
        return os.fsdecode(self._path.partition(b"\0")[0].removesuffix(b" (deleted)"))

    def find_binary(self, binaries: Binaries, pid: int) -> Binary:
        self.binary = binaries.of(self.path, self.inode, self.mapped_at, pid)
        return self.binary


class AddressSpace:
    """New mappings are sorted in only when needed, since most brief processes are never sampled."""

    __slots__ = ("_new", "_sorted", "_starts")

    def __init__(self, parent: AddressSpace | None = None) -> None:
        # The sorted lists are replaced and never changed, so a fork can share them.
        self._sorted: list[Mapping] = parent._sort() if parent else []
        self._starts: list[int] = parent._starts if parent else []
        self._new: list[Mapping] = []

    @classmethod
    def read(cls, pid: int) -> AddressSpace | None:
        space, now = cls(), time.monotonic()
        lines = _CODE_LINE.findall(procfs.read_all(f"/proc/{pid}/maps"))
        for start, end, offset, inode, path in lines:
            space.add(Mapping(int(start, 16), int(end, 16), int(offset, 16), int(inode), path, now))
        return space if lines else None

    def add(self, mapping: Mapping) -> None:
        self._new.append(mapping)
        if len(self._new) > _MOST_UNSORTED:
            self._sort()

    def find(self, address: int) -> Mapping | None:
        mappings = self._sort() if self._new else self._sorted
        index = bisect_right(self._starts, address) - 1
        return mappings[index] if index >= 0 and address < mappings[index].end else None

    def _sort(self) -> list[Mapping]:
        if self._new:
            mappings, starts = self._sorted[:_MOST_MAPPINGS], self._starts[:_MOST_MAPPINGS]
            for new in self._new:
                # The kernel does not report unmapping, so a mapping replaces those that it meets.
                first, last = bisect_right(starts, new.start), bisect_right(starts, new.end - 1)
                first -= bool(first and mappings[first - 1].end > new.start)
                mappings[first:last], starts[first:last] = [new], [new.start]
            self._sorted, self._starts, self._new = mappings, starts, []
        return self._sorted
