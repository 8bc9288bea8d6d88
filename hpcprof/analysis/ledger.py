"""The core-seconds that no cause has explained yet. None can be explained twice."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from hpcprof.analysis.account import USEFUL, Account, Mask, ratio
from hpcprof.collect.model import Floats


class Ledger:
    def __init__(self, account: Account) -> None:
        self._left = {part: seconds.copy() for part, seconds in account.parts.items()}
        self._account = account
        self.excused = 0 * account.seconds  # core-seconds that the job is not judged on
        self.lost_to_others = 0 * account.seconds

    @property
    def asleep(self) -> Floats:
        return np.minimum(self._account.asleep, self._left["waiting"])

    @property
    def pace(self) -> Floats:
        """The share of each slice's time that it would have taken without others' load."""
        account, lost = self._account, self.lost_to_others
        active = (account.engaged + account.cores_in("spinning")) * account.seconds
        return 1 - ratio(
            lost, np.maximum(active, lost + account.cores_in(*USEFUL) * account.seconds)
        )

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
        self.excused += taken
        return taken

    def charge_to_others(self, parts: Sequence[str], most: Floats) -> Floats:
        taken = self.take(parts, most)
        self.lost_to_others += taken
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
        # A worker would sleep and wait for storage for as long without the delay.
        asleep = self.asleep
        share = ratio(taken, taken + self.of(*USEFUL, "queued", "storage") + asleep)
        taken += self.take(["waiting"], share * (self.of("waiting") - asleep))
        return taken + self.take_share(("no-work", "unknown", "spinning"), share)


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
