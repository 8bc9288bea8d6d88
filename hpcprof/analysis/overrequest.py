"""The job asked for far more memory or time than it used."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding, Recommendation
from hpcprof.analysis.usage import fullest_node, peak_memory, requested_memory
from hpcprof.slurm.values import parse_memory
from hpcprof.units import GIB, format_bytes, format_duration


def of_memory(case: Case, advice: Recommendation) -> Finding | None:
    node = fullest_node(case.run)
    peak, requested = peak_memory(node), requested_memory(case.run, node)
    if not (advice.mem and peak and requested and peak < case.limits.memory_warning * requested):
        return None
    if parse_memory(advice.mem) >= requested:  # it only makes up for the CPUs that go
        return None
    spare = requested - peak
    excess = case.limits.memory_spare_gib_per_cpu * GIB * node.allocated_cpus
    on_node = " on its fullest node" * (len(case.run.nodes) > 1)
    # Memory per CPU is often the site's default, so it takes a larger excess to warn the user.
    chosen = case.run.request.memory_per_cpu_bytes is None
    return Finding(
        "memory-overrequest",
        "warning" if spare >= (excess if chosen else 4 * excess) else "info",
        f"The job used {format_bytes(peak)} of the {format_bytes(requested)} of memory that it "
        f"requested{on_node}.",
        f"Even at its peak, {format_bytes(spare)} went unused. No other job could have that "
        "memory, and a larger request queues for longer.",
        f"Request {advice.memory_option}.",
    )


def of_time(case: Case, advice: Recommendation) -> Finding | None:
    limit = case.run.request.time_limit_seconds
    size = advice.cpus_per_task
    expected = next(
        (p.elapsed_seconds for p in advice.predictions if p.cpus == size), case.job_seconds
    )
    if not advice.time or not limit or expected >= case.limits.time_warning * limit:
        return None
    return Finding(
        "time-overrequest",
        "warning" if limit - expected >= case.limits.time_spare_seconds else "info",
        f"The job took {format_duration(case.job_seconds)} of the {format_duration(limit)} that it "
        "requested.",
        f"The unused {format_duration(limit - case.job_seconds)} are not charged, "
        "but Slurm starts a job with a shorter limit sooner, in the gaps between others.",
        f"Request --time={advice.time}"
        + f", which allows for --cpus-per-task={size}" * bool(size)
        + ".",
    )
