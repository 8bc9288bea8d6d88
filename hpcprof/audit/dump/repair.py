"""Makes rows of the lines of a delimited dump that do not split cleanly.

sacct escapes nothing, so a job's name or command line may hold the delimiter or a line break.
A spreadsheet adds quotes instead.
"""

from __future__ import annotations

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache

import numpy as np

from hpcprof.audit.dump import columns, values
from hpcprof.audit.dump.delimited import SEPARATOR, CellOffsets, RowBatch, joined
from hpcprof.audit.dump.layout import Delimited, is_decoration
from hpcprof.audit.table import JobTable

Row = list[bytes]

MAX_ROW_LINES = 2000
_NOT_A_ROW = "not a row of the table"
_WRONG_WIDTH = "more or fewer cells than there are columns"


def split_rows(content: bytes, first_line: int, layout: Delimited, table: JobTable) -> RowBatch:
    if len(layout.delimiter) == 1 and not layout.padding:
        split = CellOffsets(content, layout.names, layout.delimiter)
    else:
        split = CellOffsets(layout.separated(content), layout.names)
    regular = split.regular()
    if regular.all():
        return RowBatch(split.cells(), np.arange(len(regular)) + first_line)

    @cache
    def seen(name: str) -> set[bytes]:
        return set(split.cells(regular)[name].strings().tolist())

    content = layout.separated(content)
    lines = content.split(b"\n")[:-1]
    rows = _RowMender(layout, lines, regular.tolist(), seen)
    kept, parts, done = regular.copy(), [], 0
    for index in np.flatnonzero(~regular).tolist():
        if index < done:
            continue
        parts.append(content[split.line_starts[done] : split.line_starts[index]])
        row, done = rows.starting_at(index)
        kept[index:done] = False
        if row:
            parts.append(joined(row))
            kept[index] = True
        elif is_decoration(lines[index].replace(SEPARATOR, b" ")):
            continue
        elif rows.has_id(lines[index]):
            table.skip(_WRONG_WIDTH, line=first_line + index)
        elif rows.may_end_a_text(lines[index]) and kept[:index][-MAX_ROW_LINES:].any():
            table.note("Lines between rows were read as more of the text in the last column.")
        else:
            table.skip(_NOT_A_ROW, line=first_line + index)
    parts.append(content[split.line_starts[done] :])
    return RowBatch(
        CellOffsets(b"".join(parts), layout.names).cells(), np.flatnonzero(kept) + first_line
    )


class _RowMender:
    def __init__(
        self,
        layout: Delimited,
        lines: Sequence[bytes],
        regular: Sequence[bool],
        seen: Callable[[str], set[bytes]],
    ) -> None:
        self._names, self._delimiter = layout.names, layout.delimiter
        self._lines, self._regular, self._seen = lines, regular, seen
        self._id = self._names.index(columns.id_column(self._names))
        self._free = [i for i, name in enumerate(self._names) if name in columns.FREE_TEXT]
        # The columns that may hold the delimiter, and so be split at it.
        self._splittable = [
            i
            for i, name in enumerate(self._names)
            if i in self._free or self._delimiter in columns.PUNCTUATION.get(name, b"")
        ]

    def has_id(self, line: bytes) -> bool:
        cells = line.split(SEPARATOR)
        return len(cells) > max(self._id, 1) and self._is_id(cells[self._id].strip(b' "'))

    def may_end_a_text(self, line: bytes) -> bool:
        """Where the last column is a text, nothing shows that a row goes on to the next line."""
        return self._names[-1] in columns.FREE_TEXT and line.count(SEPARATOR) < len(self._names) / 2

    def starting_at(self, index: int) -> tuple[Row | None, int]:
        """The row that starts on this line, if one does, and the next line to read."""
        if b'"' in self._lines[index]:
            row, end = self._quoted(index)
            if row:
                return row, end
        cells = self._lines[index].split(SEPARATOR)
        end = index + 1
        # Lines put together may have the right number of cells by chance.
        while not (row := self._fitted(cells)) or (end > index + 1 and not self._all_fit(row)):
            # Only a free-text cell can hold a line break, and a whole row is never part of one.
            if not self._free or len(cells) <= self._free[0] or not self._may_go_on(index, end):
                return None, index + 1
            more = self._lines[end].split(SEPARATOR)
            if self._free[0] > self._id and not self._is_id(cells[self._id]):
                return None, index + 1
            cells[-1:] = [cells[-1] + b"\n" + more[0], *more[1:]]
            end += 1
        return row, end

    def _may_go_on(self, index: int, end: int) -> bool:
        if end >= min(len(self._lines), index + MAX_ROW_LINES):
            return False
        cells = self._lines[end].split(SEPARATOR)
        if self._regular[end]:
            return not self._all_fit(cells)
        return not (self.has_id(self._lines[end]) and self._fitted(cells))

    def _all_fit(self, cells: Row) -> bool:
        return all(map(columns.fits, self._names, cells))

    def _quoted(self, index: int) -> tuple[Row | None, int]:
        def following() -> Iterator[str]:
            for number in range(index, min(index + MAX_ROW_LINES, len(self._lines))):
                yield self._lines[number].decode("latin-1") + "\n"

        separator = SEPARATOR.decode()
        reader = csv.reader(following(), delimiter=separator, strict=True, skipinitialspace=True)
        try:
            cells = [cell.encode("latin-1") for cell in next(reader)]
        except csv.Error:
            return None, index + 1
        if len(cells) == 1:  # a spreadsheet held the whole line in one cell
            return self._fitted(cells[0].split(SEPARATOR)), index + reader.line_num
        row = [cell.replace(SEPARATOR, self._delimiter) for cell in cells]
        return self._as_is(row), index + reader.line_num

    @staticmethod
    def _is_id(cell: bytes) -> bool:
        return cell[:1].isdigit() or values.job_id(cell) is not None

    def _as_is(self, cells: Row) -> Row | None:
        """Spreadsheets add and drop empty cells at the end of a row."""
        width = len(self._names)
        if any(self._names[len(cells) :]) or any(cell.strip() for cell in cells[width:]):
            return None
        if not self._is_id(cells[self._id]):
            return None
        return [cell.strip() for cell in cells[:width]] + [b""] * (width - len(cells))

    def _fitted(self, cells: Row) -> Row | None:
        if self._delimiter == b"," and len(cells) > len(self._names):
            cells = _rejoin_lists(cells)
        if len(cells) <= len(self._names) or not self._splittable:
            return self._as_is(cells)
        early, late = self._placed(cells, late=False), self._placed(cells, late=True)
        if not early or not late:
            return self._as_is(cells)
        disputed = [
            i
            for i, name in enumerate(self._names)
            if early[i] != late[i] and name in columns.READ and i not in self._splittable
        ]
        # Either of two texts could hold the delimiter. The other rows show which reading is real.
        early_score, late_score = (
            sum(row[i] in self._seen(self._names[i]) for i in disputed) for row in (early, late)
        )
        if disputed and early_score == late_score:
            return None
        return early if early_score > late_score else late

    def _placed(self, cells: Row, *, late: bool) -> Row | None:
        """Gives the spare cells to columns that may hold the delimiter, so that all cells fit.

        The columns between two such columns go as early, or as late, as they can.
        """
        step = -1 if late else 1
        names, cells = self._names[::step], cells[::step]
        splittable = sorted(len(names) - 1 - i if late else i for i in self._splittable)
        if not all(map(columns.fits, names[: splittable[0]], cells)):
            return None
        row, spare, shift = cells[: splittable[0]], len(cells) - len(names), 0
        for column, end in zip(splittable, [*splittable[1:], len(names)], strict=True):
            start, rigid = column + shift, names[column + 1 : end]
            for shift in range(spare if end == len(names) else shift, spare + 1):  # noqa: B020
                following = cells[column + 1 + shift : end + shift]
                if all(map(columns.fits, rigid, following)):
                    text = self._delimiter.join(cells[start : column + 1 + shift][::step])
                    if columns.fits(names[column], text):
                        break
            else:
                return None
            row += [text, *following]
        return row[::step]


def _rejoin_lists(cells: Row) -> Row:
    """Undoes the split at commas in ``n[1,3]`` and ``cpu=1,mem=2G``. Slurm sorts those names."""
    rejoined: Row = []
    last_name = None
    for cell in cells:
        name = cell.partition(b"=")[0] if re.match(rb"[\w/:.-]+=", cell) else None
        in_brackets = rejoined and re.search(rb"\w\[[\d,:-]*\d$", rejoined[-1])
        if in_brackets or (name and last_name and name > last_name):
            rejoined[-1] += b"," + cell
        else:
            rejoined.append(cell)
        last_name = name
    return rejoined
