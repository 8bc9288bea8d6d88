"""Figures as people type and read them. Unknown is never shown as a number."""

from __future__ import annotations

import re

UNKNOWN = "unknown"
MIB = 1 << 20
GIB = 1 << 30
UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
NO_LIMIT_SECONDS = 365 * 86400  # what Slurm gives a job that has no time limit


def parse_duration(text: str) -> float:
    """Seconds from ``90``, ``250ms``, ``10m``, ``1.5h``, ``10:00`` or ``1:00:00``."""
    text, seconds = text.strip().lower(), 0.0
    if match := re.fullmatch(r"(\d+\.?\d*|\.\d+) *(ms|s|sec|m|min|h|d)?", text):
        unit = match[2] or "s"
        seconds = float(match[1]) * (0.001 if unit == "ms" else UNIT_SECONDS[unit[0]])
    elif re.fullmatch(r"\d+(:\d+){1,2}", text):
        seconds = sum(int(part) * 60**n for n, part in enumerate(reversed(text.split(":"))))
    if not 0 < seconds < 1e9:
        raise ValueError(f"'{text}' is not a length of time; write it like 30s, 10m or 1:00:00")
    return seconds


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


def format_core_hours(core_hours: float | None) -> str:
    return format_core_time(None if core_hours is None else core_hours * 3600)


def format_percent(fraction: float | None) -> str:
    return UNKNOWN if fraction is None else f"{fraction:.0%}"
