"""Figures for a table, in text or on a page. An unknown figure is an empty cell."""

from __future__ import annotations

from hpcprof.analysis.code_model import FEWEST_SURE_SAMPLES
from hpcprof.units import format_bytes, format_core_time, format_duration, format_percent

ROUGH_NOTE = f"A ~ marks a figure that rests on fewer than {FEWEST_SURE_SAMPLES} samples."


def roughly(figure: str, is_rough: bool) -> str:
    return f"~{figure}" if figure and is_rough else figure


def duration(seconds: float | None) -> str:
    return "" if seconds is None else format_duration(seconds)


def percent(fraction: float | None) -> str:
    return "" if fraction is None else format_percent(fraction)


def size(count: float | None) -> str:
    return "" if count is None else format_bytes(count)


def core_time(core_seconds: float | None) -> str:
    return "" if core_seconds is None else format_core_time(core_seconds)


def core_time_unit(core_seconds: float) -> tuple[str, int]:
    """The unit that this amount is written in, and its size in core-seconds."""
    unit = format_core_time(core_seconds).split()[-1]
    return unit, {"core-seconds": 1, "core-minutes": 60, "core-hours": 3600}[unit]


def tenths(figure: float | None) -> str:
    """To a tenth, until that is more precision than anybody reads."""
    if figure is None:
        return ""
    return f"{figure:,.0f}" if figure >= 999.95 else f"{round(figure, 1) + 0:.1f}"


def core_hours(hours: float | None) -> str:
    if hours is None:
        return ""
    return (
        f"{hours:,.0f}" if hours >= 99.95 else f"{hours:.3g}" if hours >= 0.01 else f"{hours:.5f}"
    )


def times(factor: float | None, sign: str = "x") -> str:
    return "" if factor is None else f"{factor:,.1f}{sign}"


def number(count: float | None) -> str:
    return "" if count is None else f"{count:,.0f}"


def amount(figure: float | None) -> str:
    if figure is None:
        return ""
    return (
        f"{figure:,.0f}" if figure >= 100 else f"{figure:.1f}" if figure >= 1 else f"{figure:.2g}"
    )


def cost(figure: float | None, currency: str, largest: float = 0) -> str:
    """Beside a large figure, a small one loses its decimals too."""
    if figure is None:
        return ""
    return f"{figure:,.{0 if max(figure, largest) >= 1000 else 2}f} {currency}".strip()


def signed_duration(seconds: float | None) -> str:
    if not seconds:
        return duration(seconds)
    return ("+" if seconds > 0 else "-") + duration(abs(seconds))


def time_and_share(seconds: float | None, fraction: float | None) -> str:
    return duration(seconds) + ("" if fraction is None else f" ({percent(fraction)})")


def points(difference: float) -> str:
    """The change in a fraction."""
    return f"{round(difference * 100):+} points"


def growth(factor: float | None, sign: str = "x") -> str:
    """The change in an amount, from its ratio to what it was."""
    if factor is None or factor >= 2:
        return times(factor, sign)
    return f"{round(factor * 100) - 100:+}%"


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None
