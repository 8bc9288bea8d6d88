"""Intervals of time, each a start and an end."""

from __future__ import annotations

from collections.abc import Iterable


def covered_seconds(spans: Iterable[tuple[float, float]]) -> float:
    """The length of time that lies in at least one of them."""
    total, reached = 0.0, float("-inf")
    for start, end in sorted(spans):
        total += max(0.0, end - max(start, reached))
        reached = max(reached, end)
    return total
