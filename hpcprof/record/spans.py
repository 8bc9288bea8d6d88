"""The times at which a command ran, in a bounded list."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import pairwise

from hpcprof.record.command_files import SpanRow

MOST_SPANS = 48


def joined(spans: Iterable[SpanRow]) -> list[SpanRow]:
    """In order, with those that overlap as one. The shortest gaps are closed to keep them few."""
    apart = _merged(sorted(spans), 0.0)
    if len(apart) <= MOST_SPANS:
        return apart
    gaps = sorted(later.start_seconds - earlier.end_seconds for earlier, later in pairwise(apart))
    return _merged(apart, gaps[-MOST_SPANS // 2])


def _merged(spans: list[SpanRow], longest_gap: float) -> list[SpanRow]:
    result = spans[:1]
    for start, end, seconds in spans[1:]:
        first, last, before = result[-1]
        if start - last > longest_gap:
            result.append(SpanRow(start, end, seconds))
            continue
        # Where a span has closed gaps, its time is taken to be spread evenly over it.
        densities = before / max(last - first, 1e-9), seconds / max(end - start, 1e-9)
        both = max(min(last, end) - start, 0.0) * min(densities[0], 1) * min(densities[1], 1)
        result[-1] = SpanRow(first, max(last, end), before + seconds - both)
    return result
