"""Chart geometry. Positions are percentages of the plot, so a chart fits any width."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby, pairwise

import numpy as np

from hpcprof.collect.model import Floats

Values = Sequence[float] | Floats

_TICKS = 5
_BYTE_UNITS = ((1, "B"), (1 << 10, "KiB"), (1 << 20, "MiB"), (1 << 30, "GiB"), (1 << 40, "TiB"))
_TIME_UNITS = ((1e-3, "ms"), (1, "s"), (60, "min"), (3600, "h"), (86400, "d"))


@dataclass(frozen=True)
class Axis:
    high: float
    ticks: tuple[tuple[float, str], ...]  # a value and its label
    low: float = 0.0
    log: bool = False

    def percent(self, value: float) -> float:
        scale: Callable[[float], float] = math.log if self.log else float
        fraction = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return round(100 * min(max(fraction, 0.0), 1.0), 2)


def number_axis(high: float, suffix: str = "", unit: float = 1, whole: bool = False) -> Axis:
    """From zero to ``high``, with round ticks counted in ``unit``."""
    high = high if 0 < high < math.inf else unit
    rough = high / unit / _TICKS
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(factor * power for factor in (1, 2, 5, 10) if factor * power >= rough)
    if whole:
        step = max(step, 1)
    values = [index * step for index in range(int(high / unit / step + 1e-9) + 1)]
    return Axis(high, tuple((v * unit, f"{v:,.10g}{suffix}" if v else "0") for v in values))


def cores_axis(high: float, allocated: int | None) -> Axis:
    """Ticks at quarters of the allocation where those are whole numbers."""
    if allocated and allocated % 4 == 0 and high < 1.25 * allocated:
        quarters = range(0, allocated + 1, allocated // 4)
        return Axis(high, tuple((value, f"{value:,}") for value in quarters))
    return number_axis(high, whole=high >= 2)


def bytes_axis(high: float) -> Axis:
    return _axis_in_units(high, _BYTE_UNITS)


def time_axis(high: float) -> Axis:
    return _axis_in_units(high, _TIME_UNITS)


def percent_axis(high: float = 1.0) -> Axis:
    return number_axis(high, "%", unit=0.01)


def log_axis(marked: Sequence[float], others: Sequence[float] = (), suffix: str = "") -> Axis:
    """A tick at each ``marked`` value that has room, and a margin beyond all the values."""
    values = [*marked, *others]
    axis = Axis(max(values) * 1.15, (), low=min(values) / 1.15, log=True)
    kept = [marked[0]]
    for value in marked[1:]:
        if axis.percent(value) - axis.percent(kept[-1]) >= 8:
            kept.append(value)
    return replace(axis, ticks=tuple((value, f"{value:,.4g}{suffix}") for value in kept))


def category_axis(labels: Sequence[str]) -> Axis:
    """Category ``i`` spans ``i`` to ``i + 1``. Only as many are labelled as fit on a phone."""
    step = math.ceil(len(labels) / 4)
    return Axis(len(labels), tuple((i + 0.5, labels[i]) for i in range(0, len(labels), step)))


def _axis_in_units(high: float, units: Sequence[tuple[float, str]]) -> Axis:
    # 150 s reads better than 2.5 min, but 1,500 ms no better than 1.5 s.
    fit = (now for before, now in pairwise(units) if high >= min(3 * now[0], 1024 * before[0]))
    unit, name = max(fit, default=units[0])
    return number_axis(high, f" {name}", unit)


def highest(*series: Values | float | None) -> float:
    """The largest known value, or 0."""
    values = np.concatenate([np.array(each, dtype=float).ravel() for each in series])
    return float(values[np.isfinite(values)].max(initial=0))


@dataclass(frozen=True)
class Shape:
    style: str  # CSS classes
    path: str


@dataclass(frozen=True)
class Dot:
    style: str
    x: float
    y: float
    title: str


@dataclass(frozen=True)
class Box:
    style: str
    x: float
    y: float
    width: float
    height: float
    title: str


@dataclass
class Chart:
    title: str
    description: str  # for a reader who cannot see it
    x: Axis
    y: Axis
    x_title: str = ""
    shapes: list[Shape] = field(default_factory=list)
    boxes: list[Box] = field(default_factory=list)
    dots: list[Dot] = field(default_factory=list)
    limits: list[tuple[float, str]] = field(default_factory=list)
    legend: dict[str, str] = field(default_factory=dict)  # label -> CSS classes

    def steps(self, edges: Values, top: Values, style: str, bottom: Values | None = None) -> None:
        """Fill each bin from ``bottom`` to ``top``. A bin whose top is NaN is left empty."""
        floor = np.zeros(len(top)) if bottom is None else np.nan_to_num(bottom)
        path = ""
        for known, group in groupby(range(len(top)), lambda index: math.isfinite(top[index])):
            if known:
                bins = list(group)
                out = self._stairs([(top[i], edges[i + 1]) for i in bins])
                back = self._stairs([(floor[i], edges[i]) for i in reversed(bins)])
                path += f"M{self.x.percent(edges[bins[0]]):g} {self._down(floor[bins[0]]):g}"
                path += f"{out}{back}Z"
        self.shapes.append(Shape(f"area {style}", path))

    def line(self, xs: Values, ys: Values, style: str) -> None:
        points = (f"{self.x.percent(x):g} {self._down(y):g}" for x, y in zip(xs, ys, strict=True))
        self.shapes.append(Shape(f"line {style}", "M" + "L".join(points)))

    def dot(self, x: float, y: float, style: str, title: str) -> None:
        self.dots.append(Dot(style, self.x.percent(x), self._down(y), title))

    def box(self, x: tuple[float, float], y: tuple[float, float], style: str, title: str) -> None:
        left, top = self.x.percent(x[0]), self._down(y[1])
        width, height = self.x.percent(x[1]) - left, self._down(y[0]) - top
        self.boxes.append(Box(style, left, top, round(width, 2), round(height, 2), title))

    def limit(self, y: float, label: str) -> None:
        self.limits.append((self._down(y), label))

    def _down(self, y: float) -> float:
        return round(100 - self.y.percent(y), 2)

    def _stairs(self, steps: Sequence[tuple[float, float]]) -> str:
        """Go to each height, then along to each x; level steps become one."""
        ends = [(self._down(y), self.x.percent(x)) for y, x in steps]
        levels = groupby(ends, lambda end: end[0])
        return "".join(f"V{y:g}H{list(level)[-1][1]:g}" for y, level in levels)
