"""The job's core-seconds in slices, for the causes to explain.

A slice is one node's time in one interval while one call stack led. So each node and each phase
is judged by itself, even a phase that is briefer than the log's interval.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat

import numpy as np
from numpy.typing import NDArray

from hpcprof.collect.model import Floats, Node, Process
from hpcprof.collect.profile_model import SampledStack
from hpcprof.groups import grouped

Mask = NDArray[np.bool_]
Ints = NDArray[np.int64]

USEFUL = ("working", "overhead")
HELD_UP = ("waiting", "storage")
IDLE = ("no-work", "unknown", *HELD_UP)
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
    asleep: Floats  # the part of the waiting that is for a timer or a server, and for no worker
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
    def busy(self) -> Floats:
        """The cores that would have looked busy, with no one else's load."""
        return self.useful + self.cores_in("spinning")

    @cached_property
    def _interval(self) -> Ints:
        """Each slice's, numbered by node and then by time."""
        return np.unique(self.end + 2 * self.end.max() * self.node, return_inverse=True)[1]

    def by_interval(self, cores: Floats) -> Floats:
        """For each slice, the mean over all the slices of its node and interval."""
        totals = sums(self._interval, cores * self.seconds)
        return ratio(totals[self._interval], self.end - self.start)

    def either_side(self, cores: Floats) -> Floats:
        """For each slice, that mean in the interval before and in the one after, or in its own."""
        _, example = np.unique(self._interval, return_index=True)
        beside = example[np.clip(np.add.outer([-1, 1], self._interval), 0, len(example) - 1)]
        means = self.by_interval(cores)
        return np.where(self.node[beside] == self.node, means[beside], means)

    @cached_property
    def elsewhere(self) -> Floats:
        """The useful cores of the other nodes at the time."""
        if len(self.nodes) == 1:
            return np.zeros_like(self.seconds)
        spans = np.column_stack([self.start, self.end])
        everywhere = self.covered(spans, ratio(self.useful * self.seconds, self.end - self.start))
        return np.maximum(everywhere - self.by_interval(self.useful), 0)

    @cached_property
    def leader_runs(self) -> Floats:
        """The share of its time in which the leading line was running; NaN if unknown."""
        shares = [
            np.nan if s.running_seconds is None or s.is_shell or not s.sampled.seconds
            else s.running_seconds / s.sampled.seconds
            for s in self.stacks
        ]  # fmt: skip
        return np.array([*shares, np.nan])[self.stack]

    @cached_property
    def _ranges(self) -> dict[str, slice]:
        """Each node's slices come together."""
        bounds = np.searchsorted(self.node, np.arange(len(self.nodes) + 1))
        return {node.name: slice(*bounds[at : at + 2]) for at, node in enumerate(self.nodes)}

    def on(self, nodes: Iterable[str]) -> Mask:
        names = set(nodes)
        return np.array([node.name in names for node in self.nodes])[self.node]

    def alive(self, processes: Iterable[Process], weights: Iterable[float] | None = None) -> Floats:
        """How many of them there were on the slice's node, or the sum of their weights."""
        pairs = zip(processes, repeat(1.0) if weights is None else weights, strict=False)
        count = np.zeros_like(self.seconds)
        for name, group in grouped(pairs, lambda pair: pair[0].node).items():
            if here := self._ranges.get(name):
                spans = [(p.start_seconds, p.end_seconds + self.last_moments) for p, _ in group]
                count[here] = self.covered(spans, [weight for _, weight in group], here)
        return count

    def during(self, processes: Iterable[Process]) -> Floats:
        """The share of each slice in which one of them was alive."""
        return np.minimum(self.alive(processes), 1)

    def covered(
        self,
        spans: Sequence[tuple[float, float]] | Floats,
        weights: Sequence[float] | Floats | None = None,
        which: slice = slice(None),
    ) -> Floats:
        """The mean number of spans that cover each slice's interval, on any node."""
        start, end = self.start[which], self.end[which]
        if not len(spans):
            return np.zeros_like(start)
        times = np.array(spans).T.ravel()
        amounts = np.ones(len(spans)) if weights is None else np.array(weights)
        order = np.argsort(times)
        levels = np.cumsum(np.append(amounts, -amounts)[order])[:-1]
        area = np.append(0, np.cumsum(levels * np.diff(times[order])))
        gained = np.interp(end, times[order], area) - np.interp(start, times[order], area)
        return np.round(ratio(gained, end - start), 6)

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

    def by_node(self, values: Floats | Mask) -> Floats:
        """Each node's mean over time."""
        return sums(self.node, self.seconds * values) / sums(self.node, self.seconds)

    def share_of_time(self, weights: Floats | Mask) -> float:
        """On the node where it is greatest."""
        times = sums(self.node, self.seconds)
        return float(sums(self.node, self.seconds * weights).max() / times.max())
