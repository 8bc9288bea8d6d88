"""The fallback where the agent may not read the process: its own thread notes the stacks.

That thread needs the GIL, so its samples land where the GIL is let go.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from sys import getswitchinterval, setswitchinterval
from time import clock_gettime

from .positions import file_of, function_name, line_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .message import Sample, Stack
    from .positions import Position, Threads

_SHORT_SWITCH = 0.0003
_SHORT_SWITCH_SAMPLES = 25


class InsideSampler:
    def __init__(self) -> None:
        self.switch = SwitchInterval()
        self.after_fork()

    def after_fork(self) -> None:
        self._main = get_ident()
        self._samples: list[Sample] = []
        self._last: Sample = (0.0, {})
        self._stacks: dict[Stack, Stack] = {}

    def add(self, now: float, threads: Threads) -> None:
        """A sample stands for the time since the one before."""
        sample = {
            ident: (self._stack(stack), None if ident == self._main else _cpu_seconds(ident))
            for ident, stack in threads.items()
        }
        self._last = now, sample
        self._samples.append(self._last)

    def rested_until(self, moment: float) -> None:
        if moment > self._last[0]:
            self._samples.append((moment, self._last[1]))

    def take(self) -> list[Sample]:
        samples, self._samples, self._stacks = self._samples, [], {}
        return samples

    def _stack(self, positions: list[Position]) -> Stack:
        """Equal stacks are one object, which marshal writes once."""
        stack = tuple(
            ((file_of(code, namespace), code.co_firstlineno, function_name(code)), line_of(each))
            for each in reversed(positions)
            for code, _, _, namespace in [each]
        )
        return self._stacks.setdefault(stack, stack)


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

    def _set(self, seconds: float) -> None:
        if abs(seconds - self._current) > 5e-7:
            setswitchinterval(seconds + 5e-7)  # it is rounded down to microseconds
            self._current = getswitchinterval()

    def _as_the_program_set_it(self) -> float:
        actual = getswitchinterval()
        return self._usual if actual == self._current else actual


def _cpu_seconds(ident: int) -> float:
    """By the kernel's clock id, since pthread_getcpuclockid crashes on a thread that has ended."""
    try:
        native_id = sys.modules["threading"]._active[ident]._native_id
        return clock_gettime((~native_id << 3) | 6)
    except (KeyError, AttributeError, TypeError, OSError):
        return 0.0
