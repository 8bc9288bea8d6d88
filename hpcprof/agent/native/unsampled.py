"""Whether it matters that a job goes unsampled: only a parallel runtime's waiting looks busy."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from hpcprof.agent import procfs
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.native import runtimes

_LIBRARY = re.compile(rb"(?m) ..x. .*/(lib[^/\n]*)$")
_FIRST_LOOK_CPU_SECONDS = 0.5
# Threads that have used this much beside the main one are not an idle pool.
_THREADS_SHARE = 0.1


class RuntimeWatch:
    def __init__(self) -> None:
        self.has_found = False
        self._look_at: dict[int, float] = {}  # by the process's CPU time
        self._budget = Budget(0.0003, burst_seconds=0.02)

    def look(self, living: Mapping[int, TrackedProcess]) -> None:
        if self.has_found:
            return
        self._look_at = {pid: self._look_at.get(pid, _FIRST_LOOK_CPU_SECONDS) for pid in living}
        for pid, process in living.items():
            if process.cpu_seconds >= self._look_at[pid] and self._budget.available():
                self._look_at[pid] = 2 * process.cpu_seconds
                with self._budget:
                    self.has_found = self.has_found or _may_spin(process)


def _may_spin(process: TrackedProcess) -> bool:
    pid = process.pid
    names = map(os.fsdecode, set(_LIBRARY.findall(procfs.read_all(f"/proc/{pid}/maps"))))
    found = [name for name in names if runtimes.is_parallel_runtime(name)]
    if any(name.startswith("libmpi") for name in found):
        return True
    main = procfs.thread(pid, pid) if found else None
    return bool(main and main.cpu_seconds < (1 - _THREADS_SHARE) * process.cpu_seconds)
