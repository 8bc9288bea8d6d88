"""What each group of processes held over time, in a bounded number of equal steps."""

from __future__ import annotations

from typing import NamedTuple

from hpcprof.agent.growth.holdings import Group, Holdings

_MOST_STEPS = 160
_FIRST_STEP_SECONDS = 0.125


class Moment(NamedTuple):
    total: float
    groups: dict[Group, float]


class History:
    def __init__(self) -> None:
        self.step_seconds = _FIRST_STEP_SECONDS
        self.steps: list[Moment] = []  # the highest reading of each
        self._last = Moment(0.0, {})

    def note(self, holdings: Holdings, now: float) -> None:
        """A step with no reading of its own has the last one before it."""
        while now >= self.step_seconds * _MOST_STEPS:
            pairs = (self.steps[at : at + 2] for at in range(0, len(self.steps), 2))
            self.steps = [max(pair, key=lambda moment: moment.total) for pair in pairs]
            self.step_seconds *= 2
        index = int(now / self.step_seconds)
        self.steps += [self._last] * (index - len(self.steps))
        if holdings.total != self._last.total:
            groups = {
                group: each.bytes for group, each in holdings.groups.items() if each.bytes >= 1
            }
            self._last = Moment(holdings.total, groups)
        if index == len(self.steps):
            self.steps.append(self._last)
        elif self._last.total > self.steps[index].total:
            self.steps[index] = self._last
