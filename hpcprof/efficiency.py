"""CPU efficiency, for the agent's totals and for reports alike."""

from __future__ import annotations

# The kernel counts CPU time in ticks, so a job that fills its cores can read slightly over.
_ROUNDING = 1.03


def cpu_efficiency(seconds: float | None, capacity: float) -> float | None:
    """Unknown for a job that used more than the core-seconds that it was allocated."""
    if seconds is None or not capacity or seconds > capacity * _ROUNDING + 0.03:
        return None
    return min(seconds / capacity, 1.0)
