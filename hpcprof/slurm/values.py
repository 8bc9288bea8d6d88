"""Durations and sizes as sbatch spells them. A bad one raises ValueError."""

from __future__ import annotations

import math
import re

from hpcprof.units import MIB

_DURATION = re.compile(r"(?:(\d+)-)?(\d+(?::\d+){0,2})?", re.ASCII)
_MEMORY = re.compile(r"\+?(\d+)(?:([KMGT])B?)?", re.ASCII | re.IGNORECASE)


def parse_time_limit(text: str) -> int | None:
    """Seconds, rounded up to the minute as Slurm does. None means no limit."""
    if text.lower() in ("-1", "infinite", "unlimited"):
        return None
    match = _DURATION.fullmatch(text)
    if not text or not match:
        raise ValueError(text)
    days, fields = match[1], [int(field) for field in (match[2] or "0").split(":")]
    # The first field is hours after a day count or in a full H:M:S, and otherwise minutes.
    scales = (3600, 60, 1) if days or len(fields) == 3 else (60, 1)
    seconds = int(days or 0) * 86400 + sum(f * s for f, s in zip(fields, scales, strict=False))
    return -(-seconds // 60) * 60 or None


def format_time_limit(seconds: float) -> str:
    """``[D-]HH:MM:00``, rounded up, and never the zero that would mean no limit."""
    hours, minutes = divmod(max(1, math.ceil(seconds / 60)), 60)
    days, hours = divmod(hours, 24)
    return f"{f'{days}-' if days else ''}{hours:02}:{minutes:02}:00"


def parse_memory(text: str) -> int:
    """Bytes, rounded up to the MiB as Slurm does. A bare number is MiB; 0 is the whole node."""
    match = _MEMORY.fullmatch(text)
    if not match:
        raise ValueError(text)
    size = int(match[1]) << 10 * ("KMGT".index((match[2] or "M").upper()) + 1)
    return -(-size // MIB) * MIB


def format_memory(size: float) -> str:
    """``1500M`` or ``4G``, rounded up, and never the zero that would mean the whole node."""
    mebibytes = max(1, math.ceil(size / MIB))
    return f"{mebibytes}M" if mebibytes % 1024 else f"{mebibytes // 1024}G"
