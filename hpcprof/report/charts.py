"""Charts and other pictures, as data. A renderer works out their axes and shapes."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

from hpcprof.analysis.call_tree import Call
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.lines_over_time import LeadingLine, Slices
from hpcprof.collect.model import Floats
from hpcprof.report.tables import Table

Values = Sequence[float] | Floats
# "cpus" and "speedup" are drawn by their logarithms, and a "day" is a date's ordinal.
Unit = Literal["seconds", "bytes", "cores", "fraction", "count", "cpus", "speedup", "day"]


class Series(NamedTuple):
    """NaN is a gap in the record. Steps have one more ``x`` than ``y``: their edges."""

    kind: Literal["steps", "bars", "line", "dots"]
    colour: str  # and any other words of its style, such as "dashed"
    x: Values
    y: Values
    label: str = ""  # in the legend
    base: Values | None = None  # where steps and bars start from, in place of zero
    readings: Sequence[str] = ()  # what each bar or dot stands for, in words
    faded: Sequence[bool] = ()  # which of them stand for less than the others


class Chart(NamedTuple):
    title: str
    x: Unit
    y: Unit
    series: Sequence[Series]  # text draws only the first
    limit: tuple[float, str] | None = None  # a level to mark, and its label
    aside: str = ""
    rows: int = 2  # its height in the usual text; with 0 it is shown only in full


class BarRow(NamedTuple):
    label: str
    detail: str
    bars: Sequence[tuple[float | None, str]]  # a value and its text, for each series


class Bars(NamedTuple):
    """Labelled horizontal bars on one scale, one or more to a row."""

    title: str
    colours: Mapping[str, str]  # by each series' label
    rows: Sequence[BarRow]
    stacked: bool = False  # a row's bars lie end to end, with the text of the first

    @property
    def longest(self) -> float:
        rows = [[value or 0 for value, _ in row.bars] for row in self.rows]
        return max(sum(row) if self.stacked else max(row) for row in rows)


class Segment(NamedTuple):
    """One part of a bar that stands for a whole."""

    label: str
    colour: str
    mark: str  # its character in text
    share: float


class Lanes(NamedTuple):
    """When each of some things ran, on the axis of the charts over time."""

    title: str
    end: float
    rows: Sequence[tuple[str, Sequence[tuple[float, float]]]]  # a label, and starts and ends


class CallTree(NamedTuple):
    root: Call


class Scrubber(NamedTuple):
    """Lets the reader point at the charts over time and select a range, to see what ran."""

    slices: Slices
    cpus: int | None
    leaders: Sequence[LeadingLine]
    lines: Sequence[Line]  # those that are on the page, by their index


class Listings(NamedTuple):
    """Source files, with the figures of a table of lines beside the lines that have them."""

    table: Table
    sources: Mapping[str, str]
    blamed: set[tuple[str | None, int | None]]  # files and lines
    activity: Callable[[int], Mapping[int, Floats]]  # by line index, in this many steps
    idle_scale: int  # core-seconds in the unit of the table's idle time


Picture = Chart | Bars | CallTree | Lanes | Scrubber | Listings
