"""A run's charts over time, and the data that timeline.js points and selects with."""

from __future__ import annotations

import math
import sys
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from hpcprof.analysis.code_cores import most_cores
from hpcprof.analysis.code_model import Window
from hpcprof.analysis.model import Summary, Timeline
from hpcprof.collect.model import Floats
from hpcprof.report.html import charts
from hpcprof.report.html.charts import Axis, Chart
from hpcprof.report.html.heatmap import HeatMaps, heat_maps
from hpcprof.report.html.source import MOST_LINES, place
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_percent

_LEADING_SHARE = 0.25  # of a window, for a line to give it its name
_MOST_SHARES = 30_000  # of lines in windows, at about 20 bytes each


@dataclass(frozen=True)
class Stretch:
    """Where one line ran more than any other. In per cent of the time axis."""

    left: float
    width: float
    index: int
    line: int
    place: str


@dataclass(frozen=True)
class Timelines:
    axis: Axis
    cores: Chart
    stretches: list[Stretch]
    heat: HeatMaps
    others: list[Chart]
    data: dict[str, object]


def timelines(summary: Summary) -> Timelines | None:
    timeline = summary.timeline
    if timeline is None or not np.isfinite(timeline.cores_mean).any():
        return None
    axis = charts.time_axis(float(timeline.edges[-1]))
    others = [
        draw(summary, timeline, axis)
        for draw, values in (
            (_memory, timeline.memory_bytes),
            (_gpu, timeline.gpu_busy),
            (_gpu_memory, timeline.gpu_memory_bytes),
        )
        if np.isfinite(values).any()
    ]
    return Timelines(
        axis,
        _cores(summary, timeline, axis),
        _stretches(summary, axis),
        heat_maps(summary.run.nodes, axis.high),
        others,
        _data(summary, timeline),
    )


def _cores(summary: Summary, timeline: Timeline, axis: Axis) -> Chart:
    cpu, edges, mean = summary.cpu, timeline.edges, timeline.cores_mean
    cpus = cpu.observed
    chart = Chart(
        "Cores busy",
        f"Cores busy over time: {cpu.cores_busy_mean or 0:.1f} on average.",
        axis,
        charts.cores_axis(charts.highest(mean, timeline.cores_max, cpus) * 1.04, cpus),
        legend={"Busy": "busy", "Lowest to highest": "range"},
    )
    if cpus:
        chart.steps(edges, np.maximum(mean, cpus), "idle", bottom=mean)
        chart.legend["Idle"] = "idle"
        whose = "allocated" if cpus == cpu.allocated else "on the nodes with data"
        chart.limit(cpus, f"{plural(cpus, 'CPU')} {whose}")
    chart.steps(edges, mean, "busy")
    chart.steps(edges, timeline.cores_max, "range", bottom=np.fmin(timeline.cores_min, mean))
    return chart


def _memory(summary: Summary, timeline: Timeline, axis: Axis) -> Chart:
    peak, requested = summary.memory.peak_bytes, summary.memory.requested_bytes
    y = charts.bytes_axis(charts.highest(timeline.memory_bytes, requested) * 1.08)
    chart = Chart("Memory", f"Memory over time: {format_bytes(peak)} at its peak.", axis, y)
    chart.steps(timeline.edges, timeline.memory_bytes, "memory")
    if requested:
        chart.limit(requested, f"{format_bytes(requested)} requested")
    return chart


def _gpu(summary: Summary, timeline: Timeline, axis: Axis) -> Chart:
    peak = format_percent(charts.highest(timeline.gpu_busy))
    y = Axis(1.08, ((0, "0"), (0.5, "50%"), (1, "100%")))
    chart = Chart("GPU busy", f"Use of the GPUs over time: {peak} at its peak.", axis, y)
    chart.steps(timeline.edges, timeline.gpu_busy, "gpu")
    if count := sum(len(node.gpus) for node in summary.run.nodes):
        chart.limit(1, plural(count, "GPU"))
    return chart


def _gpu_memory(summary: Summary, timeline: Timeline, axis: Axis) -> Chart:
    sizes = [gpu.memory_total_bytes or 0 for node in summary.run.nodes for gpu in node.gpus]
    total = sum(sizes) if all(sizes) else 0
    peak = charts.highest(timeline.gpu_memory_bytes)
    description = f"GPU memory over time: {format_bytes(peak)} at its peak."
    chart = Chart("GPU memory", description, axis, charts.bytes_axis(max(peak, total) * 1.08))
    chart.steps(timeline.edges, timeline.gpu_memory_bytes, "gpu")
    if total:
        chart.limit(total, f"{format_bytes(total)} available")
    return chart


def _stretches(summary: Summary, axis: Axis) -> list[Stretch]:
    stretches = []
    windows = summary.code.windows
    for index, group in groupby(windows, _leading_line):
        if index is not None:
            same, line = list(group), summary.code.lines[index]
            left, right = axis.percent(same[0].start_seconds), axis.percent(same[-1].end_seconds)
            width = round(right - left, 2)
            stretches.append(Stretch(left, width, index, line.line, place(line.file, line.line)))
    return stretches


def _leading_line(window: Window) -> int | None:
    enough = _LEADING_SHARE * (window.end_seconds - window.start_seconds)
    return window.lines[0].index if window.lines and window.lines[0].seconds >= enough else None


def _data(summary: Summary, timeline: Timeline) -> dict[str, object]:
    windows = summary.code.windows
    most = _MOST_SHARES // max(1, len(windows))
    return {
        "cpus": summary.cpu.observed,
        "mostCores": min(most_cores(summary.run.nodes), sys.float_info.max),
        "edges": _numbers(timeline.edges, 9),
        "cores": _numbers(timeline.cores_mean),
        "lowest": _numbers(timeline.cores_min),
        "highest": _numbers(timeline.cores_max),
        "memory": _numbers(timeline.memory_bytes),
        "gpu": _numbers(timeline.gpu_busy),
        "windows": [
            [
                round(window.start_seconds, 4),
                round(window.end_seconds, 4),
                [
                    [part.index, _round(part.seconds, 6), _round(part.cpu_seconds, 6)]
                    for part in window.lines[:most]
                    if part.index < MOST_LINES
                ],
            ]
            for window in windows
        ],
    }


def _numbers(values: Floats, digits: int = 5) -> list[float | None]:
    return [_round(value, digits) for value in values.tolist()]


def _round(value: float, digits: int) -> float | None:
    return float(f"{value:.{digits}g}") if math.isfinite(value) else None
