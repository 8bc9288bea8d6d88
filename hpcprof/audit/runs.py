"""Run folders: what hpcprof measured, joined to Slurm's record of the same job."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from hpcprof.analysis.model import CpuUsage
from hpcprof.analysis.remedies import Remedies
from hpcprof.analysis.summary import summarize
from hpcprof.audit import job_id
from hpcprof.audit.dump.dates import from_unix
from hpcprof.audit.measures import UNKNOWN, Measures, Rules
from hpcprof.audit.model import Profiled, Skipped
from hpcprof.audit.policy import Policy
from hpcprof.audit.rows import float_or_none, int_or_none
from hpcprof.audit.sources import Progress
from hpcprof.audit.table import JobTable, Mask, Records, blank_jobs
from hpcprof.collect.locate import find_runs
from hpcprof.collect.model import Gpu, Job, Request
from hpcprof.collect.run import read_run
from hpcprof.errors import HpcprofError
from hpcprof.slurm import states

_MOST_ZONE_SECONDS = 26 * 3600  # the widest gap between two time zones
_AGENT_BYTES = 64 << 20  # an upper bound on hpcprof's own memory in a job


@dataclass(frozen=True)
class Measured:
    """The little that an audit keeps of a run."""

    job: Job
    request: Request
    cpu: CpuUsage
    nodes: int
    profiled: Profiled  # without Slurm's side
    gpus: tuple[Gpu, ...] = ()


def read_folder(
    folder: Path,
    table: JobTable,
    thresholds: Mapping[str, float] | None,
    progress: Progress,
    remedies: Remedies | None = None,
) -> list[Measured]:
    closed: list[OSError] = []
    paths = list(find_runs(folder, closed.append))
    table.unreadable += [
        Skipped(error.filename, f"cannot be read: {error.strerror}.", None) for error in closed
    ]
    if not paths and not closed:
        reason = "holds no run folders. If it holds sacct dumps, name the files."
        table.unreadable.append(Skipped(str(folder), reason, None))
    runs = []
    for path in progress(paths, "Reading runs"):
        try:
            runs.append(_measure(path, thresholds, remedies))
        # These are other people's folders: whatever is wrong with one must not hide the rest.
        except Exception as error:
            cause = error if isinstance(error, HpcprofError) else repr(error)
            table.unreadable.append(Skipped(str(path), f"cannot be read: {cause}", None))
    return runs


def _measure(
    path: Path, thresholds: Mapping[str, float] | None, remedies: Remedies | None
) -> Measured:
    run = read_run(path)
    summary = summarize(run, thresholds, remedies)
    cause = next((found for found in summary.findings if found.severity != "info"), None)
    profiled = Profiled(
        path=str(path),
        cpu_efficiency=summary.cpu.efficiency,
        slurm_cpu_efficiency=None,
        peak_memory_bytes=summary.memory.peak_bytes,
        slurm_peak_memory_bytes=None,
        finding=cause.id if cause else None,
        cause=cause.message if cause else None,
        fix=cause.fix if cause else None,
        difference=None,
    )
    job, gpus = replace(run.job, command=()), tuple(g for node in run.nodes for g in node.gpus)
    return Measured(job, run.request, summary.cpu, len(run.nodes), profiled, gpus)


def distinct(runs: Sequence[Measured]) -> list[Measured]:
    """Drops copies of a run folder. A copy made while the job ran loses to a longer record."""
    ordered = sorted(runs, key=lambda run: run.job.elapsed_seconds or 0)
    return list({(r.job.id, r.job.attempt, r.job.started_at): r for r in ordered}.values())


def slurm_ids(runs: Sequence[Measured]) -> list[int]:
    ids = {run.job.slurm_job_id or "" for run in runs if run.job.batch}
    return sorted(int(number) for number in ids if number.isdecimal() and len(number) < 11)


def join(runs: Sequence[Measured], table: JobTable, usable: Mask) -> dict[int, Profiled]:
    """Maps positions in the table to runs. A run with no record from Slurm is added to it."""
    keys = [_keys(run.job, table) for run in runs]
    positions = defaultdict(list)
    wanted = [key for some in keys for key in some]
    for position in np.flatnonzero(np.isin(table.jobs["key"], wanted) & usable).tolist():
        positions[int(table.jobs["key"][position])].append(position)
    rules = Rules(table, Policy())
    pairs, alone = {}, []
    # Batch jobs are matched first, and then the runs inside an allocation, longest first.
    for run, some in sorted(zip(runs, keys, strict=True), key=lambda p: p[0].job.batch)[::-1]:
        candidates = [p for key in some for p in positions[key] if _is_same_job(run.job, table, p)]
        free = [position for position in candidates if position not in pairs]
        if free:
            nearest = min(free, key=lambda position: _distance(run.job, table.jobs[position]))
            pairs[nearest] = run, _with_slurm_figures(run, Measures(table.jobs[[nearest]], rules))
        elif run.job.batch or not candidates:
            alone.append(run)
    joined = {position: profiled for position, (_, profiled) in pairs.items()}
    for position, (run, _) in pairs.items():
        if _covers(run, table, position):
            _write_figures(run, table.jobs[position : position + 1], table)
    table.source = "run folders"
    for run in alone:
        joined[len(table)] = run.profiled
        table.add(_record(run, table))
    return joined


def _keys(job: Job, table: JobTable) -> list[int]:
    ids = {job.id, job.slurm_job_id, f"{job.slurm_job_id}+0"} if job.slurm_job_id else set()
    return [job_id.key_of(text, table.labels["job_id"]) for text in ids if text]


def _is_same_job(job: Job, table: JobTable, position: int) -> bool:
    """An equal id is not enough, since ids wrap around and each cluster has its own."""
    record = table.jobs[position]
    for field, ours in (("cluster", job.cluster), ("user", job.user)):
        theirs = table.labels[field].texts[record[field]]
        if ours and theirs and ours != theirs and not theirs.endswith("+"):
            return False
    lead = 0 if job.batch else record["elapsed"]
    return bool(_distance(job, record)[0] <= _MOST_ZONE_SECONDS + lead)


def _distance(job: Job, record: Records) -> tuple[float, float]:
    dated = job.started_at and record["start"]
    apart = abs(from_unix(job.started_at or 0) - int(record["start"])) if dated else 0
    return apart, abs((job.elapsed_seconds or 0) - record["elapsed"])


def _why_partial(run: Measured, record: Records) -> str | None:
    """Why the run is not the whole of Slurm's job, if it is not."""
    if not run.job.batch:
        return "Only one command in the allocation was profiled; Slurm counts all of it."
    if run.cpu.seconds is None or (run.cpu.observed or 0) < (run.cpu.allocated or 0):
        return "Some of the job's nodes were not observed."
    if (run.job.elapsed_seconds or 0) < 0.9 * record["elapsed"] - 10:
        return "The record stops before the job did."
    return None


def _covers(run: Measured, table: JobTable, position: int) -> bool:
    record = table.jobs[position]
    runs_on = table.labels["state"].texts[record["state"]] in states.UNFINISHED
    return (run.job.state != "RUNNING" or runs_on) and _why_partial(run, record) is None


def _with_slurm_figures(run: Measured, slurm: Measures) -> Profiled:
    peak = int_or_none(slurm.peak_memory[0])
    reasons = (
        _cpu_difference(run, slurm),
        _memory_difference(run.profiled.peak_memory_bytes, peak),
    )
    return replace(
        run.profiled,
        slurm_cpu_efficiency=float_or_none(slurm.cpu_efficiency[0]),
        slurm_peak_memory_bytes=peak,
        difference=" ".join(filter(None, reasons)) or None,
    )


def _cpu_difference(run: Measured, slurm: Measures) -> str | None:
    if not slurm.rated[0]:
        return f"Slurm has no figure: {list(UNKNOWN.values())[slurm.unknown[0] - 1]}."
    ours, theirs = run.cpu.efficiency, slurm.cpu_efficiency[0]
    if ours is not None and abs(ours - theirs) <= 0.05:
        return None
    if gap := _why_partial(run, slurm.jobs[0]):
        return gap
    if run.cpu.allocated != slurm.cpus[0]:
        return f"Slurm counts {slurm.cpus[0]:.0f} CPUs where the job saw {run.cpu.allocated}."
    missed = (run.cpu.seconds or 0) - slurm.cpu_seconds[0]
    if abs(missed) <= 1 + 0.02 * slurm.cpu_seconds[0]:
        return "The CPU times agree; Slurm counts whole seconds, and the job's start and clean-up."
    if missed < 0:
        return (
            "Slurm counted CPU time from before or after the record, or from other users' helpers."
        )
    if run.job.state in states.KILLED:
        return "Slurm misses the CPU time of processes that are alive when it kills a job."
    if slurm.flags["first-node-only"][0]:
        return "Slurm saw only the first node, since the job started no srun step."
    return "Slurm misses the CPU time of processes that nobody waited for, such as background ones."


def _memory_difference(ours: int | None, theirs: int | None) -> str | None:
    if ours is None or theirs is None or math.isclose(ours, theirs, rel_tol=0.25):
        return None
    if 0 < theirs - ours <= _AGENT_BYTES:
        return "Slurm's memory includes hpcprof's own process."
    if theirs > ours:
        return "Slurm's memory counts shared pages once for each process, or the file cache."
    return "Slurm's memory is sampled, and missed the peak."


def _write_figures(run: Measured, record: Records, table: JobTable) -> None:
    if table.labels["state"].texts[record["state"][0]] in (None, *states.UNFINISHED):
        record["state"] = table.labels["state"].code(run.job.state)
    record["elapsed"] = run.job.elapsed_seconds or 0
    # Slurm's own count is what was charged.
    record["cpus"] = np.fmax(record["cpus"], run.cpu.observed or run.cpu.allocated or 0)
    record["has_steps"], record["measured"] = True, run.cpu.seconds is not None
    record["cpu_seconds"] = run.cpu.seconds
    record["peak_memory"] = run.profiled.peak_memory_bytes or record["peak_memory"]
    record["live"] = run.job.state == "RUNNING" and run.cpu.seconds is not None
    _write_gpus(run.gpus, record)


def _write_gpus(gpus: Sequence[Gpu], record: Records) -> None:
    """Their use is taken only if that of every one of the job's GPUs was read."""
    if gpus:
        record["gpus"] = np.fmax(record["gpus"], len(gpus))
    use = [gpu.busy_mean for gpu in gpus if gpu.busy_mean is not None]
    if use and len(use) >= record["gpus"][0]:
        record["mean_gpu_use"], record["gpu_measured"] = sum(use) / len(use), True
        record["gpu_memory"] = sum(gpu.memory_peak_bytes or 0 for gpu in gpus)


def _record(run: Measured, table: JobTable) -> Records:
    record, job = blank_jobs(1), run.job
    record["key"] = job_id.key_of(job.id or "unknown", table.labels["job_id"])
    for field in ("user", "account", "partition", "cluster", "name"):
        record[field] = table.labels[field].code(getattr(job, field))
    record["start"] = from_unix(job.started_at or 0)
    record["nodes"], record["gpus"] = run.nodes, run.request.gpus
    record["requested_memory"] = run.request.memory_bytes or None
    record["time_limit"] = run.request.time_limit_seconds or None
    _write_figures(run, record, table)
    return record
