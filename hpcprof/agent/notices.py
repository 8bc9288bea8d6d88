"""The signals by which the logger learns that the job is being suspended, resumed or ended.

With cgroups Slurm signals only the supervisor, which writes their numbers to a pipe.
"""

from __future__ import annotations

import math
import os
import select
import signal
import time
from collections.abc import Callable

NOTICED = (signal.SIGTSTP, signal.SIGCONT, signal.SIGTERM)
_TSTP_TO_STOP_SECONDS = 3.0  # Slurm waits 2 s between the two
_THAW_SECONDS = 1.0


class SignalNotices:
    def __init__(
        self, pipe: int | None, tell: Callable[[int], None], *, stops_with_job: bool = True
    ) -> None:
        """``stops_with_job`` is false where a STOP may reach the logger and not the job."""
        self._stops_with_job = stops_with_job
        self.pipe = pipe
        self.terminated = False
        self._tell = tell
        self._is_stopping = self._was_stopped = False
        self._continued_at = -math.inf

    def listen(self, *, for_stops: bool) -> None:
        for number in (signal.SIGCONT, signal.SIGTERM):
            signal.signal(number, lambda number, _: self._take(number))
        if for_stops:
            signal.signal(signal.SIGTSTP, lambda *_: self._stop_with_the_job())

    def read(self, patience: float = 0.0) -> None:
        if self.pipe is not None and select.select([self.pipe], [], [], patience)[0]:
            for number in os.read(self.pipe, 4096):
                self._take(number)

    def was_suspended(self, since: float, *, was_writing: bool) -> bool:
        """Whether a delay was a suspension, and not a busy node or a disk that hung."""
        self.read()
        if self._is_stopping:
            self.read(_THAW_SECONDS)
            self._is_stopping = False
        is_sure = self._was_stopped or (self._stops_with_job and not was_writing)
        return self._continued_at >= since and is_sure

    def _take(self, number: int) -> None:
        now = time.monotonic()
        if number == signal.SIGTSTP:
            self._is_stopping = True
        elif number == signal.SIGCONT:
            # One CONT may arrive both as a signal and on the pipe.
            if now - self._continued_at > _THAW_SECONDS:
                self._was_stopped = self._is_stopping
            self._continued_at, self._is_stopping = now, False
        else:
            self.terminated = True
        self._tell(number)

    def _stop_with_the_job(self) -> None:
        """Sleep until CONT, but not for long: a job may trap TSTP and never be sent a CONT."""
        began = time.monotonic()
        self._take(signal.SIGTSTP)
        while self._continued_at < began and time.monotonic() < began + _TSTP_TO_STOP_SECONDS:
            time.sleep(0.05)
