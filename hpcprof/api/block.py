"""What a monitor measured: totals taken at the block's edges, and the watcher's samples."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from hpcprof.agent.own_time import OwnTime
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_duration


class Sample(NamedTuple):
    """One interval, which ends at ``seconds``."""

    seconds: float
    cpu_seconds: float  # since the block began
    cores_busy: float
    memory_bytes: int
    processes: int
    threads: int


class MonitoredBlock(NamedTuple):
    wall_seconds: float
    cpu_seconds: float
    cpus: int
    peak_memory_bytes: int | None
    samples: list[Sample]

    @property
    def cores_busy(self) -> float:
        return self.cpu_seconds / self.wall_seconds

    def sentence(self) -> str:
        why = "" if self.samples else " (the sampling process did not run to the end)"
        return (
            f"{format_duration(self.wall_seconds)}, {self.cores_busy:.1f} of "
            f"{plural(self.cpus, 'core')} busy, {format_duration(self.cpu_seconds)} of CPU time, "
            f"peak memory {format_bytes(self.peak_memory_bytes)}{why}"
        )


def measured_block(
    clock: OwnTime, totals: tuple[float, float, float], rows: Sequence[Sequence[float]], cpus: int
) -> MonitoredBlock:
    """``rows`` are the watcher's, which begin just before the block and end just after it."""
    wall, own, descendants = totals
    if not rows or rows[-1][0] < clock.started + wall:
        return MonitoredBlock(wall, own + descendants, cpus, None, [])
    before = _descendants_at(clock.started, rows)
    # The kernel's total lacks descendants that were never waited for, but the watcher saw them.
    seen = max(row[2] for row in rows if row[0] <= clock.started + wall) - before
    cpu = own + max(descendants, seen)
    points = [
        [at - clock.started, min(mine - clock.own_before + max(theirs - before, 0), cpu), *gauges]
        for at, mine, theirs, *gauges in rows
        if at > clock.started
    ]
    inside = [point for point in points if point[0] < wall]
    # A very short last interval would show mostly rounding error, so it joins the one before.
    if len(inside) > 1 and wall - inside[-1][0] < (inside[-1][0] - inside[-2][0]) / 2:
        inside.pop()
    rest = [point[2:] for point in points[len(inside) :]]
    last = [wall, cpu, *(max(gauge) for gauge in zip(*rest, strict=True))]
    samples = _samples([*inside, last])
    peak = max(int(rows[0][3]), *(sample.memory_bytes for sample in samples))
    return MonitoredBlock(wall, cpu, cpus, peak, samples)


def _descendants_at(moment: float, rows: Sequence[Sequence[float]]) -> float:
    before, after = next(pair for pair in pairwise(rows) if pair[1][0] > moment)
    return before[2] + (after[2] - before[2]) * (moment - before[0]) / (after[0] - before[0])


def _samples(points: Sequence[Sequence[float]]) -> list[Sample]:
    samples, then, cpu_then = [], 0.0, 0.0
    for now, cpu, memory, processes, threads in points:
        cpu = max(cpu, cpu_then)
        cores = (cpu - cpu_then) / (now - then)
        samples.append(Sample(now, cpu, cores, int(memory), int(processes), int(threads)))
        then, cpu_then = now, cpu
    return samples
