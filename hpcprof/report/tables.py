"""A table, defined once for people to read and for programs to load."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, Literal, NamedTuple

from hpcprof.report.cells import ROUGH_NOTE, Span, Tone


class Records(NamedTuple):
    """Raw values. Units are in the names, fractions run from 0 to 1, and unknown is None."""

    names: Sequence[str]
    rows: Iterable[Sequence[Any]]  # may be read only once, since there may be millions

    @classmethod
    def of(cls, items: Iterable[Any], fields: str) -> Records:
        """Each word of ``fields`` is ``name=dotted.path``, or a path that ends in its name."""
        words = [word.rpartition("=") for word in fields.split()]
        readers = [_reader(path) for _, _, path in words]
        names = [name or path.rpartition(".")[2] for name, _, path in words]
        return cls(names, ([read(item) for read in readers] for item in items))


def pick(item: object, fields: str) -> dict[str, Any]:
    names, (row,) = Records.of([item], fields)
    return dict(zip(names, row, strict=True))


def _reader(path: str) -> Callable[[Any], Any]:
    """A path that meets None on its way gives None."""
    first, _, rest = path.partition(".")
    if not rest:
        return attrgetter(first)
    read_rest = _reader(rest)
    return lambda item: None if (part := getattr(item, first)) is None else read_rest(part)


class Column(NamedTuple):
    heading: str
    read: str | Callable[[Any], Any]  # a dotted path into the row's item, or a function of it
    show: Callable[[Any], str | Span] = str
    # Numbers and labels stay on one line, and the others wrap. Source is highlighted.
    kind: Literal["number", "label", "text", "prose", "code", "source"] = "number"
    optional: bool = False  # a terminal shows it only where it fits; the leftmost has first claim
    # A bar beside the figure: the value as a fraction, or its part of the column's largest.
    bar: Literal["fraction", "idle", "time"] | None = None
    rough: str | None = None  # the item's attribute that says that this figure is rough
    unknown: str | None = None  # in place of an empty cell

    def values(self, items: Iterable[Any]) -> list[Any]:
        return list(map(_reader(self.read) if isinstance(self.read, str) else self.read, items))


class Cell(NamedTuple):
    text: str
    tone: Tone = "plain"
    value: float | None = None  # to sort by
    bar: float | None = None  # 0 to 1
    known: bool = True


class Grid(NamedTuple):
    """Some of a table's rows, as they are shown."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]
    note: str


@dataclass(frozen=True)
class Table:
    """One with no name is only shown, and one with no columns is only exported."""

    name: str | None  # in JSON, --table and load()
    items: Sequence[Any]
    columns: Sequence[Column | None] = ()
    # What is exported: fields for Records.of, or a function. By default, the columns' own paths.
    fields: str | Callable[[], Records] = ""
    usual: int | Sequence[Any] = 10  # the rows of the usual report, or how many they are
    ranked: Sequence[Any] | None = None  # the order for people, where it is not that of the items
    note: str | Callable[[Sequence[Any]], str] = ""  # or a function of the items that are shown
    most: int = 2000  # rows on a page
    line_index: Callable[[Any], int] | None = None  # links a row to the source on a page
    stacks: bool = False  # on a phone, each row's words go above its figures, so that none is lost

    def records(self) -> Records:
        if callable(self.fields):
            return self.fields()
        paths = (column.read for column in self.columns if column and isinstance(column.read, str))
        return Records.of(self.items, self.fields or " ".join(paths))

    @property
    def in_order(self) -> Sequence[Any]:
        return self.items if self.ranked is None else self.ranked

    @property
    def usual_items(self) -> Sequence[Any]:
        return self.in_order[: self.usual] if isinstance(self.usual, int) else self.usual

    def grid(self, items: Sequence[Any]) -> Grid:
        """A column of which nothing is known is left out."""
        filled = [(column, _cells(column, items)) for column in self.columns if column]
        filled = [pair for pair in filled if any(cell.text for cell in pair[1])]
        has_rough = any(
            cell.text and getattr(item, column.rough)
            for column, cells in filled
            if column.rough
            for item, cell in zip(items, cells, strict=True)
        )
        note = self.note(items) if callable(self.note) else self.note
        return Grid(
            [column for column, _ in filled],
            list(zip(*(cells for _, cells in filled), strict=True)),
            f"{note} {ROUGH_NOTE}".strip() if has_rough else note,
        )


def _cells(column: Column, items: Sequence[Any]) -> list[Cell]:
    values = column.values(items)
    full = max((v or 0 for v in values), default=0) if column.bar in ("idle", "time") else 1

    def cell(item: object, value: Any) -> Cell:
        if value is None:
            return Cell(column.unknown or "", known=False)
        shown = value if isinstance(value, Span) else column.show(value)
        text, tone = shown if isinstance(shown, Span) else Span(shown)
        mark = "~" if column.rough and getattr(item, column.rough) else ""
        number = value if isinstance(value, int | float) else None
        return Cell(mark + text, tone, number, part_of(value, full) if column.bar else None)

    return list(map(cell, items, values))


def part_of(value: float | None, full: float | None) -> float:
    """The length of a bar, from 0 to 1."""
    return min(max(value / full, 0), 1) if value and full else 0
