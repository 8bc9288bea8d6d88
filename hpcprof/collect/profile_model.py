"""What the profilers recorded inside a job's Python processes."""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True)
class Profile:
    """Empty when no profiler ran."""

    notes: tuple[str, ...] = ()
