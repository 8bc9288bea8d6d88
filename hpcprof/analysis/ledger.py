"""The core-seconds that no cause has explained yet. None can be explained twice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hpcprof.analysis.account import IDLE, USEFUL, Account, Mask, ratio
from hpcprof.collect.model import Floats


class Ledger:
    def __init__(self, account: Account) -> None:
        self._left = {part: seconds.copy() for part, seconds in account.parts.items()}
        self.excused = 0.0  # core-seconds that the job is not judged on

    def of(self, *parts: str) -> Floats:
        return np.asarray(np.sum([self._left[part] for part in parts], axis=0))

    def take(self, parts: Sequence[str], most: Floats) -> Floats:
        """Up to so many core-seconds of each slice, from each part in turn."""
        taken = np.zeros_like(most)
        for part in parts:
            amount = np.clip(most - taken, 0, self._left[part])
            self._left[part] -= amount
            taken += amount
        return taken

    def excuse(self, parts: Sequence[str], most: Floats) -> Floats:
        taken = self.take(parts, most)
        self.excused += float(taken.sum())
        return taken

    def take_share(self, parts: Sequence[str], share: Floats | Mask | float) -> Floats:
        return np.asarray(sum(self.take([part], self._left[part] * share) for part in parts))

    def take_delay(self, parts: Sequence[str], most: Floats) -> Floats:
        """For time that lengthens the job: the cores that stood idle meanwhile are lost to it too.

        So a delay of half of each worker's time costs half the allocation, however many work.
        """
        before = self.of(*USEFUL)
        taken = self.take(parts, most)
        taken += self.take_share(["queued"], 1 - ratio(self.of(*USEFUL), before) - (before <= 0))
        share = ratio(taken, taken + self.of(*USEFUL, "queued"))
        return taken + self.take_share((*IDLE, "spinning"), share)


def spread(total: float, weights: Floats, room: Floats) -> Floats:
    """In proportion to the weights. What does not fit a slice goes to those that have room."""
    placed = np.zeros_like(room)
    for _ in range(4):
        open_weights = weights * (placed < room)
        if open_weights.sum() <= 0:
            break
        placed = np.minimum(
            placed + (total - placed.sum()) * open_weights / open_weights.sum(), room
        )
    return placed
