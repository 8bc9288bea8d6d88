"""Cuts each node's log into the slices of an account."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hpcprof.analysis.account import IDLE, USEFUL, Account, Ints, ratio, sums
from hpcprof.analysis.core_time import parts_by_interval
from hpcprof.analysis.demand import demand_of
from hpcprof.analysis.polling import profile_of
from hpcprof.analysis.timeline import rate, row_edges
from hpcprof.analysis.usage import elapsed_seconds, observed
from hpcprof.analysis.workers import Worker
from hpcprof.collect.model import Floats, Node, Run, Samples
from hpcprof.collect.profile_model import NodeProfile, SampledStack
from hpcprof.groups import grouped
from hpcprof.record import wait_files as kinds

_PARTS = (*USEFUL, "spinning", "queued", *IDLE)
_FOR_NO_WORKER = (kinds.TIMER, kinds.NETWORK)
_MOST_INTERVALS = 512
_TINY = 1e-9


class _Slices(NamedTuple):
    interval: Ints
    stack: Ints
    seconds: Floats
    cpu_seconds: Floats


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
    return Account(tuple(nodes), tuple(stacks), parts=parts, **joined)


def _slices(
    run: Run, node: Node, log: Samples, workers: Sequence[Worker], stacks: list[SampledStack]
) -> dict[str, NDArray[Any]]:
    profile = profile_of(run, node)
    edges = _edges(log, profile, elapsed_seconds(run) or 0.0)
    widths, demand = np.diff(edges), demand_of(node, log, workers, edges)
    logged = {
        part: np.diff(np.interp(edges, log.seconds, np.append(0, np.cumsum(seconds))))
        for part, seconds in parts_by_interval(run, node, log, for_causes=True).items()
    }
    cpu = sum((logged.get(part, 0) for part in (*USEFUL, "spinning")), 0 * widths)
    at, stack, seconds, used = _split(profile, edges, cpu, stacks)
    used = np.minimum(used, np.maximum(node.allocated_cpus, cpu / widths)[at] * seconds)
    parts = dict.fromkeys(_PARTS, 0 * used)
    parts |= {p: used * ratio(logged[p], cpu)[at] for p in (*USEFUL, "spinning") if p in logged}

    idle = np.maximum(node.allocated_cpus * seconds - used, 0)
    is_alone = np.array([*map(_runs_alone, stacks), False])[stack]
    ready = np.clip(np.minimum(demand.most[at], node.allocated_cpus) * seconds - used, 0, idle)
    one_core = np.where(is_alone, np.maximum(seconds - used, 0), ready)
    queued = _shared_out(np.maximum(demand.cores * widths - cpu, 0), at, used, one_core, ready)
    spun = np.maximum(ratio(parts["spinning"], used), _share_of_threads_spinning(node))
    parts["spinning"] += queued * spun
    parts["queued"] = queued * (1 - spun)

    idle -= queued
    if "waiting" in logged:
        # Beside a busy worker, a monitor that sleeps is not one that is held up.
        logged["waiting"] *= np.where(cpu > 0.3 * widths, _workers_share_of_waits(node, workers), 1)
    for part in (part for part in ("storage", "waiting") if part in logged):
        parts[part] = _shared_out(logged[part], at, idle, idle)
        idle = idle - parts[part]
    parts["no-work" if "waiting" in logged else "unknown"] = idle

    system = np.nan_to_num(rate(log, log.system_seconds, edges)) * widths
    traffic = np.nan_to_num(rate(log, log.read_bytes + log.write_bytes, edges))
    traffic[-1] = traffic[-2:].max()  # the last reading comes after the processes have ended
    return parts | {
        "stack": stack,
        "start": edges[at],
        "end": edges[at + 1],
        "seconds": seconds,
        "kernel": np.minimum(used * ratio(system, cpu)[at], parts["overhead"]),
        "asleep": parts["waiting"] * _share_of_waits(node, lambda _, kind: kind in _FOR_NO_WORKER),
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
    middles = (times[:-1] + times[1:]) / 2
    nearest = np.searchsorted(middles, np.arange(0, times[-1] - width / 2, width))
    return np.unique(np.concatenate([times[:1], times[nearest], times[-1:]]))


def _split(
    profile: NodeProfile | None, edges: Floats, cpu: Floats, stacks: list[SampledStack]
) -> _Slices:
    """In each interval, the slices' seconds and CPU time add up to the log's."""
    widths = np.diff(edges)
    at, stack, seconds, used = _led_slices(profile, edges, stacks)
    led = sums(at, seconds, len(widths))
    # Samples do not fall exactly at an interval's ends, so a small remainder is no slice.
    unled = np.flatnonzero(led < 0.85 * widths)
    rest = np.maximum(cpu - sums(at, used, len(widths)), 0)[unled]
    at, stack = np.append(at, unled), np.append(stack, np.full(len(unled), -1))
    seconds = np.append(seconds, (widths - led)[unled])
    used = np.append(used, rest) + _TINY * seconds
    return _Slices(
        at, stack, seconds * (widths / sums(at, seconds))[at], used * (cpu / sums(at, used))[at]
    )


def _led_slices(profile: NodeProfile | None, edges: Floats, stacks: list[SampledStack]) -> _Slices:
    """Shares each window among the intervals that it overlaps. It adds its stacks to the list."""
    index = {stack: at for at, stack in enumerate(profile.stacks if profile else (), len(stacks))}
    stacks += index
    rows = [
        (window.start_seconds, min(window.end_seconds, edges[-1]), index[stack], *usage)
        for window in (profile.windows if profile else ())
        for stack, usage in window.stacks
        if usage.seconds > 0 and window.start_seconds < edges[-1]
    ]
    table = np.array(rows).reshape(-1, 5)
    first = np.searchsorted(edges, table[:, 0], side="right") - 1
    counts = np.searchsorted(edges, table[:, 1]) - first
    start, end, stack, seconds, cpu = np.repeat(table, counts, axis=0).T
    interval = np.repeat(first - (np.cumsum(counts) - counts), counts) + np.arange(len(start))
    overlap = np.minimum(end, edges[interval + 1]) - np.maximum(start, edges[interval])
    part = overlap / (end - start)
    keys, row = np.unique(interval * len(stacks) + stack.astype(int), return_inverse=True)
    at, stack = np.divmod(keys, max(len(stacks), 1))
    return _Slices(at, stack, sums(row, part * seconds), sums(row, part * cpu))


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
    """One that yields as it spins gets little of a crowded CPU, so each thread counts alike."""
    rows = [row for row in (node.native.threads if node.native else ()) if row.cpu_seconds > 0]
    most = max((row.cpu_seconds for row in rows), default=0.0)
    shares = [r.spinning_seconds / r.cpu_seconds for r in rows if r.cpu_seconds > 0.05 * most]
    return min(float(np.mean(shares)), 1.0) if shares else 0.0


def _workers_share_of_waits(node: Node, workers: Sequence[Worker]) -> float:
    names, at_work = {each.process.name for each in workers}, (kinds.FILE_LOCK, kinds.PIPE_WRITE)
    return 1 - _share_of_waits(node, lambda name, kind: name not in names and kind not in at_work)


def _share_of_waits(node: Node, counts: Callable[[str, str], bool]) -> float:
    """Of the time that the log has as waiting. ``counts`` takes a program and a kind of wait."""
    held = [
        (wait.held_up_seconds, counts(row.name, wait.kind))
        for row in (node.waits.waiters if node.waits else ())
        for wait in row.waits
        if wait.kind != kinds.STORAGE
    ]
    return sum(s for s, is_counted in held if is_counted) / (sum(s for s, _ in held) or 1.0)
