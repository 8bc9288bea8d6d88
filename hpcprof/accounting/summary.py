"""A job or an array with no record, summarised in the shape of one that has."""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace

from hpcprof.accounting import caveats, sizing
from hpcprof.accounting.asking import waiting_tasks
from hpcprof.accounting.figures import Figures, exit_status, seconds_in, unix_time
from hpcprof.accounting.findings import findings_of
from hpcprof.analysis.array import Digest, summarize_array
from hpcprof.analysis.array_model import ArraySummary, ArrayTask
from hpcprof.analysis.array_tail import Pace
from hpcprof.analysis.code_model import CodeSummary
from hpcprof.analysis.model import (
    Accounting,
    CpuUsage,
    Finding,
    MemoryUsage,
    NodeUsage,
    Recommendation,
    Summary,
)
from hpcprof.analysis.sizing import recommend
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.verdict import Verdict, how_it_ended
from hpcprof.analysis.wording import sentences
from hpcprof.collect.model import Job, Request, Run
from hpcprof.hostlist import expand_hostlist
from hpcprof.masking import masked_text
from hpcprof.text import plural
from hpcprof.units import format_duration


def summarize_job(job: Figures, limits: Thresholds, notes: Sequence[str] = ()) -> Summary:
    if (job.gpu_busy or 0.0) < limits.gpu_warning and not sizing.is_well_sampled(job):
        job = replace(job, gpu_busy=None)  # it may have been read only before the work began
    run, advice = _run(job), Recommendation()
    findings: tuple[Finding, ...] = ()
    if job.has_started:
        need = sizing.need_of(job)
        advice = sizing.made_safe(recommend([need], sizing.cautious(limits), need.doubt), [need])
        findings = findings_of(job, need, advice, limits)
    answer = _verdict(job, run, findings, limits)
    peak, requested = job.peak_memory_bytes, job.requested_memory_bytes
    is_whole = peak and requested and "first-node-memory" not in job.flags
    return Summary(
        run=run,
        verdict=answer.text,
        lead=answer.lead,
        healthy=answer.healthy,
        cpu=_cpu(job),
        cores=(),
        memory=MemoryUsage(peak, requested, (peak or 0) / (requested or 1) if is_whole else None),
        nodes=_nodes(job),
        timeline=None,
        code=CodeSummary(),
        findings=findings,
        recommendation=advice,
        notes=(*notes, *caveats.of_job(job), caveats.what_a_record_adds(job)),
        accounting=Accounting(
            record_command=caveats.how_to_record(job),
            steps=job.steps,
            gpu_busy=job.gpu_busy,
            gpu_memory_bytes=job.gpu_memory_bytes,
        ),
    )


def summarize_tasks(
    array_id: str, tasks: Sequence[Figures], limits: Thresholds, notes: Sequence[str] = ()
) -> ArraySummary | Summary:
    """An array of which no task has started has no more to say than one waiting job."""
    started = [task for task in tasks if task.has_started]
    left = [number for task in tasks if not task.has_started for number in _task_ids(task)]
    if not started:
        whole = summarize_job(tasks[0], limits, notes)
        job = replace(whole.run.job, id=array_id, array_task_id=None)
        verdict = f"{whole.verdict} It is an array of {plural(len(left), 'task')}."
        return replace(whole, run=replace(whole.run, job=job), verdict=verdict)
    digests = [_digest(task, len(started) + len(left), limits) for task in started]
    said = dict.fromkeys(note for task in started[:1] for note in caveats.of_job(task))
    array = summarize_array(array_id, digests, sizing.cautious(limits))
    return replace(
        array,
        notes=(*notes, *array.notes, *said, caveats.what_a_record_adds(started[0])),
        missing_task_ids=tuple(sorted(left)),
        recommendation=sizing.made_safe(
            array.recommendation, [each.need for each in digests if each.need]
        ),
        accounting=Accounting(caveats.how_to_record(started[0])),
    )


def _task_ids(job: Figures) -> list[int]:
    task = job.rows.id.partition("_")[2]
    return [int(task)] if task.isdecimal() else waiting_tasks(job.rows.id)


def _digest(job: Figures, count: int, limits: Thresholds) -> Digest:
    summary = summarize_job(job, limits)
    run = summary.run
    task = ArrayTask(
        task_id=run.job.array_task_id,
        job_id=run.job.id,
        state="RUNNING" if job.is_running else job.state,
        exit_code=run.job.exit_code,
        attempt=1,
        elapsed_seconds=job.elapsed_seconds,
        cpus=job.cpus,
        cpu_seconds=job.cpu_seconds,
        cpu_efficiency=job.efficiency,
        idle_core_seconds=job.idle_core_seconds,
        peak_memory_bytes=job.peak_memory_bytes,
        finding=summary.lead.id if summary.lead and summary.lead.severity != "info" else None,
    )
    ended_at = run.job.started_at and run.job.started_at + job.elapsed_seconds
    nodes = frozenset(node.name for node in summary.nodes)
    pace = Pace(task, job.elapsed_seconds, None, ended_at, job.time_limit_seconds, nodes, None)
    whole = replace(run.job, array_task_count=count)
    return Digest(task, whole, run.request, summary.findings, sizing.need_of(job), (), (), pace)


def _run(job: Figures) -> Run:
    row = job.rows.job
    array, _, task = job.rows.id.partition("_")
    exit_code, signal = exit_status(row) if job.has_started else (None, None)
    about = Job(
        id=job.rows.id,
        name=masked_text(row["JobName"]),
        state=job.state,
        exit_code=exit_code,
        signal=signal,
        elapsed_seconds=job.elapsed_seconds if job.has_started else None,
        started_at=unix_time(row["Start"]) if job.has_started else None,
        workdir=row["WorkDir"] or None,
        user=row["User"] or None,
        slurm_job_id=row["JobIDRaw"],
        cluster=row["Cluster"] or None,
        account=row["Account"] or None,
        partition=row["Partition"] or None,
        array_job_id=array if task else None,
        array_task_id=int(task) if task.isdecimal() else None,
    )
    request = Request(
        cpus=job.requested_cpus or (None if job.has_started else job.cpus),
        memory_bytes=job.requested_memory_bytes,
        time_limit_seconds=job.time_limit_seconds,
        gpus=job.gpus or None,
    )
    return Run(about, request)


def _cpu(job: Figures) -> CpuUsage:
    allocated = job.cpus if job.has_started else None
    has_total = job.cpu_seconds is not None and not job.is_from_samples
    return CpuUsage(
        requested=job.requested_cpus or (None if job.has_started else job.cpus),
        allocated=allocated,
        usable=None,
        observed=None if job.cpu_seconds is None else allocated,
        seconds=job.cpu_seconds,
        system_seconds=seconds_in(job.rows.job.get("SystemCPU", "")) if has_total else None,
        efficiency=job.efficiency,
        cores_busy_mean=job.cores_busy,
        idle_core_seconds=job.idle_core_seconds,
        core_hours=allocated and allocated * job.elapsed_seconds / 3600,
    )


def _nodes(job: Figures) -> tuple[NodeUsage, ...]:
    """Accounting does not divide a job's figures among its nodes."""
    names = expand_hostlist(job.rows.job["NodeList"]) if job.has_started else []
    if len(names) != 1:
        return tuple(NodeUsage(name, False, None, None, None, None) for name in names)
    figures = job.cpus, job.cpu_seconds, job.efficiency, job.peak_memory_bytes
    return (NodeUsage(names[0], False, *figures),)


def _verdict(job: Figures, run: Run, findings: Sequence[Finding], limits: Thresholds) -> Verdict:
    if not job.has_started:
        return Verdict(_not_started(job))
    ending = how_it_ended(run) or ""
    if findings and (findings[0].severity != "info" or findings[0].id == "smt"):
        return Verdict(sentences(ending, findings[0].message), findings[0])
    if job.cores_busy is None:
        return Verdict(sentences(ending, "Slurm's accounting cannot say how it used its cores."))
    if job.is_too_short:
        return Verdict(sentences(ending, "It ran too briefly to judge its use of the cores."))
    busy = f"{min(job.cores_busy, job.cpus):.1f} of {plural(job.cpus, 'core')} busy"
    if job.gpu_busy is not None:
        use = f"The GPU did the work, at {job.gpu_busy:.0%} use; beside it the job kept {busy}."
    elif job.state == "COMPLETED" and (job.efficiency or 0.0) >= limits.cpu_warning:
        return Verdict(f"Healthy, as far as accounting shows: the job kept {busy}.", healthy=True)
    else:
        use = f"{'So far it has' if job.is_running else 'It'} kept {busy}."
    return Verdict(sentences(ending, use))


def _not_started(job: Figures) -> str:
    row = job.rows.job
    if job.state != "PENDING":
        return f"The job never started: it was {job.state.lower().replace('_', ' ')} in the queue."
    now, submitted, start = time.time(), unix_time(row["Submit"]), unix_time(row["Start"])
    waited = f" for {format_duration(round(max(now - submitted, 0)))}" if submitted else ""
    expected = f"Slurm expects to start it in {format_duration((start or 0) - now)}."
    return sentences(
        f"The job has been waiting in the queue{waited}{caveats.why_waiting(row)}.",
        expected * bool(start and start > now),
    )
