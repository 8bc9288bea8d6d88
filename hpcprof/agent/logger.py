"""The logger's loop on one node: when to read and when to write."""

from __future__ import annotations

import math
import os
import select
import signal
import time
from collections.abc import Callable
from typing import TYPE_CHECKING, Protocol

from hpcprof.agent import clock, messages
from hpcprof.agent.budget import Budget
from hpcprof.agent.node import NodeRecord

if TYPE_CHECKING:
    from hpcprof.agent.profile.recorder import ProfileRecorder

FLUSH_SECONDS = 5.0
# While srun is starting steps, look this often, or one shorter than an interval is never seen.
_WATCH_SECONDS = 0.1
_WATCH_AFTER_STEP_SECONDS = 5.0
_WATCH_AT_START_SECONDS = 2.0
_SHORTEST_SUSPENSION_SECONDS = 1.0


class Role(Protocol):
    """What differs between the logger beside the script and those on the other nodes."""

    def about_job(self, now: float) -> dict[str, object]: ...
    def keep_sources(self, paths: set[str]) -> None: ...
    def warn(self, problem: str) -> None: ...


class Logger:
    def __init__(
        self, record: NodeRecord, role: Role, interval: float, *, expect_steps: bool
    ) -> None:
        self.record = record
        self._role = role
        self._profile: ProfileRecorder | None = None
        self._period = min(interval, FLUSH_SECONDS)
        self._extra_readings = Budget(0.01, burst_seconds=0.1)
        self._expect_steps = expect_steps
        self._watch_until = clock.now() + _WATCH_AT_START_SECONDS if expect_steps else 0.0
        self._exits: dict[int, int] = {}  # pid of an srun task -> descriptor readable at its end
        self._poll = select.poll()
        self._flush_at = self._read_at = 0.0
        self._terminated = False
        self._due = math.inf  # when the loop should next run, on the monotonic clock

    def record_lines(self, start: Callable[[], ProfileRecorder]) -> None:
        try:
            self._profile = start()
        except Exception as error:
            self._give_up_lines(error)

    def listen_for_signals(self, notice: Callable[[int], None]) -> None:
        def on_signal(number: int, _: object) -> None:
            # Slurm and Ctrl-Z stop us with the job, so a CONT that finds us overdue ends a stop.
            if (woken := time.monotonic()) - self._due > _SHORTEST_SUSPENSION_SECONDS:
                clock.suspend(self._due, woken)
                self._due = woken
            notice(number)
            if number == signal.SIGTERM:  # KILL may follow
                self._flush_at, self._terminated = 0.0, True

        for number in (signal.SIGCONT, signal.SIGTERM):
            signal.signal(number, on_signal)

    def run_until_readable(self, orders: int) -> None:
        # Early readings catch a job that is over within one interval.
        tick_at = clock.now() + min(self._period, 0.25)
        self._poll.register(orders, select.POLLIN)
        while True:
            is_watching = clock.now() < self._watch_until
            watch_at = self._read_at + _WATCH_SECONDS if is_watching else math.inf
            self._sample_until(min(tick_at, watch_at))
            ready = {descriptor for descriptor, _ in self._poll.poll(0)}
            if orders in ready:
                self._due = math.inf
                return
            now = clock.now()
            if now >= tick_at:
                self.record.ledger.read(now)
                self.record.tick(now)
                tick_at = (
                    now + self._period - (now - self.record.origin + 0.01) % self._period + 0.01
                )
            elif ready or now >= watch_at:
                self._read_at = now
                if ready or self._extra_readings.available():
                    with self._extra_readings:
                        self.record.count_cpu(now)
            else:
                continue
            self._after_reading(now, ready)
            if now >= self._flush_at:
                # Sooner at first, or a job that is killed young would leave next to nothing.
                pause = min(max((now - self.record.origin) / 3, 1.0), FLUSH_SECONDS)
                self._flush_at = now + pause - min(self._period, pause) / 2
                self._due = math.inf  # a disk that hangs is no suspension
                self._flush(now, complete=False)

    def _after_reading(self, now: float, ready: set[int]) -> None:
        if not self._expect_steps:
            return
        ledger = self.record.ledger
        for pid, descriptor in list(self._exits.items()):
            if descriptor in ready:
                self._poll.unregister(descriptor)
                os.close(self._exits.pop(pid))
        for pid, process in ledger.living.items():
            is_step = process.outside or process.stat.name == "srun"
            if is_step and now - process.started < 2 * self._period:
                self._watch_until = now + _WATCH_AFTER_STEP_SECONDS
            if not process.outside or process.stat.state == "Z":
                continue
            if pid not in self._exits and (notice := _exit_notice(pid)) is not None:
                self._exits[pid] = notice
                self._poll.register(notice, select.POLLIN)
            if pid not in self._exits or not ledger.is_reaped_in_sight(process):
                # Its last moments cannot be read after the fact, so keep them short.
                self._watch_until = max(self._watch_until, now + self._period)

    def finish(
        self,
        now: float,
        *,
        complete: bool,
        reaped: tuple[float, float] | None = None,
        largest_rss: int = 0,
    ) -> None:
        self.record.ledger.read(now, reaped)
        self.record.tick(now, last=True, largest_rss=largest_rss)
        self._flush(now, complete=complete)

    def _sample_until(self, until: float) -> None:
        if not self._profile:
            self._wait(until)
            return
        try:
            self._profile.sample(until, self._wait)
        except Exception as error:
            self._give_up_lines(error)

    def _wait(self, until: float) -> bool:
        """True if orders have come, or a task has ended."""
        timeout = max(until - clock.now(), 0.0)
        self._due = time.monotonic() + timeout
        ready = self._poll.poll(timeout * 1000)
        self._due = time.monotonic()
        return bool(ready)

    def _flush(self, now: float, *, complete: bool) -> None:
        """A disk that is full now may have room later, so a failed write is tried again."""
        try:
            self._flush_lines(complete)
        except OSError as error:
            self._role.warn(f"cannot write the line profile ({messages.cause(error)})")
        except Exception as error:
            self._give_up_lines(error)
        try:
            self.record.write(complete=complete, **self._role.about_job(now))
        except OSError as error:
            self._role.warn(f"cannot write to {self.record.folder} ({error.strerror})")

    def _flush_lines(self, final: bool) -> None:
        if self._profile:
            self._role.keep_sources(self._profile.flush(final=final, urgent=self._terminated))

    def _give_up_lines(self, error: Exception) -> None:
        self._profile = None
        self.record.notes.append(f"Line profiling stopped early: {messages.cause(error)}.")
        self._role.warn(f"line profiling stopped ({messages.cause(error)})")


def _exit_notice(pid: int) -> int | None:
    """A descriptor that wakes us as a task ends, while its step daemon can still be read."""
    try:
        return os.pidfd_open(pid)
    except (AttributeError, OSError):  # before Linux 5.3
        return None
