"""The time that spinning threads spend in the kernel, where no sample can be taken."""

from __future__ import annotations

import os

from hpcprof.agent import procfs
from hpcprof.agent.budget import Budget

# A yield spends up to 25 times as long in the kernel as in the C library, and a second's samples
# can show half of the latter. System time beyond this has another cause.
_MOST_KERNEL_TO_USER = 50.0
_TICKS = os.sysconf("SC_CLK_TCK")


class _Spinner:
    def __init__(self, pid: int, tid: int) -> None:
        self._file = procfs.KeptFile(f"/proc/{pid}/task/{tid}/stat")
        self.system_seconds: float | None = None  # at the last reading
        # Recent time spent spinning, in user space and in the kernel.
        self.user = self.kernel = 0.0

    def read(self) -> float | None:
        """Its system time since the last call, if both could be read."""
        before, fields = self.system_seconds, (self._file.read() or b"").rpartition(b") ")[2]
        self.system_seconds = int(fields.split(b" ", 13)[12]) / _TICKS if fields else None
        if before is None or self.system_seconds is None:
            return None
        return self.system_seconds - before


class KernelSpin:
    def __init__(self) -> None:
        self._spinners: dict[int, _Spinner] = {}
        self._budget = Budget(0.003, burst_seconds=0.02)

    def add(self, pid: int, tid: int) -> None:
        """For a thread that was seen to enter the kernel as it spun."""
        if tid not in self._spinners:
            self._spinners[tid] = _Spinner(pid, tid)

    def forget(self, tids: list[int]) -> None:
        for tid in tids:
            self._spinners.pop(tid, None)

    def seconds(self, spun: dict[int, float], system_seconds: float) -> float:
        """The part of ``system_seconds`` that goes with each thread's spinning in user space."""
        total, may_read = 0.0, self._budget.available()
        with self._budget:
            for tid, spinner in self._spinners.items():
                user = spun.get(tid, 0.0)
                # Samples are few, so a moment without one does not mean that it has stopped.
                spinner.user, spinner.kernel = spinner.user / 2 + user, spinner.kernel / 2
                most = max(_MOST_KERNEL_TO_USER * spinner.user - spinner.kernel, 0.0)
                if not (may_read and most > 1 / _TICKS):
                    spinner.system_seconds = gained = None
                else:
                    gained = spinner.read()
                if gained is None:
                    earlier = spinner.user - user
                    is_known = earlier > 0 and spinner.kernel > 0
                    gained = user * spinner.kernel / earlier if is_known else system_seconds
                if spinner.system_seconds is not None:
                    most = min(most, spinner.system_seconds)  # the job's may be another thread's
                gained = min(gained, most)
                spinner.kernel += gained
                total += gained
        return min(total, system_seconds)
