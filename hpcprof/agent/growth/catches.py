"""Which lines of a Python were caught touching new pages.

The line that a sample finds is seldom the one that took the memory since the last. So only glimpses
count that are a fraction of a millisecond apart, with a page fault of that thread between them.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Container, Mapping

from hpcprof.record.profile_files import Frame

# A line that takes memory faults between most glimpses of it. Its neighbours do only when a brief
# allocation falls between two of theirs, and this share tells them apart.
_LEAST_DENSITY, _GLIMPSES_A_MEAN = 0.25, 8
# A line explains a rise of up to this many times what it would take at the rate at which it was
# caught. One that keeps being caught is at work for this many of its usual pauses after the last.
_SLACK = 4
_CATCHES_A_HABIT = 3
# On a crowded CPU glimpses can be far apart, with many lines between them. Those count for less.
_USUAL_GAP_SECONDS = 0.001


class _Line:
    __slots__ = ("catches", "density", "first_at", "glimpses", "last_at", "pause", "weight")

    def __init__(self) -> None:
        self.catches, self.glimpses = 0, 0.0
        self.density = self.weight = self.first_at = self.last_at = self.pause = 0.0

    def is_at_work(self, time: float) -> bool:
        return self.first_at - _SLACK * self.pause < time < self.last_at + _SLACK * self.pause


class Catches:
    def __init__(self) -> None:
        self._lines: dict[Frame | None, _Line] = defaultdict(_Line)
        self._habits: dict[Frame, _Line] = {}
        # The bytes with which each line was caught, and the seconds for which it was watched.
        self._new: dict[Frame | None, list[float]] = {}
        self._before: dict[Frame | None, list[float]] = {}

    def add(self, line: Frame | None, size: float, seconds: float) -> float:
        """A gap with the line at one end. Returns the part of ``size`` that is likely its own."""
        known, trust = self._lines[line], min(_USUAL_GAP_SECONDS / seconds, 1.0) ** 2
        known.glimpses = min(known.glimpses + trust, _GLIMPSES_A_MEAN)
        known.density += ((size > 0) - known.density) * trust / known.glimpses
        if size > 0:
            caught = self._new.setdefault(line, [0.0, 0.0])
            caught[0] += size * trust
            caught[1] += seconds * trust
        return size * known.density**2

    def close_reading(self, now: float) -> bool:
        """Call it before a rise is shared out. True if a line was caught that has the habit."""
        for line, (size, _) in self._new.items():
            known = self._lines[line]
            known.weight += size * known.density**2
            if known.catches:
                known.pause += (now - known.last_at - known.pause) / min(known.catches, _SLACK)
            else:
                known.first_at = now
            known.catches, known.last_at = known.catches + 1, now
            if line and known.catches >= _CATCHES_A_HABIT:
                self._habits[line] = known
        self._habits = {line: it for line, it in self._habits.items() if it.is_at_work(now)}
        return not self._habits.keys().isdisjoint(self._new)

    def share_out(
        self, rise: float, since: float, now: float, seen: Container[Frame | None]
    ) -> dict[Frame | None, float]:
        """Among the lines caught at this reading or the last. The rest goes by their habits.

        ``seen`` has the lines that are running now. One of them that has no CPU at this moment
        cannot be caught again, so its last catch stands for as long as the memory rises.
        """
        weights: dict[Frame | None, float] = defaultdict(float)
        most = 0.0
        for line, (size, seconds) in (*self._before.items(), *self._new.items()):
            # A poor catch is better than none, since a job that waits for a CPU gives no other.
            if (density := self._lines[line].density) >= _LEAST_DENSITY or not self._habits:
                weights[line] += size * density**2
                most = max(most, _SLACK * size / seconds * (now - since))
        standing = {line: it for line, it in self._before.items() if rise and line in seen}
        self._before, self._new = standing | self._new, {}
        caught, whole = min(rise, most), sum(weights.values())
        sizes = defaultdict(float, {line: caught * each / whole for line, each in weights.items()})
        if rise > caught:
            habits = self.shares_at(now)
            for line, share in habits.items() or [(None, 1.0)]:
                sizes[line] += share * (rise - caught)
        return sizes

    @property
    def is_taking(self) -> bool:
        """Whether a line was caught in the act at the last reading."""
        return any(self._lines[line].density >= _LEAST_DENSITY for line in self._before)

    def shares_at(self, time: float) -> Mapping[Frame, float]:
        rates = {
            line: known.weight / (known.last_at - known.first_at + known.pause)
            for line, known in self._habits.items()
            if known.is_at_work(time)
        }
        whole = sum(rates.values())
        return {line: rate / whole for line, rate in rates.items() if rate}
