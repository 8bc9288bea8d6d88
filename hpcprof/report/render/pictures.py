"""Bars and charts drawn with characters."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import date
from functools import partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from hpcprof.report.cells import Span, number, times
from hpcprof.report.charts import Chart, Segment, Unit
from hpcprof.report.document import CpuUse
from hpcprof.units import format_bytes, format_duration, format_percent

_UNRECORDED = "?"
_SPLIT_WIDTH = 20
_MOST_BARS = 32  # with more CPUs than this, each gets a character instead
_SHOW: dict[Unit, Callable[[float], str]] = {
    "seconds": format_duration,
    "bytes": format_bytes,
    "fraction": format_percent,
    "speedup": times,
    "day": lambda day: str(date.fromordinal(int(day))),
}


class Canvas(NamedTuple):
    width: int
    label: Callable[[str], str]  # makes other people's text safe and short
    bar: str = "■·"  # full, and empty
    levels: str = " ▁▂▃▄▅▆▇█"  # from nothing to full
    marks: str = "·▁▂▃▄▅▆▇█"  # the same, for a character that stands alone and so cannot be blank
    axis: Sequence[str] = "│└─"  # the upright, the corner, the baseline

    def in_ascii(self) -> Canvas:
        return self._replace(bar="#.", levels=" __--==##", marks="_.:-=+*%#", axis="|+-")

    def draw_bar(self, fraction: float | None, width: int) -> list[Span]:
        if fraction is None or math.isnan(fraction):
            return [Span(" " * width)]
        filled = round(min(max(fraction, 0), 1) * width)
        return [Span(self.bar[0] * filled, "info"), Span(self.bar[1] * (width - filled), "faint")]


class Drawing(NamedTuple):
    rows: Callable[[Canvas], Iterator[list[Span]]]


def chart_parts(chart: Chart) -> tuple[str, Drawing]:
    """What its heading adds, and the chart."""
    gaps = f"{_UNRECORDED} is a gap in the record" * bool(np.isnan(chart.series[0].y).any())
    return "; ".join(filter(None, (chart.aside, gaps))), Drawing(partial(_chart, chart))


def cpu_parts(use: CpuUse, in_full: bool) -> tuple[str, str, Drawing]:
    """A heading, what it adds, and the CPUs. Two CPUs make one line, which needs no heading."""
    by_node: dict[str, list[float | None]] = defaultdict(list)
    for core in use.cores:
        by_node[core.node].append(core.busy)
    if len(use.cores) <= _MOST_BARS or in_full:
        bars = [
            (f"{c.node}:{c.cpu}" if len(by_node) > 1 else f"cpu{c.cpu}", c.busy) for c in use.cores
        ]
        title = "Each CPU" if len(bars) > 2 or in_full else ""
        aside = "this job's share; a thread may move between them"
        return title, aside, Drawing(partial(_meters, bars))
    shown = [(name, by_node[name]) for name in use.notable_nodes if name in by_node]
    title = "Each CPU" if len(shown) == len(by_node) else "CPUs of the idlest and busiest nodes"
    return title, "one mark each; figures with --table cores", Drawing(partial(_strips, shown))


def split_drawing(segments: Sequence[Segment]) -> Drawing:
    return Drawing(partial(_split, segments))


def _split(segments: Sequence[Segment], canvas: Canvas) -> Iterator[list[Span]]:
    """The bar, and then the key to its larger parts, on the same line as far as that fits."""
    bar = "".join(each.mark * round(_SPLIT_WIDTH * each.share) for each in segments)
    row = [Span("Core time "), Span("[", "faint"), Span(bar, "info"), Span("]", "faint")]
    for each in segments:
        if each.mark in bar:
            key = [Span(f"  {each.mark}", "info"), Span(f" {each.label} {each.share:.0%}")]
            if sum(len(span.text) for span in row + key) > canvas.width:
                yield row
                row = []
            row += key
    yield row


def _meters(bars: Sequence[tuple[str, float | None]], canvas: Canvas) -> Iterator[list[Span]]:
    """Labelled bars, side by side as far as they fit."""
    bars = [(canvas.label(label), fraction) for label, fraction in bars]
    label_width = max(len(label) for label, _ in bars)
    bar_width, gap = (20 if len(bars) <= 8 else 10), "   "
    across = (canvas.width + len(gap)) // (label_width + bar_width + len("  100%") + len(gap))
    down = math.ceil(len(bars) / max(across, 1))
    for first in range(down):
        row: list[Span] = []
        for label, fraction in bars[first::down]:
            figure = _UNRECORDED if fraction is None else format_percent(fraction)
            row += [Span(f"{label:>{label_width}} "), *canvas.draw_bar(fraction, bar_width)]
            row.append(Span(f" {figure:>4}{gap}"))
        yield row


def _strips(
    rows: Sequence[tuple[str, Sequence[float | None]]], canvas: Canvas
) -> Iterator[list[Span]]:
    """Labelled rows of fractions, each drawn as one character."""

    def mark(fraction: float | None) -> str:
        if fraction is None or math.isnan(fraction):
            return _UNRECORDED
        return canvas.marks[0 if fraction < 0.02 else min(max(round(fraction * 8), 1), 8)]

    label_width = max((len(canvas.label(label)) for label, _ in rows), default=0)
    # Groups of eight, so that a CPU can be found by counting.
    across = max(1, (canvas.width - label_width - 1) // 9) * 8
    for label, fractions in rows:
        marks = "".join(map(mark, fractions))
        for start in range(0, len(marks), across):
            groups = " ".join(marks[at : at + 8] for at in range(start, start + across, 8))
            shown = "" if start else canvas.label(label)
            yield [Span(f"{shown:<{label_width}}  "), Span(groups, "info")]


def _chart(chart: Chart, canvas: Canvas) -> Iterator[list[Span]]:
    series, height = chart.series[0], chart.rows or 2
    highest, limit = np.nanmax(series.y, initial=0), chart.limit[0] if chart.limit else 0
    # The limit is the top of the scale, unless the values clearly pass it.
    top = (limit if highest <= 1.15 * limit else highest) or 1
    label = _SHOW.get(chart.y, number)(top)
    show = _SHOW.get(chart.x, number)
    first, last = f" {show(series.x[0])} " * bool(series.x[0]), f" {show(series.x[-1])}"
    end = last * (height == 1)  # a chart of one row has no axis under it
    count = max(canvas.width - len(label) - len(end) - 2, 10)
    has_edges = len(series.x) > len(series.y)
    edges = np.asarray(series.x) if has_edges else np.arange(len(series.y) + 1)
    values = _columns(edges, np.asarray(series.y, float), count, peaks=chart.y == "bytes")
    upright, corner, baseline = canvas.axis

    def mark(value: float, level: int) -> str:
        if math.isnan(value):
            return " " if level else _UNRECORDED
        eighths = round(min(max(value / top * height - level, 0), 1) * 8)
        # One core of 128 must not look like none.
        return canvas.levels[max(eighths, 1) if level == 0 and value >= 0.1 else eighths]

    for level in reversed(range(height)):
        margin = label if level == height - 1 else " " * len(label)
        marks = "".join(mark(value, level) for value in values)
        yield [Span(f"{margin} {upright}", "faint"), Span(marks, "info"), Span(end, "faint")]
    if not end:
        middle = f" {show(series.x[-1] / 2)} " * (has_edges and count >= 40)
        axis = first + middle.center(count, baseline)[len(first) : -len(last)] + last
        yield [Span(f"{'0':>{len(label)}} {corner}{axis}", "faint")]


def _columns(edges: np.ndarray, values: np.ndarray, count: int, *, peaks: bool) -> list[float]:
    """The values at equal steps, since a record's own steps are uneven."""
    columns = []
    for start, end in pairwise(np.linspace(edges[0], edges[-1], count + 1)):
        weights = np.diff(np.clip(edges, start, end))
        seen = (weights > 1e-9 * (end - start)) & ~np.isnan(values)
        if not seen.any():
            columns.append(math.nan)
        else:
            mean = np.average(values[seen], weights=weights[seen])
            columns.append(float(values[seen].max() if peaks else mean))
    return columns
