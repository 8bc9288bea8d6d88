"""What a run used of what it was given: in total, over time, and on each CPU, node and GPU."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from hpcprof.analysis.lines_over_time import leading_lines, slices
from hpcprof.analysis.model import NodeUsage, Summary, Timeline
from hpcprof.analysis.timeline import cpu_grids, node_grid
from hpcprof.collect.model import Gpu
from hpcprof.report.cells import Span, number, tenths
from hpcprof.report.charts import Chart, Picture, Scrubber, Series
from hpcprof.report.document import Block, CpuUse, Figure, Figures, OnPage, Section, Shown
from hpcprof.report.subjects import common, run_commands, run_core_time, run_memory
from hpcprof.report.subjects.run_code import MOST_LINES, is_short
from hpcprof.report.tables import Column, Records, Table
from hpcprof.text import plural
from hpcprof.units import (
    format_bytes,
    format_core_hours,
    format_core_time,
    format_duration,
    format_percent,
)

Item = TypeVar("Item")

_NOTABLE_DIFFERENCE = 0.03
_JOB_FIELDS = (
    "job_id=run.job.id run.job.name run.job.state run.job.exit_code run.job.elapsed_seconds "
    "cpus=cpu.allocated cpu_seconds=cpu.seconds cpu_efficiency=cpu.efficiency cpu.cores_busy_mean "
    "cpu.idle_core_seconds peak_memory_bytes=memory.peak_bytes "
    "requested_memory_bytes=memory.requested_bytes memory_efficiency=memory.efficiency verdict"
)
_SERIES = ("cores_mean", "cores_min", "cores_max", "memory_bytes", "gpu_busy", "gpu_memory_bytes")


def totals(summary: Summary) -> Section:
    figures = Figures(list(_figures(summary)) if summary.nodes else ())
    return Section("Usage", [figures, Table("job", [summary], fields=_JOB_FIELDS)])


def _figures(summary: Summary) -> Iterator[Figure]:
    cpu, memory, run = summary.cpu, summary.memory, summary.run
    used = f"{format_core_time(cpu.seconds)} used"
    yield from common.efficiency_figures(
        cpu.efficiency, _mean(summary), cpu.idle_core_seconds, used
    )
    if summary.accounting and cpu.seconds is not None:
        detail = f"of {format_core_hours(cpu.core_hours)} allocated"
        yield Figure("CPU time", format_core_time(cpu.seconds), detail, cpu.efficiency)
    if any(useful_if_less(summary)):
        useful, detail = cpu.useful_efficiency, "without spinning and overhead"
        yield Figure("Useful efficiency", format_percent(useful), detail, useful, said_above=True)
    peak, requested = memory.peak_bytes, memory.requested_bytes
    held = common.against_request("Peak memory", peak, requested, format_bytes, "memory")
    if summary.accounting and memory.efficiency is not None:
        held = held._replace(detail=f"{held.detail} ({format_percent(memory.efficiency)})")
    where = run_memory.at_line(summary)
    detail = f"{held.detail},{where}" if where and requested else where.strip() or held.detail
    yield held._replace(detail=detail, said_above=peak is not None and not requested)
    elapsed, limit = run.job.elapsed_seconds, run.request.time_limit_seconds
    if run.job.window:
        elapsed = run.job.window.job_age_seconds + (elapsed or 0.0)
    time = common.against_request("Time", elapsed, limit, format_duration, "wall")
    yield time._replace(said_above=not limit)
    if (busy := summary.gpu_busy_mean) is not None:
        count = plural(summary.gpu_count or 0, "GPU")
        yield Figure("GPU busy", format_percent(busy), f"on {count}", busy, "gpu")
    if summary.accounting and (held_on_gpus := summary.accounting.gpu_memory_bytes) is not None:
        yield Figure("GPU memory", format_bytes(held_on_gpus), "at its peak")


def useful_if_less(summary: Summary) -> Iterator[Span]:
    """Every job spends a little in the kernel, which is not worth a second figure."""
    efficiency, useful = summary.cpu.efficiency or 0, summary.cpu.useful_efficiency
    if useful is not None and efficiency - useful >= _NOTABLE_DIFFERENCE:
        yield Span(f"Useful {format_percent(useful)}", common.efficiency_tone(useful))


def _mean(summary: Summary) -> str:
    cpu = summary.cpu
    if cpu.cores_busy_mean is None:
        return "not recorded"
    words = f"{tenths(cpu.cores_busy_mean)} of {plural(cpu.observed or 0, 'core')} on average"
    if cpu.observed != cpu.allocated:
        return f"{words}, on the nodes with data"
    return (
        words if cpu.requested in (None, cpu.allocated) else f"{words} ({cpu.requested} requested)"
    )


def over_time(summary: Summary) -> list[Section]:
    charts, each_cpu = list(time_charts(summary)), cpu_use(summary)
    blocks: list[Block] = [each_cpu]
    if charts:
        blocks = [charts[0], OnPage(lambda: _beside_the_cores(summary)), each_cpu, *charts[1:]]
    timeline = Table("timeline", (), fields=lambda: _timeline_records(summary.timeline))
    cores = Table("cores", summary.cores, fields="node cpu busy")
    return [
        Section("Over time", blocks),
        Section("Over time", [*charts, timeline], shown="if named"),
        Section("Each CPU", [each_cpu, cores], shown="if named"),
    ]


def cpu_use(summary: Summary) -> CpuUse:
    nodes, end = summary.run.nodes, summary.timeline.edges[-1] if summary.timeline else 0.0
    return CpuUse(
        summary.cores,
        [node.name for node in _notable_nodes(summary, 4)],
        lambda steps: cpu_grids(nodes, np.linspace(0, end, steps + 1)),
        lambda steps: node_grid(nodes, np.linspace(0, end, steps + 1)),
        float(end),
    )


def time_charts(summary: Summary) -> Iterator[Chart]:
    line, cpu, memory = summary.timeline, summary.cpu, summary.memory
    if line is None or line.edges[-1] <= 0 or np.isnan(line.cores_mean).all():
        return
    edges, mean, cpus = line.edges, line.cores_mean, cpu.observed or 1
    series = (
        Series("steps", "busy", edges, mean, "Busy"),
        Series("steps", "idle", edges, np.maximum(mean, cpus), "Idle", base=mean),
        Series("steps", "range", edges, line.cores_max, "Lowest to highest", base=line.cores_min),
    )
    whose = "allocated" if cpus == cpu.allocated else "on the nodes with data"
    limit, rows = (cpus, f"{plural(cpus, 'CPU')} {whose}"), 1 if is_short(summary) else 4
    yield Chart("Cores busy over time", "seconds", "cores", series, limit, _mean(summary), rows)
    if not np.isnan(line.memory_bytes).all():
        yield run_memory.chart(summary, line, _level(memory.requested_bytes, "requested"))
    gpus = [gpu for node in summary.run.nodes for gpu in node.gpus]
    if not np.isnan(line.gpu_busy).all():
        busy = [Series("steps", "gpu", edges, line.gpu_busy)]
        yield Chart("GPU busy", "seconds", "fraction", busy, (1, plural(len(gpus), "GPU")))
    if not np.isnan(line.gpu_memory_bytes).all():
        held = [Series("steps", "gpu", edges, line.gpu_memory_bytes)]
        available = _level(summary.gpu_memory_bytes, "available")
        yield Chart("GPU memory", "seconds", "bytes", held, available, rows=0)


def _level(size: int | None, what: str) -> tuple[float, str] | None:
    return (size, f"{format_bytes(size)} {what}") if size else None


def _beside_the_cores(summary: Summary) -> Iterator[Picture]:
    if steps := slices(summary):
        lines = summary.code.lines[:MOST_LINES]
        leaders = [each for each in leading_lines(summary) if each.line_index < len(lines)]
        yield Scrubber(steps, summary.cpu.observed, leaders, lines)
    yield from run_commands.lanes(summary)
    yield from run_core_time.chart(summary)


def _timeline_records(timeline: Timeline | None) -> Records:
    names = ("start_seconds", "end_seconds", *_SERIES)
    if timeline is None:
        return Records(names, ())
    series = [timeline.edges[:-1], timeline.edges[1:], *(getattr(timeline, n) for n in _SERIES)]
    return Records(names, zip(*(values.tolist() for values in series), strict=True))


def both_ends(ranked: Sequence[Item], count: int) -> Sequence[Item]:
    if len(ranked) <= count:
        return ranked
    return [*ranked[: count - count // 2], *ranked[len(ranked) - count // 2 :]]


def _idlest_first(summary: Summary) -> list[NodeUsage]:
    return sorted(summary.nodes, key=lambda node: (not node.observed, node.cpu_efficiency or 0))


def _notable_nodes(summary: Summary, count: int) -> Sequence[NodeUsage]:
    ranked = _idlest_first(summary)
    known = [node for node in ranked if node.cpu_efficiency is not None]
    return both_ends(known or ranked, count) if len(ranked) > count else ranked


def nodes(summary: Summary) -> Section:
    columns = (
        Column("Node", "name", kind="text"),
        Column("CPUs", "allocated_cpus", number),
        Column("Efficiency", "cpu_efficiency", format_percent, bar="fraction", unknown="no data"),
        Column("Peak memory", "peak_memory_bytes", format_bytes),
        Column("CPU time", "cpu_seconds", format_core_time, optional=True),
    )
    fields = "name observed allocated_cpus cpu_seconds cpu_efficiency peak_memory_bytes"
    usual, ranked = _notable_nodes(summary, 6), _idlest_first(summary)
    table = Table("nodes", summary.nodes, columns, fields, usual, ranked)
    shown: Shown = "always" if len(summary.nodes) > 1 and not summary.accounting else "if named"
    return Section("Nodes", [table], "from idlest to busiest", shown)


class _NodeGpu(NamedTuple):
    node: str
    gpu: Gpu


def gpus(summary: Summary) -> Section:
    columns = (
        Column("Node", "node", kind="text") if len(summary.nodes) > 1 else None,
        Column("GPU", "gpu.index"),
        Column("Busy", "gpu.busy_mean", format_percent, bar="fraction"),
        Column("Peak memory", "gpu.memory_peak_bytes", format_bytes),
        Column("Of", "gpu.memory_total_bytes", format_bytes),
        Column("Model", "gpu.name", kind="text"),
    )
    fields = (
        "node gpu.index gpu.name busy=gpu.busy_mean peak_memory_bytes=gpu.memory_peak_bytes "
        "total_memory_bytes=gpu.memory_total_bytes"
    )
    every = [_NodeGpu(node.name, gpu) for node in summary.run.nodes for gpu in node.gpus]
    return Section("GPUs", [Table("gpus", every, columns, fields, usual=8)])
