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
from hpcprof.analysis.workers import START_UP_CPU_SECONDS, Worker, over_time
from hpcprof.collect.model import Floats, Node, Run, Samples

Mask = NDArray[np.bool_]

# Above this ratio of demand to cores busy, the node's other load is what limits cores busy.
CROWDED = 1.25
_WORKING_CORES = 0.05


@dataclass(frozen=True, eq=False)
class Activity:
    """Each array has a value for each interval that every observed node logged."""

    ends: Floats
    seconds: Floats
    cores: Floats
    demand: Floats
    runnable: Floats  # demand, or the sampled count of runnable threads if that is higher
    blocked: Floats  # threads waiting for a disk
    io_rate: Floats  # bytes a second
    watched_cpu_seconds: float  # until the processes were last read, where their figures end

    @property
    def duration(self) -> float:
        return float(self.seconds.sum())

    @property
    def mean_cores(self) -> float:
        return self.share(self.cores)

    @property
    def crowding(self) -> float:
        """Demand over cores busy: 1 unless threads had to queue for a CPU."""
        return self.share(self.demand) / self.mean_cores if self.mean_cores else 1.0

    @property
    def after_start_up(self) -> Mask:
        """Start-up is left out because on a crowded node it takes seconds, and looks serial."""
        little_done = np.cumsum(self.cores * self.seconds) < START_UP_CPU_SECONDS
        starting = np.logical_and.accumulate(little_done & (self.demand > 0.5))
        starting[-1] = False
        return np.logical_not(starting)

    def share(self, weights: Mask | Floats) -> float:
        """The part of the job's time for which something held, or a series' mean."""
        return float(self.seconds @ weights) / self.duration

    def mean(self, values: Floats, during: Mask) -> float:
        seconds = float(self.seconds[during].sum())
        return float(self.seconds[during] @ values[during]) / seconds if seconds else 0.0

    def peak_demand(self) -> float:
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
    demand = np.sum([_demand(node, log, edges) for node, log in observed(run)], axis=0)
    snapshots = [level(log, log.running_threads, edges) for log in logs]
    sampled = np.nansum(snapshots, axis=0)
    blocked = np.nansum([level(log, log.blocked_threads, edges) for log in logs], axis=0)
    io_rate = np.nansum(
        [rate(log, log.read_bytes + log.write_bytes, edges) for log in logs], axis=0
    )
    last_reading = _last_process_reading(run, workers)
    watched = float(np.nansum(cores * np.diff(np.minimum(edges, last_reading))))
    if len(cores) > 1 and (last_reading < edges[-1] - 0.25 or np.isnan(snapshots)[:, -1].all()):
        # The processes had ended by the last reading, so it lacks their waits and their I/O.
        for series in (sampled, blocked, io_rate):
            series[-1] = max(series[-2:])
        if demand[-2] > 1.1 * cores[-2] + 0.05:  # threads were queueing just before the end
            demand[-1] = max(*demand[-2:], sampled[-2])
    if sum(w.process.cpu_seconds for w in workers) >= 0.6 * watched > 0:
        # On a crowded node, helper threads queue each time they wake. That is not demand for a
        # core, so demand is capped at the number of threads that do real work.
        gil_queue = over_time(workers, [worker.gil_queue for worker in workers], edges)
        demand = np.maximum(demand - gil_queue, np.minimum(demand, 1))
        ceiling = np.maximum(over_time(workers, [w.cores_wanted for w in workers], edges), 1)
        demand, sampled = np.minimum(demand, ceiling), np.minimum(sampled, ceiling)
        # The wait time of a thread that has ended is lost, which matters only on a crowded node.
        crowded = np.nansum(demand * seconds) > CROWDED * np.nansum(cores * seconds)
        listed = sum(sum(worker.process.thread_cpu_seconds) for worker in workers)
        incomplete = crowded and listed < 0.7 * watched
    else:
        # Workers that start and end between readings leave no wait times, so the sampled count of
        # runnable threads is used. A sample may catch a parent as it starts its child, so a count
        # is believed only if it holds for three samples in a row.
        padded = np.pad(sampled, 1, mode="reflect")
        sampled, incomplete = np.min([padded[:-2], sampled, padded[2:]], axis=0), np.True_
    runnable = np.fmax(np.fmax(sampled, demand), cores)
    demand = np.where(incomplete & (cores > _WORKING_CORES), runnable, np.fmax(demand, cores))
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


def _last_process_reading(run: Run, workers: Sequence[Worker]) -> float:
    """When the processes that matter were last read. A helper may outlive them by a moment."""
    latest = max((p.end_seconds for node in run.nodes for p in node.processes), default=np.inf)
    by_workers = max((worker.process.end_seconds for worker in workers), default=latest)
    return max(by_workers, latest - (run.interval_seconds or 1.0))


def _demand(node: Node, log: Samples, edges: Floats) -> Floats:
    demand = rate(log, log.cpu_seconds + queue_seconds(node, log), edges)
    if np.isnan(demand).any():
        # A kernel without scheduler statistics leaves only the sampled count of runnable threads.
        demand = np.where(np.isnan(demand), level(log, log.running_threads, edges), demand)
    return np.fmax(demand, rate(log, log.cpu_seconds, edges))


def queue_seconds(node: Node, log: Samples) -> Floats:
    """Where processes were read in turns, their waits reach the log late and in lumps. When they
    waited is then unknown, so the waits are spread as the CPU time is."""
    if log.unread_processes is None or not (late := log.unread_processes[1:] > 0).any():
        return log.wait_seconds
    waits, cpu = np.diff(log.wait_seconds), np.diff(log.cpu_seconds)
    never_read = sum(p.cpu_seconds - (p.inspected_cpu_seconds or 0.0) for p in node.processes)
    read_seconds = max(cpu[late].sum() - never_read, 0.1 * cpu[late].sum(), 1e-9)
    spread = np.where(late, cpu * waits[late].sum() / read_seconds, waits)
    return np.append(0.0, np.cumsum(spread))
