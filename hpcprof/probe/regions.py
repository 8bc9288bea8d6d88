"""What ``hpcprof.region`` calls inside a profiled job. The sampler takes the events from here."""

from __future__ import annotations

from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, clock_gettime

_MAX_EVENTS = 100_000  # reached only when nothing is taking them
_events: list[tuple[str, int, float, float]] = []


def enter(name: str) -> None:
    _note(name, 1)


def leave(name: str) -> None:
    _note(name, -1)


def _note(name: str, step: int) -> None:
    if len(_events) < _MAX_EVENTS:
        now, cpu = clock_gettime(CLOCK_MONOTONIC), clock_gettime(CLOCK_PROCESS_CPUTIME_ID)
        _events.append((str.__str__(name), step, now, cpu))


class RegionClock:
    """Sums each region's count, wall time and this process's CPU time."""

    def __init__(self) -> None:
        _events.clear()  # after a fork they are the parent's
        self._open: dict[str, tuple[int, float, float]] = {}  # depth, and the clocks at entry
        self._totals: dict[str, list[float]] = {}

    def update(self) -> bool:
        """True if a region began or ended."""
        count = len(_events)
        for name, step, now, cpu in _events[:count]:
            depth = self._open.get(name, (0,))[0] + step
            if depth >= 0:
                self._accrue(name, now, cpu, depth)
                self._totals[name][0] += step > 0
        del _events[:count]
        return count > 0

    def take(self, now: float, cpu: float) -> dict[str, list[float]]:
        """The totals since the last call, with open regions counted up to now."""
        for name, (depth, _, _) in list(self._open.items()):
            self._accrue(name, now, cpu, depth)
        totals, self._totals = self._totals, {}
        return totals

    def _accrue(self, name: str, now: float, cpu: float, depth: int) -> None:
        totals = self._totals.setdefault(name, [0, 0.0, 0.0])
        if name in self._open:
            _, since, cpu_since = self._open.pop(name)
            totals[1] += now - since
            totals[2] += cpu - cpu_since
        if depth:
            self._open[name] = (depth, now, cpu)
