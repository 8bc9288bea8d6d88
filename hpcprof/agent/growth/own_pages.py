"""How much memory is a process's own: not a file's, and not just shared with another process."""

from __future__ import annotations

import contextlib
import resource
from collections.abc import Callable

from hpcprof.agent import procfs, sharing
from hpcprof.agent.budget import Budget
from hpcprof.record.memory_files import ADDRESS_SPACE, DATA, LimitRow

_LEAST_CHANGE_BYTES = 256 << 10
_LEAST_COPY_BYTES = 2 << 20


class OwnPages:
    def __init__(self, pid: int, inherited_bytes: int, copy_budget: Budget) -> None:
        """``inherited_bytes`` is the anonymous memory of the process that it is a fork of."""
        self.anonymous = self.shared = self.rss = 0
        self.own_shared = 0  # the part of its shared memory that it was the first to map
        self.limit: LimitRow | None = None
        self._pid, self._copy_budget = pid, copy_budget
        self._files = self._high_water = 0
        self._statm = procfs.KeptFile(f"/proc/{pid}/statm")
        self._stat = procfs.KeptFile(f"/proc/{pid}/stat")
        self._glanced: bytes | None = None
        self._inherited = float(inherited_bytes)
        self._faults = 0
        # As of the last count of its shared pages: what it still inherited, its faults, its size.
        self._counted: tuple[float, int, int] | None = None
        self._copies_a_fault = 0.0

    def change(self) -> int:
        """A cheap glance: by how many bytes it has changed since the last reading, if notably."""
        change = 0
        if (content := self._statm.read()) and content != self._glanced:
            change = int(content.split()[1]) * procfs.PAGE_BYTES - self.rss
            if abs(change) < _LEAST_CHANGE_BYTES:
                self._glanced, change = content, 0
        if not change and self._copies_a_fault:
            change = round((self._read_faults() - self._faults) * self._copies_a_fault)
        return change if abs(change) >= _LEAST_CHANGE_BYTES else 0

    def read(self, mapped_by_others: Callable[[], int]) -> tuple[float, float] | None:
        """Its own bytes at their highest since the last reading, and now. None once it has gone."""
        if (status := procfs.memory_status(self._pid)) is None:
            return None
        if (gained := status.shared - self.shared) > 0:
            self.own_shared += max(min(gained, status.shared - mapped_by_others()), 0)
        self.own_shared = min(self.own_shared, status.shared)
        spike = 0
        if status.high_water > self._high_water and (self._high_water or not self._inherited):
            files = max(status.files, self._files)
            spike = max(status.high_water - status.anonymous - status.shared - files, 0)
        self.anonymous, self.shared, self._files = status.anonymous, status.shared, status.files
        self.rss, self._high_water = self.anonymous + self.shared + self._files, status.high_water
        if self._inherited:
            self._follow_copies()
        self._follow_limits(status)
        own = self.anonymous - self._inherited + self.own_shared
        return own + spike, own

    def _follow_copies(self) -> None:
        """A write to an inherited page copies it: a page fault, with no change in size.

        Memory that is freed and taken again looks the same, so the shared pages are counted each
        time that the faults have grown by half.
        """
        self._faults, page = self._read_faults(), procfs.PAGE_BYTES
        if self._counted is None:
            self._inherited = min(self._inherited, self.anonymous)
            self._counted = self._inherited, 0, round(self._inherited)
        inherited, faults, size = self._counted
        may_be_copies = max((self._faults - faults) * page - max(self.anonymous - size, 0), 0)
        left = inherited - may_be_copies / page * self._copies_a_fault
        is_due = may_be_copies >= max(_LEAST_COPY_BYTES, faults * page / 2)
        if is_due and self._copy_budget.available():
            with self._copy_budget:
                pages = sharing.read(self._pid, is_related=True)
            if pages:
                left = min(max(pages.shared_anonymous, inherited - may_be_copies), inherited)
                self._copies_a_fault = (inherited - left) / may_be_copies * page
                self._counted = left, self._faults, self.anonymous
        # It is never quite none, so that a guess that went too far is put right by the next count.
        self._inherited = max(min(left, self.anonymous), 1.0)

    def _read_faults(self) -> int:
        return procfs.parse_thread_state(self._stat.read()).page_faults or self._faults

    def _follow_limits(self, status: procfs.MemoryStatus) -> None:
        kinds = (
            (ADDRESS_SPACE, resource.RLIMIT_AS, status.most_address_space),
            (DATA, resource.RLIMIT_DATA, status.data),
        )
        for option, kind, used in kinds:
            with contextlib.suppress(OSError):
                limit, nearest = resource.prlimit(self._pid, kind)[0], self.limit
                if limit > 0 and not (nearest and limit - used > nearest[1] - nearest[2]):
                    self.limit = LimitRow(option, limit, used)
