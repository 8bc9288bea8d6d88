"""The job's time: the monotonic clock less its suspensions, as Slurm counts elapsed time."""

from __future__ import annotations

import math
import time
from collections.abc import Callable

_SHORTEST_SUSPENSION_SECONDS = 1.0

# Each suspension's start and end, and the length of all those before it.
_suspensions: list[tuple[float, float, float]] = []
_due = math.inf  # when the logger should next look at the clock
_was_suspended: Callable[[float], bool] | None = None


def watch(was_suspended: Callable[[float], bool]) -> None:
    """Have now() ask ``was_suspended`` whenever the logger is late.

    A suspension stops the logger too, at any point in its code, so every call of now() must check.
    """
    global _was_suspended
    _was_suspended = was_suspended


def expect_sleep(seconds: float) -> None:
    global _due
    _due = time.monotonic() + seconds


def job_time(monotonic: float) -> float:
    for start, end, earlier in reversed(_suspensions):
        if monotonic > start:
            return monotonic - earlier - (min(monotonic, end) - start)
    return monotonic


def now() -> float:
    global _due
    due, _due = _due, math.inf
    is_late = time.monotonic() - due > _SHORTEST_SUSPENSION_SECONDS
    if is_late and _was_suspended and _was_suspended(due):
        _suspensions.append((due, time.monotonic(), due - job_time(due)))
    _due = monotonic = time.monotonic()
    return job_time(monotonic)


def suspended_seconds() -> float:
    monotonic = time.monotonic()
    return monotonic - job_time(monotonic)
