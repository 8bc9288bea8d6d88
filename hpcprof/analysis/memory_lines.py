"""Which lines and programs held a job's memory."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hpcprof.analysis.code_model import CodeSummary
from hpcprof.analysis.model import HeldAtPeak, MemoryUsage, Timeline
from hpcprof.analysis.usage import peak_memory
from hpcprof.collect.model import Floats, Node, Run
from hpcprof.record.memory_files import NOTABLE_SHARE, GroupRow, MemoryFile

# Below this share of the peak, the rest was files' pages or went unseen, and no line is named.
_LEAST_FOLLOWED_SHARE = 0.5
_MOST_GROUPS, _LEAST_GROUP_SHARE = 6, 0.03


def with_lines(
    memory: MemoryUsage, run: Run, code: CodeSummary, timeline: Timeline | None
) -> MemoryUsage:
    held = held_at_peak(run.nodes, code)
    return replace(
        memory,
        peak=behind_the_peak(run.nodes, held),
        peak_seconds=_peak_seconds(timeline),
        held_at_peak=tuple(each for each in held if each.line),
        by_group=dict(_by_group(run, timeline)) if timeline else {},
    )


def held_at_peak(nodes: Sequence[Node], code: CodeSummary) -> list[HeldAtPeak]:
    """Summed over each node's own peak, the most first. One of them is what no line holds."""
    lines = {(line.file, line.line): line for line in reversed(code.lines)}
    parts: dict[tuple[str, int] | None, list[tuple[int, float]]] = defaultdict(list)
    for file in filter(None, (node.memory for node in nodes)):
        parts[None].append((file.unplaced_bytes, file.unplaced_at_seconds))
        for row in file.lines:
            parts[row.file, row.line].append((row.at_peak_bytes, row.taken_at_seconds))
    held = [
        HeldAtPeak(place and lines.get(place), size, sum(s * at for s, at in same) / size)
        for place, same in parts.items()
        if (size := sum(each for each, _ in same))
    ]
    return sorted(held, key=lambda each: -each.bytes)


def behind_the_peak(nodes: Sequence[Node], held: Sequence[HeldAtPeak]) -> HeldAtPeak | None:
    """Of the lines that held a notable share, the last to take it."""
    followed = sum(each.bytes for each in held)
    peak = sum(peak_memory(node) or 0 for node in nodes if node.memory)
    if followed < _LEAST_FOLLOWED_SHARE * peak:
        return None
    notable = (each for each in held if each.bytes >= NOTABLE_SHARE * followed)
    last = max(notable, key=lambda each: each.taken_at_seconds, default=None)
    return last if last and last.line else None


def _peak_seconds(timeline: Timeline | None) -> float | None:
    """The middle of the first bin at the peak. A plateau's own small bumps do not move it."""
    if timeline is None or not np.nan_to_num(timeline.memory_bytes).any():
        return None
    first = int(np.argmax(timeline.memory_bytes >= 0.995 * np.nanmax(timeline.memory_bytes)))
    return float(timeline.edges[first : first + 2].mean())


def _by_group(run: Run, timeline: Timeline) -> Iterator[tuple[str, Floats]]:
    """In the timeline's bins, in the order in which they began."""
    sums: dict[tuple[str, int | None], Floats] = defaultdict(
        lambda: np.zeros(len(timeline.memory_bytes))
    )
    for file in filter(None, (node.memory for node in run.nodes)):
        steps = _highest_steps(file, timeline.edges)
        for group in file.groups:
            if len(group.held_bytes) == len(file.highest_bytes) > 0:
                sums[_name(group), group.line] += np.array(group.held_bytes)[steps]
    least = _LEAST_GROUP_SHARE * np.fmax.reduce(timeline.memory_bytes, initial=1.0)
    largest = sorted(sums, key=lambda key: -sums[key].max())[:_MOST_GROUPS]
    shown = [key for key in largest if sums[key].max() >= least]
    for name, line in sorted(shown, key=lambda key: int(np.argmax(sums[key] >= least))):
        yield f"{name}, line {line}" if line else name, sums[name, line]


def _name(group: GroupRow) -> str:
    return f"{group.name} workers" if group.workers else group.name.strip("()")


def _highest_steps(file: MemoryFile, edges: Floats) -> list[int]:
    """For each bin, the highest of the steps that it overlaps."""
    highest, step = np.array(file.highest_bytes or [0]), file.step_seconds or np.inf
    firsts = np.minimum(edges[:-1] // step, len(highest) - 1).astype(int)
    ends = np.clip(np.ceil(edges[1:] / step), firsts + 1, len(highest)).astype(int)
    return [int(a + highest[a:b].argmax()) for a, b in zip(firsts, ends, strict=True)]
