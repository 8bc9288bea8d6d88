"""The report on one run: the answer, the fix, then the evidence."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from datetime import datetime, timezone
from operator import itemgetter
from typing import Any

from hpcprof.analysis.model import Summary
from hpcprof.report.cells import Span, function_name, number, ratio, state, times
from hpcprof.report.document import Card, Document, Section, Shown
from hpcprof.report.subjects import (
    common,
    run_code,
    run_commands,
    run_core_time,
    run_memory,
    run_native,
    run_processes,
    run_steps,
    run_usage,
    run_waits,
)
from hpcprof.report.tables import Column, Table, pick
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_core_hours, format_duration


def document(summary: Summary, sort: str | None = None) -> Document:
    """``sort`` orders the functions: by "own" time, or "cumulative"."""
    job, code = summary.run.job, summary.code
    index = run_code.line_indexes(summary)
    scripts = {line.file for line in code.lines if line.shell}
    cards = [
        Card(f, line_index=index.get((f.file, f.line)), shell=f.file in scripts)
        for f in summary.findings
    ]
    findings = Table("findings", summary.findings, fields=common.FINDING_FIELDS)
    main_table = "lines" if code.lines else "job"
    return Document(
        title=f"Job {job.id or ''}".strip() if job.id or job.state else "Profile",
        name=job.name,
        facts=list(_facts(summary)),
        verdict=function_name(summary.verdict),
        lead=common.lead_card(cards, summary.lead),
        healthy=summary.healthy,
        split=run_core_time.split(summary),
        request=summary.recommendation,
        sections=[
            run_usage.totals(summary),
            *common.finding_sections(cards, summary.lead, findings),
            run_steps.section(summary),
            run_commands.section(summary),
            *run_usage.over_time(summary),
            run_core_time.section(summary),
            run_code.lines(summary),
            run_memory.lines(summary),
            *run_waits.sections(summary),
            common.regions(code.regions),
            run_code.functions(summary, sort),
            *run_native.sections(summary),
            run_usage.nodes(summary),
            run_usage.gpus(summary),
            run_processes.ranks(summary),
            run_processes.processes(summary),
            run_processes.lines_of_each(summary),
            common.behind_the_request(cards),
            _predictions(summary),
            _details(summary),
        ],
        notes=summary.notes,
        data=_data(summary),
        main_table="functions" if code.functions and (sort or not code.lines) else main_table,
    )


def _facts(summary: Summary) -> Iterator[str | Span]:
    job, cpu, code = summary.run.job, summary.cpu, summary.code
    if job.id is None and job.state is None:
        yield plural(len(code.lines or code.functions), "line" if code.lines else "function")
        return
    words = job.state or "Ran"
    if job.state == "FAILED" and (job.signal or job.exit_code):
        words += f" (signal {job.signal})" if job.signal else f" (exit {job.exit_code})"
    if job.window:
        age, seen = map(format_duration, (job.window.job_age_seconds, job.elapsed_seconds))
        words = f"Window of {seen}, {age} into the job,"
    elif job.elapsed_seconds is not None:
        link = {"COMPLETED": "in", "RUNNING": "for"}.get(job.state or "RUNNING", "after")
        words += f" {link} {format_duration(job.elapsed_seconds)}"
    if cpu.allocated is not None:
        words += f" on {plural(cpu.allocated, 'CPU')}"
    if len(summary.nodes) > 1:
        words += f" of {len(summary.nodes)} nodes"
    yield Span(words, "critical" if state(job.state or "").tone == "critical" else "strong")
    if summary.accounting and not summary.nodes:  # it never started
        return
    efficiency, *idle = common.efficiency_facts(cpu.efficiency, cpu.idle_core_seconds)
    yield from (efficiency, *run_usage.useful_if_less(summary), *idle)
    if summary.memory.peak_bytes is not None and not summary.memory.requested_bytes:
        yield f"Peak memory {format_bytes(summary.memory.peak_bytes)}{run_memory.at_line(summary)}"
    if summary.accounting:
        yield Span("Not recorded", "faint")


def _predictions(summary: Summary) -> Section:
    elapsed = summary.run.job.elapsed_seconds
    columns = (
        Column("CPUs per task", "cpus", number),
        Column("Time", "elapsed_seconds", format_duration, bar="time"),
        Column("Against now", lambda size: ratio(size.elapsed_seconds, elapsed), times),
        Column("Cost", "core_hours", format_core_hours, bar="time"),
    )
    note = "Predicted from this one run. `hpcprof scale` measures them."
    table = Table("predictions", summary.recommendation.predictions, columns, note=note)
    return Section("On fewer CPUs", [table], shown="in full")


def _details(summary: Summary) -> Section:
    run, job = summary.run, summary.run.job
    started = job.started_at and datetime.fromtimestamp(job.started_at, timezone.utc)
    details = {
        "Command": shlex.join(job.command),
        "Folder": job.workdir,
        "Started": started and f"{started:%Y-%m-%d %H:%M} UTC",
        "User": job.user,
        "Account": job.account,
        "Cluster": job.cluster,
        "Partition": job.partition,
        "CPUs requested": summary.cpu.requested,
        "Profiler": run.profiler,
        "Logged every": run.interval_seconds and format_duration(run.interval_seconds),
    }
    rows = [(name, value) for name, value in details.items() if value]
    columns = Column("", itemgetter(0), kind="label"), Column("", itemgetter(1), kind="prose")
    shown: Shown = "always" if summary.accounting else "in full"
    return Section("The job", [Table(None, rows, columns)], shown=shown)


def _data(summary: Summary) -> dict[str, Any]:
    run = summary.run
    return {
        "kind": "run",
        "verdict": summary.verdict,
        "job": {
            **pick(run.job, "id name state exit_code elapsed_seconds"),
            "nodes": len(summary.nodes) or None,
            **pick(run.job, "signal started_at command workdir user cluster account partition"),
            **pick(run.job, "array_job_id array_task_id attempt"),
            **pick(run.request, "tasks cpus_per_task time_limit_seconds"),
            "folder": run.path and str(run.path),
            **common.recording_data(summary.accounting),
            "window_start_seconds": run.job.window and run.job.window.job_age_seconds,
        },
        "cpu": pick(
            summary.cpu,
            "requested allocated seconds efficiency cores_busy_mean usable observed "
            "system_seconds idle_core_seconds core_hours beyond_allocation useful_efficiency",
        ),
        "memory": pick(
            summary.memory,
            "peak_bytes requested_bytes efficiency "
            "peak_file=peak.line.file peak_line=peak.line.line peak_seconds",
        ),
        "gpu": pick(summary, "count=gpu_count busy=gpu_busy_mean"),
        "profile": pick(
            summary,
            "run.profiler run.interval_seconds code.traced code.distorted code.cpu_coverage "
            "code.idle_outside_python_seconds",
        ),
        "recommendation": common.recommendation_data(summary.recommendation),
        "notes": summary.notes,
    }
