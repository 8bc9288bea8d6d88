"""Finds records so incomplete that cores which look idle may have been busy."""

from __future__ import annotations

from hpcprof.analysis.usage import observed, total
from hpcprof.collect.model import Node, Run
from hpcprof.units import format_duration

_LARGE_PART = 0.25


def uncounted_seconds(run: Run, node: Node) -> float:
    """CPU time that the node's cgroup saw and its log lacks, beyond what helpers could explain."""
    # Under `hpcprof run` the cgroup holds the rest of the allocation too.
    if not (run.job.batch and node.samples and node.cgroup and node.cgroup.cpu_seconds):
        return 0.0
    kernel = node.cgroup.cpu_seconds - (node.cgroup.helper_cpu_seconds or 0.0)
    lacking = kernel - (total(node.samples.cpu_seconds) or 0.0)
    return lacking if lacking > max(0.05 * kernel, 2.0) else 0.0


def gap_in(run: Run, logged_seconds: float, job_seconds: float) -> str | None:
    """What is missing, as the end of a sentence."""
    if logged_seconds < job_seconds:
        part, whole = format_duration(logged_seconds), format_duration(job_seconds)
        return f"the record covers only the first {part} of the job's {whole}"
    if run.job.state == "INTERRUPTED":
        return "the rest of the job is unknown"
    logs = list(observed(run))
    counted = sum(total(samples.cpu_seconds) or 0.0 for _, samples in logs)
    if (lacking := sum(uncounted_seconds(run, node) for node, _ in logs)) > _LARGE_PART * counted:
        return f"the job's cgroup counted {format_duration(lacking)} of CPU time that the log lacks"
    if run.unseen_step_seconds > _LARGE_PART * job_seconds:
        return f"srun's tasks were out of sight for {format_duration(run.unseen_step_seconds)}"
    unread = (p for node, _ in logs for p in node.processes if p.unread and p.max_threads > 1)
    if sum(process.cpu_seconds for process in unread) > 2 * _LARGE_PART * counted:
        return "the job had more threads than could be read"
    return None
