"""The whole job's cores during a line or a region, from what each node saw of it."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from hpcprof.collect.model import Floats, Node, Run
from hpcprof.collect.profile_model import NodeProfile, SampledStack, Usage

Key = TypeVar("Key", bound=Hashable)


class Cores(NamedTuple):
    wall_seconds: float
    cores_busy: float
    idle_core_seconds: float  # negative where the job used more than it was allocated


class Tally(Generic[Key]):
    """Sums of seconds and CPU seconds."""

    def __init__(self) -> None:
        self._rows: dict[Key, list[float]] = defaultdict(lambda: [0.0, 0.0])

    def add(self, key: Key, usage: Usage) -> None:
        row = self._rows[key]
        row[0] += usage.seconds
        row[1] += usage.cpu_seconds

    def totals(self) -> dict[Key, Usage]:
        return {key: Usage(*row) for key, row in self._rows.items()}


def cpu_seconds_at(node: Node, times: Floats) -> Floats:
    if node.samples is None:
        return np.zeros_like(times)
    return np.interp(times, node.samples.seconds, node.samples.cpu_seconds)


def most_cores(nodes: Iterable[Node]) -> float:
    """What the job had. The kernel's rounding of CPU time can put a brief line above it.

    A job that is not bound can take more than it was allocated, which its log then shows.
    """
    total = 0.0
    for node in nodes:
        if (log := node.samples) is not None:
            unbound = len(node.cpu_ids) > node.allocated_cpus
            peak = float(np.nanmax(log.cores_max, initial=0.0)) if unbound else 0.0
            total += peak if peak > 1.1 * node.allocated_cpus else node.allocated_cpus
    return total or math.inf


def cores_by_key(
    run: Run,
    usage: Mapping[str, Mapping[Key, Usage]],
    keys_of: Callable[[SampledStack], Iterable[Key]],
    *,
    on_every_node: bool = True,
) -> dict[Key, Cores]:
    """``usage`` is each node's own. ``keys_of`` says which keys a stack's time counts for.

    A node that ran the same thing for as long is taken to have run it at the same time, as ranks
    do. For the rest of the time its CPU log says how busy it was. Wall time is the nodes' mean,
    except for what is not ``on_every_node``, as a batch script is not.
    """
    nodes = [node for node in run.nodes if node.samples is not None]
    leading = sum(any(row.seconds for row in rows.values()) for rows in usage.values())
    logs = _LoggedCores(nodes, run.profile.nodes, keys_of)
    most, result = most_cores(nodes), {}
    for key in dict.fromkeys(key for rows in usage.values() for key in rows):
        here = [usage.get(node.name, {}).get(key, Usage(0.0, 0.0)) for node in nodes]
        longest = max((each.seconds for each in here), default=0.0)
        if longest <= 0:
            continue
        cores = sum(each.cpu_seconds for each in here) / longest
        if any(each.seconds < longest for each in here):
            absent = np.array([1 - each.seconds / longest for each in here])
            cores += float(absent @ logs.during(key))
        idle = sum(
            node.allocated_cpus * each.seconds - each.cpu_seconds
            for node, each in zip(nodes, here, strict=True)
        )
        wall = sum(each.seconds for each in here) / leading if on_every_node else longest
        result[key] = Cores(wall, min(cores, most), idle)
    return result


def idle_on_other_nodes(run: Run) -> dict[tuple[str, int], float]:
    """By line of the first node's scripts, which answer for a node while it has no line itself."""
    profiles = {profile.node: profile for profile in run.profile.nodes}
    first = profiles.get(run.nodes[0].name) if len(run.nodes) > 1 else None
    idle: dict[tuple[str, int], float] = defaultdict(float)
    if not (first and first.windows):
        return idle
    spans = np.array([window[:2] for window in first.windows])
    unclaimed = np.zeros(len(spans))
    for node in run.nodes[1:]:
        if node.samples is not None:
            watched = np.minimum(spans, node.samples.seconds[-1])
            seconds = np.maximum(np.diff(watched)[:, 0], 1e-9)
            cores = np.diff(cpu_seconds_at(node, watched))[:, 0] / seconds
            led = np.diff(_led_seconds_at(profiles.get(node.name), watched))[:, 0]
            unled = np.maximum(1 - led / seconds, 0.0) * (seconds > 1e-9)
            unclaimed += np.maximum(node.allocated_cpus - cores, 0.0) * unled
    for window, cores in zip(first.windows, unclaimed.tolist(), strict=True):
        for stack, usage in window.stacks:
            if stack.is_shell:
                idle[stack.innermost.file, stack.innermost.line] += usage.seconds * cores
    return idle


def _led_seconds_at(profile: NodeProfile | None, times: Floats) -> Floats:
    """For how long some line had answered for the node by each time."""
    edges, totals = [0.0], [0.0]
    for window in profile.windows if profile else ():
        edges += window[:2]
        totals += [totals[-1], totals[-1] + sum(usage.seconds for _, usage in window.stacks)]
    return np.interp(times, edges, totals)


class _LoggedCores(Generic[Key]):
    """Each node's mean cores busy in the windows where a key occurs, by its CPU log."""

    def __init__(
        self,
        nodes: list[Node],
        profiles: Iterable[NodeProfile],
        keys_of: Callable[[SampledStack], Iterable[Key]],
    ) -> None:
        self._nodes = nodes
        self._seconds: dict[Key, dict[tuple[float, float], float]] = defaultdict(dict)
        for profile in profiles if len(nodes) > 1 else ():
            for window in profile.windows:
                span = (window.start_seconds, window.end_seconds)
                for stack, usage in window.stacks:
                    for key in keys_of(stack):
                        spans = self._seconds[key]
                        spans[span] = spans.get(span, 0.0) + usage.seconds
        self._rates: dict[tuple[float, float], Floats] = {}
        ends = [float(node.samples.seconds[-1]) for node in nodes if node.samples is not None]
        self._end = max(ends, default=0.0)

    def during(self, key: Key) -> Floats:
        """Over the whole job for a key too brief to be in any window."""
        spans = {span: seconds for span, seconds in self._seconds[key].items() if seconds > 0}
        spans = spans or {(0.0, self._end): 1.0}
        rates = np.array([self._rate(span) for span in spans])
        mean: Floats = np.average(rates, axis=0, weights=list(spans.values()))
        return mean

    def _rate(self, span: tuple[float, float]) -> Floats:
        if span not in self._rates:
            edges = np.minimum(span, self._end)
            used = np.array([np.diff(cpu_seconds_at(node, edges))[0] for node in self._nodes])
            self._rates[span] = used / max(float(edges[1] - edges[0]), 1e-9)
        return self._rates[span]
