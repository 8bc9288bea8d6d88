"""Accounts for every core-second of the allocation, by measurement alone.

Each interval of each node's log is split by itself. Its CPU time is working, spinning or overhead.
Its idle cores go to each further part in turn, as far as that part's evidence reaches.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from hpcprof.analysis.demand import queue_seconds
from hpcprof.analysis.model import PARTS, CoreTime, CpuUsage, Timeline
from hpcprof.analysis.polling import polled_seconds
from hpcprof.analysis.usage import elapsed_seconds, observed, watched_seconds
from hpcprof.analysis.workers import lifetime, ready_seconds
from hpcprof.collect.model import Floats, Node, Process, Run, Samples

_BUSY = ("working", "spinning", "overhead")
# A process that wants less is a shell or a launcher, whose freedom to run anywhere helps no worker.
_WORKERS_CORES = 0.05


def core_time(run: Run, cpu: CpuUsage, timeline: Timeline | None) -> CoreTime:
    whole = (cpu.allocated or 0) * (elapsed_seconds(run) or 0.0)
    if not whole or timeline is None or cpu.efficiency is None:
        return CoreTime({"unknown": whole} if whole else {})
    totals: dict[str, float] = defaultdict(float)
    cores: dict[str, Floats] = {}
    nodes = [(node, log, parts_by_interval(run, node, log)) for node, log in observed(run)]
    for node, log, parts in nodes:
        capacity = node.allocated_cpus * watched_seconds(run, log)
        for part, seconds in _fitted(parts, float(np.nanmax(log.cpu_seconds)), capacity).items():
            totals[part] += seconds
            so_far = np.interp(timeline.edges, log.seconds, np.append(0, np.cumsum(parts[part])))
            cores[part] = cores.get(part, 0) + np.diff(so_far) / np.diff(timeline.edges)
    unknown = whole - sum(seconds for part, seconds in totals.items() if part != "unknown")
    totals["unknown"] = unknown if unknown > 1e-9 * whole else 0.0
    recorded = sum(each for part, each in cores.items() if part != "unknown")
    cores["unknown"] = np.maximum((cpu.allocated or 0) - np.asarray(recorded), 0)
    present = [part for part in PARTS if part in totals]
    watched = sum(node.allocated_cpus * watched_seconds(run, log) for node, log, _ in nodes)
    return CoreTime(
        {part: totals[part] for part in present},
        {part: cores[part] for part in present},
        totals["working"] / watched if sees_spinning(run) else None,
    )


def sees_spinning(run: Run) -> bool:
    return all(_gains(log.spinning_seconds) is not None for _, log in observed(run))


def parts_by_interval(
    run: Run, node: Node, log: Samples, for_causes: bool = False
) -> dict[str, Floats]:
    """Core-seconds between each row and the next. A part that was not measured is absent.

    The causes judge queueing and reach for themselves, so for them those two are left out.
    """
    widths = np.diff(log.seconds)
    cpu, system, spinning = map(_gains, (log.cpu_seconds, log.system_seconds, log.spinning_seconds))
    cpu = np.zeros_like(widths) if cpu is None else cpu
    parts: dict[str, Floats] = {}
    left = cpu.copy()

    def take(part: str, seconds: Floats | None) -> None:
        if seconds is not None:
            parts[part] = np.clip(seconds, 0, left)
            left[:] -= parts[part]

    take("spinning", None if spinning is None else _backdated(spinning, cpu))
    in_kernel = np.zeros_like(cpu) if system is None else system
    if spinning is not None and spinning.any() and node.native:
        # A loop around sched_yield() spins in the kernel, and must not count twice.
        share = (node.native.spinning_system_seconds or 0.0) / spinning.sum()
        in_kernel = np.maximum(in_kernel - share * spinning, 0)
    if (polled := polled_seconds(run, node, log)) is not None:
        spun = parts.get("spinning", 0)
        take("spinning", _backdated(polled, left))
        in_kernel = np.maximum(in_kernel - parts["spinning"], 0)
        parts["spinning"] += spun
    in_libraries = _gains(log.overhead_seconds)
    take("overhead", in_kernel if in_libraries is None else in_kernel + in_libraries)
    take("working", cpu)

    left[:] = np.maximum(node.allocated_cpus * widths - cpu, 0)
    if not for_causes:
        busy = filter(wants_cpus, node.processes)
        reach = reach_at(node, busy, (log.seconds[:-1] + log.seconds[1:]) / 2)
        take("unreachable", (node.allocated_cpus - reach) * widths)
        take("queued", _gains(queue_seconds(node, log)))
    storage, waiting = _gains(log.storage_seconds), _gains(log.waiting_seconds)
    take("storage", np.nan_to_num(log.blocked_threads[1:]) * widths if storage is None else storage)
    take("waiting", waiting)
    # Without the waits, a sleeping thread may have been a worker or not.
    no_thread = (node.allocated_cpus - np.nan_to_num(log.threads[1:], nan=np.inf)) * widths
    take("no-work", no_thread if waiting is None else left)
    take("unknown", left)
    return parts


def _gains(counter: Floats | None) -> Floats | None:
    """None unless the counter was known to the end."""
    if counter is None or np.isnan(counter[-1]) or len(counter) < 2:
        return None
    return np.diff(np.fmax.accumulate(np.append(0.0, counter[1:])))


def _backdated(seconds: Floats, room: Floats) -> Floats:
    """Samples wait for their symbols. What is too much for its interval came in those before."""
    came, fits = np.cumsum(seconds[::-1]), np.cumsum(room[::-1])
    placed = fits + np.minimum(np.minimum.accumulate(came - fits), 0)
    return np.diff(placed, prepend=0.0)[::-1]


def _fitted(parts: dict[str, Floats], used: float, capacity: float) -> dict[str, float]:
    """Rounding in each interval must not move the exact totals of busy and of idle time."""
    sums = {part: float(seconds.sum()) for part, seconds in parts.items()}
    busy = sum(seconds for part, seconds in sums.items() if part in _BUSY)
    idle, used = sum(sums.values()) - busy, min(used, capacity)
    return {
        part: seconds and seconds * (used / busy if part in _BUSY else (capacity - used) / idle)
        for part, seconds in sums.items()
    }


def wants_cpus(process: Process) -> bool:
    return ready_seconds(process) >= _WORKERS_CORES * lifetime(process) > 0


def reach_at(node: Node, processes: Iterable[Process], times: Floats) -> Floats:
    """The number of CPUs on which any of those that were then alive could run."""
    usable = frozenset(node.cpu_ids)
    in_use: dict[frozenset[int], np.ndarray] = defaultdict(lambda: np.zeros(len(times), bool))
    for process in processes:
        changes = [(each.since_seconds, frozenset(each.cpu_ids)) for each in process.affinity]
        changes = changes or [(process.start_seconds, usable)]
        ends = [*(since for since, _ in changes[1:]), process.end_seconds]
        for (since, cpus), end in zip(changes, ends, strict=True):
            in_use[cpus][slice(*np.searchsorted(times, (since, end)))] = True
    reach = np.full(len(times), len(usable) or node.allocated_cpus)
    if any(not cpus >= usable for cpus in in_use):
        ids = sorted(frozenset().union(*in_use))
        allowed = np.array([[cpu in cpus for cpu in ids] for cpus in in_use], np.float32)
        counts = (np.array(list(in_use.values()), np.float32).T @ allowed > 0).sum(axis=1)
        reach = np.where(counts > 0, counts, reach)
    return np.asarray(reach, float)
