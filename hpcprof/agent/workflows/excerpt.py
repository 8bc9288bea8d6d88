"""Code that a launcher compiled under another name, or with other line numbers."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple


class Excerpt(NamedTuple):
    file: str  # the name that the user knows it by
    lines: Sequence[int] | None = None  # for each compiled line, the user's; None if the same
    shift: int = 0  # added to a compiled line first

    def line(self, compiled: int) -> int:
        number = max(compiled + self.shift, 1)
        return self.lines[min(number, len(self.lines)) - 1] if self.lines else number
