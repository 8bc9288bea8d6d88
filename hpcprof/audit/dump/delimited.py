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
class RowBatch:
    """Some rows of a dump, by column."""

    cells: dict[str, Cells]
    lines: Ints | None  # each row's line number, where it has one

    @classmethod
    def of(
        cls, names: Sequence[str], rows: Iterable[Sequence[bytes]], lines: Ints | None
    ) -> RowBatch:
        content = b"".join(map(joined, rows))
        return cls(CellOffsets(content, names).cells(), lines)


def joined(row: Sequence[bytes]) -> bytes:
    line = SEPARATOR.join(row)
    if b"\n" in line or line.count(SEPARATOR) >= len(row):
        line = SEPARATOR.join(cell.translate(_BREAKS) for cell in row)
    return line + b"\n"


class CellOffsets:
    """Where the lines of ``content`` and their cells start and end."""

    def __init__(self, content: bytes, names: Sequence[str], separator: bytes = SEPARATOR) -> None:
        self._content, self._names = content, names
        self._data = padded(content)
        self._ends = np.flatnonzero((self._data == ord(separator)) | (self._data == ord("\n")))
        self._starts = np.zeros(len(self._ends) + 1, np.int64)
        np.add(self._ends, 1, out=self._starts[1:])
        # The index of each line's first cell, and then the number of cells in all.
        self._firsts = np.append(0, np.flatnonzero(self._data.take(self._ends) == ord("\n")) + 1)

    @cached_property
    def line_starts(self) -> Ints:
        """The offset of each line's start, and then of the last line's end."""
        return self._starts.take(self._firsts)

    def regular(self) -> Mask:
        """The lines that have one cell for each column, a job id, and no quotes or padding."""
        regular: Mask = np.diff(self._firsts) == len(self._names)
        place = self._names.index(columns.id_column(self._names))
        id_starts = self._starts.take(self._firsts[:-1] + place, mode="clip")
        regular &= self._data.take(id_starts) - np.uint8(48) < 10
        for mark in b'" ':
            if mark in self._content:
                wrapped = np.flatnonzero(self._data.take(self._starts) == mark)
                regular[np.searchsorted(self._firsts, wrapped, "right") - 1] = False
        return regular

    def cells(self, lines: Mask | None = None) -> dict[str, Cells]:
        """The columns that an audit reads, from ``lines`` or else all. They must be regular."""
        starts, ends, width = self._starts[:-1], self._ends, len(self._names)
        if lines is not None:
            chosen = np.repeat(lines, np.diff(self._firsts))
            starts, ends = starts[chosen], ends[chosen]
        # Copied by column, since picking rows from a strided view misses the cache at each.
        by_column = ends.reshape(-1, width).T.copy()
        return {
            name: Cells(
                self._data, by_column[i - 1] + 1 if i else starts[::width].copy(), by_column[i]
            )
            for i, name in enumerate(self._names)
            if name in columns.READ
        }
