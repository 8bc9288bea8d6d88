"""A descriptor that wakes the logger at a set time. Python has timerfd only from 3.13."""

from __future__ import annotations

import ctypes
import os
import time


class Alarm:
    def __init__(self) -> None:
        self._libc = ctypes.CDLL(None, use_errno=True)
        self._times = (ctypes.c_long * 4)()  # the period and the delay, in seconds and nanoseconds
        self.descriptor: int = self._libc.timerfd_create(time.CLOCK_MONOTONIC, os.O_CLOEXEC)
        if self.descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        self.is_set = False

    def set(self, seconds: float) -> None:
        """Zero turns it off. Either way it is no longer readable."""
        self._times[2], self._times[3] = divmod(int(seconds * 1e9), 10**9)
        self._libc.timerfd_settime(self.descriptor, 0, self._times, None)
        self.is_set = seconds > 0
