"""Gives the job each signal that it would have got without a supervisor, once.

A signal may be sent to the supervisor alone, to its process group, or to every process. The logger
is in that group and the witness is not, so whichever of them also got it tells the three apart.
"""

from __future__ import annotations

import fcntl
import os
import signal
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NoReturn

from hpcprof.agent import procfs, signals

# How far apart two processes may get a signal that was sent to both.
_SAME_SIGNAL_SECONDS = 0.25
_ORPHAN_CHECK_SECONDS = 2.0
_SLURM_CONFIGS = ("/etc/slurm/slurm.conf", "/run/slurm/conf/slurm.conf")


class _SignalTimes:
    """When another process last got each signal. It writes their numbers to a pipe."""

    def __init__(self) -> None:
        self._reading, self.writing = os.pipe()
        self._times: dict[int, float] = {}
        # SIGIO then ends the supervisor's wait for a signal.
        fcntl.fcntl(self._reading, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(self._reading, fcntl.F_SETFL, os.O_NONBLOCK | os.O_ASYNC)

    def read(self, now: float) -> None:
        with suppress(BlockingIOError):
            self._times.update(dict.fromkeys(os.read(self._reading, 4096), now))

    def saw(self, number: int, received: float) -> bool:
        return self._times.get(number, 0.0) >= received - _SAME_SIGNAL_SECONDS


class Relay:
    """``handled`` must be blocked for as long as it is in use."""

    def __init__(self, handled: frozenset[int], notice: Callable[[int], None]) -> None:
        self.job = self.logger = self.witness = 0
        self.in_group, self._everywhere = _SignalTimes(), _SignalTimes()
        self._handled, self._notice = handled, notice
        self._waiting: list[tuple[float, int]] = []

    def start_witness(self) -> None:
        """Start the witness, a process in a group of its own that reports the signals it gets.

        It lets the job lead a process group, as a batch script does under Slurm.
        """
        is_leader = os.getpgrp() == os.getpid() != os.getsid(0)
        if not is_leader or _slurm_tracks_by_group():
            return
        supervisor = os.getpid()
        try:
            self.witness = os.fork()
            if not self.witness:
                self._run_witness(supervisor)
            os.setpgid(self.witness, self.witness)
        except OSError:
            pass

    def _run_witness(self, supervisor: int) -> NoReturn:
        try:
            signal.setitimer(signal.ITIMER_REAL, _ORPHAN_CHECK_SECONDS, _ORPHAN_CHECK_SECONDS)
            while os.getppid() == supervisor:
                if number := signals.next_sent(self._handled):
                    os.write(self._everywhere.writing, bytes([number]))
        finally:
            os._exit(0)

    def wait(self, until: float | None = None) -> None:
        """For one signal or a child's end, and at most until that time."""
        if self._waiting and self.job:
            until = self._waiting[0][0] + _SAME_SIGNAL_SECONDS
        timeout = 0.0 if until is None else max(until - time.monotonic(), 0.001)
        signal.setitimer(signal.ITIMER_REAL, timeout)
        number, now = signals.next_sent(self._handled), time.monotonic()
        self.in_group.read(now)
        self._everywhere.read(now)
        if number:
            self._notice(number)
            self._waiting.append((now, number))
        while self.job and self._waiting and self._waiting[0][0] + _SAME_SIGNAL_SECONDS <= now:
            self._pass_on(*self._waiting.pop(0))

    def _pass_on(self, received: float, number: int) -> None:
        to_group = self.in_group.saw(number, received) or self._awaits_logger(number)
        if self.witness:
            to_everybody = self._everywhere.saw(number, received)
        else:
            to_everybody = to_group and number == signal.SIGTERM and "SLURM_JOB_ID" in os.environ
        try:
            if not (to_group or to_everybody):
                os.kill(self.job, number)
            elif not to_everybody and os.getpgid(self.job) == self.job:
                os.killpg(self.job, number)
        except OSError:
            pass  # a set-uid job may refuse it

    def _awaits_logger(self, number: int) -> bool:
        """Whether the signal is pending in the logger, as it stays while that waits for a disk."""
        status = procfs.read(f"/proc/{self.logger}/status") or b""
        pending = status.partition(b"\nShdPnd:")[2].split(maxsplit=1)[:1]
        is_kept_blocked = number not in signals.WITNESSED
        return not is_kept_blocked and any(int(mask, 16) >> (number - 1) & 1 for mask in pending)


def _slurm_tracks_by_group() -> bool:
    """Under proctrack/pgid, a job in a group of its own would escape limits and accounting."""
    paths = [os.environ["SLURM_CONF"]] if "SLURM_CONF" in os.environ else _SLURM_CONFIGS
    lines = (line for path in paths for line in (procfs.read(path) or b"").splitlines())
    return any(b"proctrack/pgid" in line.partition(b"#")[0] for line in lines)
