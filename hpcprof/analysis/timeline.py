"""Every node's log on one time axis, thinned so that peaks and gaps survive."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from hpcprof.analysis.model import Timeline
from hpcprof.analysis.usage import elapsed_seconds, observed
from hpcprof.collect.model import Floats, Node, Run, Samples

MAX_BINS = 600
# CPU time is counted in 10 ms ticks, so a rate over less time than this is mostly rounding.
_SHORTEST_BIN = 0.2


class BusyGrid(NamedTuple):
    """How busy each of some CPUs or nodes was, at equal steps of time."""

    name: str
    rows: tuple[str, ...]
    busy: Floats  # a row each: 0 to 1, or NaN for a gap


def build_timeline(run: Run, edges: Floats | None = None) -> Timeline | None:
    """A bin is NaN once any node's log has stopped: a partial sum would read as idle cores."""
    logs = [samples for _, samples in observed(run)]
    if not logs:
        return None
    edges = _usual_edges(logs, elapsed_seconds(run) or 0.0) if edges is None else edges
    mean = _add([rate(log, log.cpu_seconds, edges) for log in logs])
    lowest = _add([_extreme(np.fmin, log, log.cores_min, edges) for log in logs])
    highest = _add([_extreme(np.fmax, log, log.cores_max, edges) for log in logs])
    with_gpus = [log for log in logs if np.isfinite(log.gpu_busy[1:]).any()] or logs[:1]
    return Timeline(
        edges=edges,
        cores_mean=mean,
        cores_min=np.fmin(lowest, mean),
        cores_max=np.fmax(highest, mean),
        memory_bytes=_add([_held(log, log.memory_bytes, edges) for log in logs]),
        gpu_busy=_add([level(log, log.gpu_busy, edges) for log in with_gpus]) / len(with_gpus),
        gpu_memory_bytes=_add([_held(log, log.gpu_memory_bytes, edges) for log in with_gpus]),
    )


def cpu_grids(nodes: Sequence[Node], edges: Floats) -> Iterator[BusyGrid]:
    """For each node that has them, its CPUs."""
    for node in nodes:
        if node.samples is not None and node.cpu_ids:
            busy = np.array([rate(node.samples, c, edges) for c in node.samples.per_cpu_seconds.T])
            if np.isfinite(busy).any():
                yield BusyGrid(node.name, tuple(f"CPU {cpu}" for cpu in node.cpu_ids), busy)


def node_grid(nodes: Sequence[Node], edges: Floats) -> BusyGrid:
    busy = np.full((len(nodes), len(edges) - 1), np.nan)
    for row, node in zip(busy, nodes, strict=True):
        if node.samples is not None and node.allocated_cpus:
            row[:] = rate(node.samples, node.samples.cpu_seconds, edges) / node.allocated_cpus
    return BusyGrid("each node", tuple(node.name for node in nodes), busy)


def _usual_edges(logs: list[Samples], elapsed: float) -> Floats:
    edges = row_edges(logs, elapsed)
    if len(edges) > MAX_BINS + 1:
        return np.linspace(0, edges[-1], MAX_BINS + 1)
    return np.append(edges, elapsed) if edges[-1] < 0.98 * elapsed else edges


def row_edges(logs: list[Samples], elapsed: float) -> Floats:
    """The times of the longest log's rows, with any sliver joined to its neighbour."""
    times = max(logs, key=lambda log: min(log.seconds[-1], 0.98 * elapsed)).seconds
    times = np.unique(np.minimum(times, elapsed))
    shortest = min(_SHORTEST_BIN, float(np.diff(times).max()) / 2)
    if len(times) > 2 and times[-1] - times[-2] < shortest:
        times = np.delete(times, -2)
    return times


def rate(log: Samples, counter: Floats, edges: Floats) -> Floats:
    """How fast a cumulative counter rose in each bin; NaN where it is unknown."""
    known = np.isfinite(counter)
    if known.sum() < 2:
        return np.full(len(edges) - 1, np.nan)
    times = log.seconds[known]
    rises = np.diff(np.interp(edges, times, counter[known]))
    return _mean_over_bins(np.maximum(rises, 0), float(times[-1]), edges)


def level(log: Samples, gauge: Floats, edges: Floats) -> Floats:
    """A gauge's mean in each bin, over the rows that have it."""
    widths = np.diff(log.seconds, prepend=0.0)
    known = np.isfinite(gauge)
    area = rate(log, np.cumsum(np.where(known, gauge, 0) * widths), edges)
    weight = rate(log, np.cumsum(known * widths), edges)
    return area / np.where(weight > 1e-9, weight, np.nan)


def _mean_over_bins(amounts: Floats, log_end: float, edges: Floats) -> Floats:
    covered = np.diff(np.minimum(edges, log_end))
    return amounts / np.where(covered >= np.diff(edges) / 2, covered, np.nan)


def _held(log: Samples, memory: Floats, edges: Floats) -> Floats:
    """The last reading is taken once the job has let go of its memory, so the one before stands."""
    if memory[-1] == 0:
        memory = np.append(memory[:-1], memory[-2] if len(memory) > 2 else np.nan)
    return _extreme(np.fmax, log, memory, edges)


def _extreme(pick: np.ufunc, log: Samples, gauge: Floats, edges: Floats) -> Floats:
    """The least or greatest of the rows that overlap each bin."""
    last_row = len(gauge) - 1
    first = np.clip(np.searchsorted(log.seconds, edges[:-1], side="right"), 1, last_row)
    last = np.clip(np.searchsorted(log.seconds, edges[1:], side="left"), 1, last_row)
    # reduceat stops short of the next bin's first row, which may straddle both bins.
    picked = pick(pick.reduceat(gauge[: last[-1] + 1], first), gauge[last])
    unlogged = np.isnan(_mean_over_bins(np.ones(len(first)), float(log.seconds[-1]), edges))
    return np.where(unlogged, np.nan, picked)


def _add(series: list[Floats]) -> Floats:
    return np.asarray(np.sum(series, axis=0), dtype=np.float64)
