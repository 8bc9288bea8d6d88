"""The page for one run."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from datetime import datetime, timezone

from hpcprof.analysis.model import Summary
from hpcprof.report import run_tables
from hpcprof.report.cells import number, tenths
from hpcprof.report.function_names import own_file_note
from hpcprof.report.html import functions
from hpcprof.report.html.page import Figure, render_page
from hpcprof.report.html.regions import region_table
from hpcprof.report.html.source import annotate, place
from hpcprof.report.html.tables import Column, Table, table
from hpcprof.report.html.timeline import timelines
from hpcprof.text import plural
from hpcprof.units import (
    format_bytes,
    format_core_hours,
    format_core_time,
    format_duration,
    format_percent,
)


def render_run(summary: Summary) -> str:
    code, source = summary.code, annotate(summary)
    return render_page(
        "run.html",
        scripts=("format.js", "lines.js", "timeline.js"),
        summary=summary,
        job=summary.run.job,
        figures=list(_figures(summary)),
        predictions=_predictions(summary),
        timelines=timelines(summary),
        source=source,
        regions=region_table(code.regions),
        function_chart=functions.function_chart(code.functions),
        function_table=functions.function_table(code.functions),
        own_file_note=own_file_note(summary.run),
        call_tree=functions.call_tree(code.stacks),
        nodes=_nodes(summary),
        gpus=_gpus(summary),
        ranks=_ranks(summary),
        processes=_processes(summary),
        details=_details(summary),
    )


def _figures(summary: Summary) -> Iterator[Figure]:
    cpu, memory, run = summary.cpu, summary.memory, summary.run
    if not run.nodes:
        return
    busy = "Not recorded"
    if cpu.cores_busy_mean is not None and cpu.observed:
        busy = f"{tenths(cpu.cores_busy_mean)} of {plural(cpu.observed, 'core')} busy"
    yield Figure("CPU efficiency", format_percent(cpu.efficiency), busy, cpu.efficiency)
    if cpu.idle_core_seconds is not None and cpu.efficiency is not None:
        used = f"{format_core_time(cpu.seconds)} used"
        idle = format_core_time(cpu.idle_core_seconds)
        yield Figure("Idle", idle, used, 1 - cpu.efficiency, "idle")
    peak, asked = memory.peak_bytes, memory.requested_bytes
    yield Figure.of_request("Peak memory", peak, asked, format_bytes, "memory")
    elapsed, limit = run.job.elapsed_seconds, run.request.time_limit_seconds
    yield Figure.of_request("Time", elapsed, limit, format_duration, "wall")
    if gpus := run.gpus_busy:
        mean = sum(gpus) / len(gpus)
        yield Figure(
            "GPU busy", format_percent(mean), f"on {plural(len(gpus), 'GPU')}", mean, "gpu"
        )


def _predictions(summary: Summary) -> Table:
    columns = (
        Column("CPUs per task", "cpus", number),
        Column("Predicted time", "elapsed_seconds", format_duration, bar="time"),
        Column("Predicted cost", "core_hours", format_core_hours, bar="time"),
    )
    return table("Predictions", summary.recommendation.predictions, columns)


def _nodes(summary: Summary) -> Table:
    columns = (
        Column("Node", "name", kind="text"),
        Column("CPUs", "allocated_cpus", number),
        Column("CPU efficiency", "cpu_efficiency", format_percent, bar="fraction"),
        Column("CPU time", "cpu_seconds", format_core_time),
        Column("Peak memory", "peak_memory_bytes", format_bytes),
    )
    idlest_first = sorted(summary.nodes, key=lambda node: node.cpu_efficiency or 0)
    return table("Nodes", idlest_first if len(summary.nodes) > 1 else (), columns)


def _gpus(summary: Summary) -> Table:
    columns = (
        Column("GPU", lambda row: f"{row[0]} #{row[1].index}", kind="text"),
        Column("Model", lambda row: row[1].name, kind="text"),
        Column("Busy", lambda row: row[1].busy_mean, format_percent, bar="fraction"),
        Column("Peak memory", lambda row: row[1].memory_peak_bytes, format_bytes),
        Column("Memory", lambda row: row[1].memory_total_bytes, format_bytes),
    )
    gpus = [(node.name, gpu) for node in summary.run.nodes for gpu in node.gpus]
    return table("GPUs", gpus, columns)


_WORK = (
    Column("Ran for", "seconds", format_duration),
    Column("CPU time", "cpu_seconds", format_duration, bar="time"),
    Column("Cores busy", "cores_busy", tenths),
)
_MOSTLY_AT = Column(
    "Mostly at", lambda w: w.hottest and place(w.hottest.file, w.hottest.line), kind="text"
)


def _ranks(summary: Summary) -> Table:
    ranks = sorted(run_tables.ranks(summary), key=lambda worker: worker.cpu_seconds)
    several_steps = len({worker.first.step for worker in ranks}) > 1
    columns = (
        Column("Rank", "first.rank"),
        Column("Step", lambda w: w.first.step if several_steps else None, kind="text"),
        Column("Node", "first.node", kind="text"),
        Column("Processes", "processes", number),
        *_WORK,
        _MOSTLY_AT,
    )
    return table("Ranks", ranks if len(ranks) > 1 else (), columns, most=1024)


def _processes(summary: Summary) -> Table:
    several_nodes = len(summary.nodes) > 1
    columns = (
        Column("Command", "command", kind="code"),
        Column("Node", lambda w: w.first.node if several_nodes else None, kind="text"),
        Column("PID", "first.pid"),
        *_WORK,
        Column("Threads", "first.max_threads", number),
        Column("Peak RSS", "first.peak_rss_bytes", format_bytes),
        _MOSTLY_AT,
    )
    return table("Processes", run_tables.processes(summary), columns, most=500)


def _details(summary: Summary) -> dict[str, object]:
    run, job = summary.run, summary.run.job
    started = None
    if job.started_at is not None:
        started = f"{datetime.fromtimestamp(job.started_at, timezone.utc):%Y-%m-%d %H:%M} UTC"
    details = {
        "Command": shlex.join(job.command),
        "Folder": job.workdir,
        "Started": started,
        "User": job.user,
        "Account": job.account,
        "Cluster": job.cluster,
        "Partition": job.partition,
        "Exit status": job.exit_code,
        "CPUs requested": summary.cpu.requested and number(summary.cpu.requested),
        "CPUs allocated": summary.cpu.allocated and number(summary.cpu.allocated),
        "Profiler": run.profiler,
        "Logged every": run.interval_seconds and format_duration(run.interval_seconds),
    }
    return {name: value for name, value in details.items() if value not in (None, "")}
