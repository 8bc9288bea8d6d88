"""What a reader must know before trusting a run's figures."""

from __future__ import annotations

from collections.abc import Iterator

from hpcprof.analysis.model import CpuUsage
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import elapsed_seconds, observed, total
from hpcprof.collect.model import Run
from hpcprof.text import listed, plural
from hpcprof.units import format_duration


def usage_notes(run: Run, cpu: CpuUsage, limits: Thresholds) -> Iterator[str]:
    if not run.nodes:
        return
    yield from _window(run)
    yield from _unobserved(run, cpu)
    yield from _binding(run, cpu)
    yield from _cgroup_difference(run)
    yield from _unread(run)
    elapsed = elapsed_seconds(run)
    is_whole = run.job.state != "RUNNING" and not run.job.window
    if elapsed and elapsed < limits.short_job_seconds and is_whole:
        yield (
            f"The job was short ({format_duration(elapsed)}), so start-up weighs on its figures. "
            "Confirm them on a run of realistic size."
        )


def _window(run: Run) -> Iterator[str]:
    if window := run.job.window:
        yield (
            f"`hpcprof attach` saw only a window of {format_duration(elapsed_seconds(run))}, which "
            f"began {format_duration(window.job_age_seconds)} into the job. Every figure, time and "
            'share of "the job" here is of that window; the rest may differ. `hpcprof sbatch` '
            "records a whole job."
        )
        if run.job.state != "RUNNING":
            yield f"When the window closed, Slurm called the job {run.job.state}."


def _unobserved(run: Run, cpu: CpuUsage) -> Iterator[str]:
    seen = {node.name for node, _ in observed(run)}
    missing = [node.name for node in run.nodes if node.name not in seen]
    if missing and seen:
        yield (
            f"Unobserved: {listed(missing)}. With no data from there, the figures cover the other "
            f"{plural(cpu.observed or 0, 'CPU')} of {cpu.allocated}; the rest are not counted idle."
        )
    elif missing:
        yield f"Unobserved: {listed(missing)}. With no CPU log, CPU and memory use are unknown."


def _binding(run: Run, cpu: CpuUsage) -> Iterator[str]:
    usable, allocated = cpu.usable or 0, cpu.observed or 0
    if cpu.beyond_allocation:
        yield (
            f"The job kept {cpu.cores_busy_mean:.1f} cores busy but was allocated "
            f"{plural(allocated, 'CPU')}. It was not bound to its allocation and took CPUs that "
            "were not its own, so efficiency has no meaning here (seff shows over 100%)."
        )
    elif usable > allocated:
        yield (
            f"The job was allocated {plural(allocated, 'CPU')} but not bound to them: it could run "
            f"on {usable}. Efficiency is out of the {allocated} allocated."
        )
    elif (offered := sum(n.offered_cpus or n.allocated_cpus for n, _ in observed(run))) < allocated:
        yield (
            f"The job asked for one thread a core, so it was offered {plural(offered, 'CPU')}. "
            f"Slurm charges for all {allocated} hardware threads, and efficiency is out of those."
        )
    elif 0 < usable < allocated:
        yield (
            f"The job was allocated {allocated} CPUs but could run on only {usable}, so its "
            f"efficiency cannot pass {usable / allocated:.0%}."
        )


def _cgroup_difference(run: Run) -> Iterator[str]:
    # Under `hpcprof run` the cgroup holds the rest of the allocation too.
    pairs = [
        (
            node.cgroup.cpu_seconds - (node.cgroup.helper_cpu_seconds or 0.0),
            total(samples.cpu_seconds) or 0.0,
        )
        for node, samples in observed(run)
        if run.job.batch and node.cgroup and node.cgroup.cpu_seconds is not None
    ]
    kernel, ours = sum(pair[0] for pair in pairs), sum(pair[1] for pair in pairs)
    unseen = sum(node.cgroup.unseen_cpu_seconds or 0.0 for node in run.nodes if node.cgroup)
    if unseen > max(0.05 * ours, 1.0):
        yield (
            f"{format_duration(unseen)} of the job's CPU time is known from its cgroup alone. "
            "It is in the totals, but in no process or line: brief srun steps are the usual cause."
        )
    if abs(kernel - ours) > max(0.05 * max(kernel, ours), 2.0 * len(pairs)):
        reason = (
            "It also counts Slurm's own helpers, ssh sessions into the job and very short srun "
            "steps, so the true efficiency may be higher."
            if kernel > ours
            else "Some of the job's processes ran outside it, where Slurm does not account them."
        )
        yield (
            f"The job's cgroup counted {format_duration(kernel)} of CPU time against "
            f"{format_duration(ours)} in the processes seen. {reason}"
        )


def _unread(run: Run) -> Iterator[str]:
    if count := sum(process.unread for node in run.nodes for process in node.processes):
        yield (
            f"The logger's budget left {plural(count, 'process', 'processes')} mostly unread. "
            "Their CPU time and memory are counted; their threads, waits and traffic are unknown."
        )
