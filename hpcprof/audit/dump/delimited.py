"""Rows with a delimiter between their cells, as from ``sacct -P`` or a spreadsheet."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hpcprof.audit.dump import columns
from hpcprof.audit.dump.cells import Cells, padded
from hpcprof.audit.table import Ints, Mask

SEPARATOR = b"\x1f"  # stands in for the delimiter, so that a cell may hold that
_BREAKS = bytes.maketrans(b"\n" + SEPARATOR, b"  ")


@dataclass(frozen=True)
class Block:
    """Some rows of a dump, by column."""

    cells: dict[str, Cells]
    lines: Ints | None  # each row's line number, where it has one

    @classmethod
    def of(cls, names: Sequence[str], rows: Iterable[Sequence[bytes]], lines: Ints | None) -> Block:
        content = b"".join(map(joined, rows))
        return cls(Split(content, names).cells(), lines)


def joined(row: Sequence[bytes]) -> bytes:
    line = SEPARATOR.join(row)
    if b"\n" in line or line.count(SEPARATOR) >= len(row):
        line = SEPARATOR.join(cell.translate(_BREAKS) for cell in row)
    return line + b"\n"


class Split:
    """Where the lines of ``content`` and their cells end."""

    def __init__(self, content: bytes, names: Sequence[str]) -> None:
        self._content, self._names = content, names
        self._data = padded(content)
        marks = np.flatnonzero((self._data == ord(SEPARATOR)) | (self._data == ord("\n")))
        # The mark before each cell, and after the last.
        self._marks = np.concatenate([[-1], marks])
        self._line_marks = np.append(0, np.flatnonzero(self._data.take(marks) == ord("\n")) + 1)

    @cached_property
    def line_starts(self) -> Ints:
        """With the end of the last line too."""
        starts: Ints = self._marks[self._line_marks] + 1
        return starts

    def regular(self) -> Mask:
        """The lines with a cell for each column, a job id in its place, and no quoted cell."""
        regular: Mask = np.diff(self._line_marks) == len(self._names)
        place = self._names.index(columns.id_column(self._names))
        id_starts = self._marks.take(self._line_marks[:-1] + place, mode="clip") + 1
        regular &= self._data.take(id_starts) - np.uint8(48) < 10
        if b'"' in self._content:
            quoted = np.flatnonzero(self._data.take(self._marks[:-1] + 1) == ord('"'))
            regular[np.searchsorted(self._line_marks, quoted, "right") - 1] = False
        return regular

    def cells(self, lines: Mask | None = None) -> dict[str, Cells]:
        """The columns that an audit reads, from ``lines`` or else from all, which are regular."""
        firsts = self._line_marks[:-1] if lines is None else self._line_marks[:-1][lines]
        return {
            name: Cells(self._data, self._marks[firsts + i] + 1, self._marks[firsts + i + 1])
            for i, name in enumerate(self._names)
            if name in columns.READ
        }
