"""Phrases that several messages share."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Sequence

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.scaling_model import LineScaling
from hpcprof.slurm.values import format_memory, format_time_limit
from hpcprof.units import GIB, MIB, format_bytes, format_core_time

_RATE_UNITS = ((1, "a second"), (60, "a minute"), (3600, "an hour"))


def where(line: Line | LineScaling) -> str:
    return f"{os.path.basename(line.file)}:{line.line}"


def program_and_script(words: Sequence[str]) -> tuple[str, ...]:
    """A command without its arguments, which may be code or private."""
    is_script = len(words) > 1 and re.fullmatch(r"[\w./+@~-]+(\.\w{1,6}|/slurm_script)", words[1])
    kept = tuple(words[: 2 if is_script else 1])
    return (*kept, "...") if len(words) > len(kept) else kept


def cores(count: float) -> str:
    """``1`` for what is one core give or take rounding, otherwise ``12.6``."""
    return str(round(count)) if abs(count - round(count)) < 0.1 <= count else f"{count:.1f}"


def idle(core_seconds: float, word: str = "idle") -> str:
    """``8.1 idle core-hours``"""
    return format_core_time(core_seconds).replace(" core", f" {word} core")


def wasted(core_seconds: float) -> str:
    return idle(core_seconds, "wasted")


def at(line: Line | None, before: str = " at") -> str:
    return f"{before} {where(line)}" if line else ""


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))


def tradeoff(time_ratio: float, cost_ratio: float) -> str:
    """What a smaller request does, in brackets after it."""
    time = "about the same time" if time_ratio < 1.05 else f"about {time_ratio:.1f}x the time"
    return f"{time}, {1 - cost_ratio:.0%} fewer core-hours"


def memory_rounded(size: float) -> int:
    """Up to a figure that a person would write."""
    step = GIB if size > 4 * GIB else 100 * MIB
    return max(math.ceil(size / step) * step, 200 * MIB)


def memory_rate(bytes_a_second: float, seconds: float) -> str:
    """In a unit of time that is no longer than that over which it was measured."""
    unit, name = max(each for each in _RATE_UNITS if each[0] <= max(seconds, 1))
    return f"{format_bytes(bytes_a_second * unit)} {name}"


def time_rounded(seconds: float) -> int:
    """Up to 5 minutes, or for longer jobs to a quarter or a whole hour."""
    step = 300 if seconds <= 3600 else 900 if seconds <= 6 * 3600 else 3600
    return max(math.ceil(seconds / step), 1) * step


def sbatch_memory(size: float) -> str:
    return format_memory(memory_rounded(size))


def sbatch_time(seconds: float) -> str:
    return format_time_limit(time_rounded(seconds))
