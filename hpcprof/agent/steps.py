"""When to look between readings, so that a brief srun step is seen to start and to end."""

from __future__ import annotations

import math
import os
import select

from hpcprof.agent import clock
from hpcprof.agent.budget import Budget
from hpcprof.agent.node import NodeRecord

_LOOK_SECONDS, _READ_SECONDS = 0.02, 0.1
_WATCH_AFTER_STEP_SECONDS = 5.0
_WATCH_AT_START_SECONDS = 2.0


class StepWatch:
    def __init__(self, record: NodeRecord, poll: select.poll, period: float) -> None:
        self._record, self._poll, self._period = record, poll, period
        self._budget = Budget(0.04, burst_seconds=0.1)
        self._looked_at = self._read_at = 0.0
        self._new_steps_until = clock.now() + _WATCH_AT_START_SECONDS
        self._must_poll = False
        self._exits: dict[int, int] = {}  # pid of an srun task -> descriptor readable at its end

    def next_look(self) -> float:
        if self._looked_at < self._new_steps_until:
            return self._looked_at + _LOOK_SECONDS
        return self._looked_at + _READ_SECONDS if self._must_poll else math.inf

    def look(self, now: float, ready: set[int]) -> None:
        """``ready`` holds the descriptors that ended the logger's wait."""
        self._looked_at = now
        has_ended = not ready.isdisjoint(self._exits.values())
        is_due = now - self._read_at >= _READ_SECONDS or self._record.ledger.may_have_new_processes(
            now
        )
        if has_ended or (is_due and self._budget.available()):
            self._read_at = now
            with self._budget:
                self._record.count_cpu(now)
                self._record.follow_steps()
        self.follow(now, ready)

    def follow(self, now: float, ready: set[int]) -> None:
        """After a reading: be woken as each task ends, while its step daemon can still be read."""
        ledger, self._must_poll = self._record.ledger, False
        for pid, descriptor in list(self._exits.items()):
            if descriptor in ready:
                self._poll.unregister(descriptor)
                os.close(self._exits.pop(pid))
        for pid, process in ledger.living.items():
            is_step = process.outside or process.stat.name == "srun"
            if is_step and now - process.started < 2 * self._period:
                self._new_steps_until = now + _WATCH_AFTER_STEP_SECONDS
            if not process.outside or process.stat.state == "Z":
                continue
            if pid not in self._exits and (notice := exit_notice(pid)) is not None:
                self._exits[pid] = notice
                self._poll.register(notice, select.POLLIN)
            if pid not in self._exits or not ledger.is_reaped_in_sight(process):
                # Without a cgroup, the CPU time between this task's last reading and its end is
                # lost. Frequent readings keep that loss small.
                self._must_poll = not self._record.has_cgroup


def exit_notice(pid: int) -> int | None:
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):  # before Linux 5.3
        return None
