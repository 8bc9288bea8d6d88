"""A node's demand: its threads on a CPU plus those waiting for one.

Unlike cores busy, it does not fall when other people's processes take the CPUs.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hpcprof.analysis.timeline import level, rate
from hpcprof.analysis.workers import Worker, over_time
from hpcprof.collect.model import Floats, Node, Samples

# Above this ratio of demand to cores busy, the node's other load is what limits cores busy.
CROWDED = 1.25
_WORKING_CORES = 0.05


class Demand(NamedTuple):
    """A value for each interval."""

    cores: Floats
    runnable: Floats  # or the sampled count of runnable threads, if that is higher
    most: Floats  # at any moment, by the threads that there were; infinite where they went unseen


def demand_of(node: Node, log: Samples, workers: Sequence[Worker], edges: Floats) -> Demand:
    """``workers`` are those of this node."""
    seconds = np.diff(edges)
    cores = np.nan_to_num(rate(log, log.cpu_seconds, edges))
    snapshots = level(log, log.running_threads, edges)
    sampled = np.nan_to_num(snapshots)
    demand = rate(log, log.cpu_seconds + queue_seconds(node, log), edges)
    # A kernel without scheduler statistics leaves only the sampled count of runnable threads.
    demand = np.fmax(np.where(np.isnan(demand), sampled, demand), cores)
    last_reading = _last_process_reading(node, workers, float(seconds.max()))
    watched = float(cores @ np.diff(np.minimum(edges, last_reading)))
    if len(cores) > 1 and (last_reading < edges[-1] - 0.25 or np.isnan(snapshots[-1])):
        # The processes had ended by the last reading, so it lacks their waits.
        sampled[-1] = max(sampled[-2:])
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
        listed = sum(sum(worker.process.thread_cpu_seconds) for worker in workers)
        is_crowded = float(demand @ seconds) > CROWDED * float(cores @ seconds)
        incomplete = is_crowded and listed < 0.7 * watched
        if (
            not incomplete
            and sum(w.process.cpu_seconds * w.process.unread for w in workers) > listed
        ):
            # Their waits were never read, so only the count of runnable threads shows a queue.
            sampled, incomplete = _held(sampled), True
    else:
        # Workers that start and end between readings leave no wait times, so the sampled count of
        # runnable threads is used.
        sampled, incomplete, ceiling = _held(sampled), True, cores
    demand = np.fmax(demand, cores)
    runnable = np.fmax(sampled, demand)
    return Demand(
        np.where(incomplete & (cores > _WORKING_CORES), runnable, demand),
        runnable,
        np.where(incomplete, np.inf, ceiling),
    )


def _held(counts: Floats) -> Floats:
    """A sample may catch a parent as it starts its child, so a count must last for three."""
    padded = np.pad(counts, 1, mode="reflect")
    return np.asarray(np.min([padded[:-2], counts, padded[2:]], axis=0))


def _last_process_reading(node: Node, workers: Sequence[Worker], interval: float) -> float:
    """When the processes that matter were last read. A helper may outlive them by a moment."""
    latest = max((process.end_seconds for process in node.processes), default=np.inf)
    by_workers = max((worker.process.end_seconds for worker in workers), default=latest)
    return max(by_workers, latest - interval)


def queue_seconds(node: Node, log: Samples) -> Floats:
    """Where processes were read in turns, their waits reach the log late and in lumps. When they
    waited is then unknown, so the waits are spread as the CPU time is."""
    if log.unread_processes is None or not (late := log.unread_processes[1:] > 0).any():
        return log.wait_seconds
    late[1:] |= late[:-1].copy()  # the reading that catches up
    waits, cpu = np.diff(log.wait_seconds), np.diff(log.cpu_seconds)
    never_read = sum(p.cpu_seconds - (p.inspected_cpu_seconds or 0.0) for p in node.processes)
    read_seconds = max(cpu[late].sum() - never_read, 0.1 * cpu[late].sum(), 1e-9)
    spread = np.where(late, cpu * waits[late].sum() / read_seconds, waits)
    return np.append(0.0, np.cumsum(spread))
