"""What a job used of what it was given: CPUs, each core, memory and each node."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator

import numpy as np

from hpcprof.analysis.model import CoreUsage, CpuUsage, MemoryUsage, NodeUsage, Timeline
from hpcprof.collect.model import Node, Run, Samples
from hpcprof.efficiency import cpu_efficiency


def observed(run: Run) -> Iterator[tuple[Node, Samples]]:
    """The nodes that have at least one reading, each with its log."""
    for node in run.nodes:
        samples = node.samples
        if samples is not None and len(samples.seconds) > 1 and samples.seconds[-1] > 0:
            yield node, samples


def elapsed_seconds(run: Run) -> float | None:
    """The job's length, or as much of it as has been recorded."""
    if run.job.elapsed_seconds:
        return run.job.elapsed_seconds
    return max((float(samples.seconds[-1]) for _, samples in observed(run)), default=None)


def watched_seconds(run: Run, samples: Samples) -> float:
    """How much of the job a log covers. The time after a logger died is not idle time."""
    logged = float(samples.seconds[-1])
    elapsed = run.job.elapsed_seconds or logged
    return elapsed if logged >= 0.98 * elapsed else logged


def total(counter: Iterable[float]) -> float | None:
    """A cumulative counter's last known value."""
    values = np.asarray(counter)[1:]
    known = values[np.isfinite(values)]
    return float(known[-1]) if len(known) else None


def cpu_usage(run: Run) -> CpuUsage:
    """Efficiency is seff's: CPU time over elapsed time times allocated CPUs."""
    logs = list(observed(run))
    allocated = sum(node.allocated_cpus for node in run.nodes) or None
    elapsed = elapsed_seconds(run)
    seconds = _sum(total(samples.cpu_seconds) for _, samples in logs)
    capacity = sum(node.allocated_cpus * watched_seconds(run, samples) for node, samples in logs)
    efficiency = cpu_efficiency(seconds, capacity)
    return CpuUsage(
        requested=run.request.cpus,
        allocated=allocated,
        usable=sum(len(node.cpu_ids) for node, _ in logs) or None,
        observed=sum(node.allocated_cpus for node, _ in logs) or None,
        seconds=seconds,
        system_seconds=_sum(total(samples.system_seconds) for _, samples in logs),
        efficiency=efficiency,
        cores_busy_mean=_sum(_rate(run, samples) for _, samples in logs),
        idle_core_seconds=None if efficiency is None else capacity * (1 - efficiency),
        core_hours=allocated * elapsed / 3600 if allocated and elapsed else None,
        beyond_allocation=bool(seconds and capacity and efficiency is None),
    )


def core_usage(run: Run) -> tuple[CoreUsage, ...]:
    cores = []
    for node, samples in observed(run):
        per_cpu = np.fmax.reduce(samples.per_cpu_seconds[1:]) / watched_seconds(run, samples)
        for cpu, busy in zip(node.cpu_ids, per_cpu.tolist(), strict=False):
            cores.append(CoreUsage(node.name, cpu, None if math.isnan(busy) else min(busy, 1.0)))
    return tuple(cores)


def node_usage(run: Run) -> tuple[NodeUsage, ...]:
    logs = {node.name: samples for node, samples in observed(run)}
    return tuple(_node_usage(run, node, logs.get(node.name)) for node in run.nodes)


def memory_usage(run: Run, timeline: Timeline | None) -> MemoryUsage:
    """Over several nodes the peak is the most in use at one time, not the sum of their peaks."""
    peaks = [peak for node in run.nodes if (peak := peak_memory(node)) is not None]
    peak = max(peaks, default=None)
    if peak is not None and len(peaks) > 1 and timeline is not None:
        peak = int(np.fmax.reduce(timeline.memory_bytes, initial=peak))
    requested = run.request.memory_bytes
    whole = peak is not None and len(peaks) == len(run.nodes)
    return MemoryUsage(peak, requested, (peak or 0) / requested if whole and requested else None)


def peak_memory(node: Node) -> int | None:
    if node.peak_memory_bytes:
        return node.peak_memory_bytes
    if node.samples is None:
        return None
    return int(np.fmax.reduce(node.samples.memory_bytes, initial=0)) or None


def fullest_node(run: Run) -> Node:
    return max(run.nodes, key=lambda node: (bool(node.oom_kills), peak_memory(node) or 0))


def requested_memory(run: Run, node: Node) -> int | None:
    """The request on one node, which is where Slurm enforces it."""
    request = run.request
    if request.memory_per_node_bytes:
        return request.memory_per_node_bytes
    if request.memory_per_cpu_bytes:
        return request.memory_per_cpu_bytes * (node.offered_cpus or node.allocated_cpus)
    if request.memory_per_gpu_bytes and (gpus := len(node.gpus) or request.gpus):
        return request.memory_per_gpu_bytes * gpus
    if node.memory_bytes:
        return node.memory_bytes
    return request.memory_bytes // len(run.nodes) if request.memory_bytes else None


def _node_usage(run: Run, node: Node, samples: Samples | None) -> NodeUsage:
    if samples is None:
        return NodeUsage(node.name, False, node.allocated_cpus, None, None, None)
    seconds = total(samples.cpu_seconds)
    efficiency = cpu_efficiency(seconds, node.allocated_cpus * watched_seconds(run, samples))
    return NodeUsage(node.name, True, node.allocated_cpus, seconds, efficiency, peak_memory(node))


def _rate(run: Run, samples: Samples) -> float | None:
    seconds = total(samples.cpu_seconds)
    return None if seconds is None else seconds / watched_seconds(run, samples)


def _sum(values: Iterable[float | None]) -> float | None:
    """Unknown if there is nothing to add, or if any part is unknown."""
    parts = list(values)
    return None if not parts or None in parts else sum(part or 0.0 for part in parts)
