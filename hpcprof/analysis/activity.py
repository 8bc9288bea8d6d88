"""What the whole job was doing in each interval of its log.

Causes are judged by demand: the threads on a CPU plus those waiting for one. Unlike cores busy,
it does not fall when other people's processes take the CPUs.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from hpcprof.analysis.timeline import level, rate, row_edges
from hpcprof.analysis.usage import elapsed_seconds, observed
from hpcprof.analysis.workers import Worker, threads_alive
from hpcprof.collect.model import Floats, Run, Samples

Mask = NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Activity:
    """An index is an interval that every observed node logged."""

    ends: Floats
    seconds: Floats
    cores: Floats
    demand: Floats
    runnable: Floats  # demand, or the sampled count of runnable threads if that is higher
    blocked: Floats  # threads waiting for a disk
    io_rate: Floats  # bytes a second
    watched_cpu_seconds: float  # up to the last look at the processes, whose figures end there

    @property
    def duration(self) -> float:
        return float(self.seconds.sum())

    @property
    def crowding(self) -> float:
        """Demand over cores busy: 1 unless threads had to queue for a CPU."""
        busy = self.share(self.cores)
        return self.share(self.demand) / busy if busy else 1.0

    def share(self, weights: Mask | Floats) -> float:
        """The part of the job's time for which something held, or a series' mean."""
        return float(self.seconds @ weights) / self.duration

    def mean(self, values: Floats, during: Mask) -> float:
        seconds = float(self.seconds[during].sum())
        return float(self.seconds[during] @ values[during]) / seconds if seconds else 0.0

    def plateau(self) -> float:
        """The demand under which nine tenths of the work was done."""
        order = np.argsort(self.demand)
        work = np.cumsum((self.seconds * self.demand)[order])
        return float(self.demand[order][np.searchsorted(work, 0.9 * work[-1])])


def build_activity(run: Run, workers: Sequence[Worker]) -> Activity | None:
    logs = [samples for _, samples in observed(run)]
    if not logs:
        return None
    edges = row_edges(logs, elapsed_seconds(run) or 0.0)
    cores = np.sum([rate(log, log.cpu_seconds, edges) for log in logs], axis=0)
    logged = np.isfinite(cores)
    if not logged.any():
        return None
    seconds = np.diff(edges)
    demand = np.sum([_demand(log, edges) for log in logs], axis=0)
    snapshots = [level(log, log.running_threads, edges) for log in logs]
    sampled = np.nansum(snapshots, axis=0)
    blocked = np.nansum([level(log, log.blocked_threads, edges) for log in logs], axis=0)
    io_rate = np.nansum(
        [rate(log, log.read_bytes + log.write_bytes, edges) for log in logs], axis=0
    )
    # The last reading finds the processes gone, and with them their waits and their traffic.
    blind_end = len(cores) > 1 and bool(np.isnan(snapshots)[:, -1].all())
    watched = float(np.nansum((cores * seconds)[: -1 if blind_end else None]))
    if blind_end:
        sampled[-1] = sampled[-2]
        if demand[-2] > 1.1 * cores[-2] + 0.05:  # it was queueing, and is taken to have gone on
            demand[-1] = max(demand[-1], demand[-2], sampled[-2])
        blocked[-1], io_rate[-1] = blocked[-2], max(io_rate[-2:])
    if sum(w.process.cpu_seconds for w in workers) >= 0.6 * watched > 0:
        # On a crowded node helper threads queue too, each time they wake, but want no core.
        ceiling = threads_alive(workers, edges)
        demand, sampled = np.minimum(demand, ceiling), np.minimum(sampled, ceiling)
    elif len(cores) > 1:
        # Workers that come and go between readings leave no wait times, only snapshots.
        demand = np.fmax(demand, np.minimum(sampled, np.append(sampled[1], sampled[:-1])))
    demand = np.fmax(demand, cores)
    runnable = np.fmax(sampled, demand)
    return Activity(
        ends=edges[1:][logged],
        seconds=seconds[logged],
        cores=cores[logged],
        demand=demand[logged],
        runnable=runnable[logged],
        blocked=blocked[logged],
        io_rate=io_rate[logged],
        watched_cpu_seconds=watched,
    )


def _demand(log: Samples, edges: Floats) -> Floats:
    demand = rate(log, log.cpu_seconds + log.wait_seconds, edges)
    if np.isnan(demand).any():
        # A kernel without scheduler statistics leaves only the sampled count of runnable threads.
        demand = np.where(np.isnan(demand), level(log, log.running_threads, edges), demand)
    return np.fmax(demand, rate(log, log.cpu_seconds, edges))
