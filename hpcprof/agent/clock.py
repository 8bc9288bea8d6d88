"""The job's time: the monotonic clock less its suspensions, as Slurm counts elapsed time."""

from __future__ import annotations

import time

# Each suspension's start and end, and the length of all those before it.
_suspensions: list[tuple[float, float, float]] = []


def suspend(start: float, end: float) -> None:
    _suspensions.append((start, end, start - job_time(start)))


def job_time(monotonic: float) -> float:
    for start, end, earlier in reversed(_suspensions):
        if monotonic > start:
            return monotonic - earlier - (min(monotonic, end) - start)
    return monotonic


def now() -> float:
    return job_time(time.monotonic())


def suspended_seconds() -> float:
    monotonic = time.monotonic()
    return monotonic - job_time(monotonic)
