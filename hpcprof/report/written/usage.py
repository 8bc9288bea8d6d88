"""What a run used of what it was given: totals, time, CPUs, nodes and GPUs."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence

from hpcprof.analysis.model import Summary
from hpcprof.report.blocks import Bar, Cell, Chart, Column, Grid, Heading, Meters, Paragraph, Strips
from hpcprof.report.cells import core_hours, duration, number, percent, ratio, size, tenths, times
from hpcprof.report.options import Options
from hpcprof.report.written.common import Blocks, extremes, left_out
from hpcprof.text import plural
from hpcprof.units import UNKNOWN

_MOST_BARS = 32  # with more CPUs than this, each gets a character instead


def totals(summary: Summary, heading: str = "Usage") -> Blocks:
    if not summary.nodes:
        return
    memory, elapsed = summary.memory, summary.run.job.elapsed_seconds
    limit = summary.run.request.time_limit_seconds
    peak = f"peak {size(memory.peak_bytes) or UNKNOWN}"
    if memory.requested_bytes:
        peak += f" of {size(memory.requested_bytes)} requested"
    else:
        peak += ", with no request to compare"
    facts = [("CPU", summary.cpu.efficiency, _cpu(summary)), ("Memory", memory.efficiency, peak)]
    if limit and elapsed is not None:
        facts.append(("Time", elapsed / limit, f"{duration(elapsed)} of {duration(limit)} allowed"))
    if known := summary.run.gpus_busy:
        facts.append(("GPU", sum(known) / len(known), f"mean of {plural(len(known), 'GPU')}"))
    if heading:
        yield Heading(heading)
    yield Grid(
        [Column(kind="label"), Column(optional=True), Column(), Column(kind="label")],
        [[name, Bar(used), percent(used), words] for name, used, words in facts],
    )


def _cpu(summary: Summary) -> str:
    cpu = summary.cpu
    if cpu.cores_busy_mean is None:
        return UNKNOWN
    words = f"{tenths(cpu.cores_busy_mean)} of {plural(cpu.observed or 0, 'core')} busy on average"
    if cpu.observed != cpu.allocated:
        return f"{words}, on the nodes with data"
    if cpu.requested not in (None, cpu.allocated):
        return f"{words} ({cpu.requested} requested)"
    return words


def timeline(summary: Summary, *, every_series: bool, height: int = 4) -> Blocks:
    line = summary.timeline
    if line is None or len(line.edges) < 2 or line.edges[-1] <= line.edges[0]:
        return
    edges, busy = line.edges.tolist(), line.cores_mean.tolist()
    # The scale is the allocation, unless an unbound job clearly went past it.
    top = max(summary.cpu.observed or 1, math.floor(_highest(busy) * 0.9 + 0.5))
    gaps = "? is a gap in the record" if any(map(math.isnan, busy)) else ""
    yield Heading("Cores busy over time", gaps)
    yield Chart(edges, busy, top, number(top), height)
    memory = line.memory_bytes.tolist()
    if every_series and (peak := _highest(memory)):
        yield Heading("Memory over time")
        yield Chart(edges, memory, peak, size(peak), height=2, peaks=True)
    gpu = line.gpu_busy.tolist()
    if not all(map(math.isnan, gpu)):
        yield Heading("GPU use over time")
        yield Chart(edges, gpu, 1, "100%", height=2)


def _highest(values: Sequence[float]) -> float:
    return max((value for value in values if not math.isnan(value)), default=0)


def each_cpu(summary: Summary, options: Options) -> Blocks:
    cores = summary.cores
    if not cores:
        return
    if len(cores) <= _MOST_BARS or options.in_full:
        several = len(summary.nodes) > 1
        yield Heading("Each CPU", "this job's share; a thread may move between them")
        yield Meters([(f"{c.node}:{c.cpu}" if several else f"cpu{c.cpu}", c.busy) for c in cores])
        return
    by_node: dict[str, list[float | None]] = defaultdict(list)
    for core in cores:
        by_node[core.node].append(core.busy)
    shown = [name for name in _notable_nodes(summary, options, 4) if name in by_node]
    heading = "Each CPU" if len(shown) == len(by_node) else "CPUs of the busiest and idlest nodes"
    yield Heading(heading, "one mark each; figures with --table cores")
    yield Strips([(name, by_node[name]) for name in shown])


def _notable_nodes(summary: Summary, options: Options, usual: int) -> list[str]:
    """All of them, or the busiest and the idlest."""
    count = len(options.first(summary.nodes, usual))
    if count == len(summary.nodes):
        return [node.name for node in summary.nodes]
    known = [node for node in summary.nodes if node.cpu_efficiency is not None] or summary.nodes
    return [node.name for node in extremes(known, count, lambda node: node.cpu_efficiency or 0)]


def nodes(summary: Summary, options: Options) -> Blocks:
    by_name = {node.name: node for node in summary.nodes}
    shown = [by_name[name] for name in _notable_nodes(summary, options, 6)]
    if not shown:
        return
    aside = left_out(len(shown), len(by_name), "nodes")
    yield Heading("Busiest and idlest nodes" if aside else "Nodes", aside)
    rows: list[Sequence[Cell]] = [
        [
            node.name,
            number(node.allocated_cpus),
            percent(node.cpu_efficiency) or "no data",
            Bar(node.cpu_efficiency),
            size(node.peak_memory_bytes),
        ]
        for node in shown
    ]
    columns = [Column("CPUs"), Column("Efficiency"), Column(optional=True), Column("Peak memory")]
    yield Grid([Column("Node", "text"), *columns], rows)
    if aside:
        yield Strips([("all", [node.cpu_efficiency for node in summary.nodes])])
        yield Paragraph("One mark a node, in order; the taller, the busier.", "faint")


def gpus(summary: Summary, options: Options) -> Blocks:
    every = [(node.name, gpu) for node in summary.run.nodes for gpu in node.gpus]
    if not every:
        return
    shown = options.first(every, 8)
    yield Heading("GPUs", left_out(len(shown), len(every), "gpus"))
    rows: list[Sequence[Cell]] = [
        [
            node if len(summary.nodes) > 1 else "",
            str(gpu.index),
            percent(gpu.busy_mean),
            Bar(gpu.busy_mean),
            size(gpu.memory_peak_bytes),
            size(gpu.memory_total_bytes),
            gpu.name,
        ]
        for node, gpu in shown
    ]
    columns = [Column("GPU"), Column("Busy"), Column(optional=True), Column("Peak memory")]
    yield Grid([Column("Node", "text"), *columns, Column("Of"), Column("Model", "text")], rows)


def predictions(summary: Summary) -> Blocks:
    if not summary.recommendation.predictions:
        return
    elapsed = summary.run.job.elapsed_seconds
    yield Heading("On fewer CPUs", "predicted from this run, not measured")
    rows = [
        [
            number(option.cpus),
            duration(option.elapsed_seconds),
            times(ratio(option.elapsed_seconds, elapsed)),
            core_hours(option.core_hours),
        ]
        for option in summary.recommendation.predictions
    ]
    yield Grid([*map(Column, ("CPUs per task", "Time", "Against now", "Core-hours"))], rows)
