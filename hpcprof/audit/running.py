"""Rates the jobs that still run, from sstat and from their steps that have ended."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.dump import values
from hpcprof.audit.table import JobTable, Mask, Records
from hpcprof.errors import HpcprofError
from hpcprof.slurm import sstat
from hpcprof.text import plural


def rate_running(table: JobTable, chosen: Mask) -> None:
    """``chosen`` marks jobs that sacct has just given. One that cannot be read stays unknown."""
    jobs, labels = table.jobs, table.labels
    running = np.flatnonzero(chosen & table.in_state({"RUNNING"}, jobs)).tolist()
    owners = [labels["user"].texts[code] for code in jobs["user"][running].tolist()]
    allowed = sstat.may_read(owners)
    if hidden := sum(not it for it in allowed):
        table.note(
            f"{plural(hidden, 'running job')} of other users cannot be rated: "
            "Slurm lets only root and its SlurmUser run sstat on them."
        )
    positions = defaultdict(list)
    for position in np.array(running, np.int64)[np.array(allowed, bool)].tolist():
        positions[job_id.id_of(int(jobs["key"][position]), labels["job_id"])].append(position)
    try:
        for job in sstat.running_jobs(list(positions)):
            for position in positions.get(job.job_id, ()):
                if labels["cluster"].texts[jobs["cluster"][position]] in (job.cluster, None):
                    _write_use(job, jobs[position : position + 1])
    except HpcprofError as error:
        table.note(f"Running jobs are not all rated, since Slurm gave no answer: {error}")


def _write_use(job: sstat.RunningJob, record: Records) -> None:
    steps = [(step, _readings(step.usage)) for step in job.steps]
    # Slurm often has no reading of the extern step, which holds only adopted ssh sessions.
    steps = [(step, use) for step, use in steps if step.name != "extern" or "cpu" in use]
    cpu_seconds = values.duration(job.ended_cpu_time.encode())
    cpu_seconds += sum(use.get("cpu", math.nan) for _, use in steps)
    if not cpu_seconds >= 0:
        return
    record["live"], record["cpu_seconds"], record["elapsed"] = True, cpu_seconds, job.seconds
    record["peak_memory"] = max([record["peak_memory"][0], *(u.get("mem", 0) for _, u in steps)])
    record["counts_cache"] |= any(use.get("vmem") == 0 for _, use in steps)
    _write_gpu_use(steps, record)


def _write_gpu_use(
    steps: Sequence[tuple[sstat.Step, Mapping[str, float]]], record: Records
) -> None:
    """From each step's high-water mark, since a single moment may fall between two kernels."""
    for step, _ in steps:
        peaks = _readings(step.peaks)
        if "gres/gpuutil" in peaks and step.name != "extern":
            record["gpu_seconds"] += peaks["gres/gpuutil"] / 100 * step.tasks * step.seconds
            memory = peaks.get("gres/gpumem", 0) * step.tasks
            record["gpu_memory"] = max(record["gpu_memory"][0], memory)
            record["gpu_sampled"] = True
    # sacct has no reading of a step until it ends, which is no sign that Slurm missed it.
    if record["gpu_sampled"][0]:
        record["gpu_missed"] = False


def _readings(listed: str) -> dict[str, float]:
    pairs = (item.partition("=") for item in listed.split(","))
    figures = (
        (name, (values.duration if name == "cpu" else values.amount)(word.encode()))
        for name, _, word in pairs
    )
    return {name: figure for name, figure in figures if 0 <= figure < values.LARGEST}
