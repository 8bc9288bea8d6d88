"""A chart's shapes. Positions are percentages of the plot, so that it fits any width."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hpcprof.report.charts import Chart, Series, Values
from hpcprof.report.render.html.axes import Axis, axis_for

_MOST_DOTS = 1200
_HALF_A_BAR = 2.7  # in days, since bars stand for weeks


class Mark(NamedTuple):
    """A bar, or with no width, a dot."""

    style: str  # CSS classes
    reading: str
    x: float
    y: float
    width: float = 0
    height: float = 0


def plot(chart: Chart) -> Plot:
    def values(axis: str) -> list[float]:
        every = np.concatenate([np.asarray(getattr(each, axis), float) for each in chart.series])
        return [float(value) for value in every[np.isfinite(every)]]

    x = axis_for(chart.x, values("x"), None, 1.01 if chart.x == "count" else 1)
    drawn = Plot(x, axis_for(chart.y, values("y"), chart.limit[0] if chart.limit else None, 1.08))
    for series in chart.series:
        if series.kind == "steps":
            drawn.steps(series.x, series.y, series.colour, series.base)
        elif series.kind == "line":
            drawn.line(series.x, series.y, series.colour)
        else:
            drawn.marks += (drawn.mark(series, at) for at in _thinned(series.y))
    return drawn


def _thinned(values: Values) -> Sequence[int]:
    """Of each group of neighbours, the places of the lowest and the highest."""
    size = math.ceil(2 * len(values) / _MOST_DOTS)
    groups = (range(start, min(start + size, len(values))) for start in range(0, len(values), size))
    return sorted({pick(group, key=values.__getitem__) for group in groups for pick in (min, max)})


@dataclass
class Plot:
    x: Axis
    y: Axis
    paths: list[tuple[str, str]] = field(default_factory=list)  # CSS classes, and an SVG path
    marks: list[Mark] = field(default_factory=list)

    def steps(self, edges: Values, top: Values, style: str, bottom: Values | None = None) -> None:
        """Fill each bin from ``bottom`` to ``top``. A bin whose top is NaN is left empty."""
        floor = np.zeros(len(top)) if bottom is None else np.nan_to_num(bottom)
        path = ""
        for known, group in groupby(range(len(top)), lambda index: math.isfinite(top[index])):
            if known:
                bins = list(group)
                out = self._stairs([(top[i], edges[i + 1]) for i in bins])
                back = self._stairs([(floor[i], edges[i]) for i in reversed(bins)])
                path += f"M{self.x.percent(edges[bins[0]]):g} {self.down(floor[bins[0]]):g}"
                path += f"{out}{back}Z"
        self.paths.append((f"area {style}", path))

    def line(self, xs: Values, ys: Values, style: str) -> None:
        points = (f"{self.x.percent(x):g} {self.down(y):g}" for x, y in zip(xs, ys, strict=True))
        self.paths.append((f"line {style}", "M" + "L".join(points)))

    def mark(self, series: Series, at: int) -> Mark:
        x, top = series.x[at], self.down(series.y[at])
        style = series.colour + " faded" * bool(series.faded and series.faded[at])
        reading = series.readings[at] if series.readings else ""
        if series.kind == "dots":
            return Mark(style + " small" * (len(series.y) > 100), reading, self.x.percent(x), top)
        left, right = self.x.percent(x - _HALF_A_BAR), self.x.percent(x + _HALF_A_BAR)
        bottom = self.down(0 if series.base is None else series.base[at])
        return Mark(style, reading, left, top, round(right - left, 2), round(bottom - top, 2))

    def down(self, y: float) -> float:
        return round(100 - self.y.percent(y), 2)

    def _stairs(self, steps: Sequence[tuple[float, float]]) -> str:
        """Go to each height, then along to each x; level steps become one."""
        ends = [(self.down(y), self.x.percent(x)) for y, x in steps]
        levels = groupby(ends, lambda end: end[0])
        return "".join(f"V{y:g}H{list(level)[-1][1]:g}" for y, level in levels)
