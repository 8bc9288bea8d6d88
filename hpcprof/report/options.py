"""How much of a report the reader asked for."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Options:
    table: str | None = None
    top: int | None = None
    everything: bool = False
    sort: str | None = None  # of functions: "own" or "cumulative"

    @property
    def in_full(self) -> bool:
        return self.everything or self.table is not None

    def first(self, items: Sequence[Item], usual: int) -> Sequence[Item]:
        """As many as were asked for, or else the ``usual`` number."""
        if self.top is None and self.in_full:
            return items
        return items[: self.top or usual]
