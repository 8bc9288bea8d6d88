"""Rows in columns of fixed width, as sacct prints them without ``-P``."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from typing import AnyStr

from hpcprof.audit.dump import columns

# sacct's widths, where they are not 10.
_WIDTHS = {
    6: "uid gid qosraw",
    7: "associd",
    8: "exitcode nnodes ntasks reqcpus reqnodes maxpages",
    9: "user group layout",
    12: "jobid jobidraw maxdiskread maxdiskwrite",
    14: "tresusageintot tresusageinmax tresusageinave comment avediskread avediskwrite",
    15: "nodelist admincomment systemcomment derivedexitcode",
    19: "submit eligible start end constraints flags",
    20: "workdir submitline reservation",
    22: "reason",
}


def default_widths(fields: Sequence[str]) -> list[int]:
    """The widths that ``sacct --format`` gives these fields, which may say ``JobName%30``."""
    usual = {name: width for width, names in _WIDTHS.items() for name in names.split()}
    asked = [re.search(r"%-?(\d{1,4})$", field) for field in fields]
    return [
        int(width[1]) if width else usual.get(columns.plain_name(field), 10)
        for field, width in zip(fields, asked, strict=True)
    ]


@dataclass(frozen=True)
class FixedWidth:
    names: tuple[str, ...]
    ends: tuple[int, ...]  # of each column, where a space follows it

    @classmethod
    def of(cls, names: tuple[str, ...], widths: Sequence[int]) -> FixedWidth:
        return cls(names, tuple(end - 1 for end in accumulate(width + 1 for width in widths)))

    @cached_property
    def _aligned(self) -> re.Pattern[bytes]:
        widths = [end - start - 1 for start, end in zip((-1, *self.ends), self.ends, strict=False)]
        return re.compile(b"".join(b"(.{%d}) " % max(width, 0) for width in widths) + b" *")

    def is_aligned(self, line: bytes) -> bool:
        return self._aligned_cells(line) is not None and self.is_row(line)

    def is_row(self, line: bytes) -> bool:
        cells = self.cells(line)
        return cells is not None and all(map(columns.fits, self.names, cells))

    def may_be_data(self, line: bytes) -> bool:
        return line[:1].isdigit() or self.is_row(line)

    def cells(self, line: bytes) -> list[bytes] | None:
        cells = self._aligned_cells(line)
        if cells is not None and line.isascii():
            return cells
        # sacct counts bytes, but a tool that saved the text again may have counted characters.
        text = line.decode(errors="surrogateescape")
        by_character = [cell.encode(errors="surrogateescape") for cell in self._cut(text, " ")]
        for row in (cells, self._cut(line, b" "), by_character):
            if row and all(map(columns.fits, self.names, row)):
                return row
        return cells

    def whole_row(self, lines: Sequence[bytes], index: int) -> tuple[bytes, int]:
        """Rejoins a row that a line break in a text split. Also returns the next line's index."""
        row, end, width = lines[index], index + 1, self.ends[-1] + 1
        # The break takes the place of one character in its cell.
        while end < len(lines) and len(row) + len(lines[end]) < width:
            column = min(bisect_left(self.ends, len(row)), len(self.names) - 1)
            if self.names[column] not in columns.FREE_TEXT or self.is_row(lines[end]):
                break
            row, end = row + b" " + lines[end], end + 1
        # In the last column, only the full width shows that the row went on.
        went_on = end > index + 1 and (len(row) == width or not self.is_row(lines[index]))
        return (row, end) if went_on and self.is_aligned(row) else (lines[index], index + 1)

    def _aligned_cells(self, line: bytes) -> list[bytes] | None:
        match = self._aligned.fullmatch(line.ljust(self.ends[-1] + 1))
        return [cell.strip() for cell in match.groups()] if match else None

    def _cut(self, line: AnyStr, space: AnyStr) -> list[AnyStr]:
        """A cell too wide for its column pushes the rest of the line along."""
        cells, start, shift = [], 0, 0
        line = line.ljust(self.ends[-1]) + space
        for end in self.ends:
            stop = line.find(space, min(end + shift, len(line) - 1))
            cells.append(line[start:stop].strip())
            start, shift = stop + 1, stop - end
        return cells
