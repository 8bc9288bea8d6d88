"""Readings of the job's CPU time, as the logger takes them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

_LONGEST_LAG = 0.1


class Reading(NamedTuple):
    time: float
    job_cpu: float
    process_cpu: Mapping[int, float]
    edge: float | None = None  # the change of phase for which a probe asked for it


def moved_to_edge(before: Reading, readings: Sequence[Reading]) -> Reading:
    """The first of ``readings``, as it would have been at the very edge of the phase.

    A reading comes a moment late. That time belongs to the new phase, whose rate the readings
    that follow it show. The edge is a guess, so the result can be below the reading before: only
    if that is allowed do early and late guesses cancel out.
    """
    reading = readings[0]
    if reading.edge is None or reading.edge <= before.time:
        return reading
    lag = reading.time - reading.edge
    if not 0 < lag < _LONGEST_LAG:
        return reading
    later = next((each for each in readings if each.time >= reading.time + lag), None)
    if later is None:
        return reading
    part = lag / (later.time - reading.time)

    def earlier(value: float, following: float) -> float:
        return value - part * max(0.0, following - value)

    processes = {
        pid: earlier(cpu, later.process_cpu.get(pid, cpu))
        for pid, cpu in reading.process_cpu.items()
    }
    return Reading(reading.edge, earlier(reading.job_cpu, later.job_cpu), processes, reading.edge)
