"""The CPU time of the calling process, with its threads and descendants, over a stretch of time."""

from __future__ import annotations

import os
import resource
import time

from hpcprof.agent.discovery import Discovery
from hpcprof.agent.ledger import Ledger


class OwnTime:
    """Timing starts when this is made. The search for descendants is not part of the time."""

    def __init__(self, leave_out: int | None = None) -> None:
        """``leave_out`` is a descendant that stays alive, and whose time is not the caller's."""
        self._leave_out = leave_out
        self._ledger = Ledger(Discovery(os.getpid()), os.getpid())
        self._descendants_before = self._descendants()
        self.own_before = time.process_time()
        self.started = time.monotonic()

    def read(self) -> tuple[float, float, float]:
        """The wall time so far, the process's own CPU time, and its descendants'."""
        own = time.process_time() - self.own_before
        wall = time.monotonic() - self.started
        return wall, own, max(self._descendants() - self._descendants_before, 0.0)

    def _descendants(self) -> float:
        reaped = resource.getrusage(resource.RUSAGE_CHILDREN)
        self._ledger.read(time.monotonic(), (reaped.ru_utime + reaped.ru_stime, reaped.ru_stime))
        left_out = self._ledger.living.get(self._leave_out or 0)
        return self._ledger.cpu_seconds - (left_out.cpu_seconds if left_out else 0.0)
