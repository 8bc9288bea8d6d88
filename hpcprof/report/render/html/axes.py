"""Axes with round ticks. Positions are percentages of the plot, so a chart fits any width."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from datetime import date
from itertools import pairwise

from hpcprof.report.charts import Unit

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


def axis_for(unit: Unit, values: Sequence[float], limit: float | None, margin: float) -> Axis:
    """It reaches ``margin`` times the highest of the values and the limit."""
    high = max([*values, limit or 0]) * margin
    if unit == "cpus":
        return log_axis(sorted(set(values)))
    if unit == "speedup":
        return log_axis([2**power for power in range(int(high).bit_length())] or [1], values, "x")
    if unit == "day":
        return _week_axis(int(min(values)), int(max(values)))
    if unit == "cores":
        return cores_axis(high, int(limit or 0))
    if unit == "fraction":
        return number_axis(max(high, margin), "%", unit=0.01)
    if unit == "count":
        return number_axis(high, whole=all(value % 1 == 0 for value in values))
    return time_axis(high) if unit == "seconds" else bytes_axis(high)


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


def log_axis(marked: Sequence[float], others: Sequence[float] = (), suffix: str = "") -> Axis:
    """A tick at each ``marked`` value that has room, and a margin beyond all the values."""
    values = [*marked, *others]
    axis = Axis(max(values) * 1.15, (), low=min(values) / 1.15, log=True)
    kept = [marked[0]]
    for value in marked[1:]:
        if axis.percent(value) - axis.percent(kept[-1]) >= 8:
            kept.append(value)
    return replace(axis, ticks=tuple((value, f"{value:,.4g}{suffix}") for value in kept))


def _week_axis(first: int, last: int) -> Axis:
    """Only as many weeks are labelled as fit on a phone."""
    days = range(first, last + 1, 7 * math.ceil(((last - first) / 7 + 1) / 4))
    ticks = tuple((day, f"{date.fromordinal(day):%d %b %Y}".lstrip("0")) for day in days)
    return Axis(last + 3.5, ticks, low=first - 3.5)


def _axis_in_units(high: float, units: Sequence[tuple[float, str]]) -> Axis:
    # 150 s reads better than 2.5 min, but 1,500 ms no better than 1.5 s.
    fit = (now for before, now in pairwise(units) if high >= min(3 * now[0], 1024 * before[0]))
    unit, name = max(fit, default=units[0])
    return number_axis(high, f" {name}", unit)
