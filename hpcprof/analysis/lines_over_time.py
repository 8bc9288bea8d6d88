"""When each line ran, on the same steps of time as the job's CPU log."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from typing import NamedTuple

import numpy as np

from hpcprof.analysis.code_cores import most_cores
from hpcprof.analysis.code_model import LineShare, Window
from hpcprof.analysis.model import Summary, Timeline
from hpcprof.analysis.timeline import build_timeline
from hpcprof.collect.model import Floats

_LEADING_SHARE = 0.25  # of a window, for a line to give it its name


class Slices(NamedTuple):
    """The job in steps, in each of which the cores busy agree with those of the lines."""

    timeline: Timeline
    lines: list[list[LineShare]]  # for each of its bins, the longest first


class LeadingLine(NamedTuple):
    """A span of time in which one line ran more than any other."""

    start_seconds: float
    end_seconds: float
    line_index: int


def slices(summary: Summary) -> Slices | None:
    """The steps are the log's or the sampler's, whichever are longer, so that both are measured."""
    timeline, windows = summary.timeline, summary.code.windows
    if timeline is None:
        return None
    width = max((window.end_seconds - window.start_seconds for window in windows), default=0.0)
    if width > np.median(np.diff(timeline.edges)):
        end = timeline.edges[-1]
        edges = np.append(np.arange(0, max(end - width / 4, width / 4), width), end)
        timeline = build_timeline(summary.run, edges) or timeline
    most, widths = most_cores(summary.run.nodes), np.diff(timeline.edges)
    lines, cores = _binned(windows, timeline.edges), timeline.cores_mean.copy()
    for at, slack in enumerate(_slack(summary, timeline)):
        if lines[at] and not np.isnan(cores[at]):
            cores[at] = _reconcile(lines[at], widths[at], cores[at], slack, most)
    return Slices(replace(timeline, cores_mean=cores), lines)


def activity(summary: Summary, edges: Floats) -> dict[int, Floats]:
    """By line: the part of each bin for which it ran, and the part of the cores that were busy."""
    cpus, widths = summary.cpu.observed, np.diff(edges)
    parts: dict[int, Floats] = {}
    for at, shares in enumerate(_binned(summary.code.windows, edges) if cpus else ()):
        for share in shares:
            busy = min(share.cpu_seconds / (cpus or 1), share.seconds)
            rows = parts.setdefault(share.index, np.zeros((2, len(widths))))
            rows[:, at] = share.seconds / widths[at], busy / widths[at]
    return parts


def leading_lines(summary: Summary) -> Iterator[LeadingLine]:
    def leader(window: Window) -> int | None:
        enough = _LEADING_SHARE * (window.end_seconds - window.start_seconds)
        return window.lines[0].index if window.lines and window.lines[0].seconds >= enough else None

    for index, group in groupby(summary.code.windows, leader):
        if index is not None:
            same = list(group)
            yield LeadingLine(same[0].start_seconds, same[-1].end_seconds, index)


def _binned(windows: tuple[Window, ...], edges: Floats) -> list[list[LineShare]]:
    bins: list[dict[int, LineShare]] = [{} for _ in edges[1:]]
    for window in windows:
        overlap = np.diff(np.clip(edges, window.start_seconds, window.end_seconds))
        for at in np.flatnonzero(overlap > 1e-9):
            part = float(overlap[at] / overlap.sum())
            for share in window.lines:
                total = bins[at].setdefault(share.index, LineShare(share.index, 0.0, 0.0))
                total.seconds += part * share.seconds
                total.cpu_seconds += part * share.cpu_seconds
    ran = ((share for share in shares.values() if share.seconds > 0) for shares in bins)
    return [sorted(shares, key=lambda share: -share.seconds) for shares in ran]


def _slack(summary: Summary, timeline: Timeline) -> Floats:
    """For each step, the CPU seconds by which the log and the lines may differ for good reason.

    An edge that is inside a row of a log or a window of lines cuts it evenly, which is wrong by
    as much as the cores changed there.
    """
    edges, cores = timeline.edges, np.pad(np.nan_to_num(timeline.cores_mean), 1, "edge")
    grids = [node.samples.seconds for node in summary.run.nodes if node.samples is not None]
    grids.append(np.unique([0.0, *(at for window in summary.code.windows for at in window[:2])]))
    distance = np.zeros_like(edges)
    for grid in grids:
        after = np.minimum(np.searchsorted(grid, edges), len(grid) - 1)
        nearest = np.minimum(abs(grid[after] - edges), abs(grid[after - 1] - edges))
        distance = np.maximum(distance, nearest)
    change = np.ptp([cores[:-2], cores[1:-1], cores[2:]], axis=0)
    return np.asarray(2 * change * (distance[:-1] + distance[1:]))


def _reconcile(
    shares: list[LineShare], width: float, cores: float, slack: float, most: float
) -> float:
    """Fits the lines' sampled CPU time to the log's exact one, and returns the step's cores."""
    seconds = np.array([share.seconds for share in shares])
    seconds *= min(1.0, width / seconds.sum())
    most = max(most, cores) if np.isfinite(most) else cores
    cpu = np.clip([share.cpu_seconds for share in shares], 0, most * seconds)
    # What no line accounts for may have been used while none was running.
    logged, outside = cores * width, most * (width - seconds.sum())
    target = np.clip(cpu.sum(), logged - slack - outside, logged + slack)
    if cpu.sum() > 0:
        cpu = np.minimum(cpu * target / cpu.sum(), most * seconds)
    if (room := most * seconds - cpu).sum() > 0:
        cpu += room * (target - cpu.sum()) / room.sum()
    for share, own_seconds, own_cpu in zip(shares, seconds.tolist(), cpu.tolist(), strict=True):
        share.seconds, share.cpu_seconds = own_seconds, own_cpu
    return float(np.clip(logged, target, target + outside) / width)
