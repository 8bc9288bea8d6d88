"""Bars and charts drawn with characters."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpcprof.report.blocks import Bar, Chart, Meters, Picture, Span, Strips
from hpcprof.units import format_duration, format_percent

Row = list[Span]
UNRECORDED = "?"


class Glyphs(NamedTuple):
    full: str
    empty: str
    levels: str  # from nothing to full
    marks: str  # the same, for a character that stands alone and so cannot be blank
    axis: tuple[str, str, str]  # the upright, the corner, the baseline
    ellipsis: str


UNICODE = Glyphs("■", "·", " ▁▂▃▄▅▆▇█", "·▁▂▃▄▅▆▇█", ("│", "└", "─"), "…")
ASCII = Glyphs("#", ".", " __--==##", "_.:-=+*%#", ("|", "+", "-"), "...")


def draw(picture: Picture, width: int, glyphs: Glyphs) -> Iterator[Row]:
    if isinstance(picture, Chart):
        return _chart(picture, width, glyphs)
    if isinstance(picture, Meters):
        return _meters(picture, width, glyphs)
    return _strips(picture, width, glyphs)


def draw_bar(bar: Bar, width: int, glyphs: Glyphs) -> Row:
    if bar.fraction is None or math.isnan(bar.fraction):
        return [Span(" " * width)]
    filled = round(min(max(bar.fraction, 0), 1) * width)
    return [Span(glyphs.full * filled, bar.tone), Span(glyphs.empty * (width - filled), "faint")]


def _meters(meters: Meters, width: int, glyphs: Glyphs) -> Iterator[Row]:
    label_width = max(len(label) for label, _ in meters.items)
    bar_width, gap = (20 if len(meters.items) <= 8 else 10), "   "
    across = max(1, (width + len(gap)) // (label_width + bar_width + len("  100%") + len(gap)))
    down = math.ceil(len(meters.items) / across)
    for first in range(down):
        row: Row = []
        for label, fraction in meters.items[first::down]:
            figure = UNRECORDED if fraction is None else format_percent(fraction)
            row.append(Span(f"{label:>{label_width}} "))
            row += draw_bar(Bar(fraction), bar_width, glyphs)
            row.append(Span(f" {figure:>4}{gap}"))
        yield row


def _strips(strips: Strips, width: int, glyphs: Glyphs) -> Iterator[Row]:
    label_width = max((len(label) for label, _ in strips.rows), default=0)
    # Groups of eight, so that a CPU can be found by counting.
    across = max(1, (width - label_width - 1) // 9) * 8
    for label, fractions in strips.rows:
        marks = "".join(_mark(fraction, glyphs) for fraction in fractions)
        for start in range(0, len(marks), across):
            groups = " ".join(marks[at : at + 8] for at in range(start, start + across, 8))
            shown = "" if start else label
            yield [Span(f"{shown:<{label_width}}  "), Span(groups, "accent")]


def _mark(fraction: float | None, glyphs: Glyphs) -> str:
    if fraction is None or math.isnan(fraction):
        return UNRECORDED
    return glyphs.marks[0 if fraction < 0.02 else min(max(round(fraction * 8), 1), 8)]


def _chart(chart: Chart, width: int, glyphs: Glyphs) -> Iterator[Row]:
    margin = len(chart.top_label) + 1
    values = _columns(chart, max(width - margin - 1, 10))
    upright, corner, baseline = glyphs.axis
    for level in reversed(range(chart.height)):
        label = chart.top_label if level == chart.height - 1 else ""
        marks = "".join(_slice(chart, value, level, glyphs) for value in values)
        yield [Span(f"{label:<{margin}}{upright}", "faint"), Span(marks, "accent")]
    yield [Span(f"{'0 ':>{margin}}{corner}{_time_axis(chart, len(values), baseline)}", "faint")]


def _slice(chart: Chart, value: float, level: int, glyphs: Glyphs) -> str:
    """The part of a value's column that falls in the row ``level``."""
    if math.isnan(value):
        return " " if level else UNRECORDED
    eighths = round(min(max(value / chart.top * chart.height - level, 0), 1) * 8)
    # One core of 128 must not look like none.
    return glyphs.levels[max(eighths, 1) if level == 0 and value >= 0.1 else eighths]


def _time_axis(chart: Chart, width: int, baseline: str) -> str:
    start, end = chart.edges[0], chart.edges[-1]
    middle, last = f" {format_duration((start + end) / 2)} ", f" {format_duration(end)}"
    axis = middle.center(width, baseline) if width >= 40 else baseline * width
    return axis[: -len(last)] + last


def _columns(chart: Chart, count: int) -> list[float]:
    """The values at equal steps of time, since a record's own steps are uneven."""
    start, step = chart.edges[0], (chart.edges[-1] - chart.edges[0]) / count
    return [_between(chart, start + i * step, start + (i + 1) * step) for i in range(count)]


def _between(chart: Chart, start: float, end: float) -> float:
    edges: Sequence[float] = chart.edges
    bins = range(bisect_right(edges, start) - 1, min(bisect_left(edges, end), len(chart.values)))
    known = [
        (chart.values[i], min(edges[i + 1], end) - max(edges[i], start))
        for i in bins
        if not math.isnan(chart.values[i])
    ]
    seconds = sum(weight for _, weight in known)
    if seconds <= 0:
        return math.nan
    if chart.peaks:
        return max(value for value, _ in known)
    return sum(value * weight for value, weight in known) / seconds
