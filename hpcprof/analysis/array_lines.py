"""The lines of an array's tasks, added up."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace

from hpcprof.analysis.code_model import Line


def add_lines(lines: Iterable[Line]) -> tuple[Line, ...]:
    """Hottest first. A line that was edited while tasks queued is another line."""
    same: dict[tuple[str, int, str | None], list[Line]] = defaultdict(list)
    for line in lines:
        same[line.file, line.line, line.source].append(line)
    return tuple(sorted(map(_added, same.values()), key=lambda line: -line.seconds))


def sum_known(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _added(lines: Sequence[Line]) -> Line:
    hits = sum_known(line.hits for line in lines)
    samples = sum_known(line.samples for line in lines)
    return replace(
        lines[0],
        hits=None if hits is None else int(hits),
        seconds=sum(line.seconds for line in lines),
        share=None,
        wall_seconds=sum_known(line.wall_seconds for line in lines),
        cores_busy=_mean((line.cores_busy, line.wall_seconds) for line in lines),
        own_wall_seconds=sum_known(line.own_wall_seconds for line in lines),
        own_cores_busy=_mean((line.own_cores_busy, line.own_wall_seconds) for line in lines),
        idle_core_seconds=sum_known(line.idle_core_seconds for line in lines),
        traced_seconds=sum_known(line.traced_seconds for line in lines),
        samples=None if samples is None else int(samples),
        running_share=_mean((line.running_share, line.seconds) for line in lines),
        memory_growth_bytes=max(
            (line.memory_growth_bytes for line in lines),
            key=lambda size: -1 if size is None else size,
        ),
    )


def _mean(weighted: Iterable[tuple[float | None, float | None]]) -> float | None:
    known = [(value, weight) for value, weight in weighted if value is not None and weight]
    if not known:
        return None
    return sum(value * weight for value, weight in known) / sum(weight for _, weight in known)
