"""Sortable tables and bar charts, as the templates take them."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal

from hpcprof.text import plural

UNKNOWN_CELL = "\N{EN DASH}"
TIMES = "\N{MULTIPLICATION SIGN}"


@dataclass(frozen=True)
class Column:
    heading: str
    read: str | Callable[[Any], Any]  # a dotted attribute name, or a function of the row's item
    format: Callable[[Any], str] = str
    kind: Literal["number", "text", "prose", "code"] = "number"
    # A bar beside the figure: the value itself as a fraction, or its part of the largest.
    bar: Literal["fraction", "idle", "time"] | None = None

    def value(self, item: object) -> Any:
        return attrgetter(self.read)(item) if isinstance(self.read, str) else self.read(item)


@dataclass(frozen=True)
class Cell:
    text: str
    order: float | None = None  # None sorts by the text
    bar: float | None = None  # per cent


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str = ""
    sortable: bool = True

    @classmethod
    def of_text(cls, title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Table:
        """Rows that each have their own unit, and so have no order. The first column names them."""
        columns = [
            Column(name, "", kind="number" if i else "text") for i, name in enumerate(headings)
        ]
        return cls(title, columns, [[Cell(text) for text in row] for row in rows], sortable=False)


def table(title: str, items: Sequence[Any], columns: Sequence[Column], most: int = 2000) -> Table:
    """The first ``most`` items. A column of which nothing is known is left out."""
    kept = [(column, [column.value(item) for item in items[:most]]) for column in columns]
    kept = [(column, values) for column, values in kept if set(values) - {None, ""}]
    rows = list(zip(*(_cells(column, values) for column, values in kept), strict=True))
    note = ""
    if len(items) > most:
        note = f"Left out: the last {plural(len(items) - most, 'row')}. CSV and JSON have all."
    return Table(title, [column for column, _ in kept], rows, note)


def _cells(column: Column, values: Sequence[Any]) -> list[Cell]:
    full = max(value or 0 for value in values) if column.bar in ("idle", "time") else 1
    return [
        Cell(UNKNOWN_CELL)
        if value is None
        else Cell(
            column.format(value),
            value if isinstance(value, int | float) else None,
            bar_length(value, full) if column.bar else None,
        )
        for value in values
    ]


def bar_length(value: float | None, full: float | None) -> float:
    """Per cent."""
    return round(100 * min(max(value / full, 0), 1), 1) if value and full else 0


@dataclass(frozen=True)
class BarRow:
    label: str
    bars: Sequence[tuple[float | None, str]]  # a value and its text, for each series
    detail: str = ""


@dataclass(frozen=True)
class BarChart:
    """Labelled horizontal bars on one scale, one or more to a row."""

    title: str
    series: Mapping[str, str]  # label -> CSS class
    rows: Sequence[BarRow]
    stacked: bool = False  # a row's bars lie end to end, with the text of the first

    @property
    def full(self) -> float:
        rows = [[value or 0 for value, _ in row.bars] for row in self.rows]
        return max((sum(row) if self.stacked else max(row) for row in rows), default=0)
