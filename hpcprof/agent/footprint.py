"""What the agent itself uses of the job's allocation, which the job's cgroup counts too."""

from __future__ import annotations

import os
from collections.abc import Collection

from hpcprof.agent import procfs

_LONGEST_MEMORY_PAUSE_SECONDS = 60.0


class Footprint:
    def __init__(
        self, pids: Collection[int], supervisor: int | None = None, earlier_seconds: float = 0.0
    ) -> None:
        """``pids`` is kept up to date with the logger and its helpers."""
        self.memory_bytes: int | None = None
        self._pids, self._supervisor, self._earlier = pids, supervisor, earlier_seconds
        self._measure_at = 0.0

    def cpu_seconds(self) -> float:
        """The agent's CPU time, without the supervisor's children, which are the job."""
        helpers = sum(procfs.cpu_clock(pid) or 0.0 for pid in self._everybody())
        times = os.times()
        return self._earlier + helpers + times.children_user + times.children_system

    def measure_memory(self, age: float) -> int:
        """The agent's anonymous memory. Its files' pages are left out: they can be reclaimed."""
        if age >= self._measure_at:
            self._measure_at = age + min(age, _LONGEST_MEMORY_PAUSE_SECONDS)
            self.memory_bytes = sum(map(procfs.anonymous_share, self._everybody())) or None
        return self.memory_bytes or 0

    def _everybody(self) -> list[int]:
        return [*self._pids, *filter(None, [self._supervisor])]
