"""Figures in the words that people read. Unknown is never shown as a number."""

from __future__ import annotations

UNKNOWN = "unknown"
MIB = 1 << 20
GIB = 1 << 30


def format_bytes(size: float | None) -> str:
    if size is None:
        return UNKNOWN
    for unit in ("B", "KiB", "MiB", "GiB"):
        if abs(size) < 1023.5:
            return f"{size:.1f} {unit}" if unit == "GiB" else f"{size:.0f} {unit}"
        size /= 1024
    return f"{size:,.1f} TiB"


def format_duration(seconds: float | None) -> str:
    if seconds is None:
        return UNKNOWN
    if seconds == 0:
        return "0 s"
    for limit, scale, unit in ((999.5e-9, 1e9, "ns"), (999.5e-6, 1e6, "us"), (0.9995, 1e3, "ms")):
        if abs(seconds) < limit:
            return f"{seconds * scale:.3g} {unit}"
    if seconds < 119.95:
        return f"{seconds:.1f} s"
    if seconds < 7170:
        return f"{seconds / 60:.1f} min" if seconds < 597 else f"{seconds / 60:.0f} min"
    return f"{seconds / 3600:.1f} h" if seconds < 172_800 else f"{seconds / 86400:,.1f} days"


def format_core_time(core_seconds: float | None) -> str:
    """Core-hours, or a smaller unit where core-hours would round to nothing."""
    if core_seconds is None:
        return UNKNOWN
    if abs(core_seconds) < 120:
        return f"{core_seconds:.1f} core-seconds"
    if abs(core_seconds) < 3600:
        return f"{core_seconds / 60:.1f} core-minutes"
    hours = core_seconds / 3600
    return f"{hours:.1f} core-hours" if abs(hours) < 100 else f"{hours:,.0f} core-hours"


def format_percent(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else f"{fraction:.0%}"
