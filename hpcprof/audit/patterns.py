"""The kinds of waste that can be told from accounting alone."""

from __future__ import annotations

from collections.abc import Callable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from hpcprof.audit.measures import Measures
from hpcprof.audit.table import Floats, Mask

_ONE_CORE = (0.5, 1.1)  # a serial program's busy cores: it may wait, or have a helper thread


class PatternKind(NamedTuple):
    id: str
    title: str
    fix: str
    test: Callable[[Measures], Mask]
    unit: str = "wasted core-hours"
    amount: Callable[[Measures], Floats] = attrgetter("wasted_core_hours")
    resource: str | None = "cpu"  # the one that it wastes
    caution: str = ""  # what the fix must not cost the job


def _busy_cores(jobs: Measures) -> Floats:
    return jobs.cpu_efficiency * jobs.cpus


def _needs_its_size(jobs: Measures) -> Mask:
    """Jobs whose request was decided by their need for GPUs or memory, and not for CPU time."""
    needs: Mask = jobs.has_gpus | jobs.sized_by_memory
    return needs


def _zero_cpu(jobs: Measures) -> Mask:
    idle = _busy_cores(jobs) < jobs.threshold("zero_cpu_cores")
    return idle & ~jobs.flags["first-node-only"] & ~(jobs.gpu_efficiency >= _gpu_aim(jobs))


def _gpu_aim(jobs: Measures) -> Floats:
    return jobs.threshold("gpu_efficiency")


def _zero_gpu(jobs: Measures) -> Mask:
    return jobs.gpu_efficiency < np.minimum(jobs.threshold("zero_gpu_use"), _gpu_aim(jobs))


def _low_gpu(jobs: Measures) -> Mask:
    return (jobs.gpu_efficiency < _gpu_aim(jobs)) & ~_zero_gpu(jobs)


def _serial(jobs: Measures) -> Mask:
    busy = _busy_cores(jobs)
    on_many = (jobs.cpus >= jobs.threshold("serial_min_cpus")) & ~_needs_its_size(jobs)
    return on_many & (busy >= _ONE_CORE[0]) & (busy <= _ONE_CORE[1])


def _spread(jobs: Measures) -> Mask:
    nodes = jobs.jobs["nodes"]
    thin: Mask = (nodes > 1) & (jobs.cpus < nodes * jobs.threshold("min_cpus_per_node"))
    return thin & ~_needs_its_size(jobs) & (jobs.core_hours > 0)


def _excess_memory(jobs: Measures) -> Mask:
    unused = jobs.jobs["requested_memory"] - jobs.peak_memory
    low = jobs.memory_efficiency < jobs.threshold("memory_efficiency")
    excess: Mask = low & (unused >= jobs.threshold("min_unused_memory")) & (jobs.gib_hours > 0)
    return excess & ~jobs.peak_is_one_steps


def _excess_time(jobs: Measures) -> Mask:
    unused = jobs.jobs["time_limit"] - jobs.elapsed
    low = jobs.time_efficiency < jobs.threshold("time_efficiency")
    excess: Mask = low & (unused >= jobs.threshold("min_unused_time"))
    return excess


KINDS = (
    PatternKind(
        "serial",
        "Serial jobs on many cores",
        "Request --cpus-per-task=1, or tell the program to use its cores.",
        _serial,
        caution="Keep the job's memory with --mem, since it may come with the CPUs.",
    ),
    PatternKind(
        "zero-cpu",
        "Jobs that used next to no CPU",
        "Look for a job that hangs or waits, or an interactive session left open.",
        _zero_cpu,
    ),
    PatternKind(
        "spread",
        "Jobs spread thinly over nodes",
        "Request fewer nodes with more tasks on each (--nodes, --ntasks-per-node).",
        _spread,
        "core-hours",
        lambda jobs: jobs.core_hours,
        None,
    ),
    PatternKind(
        "excess-memory",
        "Jobs with far more memory than they used",
        "Request about 1.2 times the peak with --mem.",
        _excess_memory,
        "wasted GiB-hours",
        lambda jobs: jobs.wasted_gib_hours,
        "memory",
    ),
    PatternKind(
        "excess-time",
        "Jobs with a far longer limit than they needed",
        "Set --time nearer the real run time, which lets the job start sooner.",
        _excess_time,
        "core-hours of unused limit",
        lambda jobs: jobs.limit_core_hours - jobs.core_hours,
        None,
    ),
    PatternKind(
        "zero-gpu",
        "Jobs that left their GPUs unused",
        "Drop the GPU request, or check that the program finds its GPUs.",
        _zero_gpu,
        "wasted GPU-hours",
        lambda jobs: jobs.wasted_gpu_hours,
        "gpu",
    ),
    PatternKind(
        "low-gpu",
        "Jobs that made little use of their GPUs",
        "Request fewer GPUs, or feed them faster, with larger batches or more loaders.",
        _low_gpu,
        "wasted GPU-hours",
        lambda jobs: jobs.wasted_gpu_hours,
        "gpu",
    ),
    PatternKind(
        "repeated-failure",
        "Jobs that failed, timed out or ran out of memory repeatedly",
        "Find the cause with one short job before submitting more.",
        lambda jobs: jobs.jobs["repeated"],
        "lost core-hours",
        lambda jobs: jobs.lost_core_hours,
        "lost",
    ),
)


def find_patterns(jobs: Measures) -> dict[str, Mask]:
    judged = (jobs.elapsed >= jobs.threshold("min_elapsed")) & (jobs.exempt == 0)
    return {kind.id: kind.test(jobs) & judged for kind in KINDS}
