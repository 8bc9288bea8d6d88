"""When to take the next sample, so that samples are cheap and fall fairly."""

from __future__ import annotations

import sys
from sys import getswitchinterval, setswitchinterval
from time import CLOCK_THREAD_CPUTIME_ID, clock_gettime

_PERIOD = 0.0125
_RESTING_PERIOD = 0.04  # once nothing has moved for a second
_DORMANT_PERIOD = 0.25  # the same, for a worker that is in none of the user's code
_MAX_COST = 0.007  # of one core
_GOLDEN_RATIO = 0.6180339887

_SHORT_SWITCH = 0.0003
_SHORT_SWITCH_SAMPLES = 25


class Pace:
    def __init__(self) -> None:
        self.pause = _PERIOD
        self._jitter = self._cost = self._still = self._cpu = 0.0

    def update(self, moved: bool, dormant: bool) -> None:
        """From the sampling thread. A sample's cost grows with threads and stack depth."""
        before, self._cpu = self._cpu, clock_gettime(CLOCK_THREAD_CPUTIME_ID)
        cost = max(0.0, self._cpu - before)  # the thread may be a new one
        self._cost += (min(cost, 0.002) - self._cost) / 16
        self._still = 0.0 if moved else self._still + self.pause
        resting = _DORMANT_PERIOD if dormant else _RESTING_PERIOD
        period = max(resting if self._still > 1 else _PERIOD, self._cost / _MAX_COST)
        # Uneven, so as not to keep step with a loop.
        self._jitter = (self._jitter + _GOLDEN_RATIO) % 1
        self.pause = period * (0.75 + self._jitter / 2)


class SwitchInterval:
    """Keeps lines that release the GIL from taking the samples of the lines before them.

    A sample waits for the GIL, which Python code gives up only after the switch interval, 5 ms.
    If a write or a small NumPy call releases it sooner, the sample lands there every time. So the
    interval is shortened while that is seen, and only then: a waiting thread wakes once an
    interval, and threads that compete for the GIL would swap it all the more often.
    """

    def __init__(self) -> None:
        self._usual = self._current = getswitchinterval()
        self._samples_left = 0
        sys.getswitchinterval = self._as_the_program_set_it

    def update(self, waited: float, competing: bool) -> None:
        if getswitchinterval() != self._current:  # the program has set its own
            self._usual = self._current = getswitchinterval()
        if competing:
            self._samples_left = 0
        elif self._samples_left:
            self._samples_left -= 1
        elif _SHORT_SWITCH < waited < 0.9 * self._usual:
            self._samples_left = _SHORT_SWITCH_SAMPLES
        self._set(min(_SHORT_SWITCH, self._usual) if self._samples_left else self._usual)

    def restore(self) -> None:
        self.update(0, competing=True)

    def _set(self, seconds: float) -> None:
        if abs(seconds - self._current) > 5e-7:
            setswitchinterval(seconds + 5e-7)  # it is rounded down to microseconds
            self._current = getswitchinterval()

    def _as_the_program_set_it(self) -> float:
        actual = getswitchinterval()
        return self._usual if actual == self._current else actual
