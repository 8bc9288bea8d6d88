"""The job's core-seconds in slices, for the causes to explain.

A slice is one node's time in one interval while one call stack led. So each node and each phase
is judged by itself, even a phase that is briefer than the log's interval.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from hpcprof.analysis.core_time import parts_by_interval
from hpcprof.analysis.demand import demand_of
from hpcprof.analysis.polling import profile_of
from hpcprof.analysis.timeline import rate, row_edges
from hpcprof.analysis.usage import elapsed_seconds, observed
from hpcprof.analysis.workers import Worker
from hpcprof.collect.model import Floats, Node, Process, Run, Samples
from hpcprof.collect.profile_model import NodeProfile, SampledStack
from hpcprof.groups import grouped
from hpcprof.record import wait_files as kinds

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]

USEFUL = ("working", "overhead")
HELD_UP = ("waiting", "storage")
IDLE = ("no-work", "unknown", *HELD_UP)
_PARTS = (*USEFUL, "spinning", "queued", *IDLE)
_MOST_INTERVALS = 512
_TINY = 1e-9


def ratio(part: Floats, whole: Floats) -> Floats:
    return part / np.maximum(whole, _TINY)


def sums(groups: Ints, values: Floats, count: int = 0) -> Floats:
    return np.bincount(groups, values, count).astype(np.float64)


@dataclass(frozen=True, eq=False)
class Account:
    """Each array has a value for each slice."""

    nodes: tuple[Node, ...]  # those that have a log
    stacks: tuple[SampledStack, ...]
    node: Ints
    stack: Ints  # -1 where no line led
    start: Floats  # of its interval
    end: Floats
    seconds: Floats
    # In core-seconds, as core_time's. But a spinning thread's time in the queue is spinning too,
    # and CPUs that were out of reach are left to the cause that narrowed them.
    parts: dict[str, Floats]
    kernel: Floats  # the system time
    cores: Floats  # busy, as measured
    runnable: Floats  # threads, however many CPUs there were
    traffic: Floats  # bytes a second

    @cached_property
    def cpus(self) -> Floats:
        return np.array([node.allocated_cpus for node in self.nodes], float)[self.node]

    def cores_in(self, *parts: str) -> Floats:
        return ratio(np.sum([self.parts[part] for part in parts], axis=0), self.seconds)

    @cached_property
    def useful(self) -> Floats:
        """The cores that would have done the program's work, with no one else's load."""
        return self.cores_in(*USEFUL, "queued")

    @cached_property
    def engaged(self) -> Floats:
        """The workers that had something to do, whether or not they could get on with it."""
        return self.useful + self.cores_in(*HELD_UP)

    @cached_property
    def elsewhere(self) -> Floats:
        """The useful cores of the other nodes at the time."""
        total = np.zeros_like(self.seconds)
        for index in range(len(self.nodes) if len(self.nodes) > 1 else 0):
            here = self.node == index
            ends, at = np.unique(self.end[here], return_inverse=True)
            so_far = np.append(0, np.cumsum(sums(at, (self.useful * self.seconds)[here])))
            total += ~here * self._rates(np.append(0, ends), so_far, slice(None))
        return total

    @cached_property
    def leader_runs(self) -> Floats:
        """The share of its time in which the leading line was running; NaN if unknown."""
        shares = [
            np.nan if s.running_seconds is None or s.is_shell or not s.sampled.seconds
            else s.running_seconds / s.sampled.seconds
            for s in self.stacks
        ]  # fmt: skip
        return np.array([*shares, np.nan])[self.stack]

    def on(self, nodes: Iterable[str]) -> Mask:
        names = set(nodes)
        return np.array([node.name in names for node in self.nodes])[self.node]

    def alive(self, processes: Iterable[Process], weights: Iterable[float] | None = None) -> Floats:
        """How many of them there were on the slice's node, or the sum of their weights."""
        processes = list(processes)
        pairs = zip(processes, [1.0] * len(processes) if weights is None else weights, strict=True)
        count = np.zeros_like(self.seconds)
        for name, group in grouped(pairs, lambda pair: pair[0].node).items():
            here = self.on([name])
            spans = [(p.start_seconds, p.end_seconds + self.last_moments) for p, _ in group]
            count[here] = self.covered(spans, [weight for _, weight in group], here)
        return count

    def during(self, processes: Iterable[Process]) -> Floats:
        """The share of each slice in which one of them was alive."""
        return np.minimum(self.alive(processes), 1)

    def covered(
        self,
        spans: Sequence[tuple[float, float]],
        weights: Sequence[float] | None = None,
        which: Mask | slice = slice(None),
    ) -> Floats:
        """The mean number of spans that cover each slice's interval, on any node."""
        if not spans:
            return np.zeros_like(self.seconds[which])
        times = np.array(spans).T.ravel()
        amounts = np.ones(len(spans)) if weights is None else np.array(weights)
        order = np.argsort(times)
        levels = np.cumsum(np.append(amounts, -amounts)[order])[:-1]
        area = np.append(0, np.cumsum(levels * np.diff(times[order])))
        return np.round(self._rates(times[order], area, which), 9)

    def _rates(self, times: Floats, totals: Floats, which: Mask | slice) -> Floats:
        start, end = self.start[which], self.end[which]
        return ratio(np.interp(end, times, totals) - np.interp(start, times, totals), end - start)

    @cached_property
    def last_moments(self) -> float:
        """A process was last seen at a reading, and ended on average halfway to the next."""
        return min(float(np.median(self.end - self.start)), 1.0) / 2

    def mean(self, values: Floats | Mask, weights: Floats | Mask | None = None) -> float:
        """Over time, and over the nodes."""
        seconds = self.seconds if weights is None else self.seconds * weights
        return float(seconds @ values / max(seconds.sum(), _TINY))

    def total(self, values: Floats, weights: Floats | Mask | None = None) -> float:
        """The mean over time of a figure for each node, summed over the nodes that have any."""
        seconds = self.seconds if weights is None else self.seconds * weights
        totals, times = sums(self.node, seconds * values), sums(self.node, seconds)
        return float(totals.sum() / max(times.max(), _TINY))

    def share_of_time(self, weights: Floats | Mask) -> float:
        """On the node where it is greatest."""
        times = sums(self.node, self.seconds)
        return float(sums(self.node, self.seconds * weights).max() / times.max())


def build_account(run: Run, workers: Sequence[Worker]) -> Account | None:
    by_node = grouped(workers, lambda worker: worker.process.node)
    nodes: list[Node] = []
    stacks: list[SampledStack] = []
    columns = []
    for node, log in observed(run):
        if np.isfinite(log.cpu_seconds[1:]).any():
            slices = _slices(run, node, log, by_node.get(node.name, []), stacks)
            columns.append(slices | {"node": np.full(len(slices["seconds"]), len(nodes))})
            nodes.append(node)
    if not nodes:
        return None
    joined = {name: np.concatenate([each[name] for each in columns]) for name in columns[0]}
    parts = {part: joined.pop(part) for part in _PARTS}
    return Account(tuple(nodes), tuple(stacks), parts=parts, **joined)  # type: ignore[arg-type]


def _slices(
    run: Run, node: Node, log: Samples, workers: Sequence[Worker], stacks: list[SampledStack]
) -> dict[str, Floats]:
    profile = profile_of(run, node)
    edges = _edges(log, profile, elapsed_seconds(run) or 0.0)
    widths = np.diff(edges)

    def gained(seconds: Floats) -> Floats:
        so_far: Floats = np.interp(edges, log.seconds, np.append(0, np.cumsum(seconds)))
        return np.diff(so_far)

    demand = demand_of(node, log, workers, edges)
    raw = parts_by_interval(run, node, log, for_causes=True)
    logged = {part: gained(raw[part]) if part in raw else 0 * widths for part in _PARTS}
    cpu = logged["working"] + logged["overhead"] + logged["spinning"]
    at, stack, seconds, used = _split(profile, edges, cpu, stacks)
    used = np.minimum(used, np.maximum(node.allocated_cpus, cpu / widths)[at] * seconds)
    parts = {part: used * ratio(logged[part], cpu)[at] for part in (*USEFUL, "spinning")}
    idle = np.maximum(node.allocated_cpus * seconds - used, 0)
    is_alone = np.array([*map(_runs_alone, stacks), False])[stack]
    most = np.where(is_alone, np.maximum(seconds - used, 0), idle)
    queued = _shared_out(np.maximum(demand.cores * widths - cpu, 0), at, used, most, idle)
    spun = np.maximum(ratio(logged["spinning"], cpu)[at], _share_of_threads_spinning(node))
    parts["spinning"] += queued * spun
    parts["queued"] = queued * (1 - spun)
    idle -= queued
    # Beside a busy worker, a monitor that sleeps is not one that is held up.
    logged["waiting"] *= np.where(cpu > 0.3 * widths, _workers_share_of_waits(node, workers), 1)
    room = sums(at, idle)
    for part in ("storage", "waiting"):
        held = np.minimum(logged[part], room)
        parts[part] = idle * ratio(held, room)[at]
        idle, room = idle - parts[part], room - held
    parts["no-work"], parts["unknown"] = (idle, 0 * idle) if "waiting" in raw else (0 * idle, idle)
    system = np.nan_to_num(rate(log, log.system_seconds, edges)) * widths
    traffic = np.nan_to_num(rate(log, log.read_bytes + log.write_bytes, edges))
    traffic[-1] = traffic[-2:].max()  # the last reading comes after the processes have ended
    return parts | {
        "stack": stack,
        "start": edges[at],
        "end": edges[at + 1],
        "seconds": seconds,
        "kernel": np.minimum(used * ratio(system, cpu)[at], parts["overhead"]),
        "cores": ratio(used, seconds),
        "runnable": demand.runnable[at],
        "traffic": traffic[at],
    }


def _edges(log: Samples, profile: NodeProfile | None, elapsed: float) -> Floats:
    """The log's own times, thinned so that no interval is narrower than the lines' windows."""
    times = row_edges([log], elapsed)
    windows = profile.windows if profile else ()
    width = max((each.end_seconds - each.start_seconds for each in windows), default=0.0)
    width = max(width, times[-1] / _MOST_INTERVALS)
    nearest = np.searchsorted(
        (times[:-1] + times[1:]) / 2, np.arange(0, times[-1] - width / 2, width)
    )
    return np.unique(np.concatenate([times[:1], times[nearest], times[-1:]]))


def _split(
    profile: NodeProfile | None, edges: Floats, cpu: Floats, stacks: list[SampledStack]
) -> tuple[Ints, Ints, Floats, Floats]:
    """Each slice's interval, stack, seconds and CPU time, which add up to the log's."""
    widths = np.diff(edges)
    index = {stack: at for at, stack in enumerate(profile.stacks if profile else (), len(stacks))}
    stacks += index
    rows = np.array(
        [
            (*window[:2], index[stack], *usage)
            for window in (profile.windows if profile else ())
            for stack, usage in window.stacks
            if usage.seconds > 0 and window.start_seconds < edges[-1]
        ]
    ).reshape(-1, 5)
    # A window is shared among the intervals that it overlaps.
    starts, ends = rows[:, 0], np.minimum(rows[:, 1], edges[-1])
    first = np.searchsorted(edges, starts, side="right") - 1
    counts = np.searchsorted(edges, ends) - first
    source = np.repeat(np.arange(len(rows)), counts)
    interval = (
        first[source] + np.arange(len(source)) - np.repeat(np.cumsum(counts) - counts, counts)
    )
    overlap = np.minimum(ends[source], edges[interval + 1]) - np.maximum(
        starts[source], edges[interval]
    )
    part = overlap / (ends - starts)[source]
    keys, row = np.unique(interval * len(stacks) + rows[source, 2].astype(int), return_inverse=True)
    at, stack = np.divmod(keys, max(len(stacks), 1))
    seconds, used = sums(row, part * rows[source, 3]), sums(row, part * rows[source, 4])
    led = sums(at, seconds, len(widths))
    # Samples do not fall exactly at an interval's ends, so a small remainder is no slice.
    unled = np.flatnonzero(led < 0.85 * widths)
    rest = np.maximum(cpu - sums(at, used, len(widths)), 0)[unled]
    at, stack = np.append(at, unled), np.append(stack, np.full(len(unled), -1))
    seconds, used = np.append(seconds, (widths - led)[unled]), np.append(used, rest)
    used += _TINY * seconds
    return (
        at,
        stack,
        seconds * (widths / sums(at, seconds))[at],
        used * (cpu / sums(at, used))[at],
    )


def _runs_alone(stack: SampledStack) -> bool:
    """Whether the line's own thread accounts for the CPU time used while it led."""
    return (stack.running_seconds or 0.0) * 1.05 >= stack.leading.cpu_seconds > 0


def _shared_out(amounts: Floats, at: Ints, weights: Floats, *limits: Floats) -> Floats:
    """Each interval's amount among its slices: up to the first limits, then up to the next."""
    given = np.zeros_like(weights)
    for limit in (limits[0], *limits):
        open_weights = weights * (given < limit)
        rest = ratio(amounts - sums(at, given), sums(at, open_weights))
        given = np.minimum(given + open_weights * rest[at], np.maximum(limit, given))
    return given


def _share_of_threads_spinning(node: Node) -> float:
    """A thread that yields as it spins gets little of a crowded CPU, so each thread counts alike."""
    rows = [row for row in (node.native.threads if node.native else ()) if row.cpu_seconds > 0]
    most = max((row.cpu_seconds for row in rows), default=0.0)
    shares = [r.spinning_seconds / r.cpu_seconds for r in rows if r.cpu_seconds > 0.05 * most]
    return min(float(np.mean(shares)), 1.0) if shares else 0.0


def _workers_share_of_waits(node: Node, workers: Sequence[Worker]) -> float:
    names = {worker.process.name for worker in workers}
    held = [
        (
            wait.held_up_seconds,
            row.name in names or wait.kind in (kinds.FILE_LOCK, kinds.PIPE_WRITE),
        )
        for row in (node.waits.waiters if node.waits else ())
        for wait in row.waits
        if wait.kind != kinds.STORAGE
    ]
    total = sum(seconds for seconds, _ in held)
    return sum(seconds for seconds, counts in held if counts) / total if total else 1.0
