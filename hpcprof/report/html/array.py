"""The page for a job array."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from operator import attrgetter

from hpcprof.analysis.array_model import ArraySummary, ArrayTask, Spread
from hpcprof.report.cells import number
from hpcprof.report.html import charts
from hpcprof.report.html.charts import Axis, Chart
from hpcprof.report.html.page import Figure, render_page
from hpcprof.report.html.regions import region_table
from hpcprof.report.html.tables import Column, Table, table
from hpcprof.text import plural
from hpcprof.units import (
    format_bytes,
    format_core_hours,
    format_core_time,
    format_duration,
    format_percent,
)

_MOST_DOTS = 1200
_MOST_TASKS = 2000
# A request further than this above every task would flatten the chart, so it is only named.
_FURTHEST_LIMIT = 3


def render_array(array: ArraySummary) -> str:
    outliers = (
        Column("Task", "job_id", kind="text"),
        Column("What stands out", "message", kind="text"),
    )
    return render_page(
        "array.html",
        array=array,
        findings=[each.finding for each in array.findings],
        finding_asides=[
            f"In {plural(each.tasks, 'task')}; shown for {each.job_id}" for each in array.findings
        ],
        figures=list(_figures(array)),
        task_charts=[chart for chart in _charts(array) if chart.dots],
        spreads=_spreads(array),
        outliers=table("Outliers", array.outliers, outliers, most=200),
        regions=region_table(array.regions),
        tasks=_tasks(array),
    )


def _figures(array: ArraySummary) -> Iterator[Figure]:
    completed, tasks = array.states.get("COMPLETED", 0), array.expected_tasks or len(array.tasks)
    part = completed / tasks if tasks else None
    yield Figure("Completed", f"{completed:,}", f"of {plural(tasks, 'task')}", part, "wall")
    efficiency = array.efficiency
    yield Figure("CPU efficiency", format_percent(efficiency), "over all tasks", efficiency)
    of = f"of {format_core_hours(array.core_hours)} allocated"
    part = None if efficiency is None else 1 - efficiency
    yield Figure("Idle", format_core_time(array.idle_core_seconds), of, part, "idle")
    if array.memory_spread:
        most, asked = array.memory_spread.maximum, array.requested_memory_bytes
        yield Figure.of_request("Most memory", most, asked, format_bytes, "memory")
    if array.elapsed_spread:
        most, limit = array.elapsed_spread.maximum, array.time_limit_seconds
        yield Figure.of_request("Longest task", most, limit, format_duration, "wall")


def _charts(array: ArraySummary) -> Iterator[Chart]:
    def chart(
        title: str,
        field: str,
        axis: Callable[[float], Axis],
        format: Callable[[float], str],
        limit: float | None,
    ) -> Chart:
        read = attrgetter(field)
        tasks = [t for t in array.tasks if t.task_id is not None and read(t) is not None]
        top = charts.highest([read(task) for task in tasks])
        near = limit if limit and limit <= _FURTHEST_LIMIT * top else None
        last = max((task.task_id or 0 for task in tasks), default=0)
        drawn = Chart(
            title,
            f"{title} of each task, at most {format(top)}.",
            charts.number_axis(last + 0.5, whole=True),
            axis(max(top, near or 0) * 1.08),
        )
        if near:
            drawn.limit(near, f"{format(near)} requested")
        _draw_tasks(drawn, _thinned(tasks, read), read, format)
        return drawn

    def whole_scale(top: float) -> Axis:
        return charts.percent_axis(max(top, 1.04))

    yield chart("CPU efficiency", "cpu_efficiency", whole_scale, format_percent, None)
    yield chart(
        "Time", "elapsed_seconds", charts.time_axis, format_duration, array.time_limit_seconds
    )
    memory = array.requested_memory_bytes
    yield chart("Peak memory", "peak_memory_bytes", charts.bytes_axis, format_bytes, memory)


def _draw_tasks(
    chart: Chart,
    tasks: Sequence[ArrayTask],
    read: Callable[[ArrayTask], float],
    format: Callable[[float], str],
) -> None:
    size = " small" if len(tasks) > 100 else ""
    kinds = {"COMPLETED": ("Completed", "busy"), "RUNNING": ("Running", "wall")}
    # The failures are drawn last, on top.
    for task in sorted(tasks, key=lambda task: task.state not in kinds):
        label, style = kinds.get(task.state or "", ("Did not complete", "critical hollow"))
        chart.legend[label] = f"{style} round"
        title = f"Task {task.task_id}: {format(read(task))}, {task.state}"
        chart.dot(task.task_id or 0, read(task), style + size, title)


def _thinned(tasks: Sequence[ArrayTask], read: Callable[[ArrayTask], float]) -> list[ArrayTask]:
    """Of each group of neighbours, the lowest, the highest and one that did not complete."""
    if len(tasks) <= _MOST_DOTS:
        return list(tasks)
    size = math.ceil(3 * len(tasks) / _MOST_DOTS)
    kept: list[ArrayTask] = []
    for start in range(0, len(tasks), size):
        group = tasks[start : start + size]
        failed = [task for task in group if task.state != "COMPLETED"]
        kept += dict.fromkeys([min(group, key=read), max(group, key=read), *failed[:1]])
    return kept


def _spreads(array: ArraySummary) -> Table:
    spreads: Sequence[tuple[str, Spread | None, Callable[[float], str]]] = (
        ("CPU efficiency", array.efficiency_spread, format_percent),
        ("Time", array.elapsed_spread, format_duration),
        ("Peak memory", array.memory_spread, format_bytes),
    )
    rows = [
        (name, *map(format, (each.minimum, each.p10, each.median, each.p90, each.maximum)))
        for name, each, format in spreads
        if each
    ]
    headings = ("Measure", "Lowest", "10th percentile", "Median", "90th percentile", "Highest")
    return Table.of_text("Spread", headings, rows)


def _tasks(array: ArraySummary) -> Table:
    columns = (
        Column("Task", "job_id", kind="text"),
        Column("State", "state", kind="text"),
        Column("Exit", "exit_code"),
        Column("CPUs", "cpus", number),
        Column("Time", "elapsed_seconds", format_duration),
        Column("CPU efficiency", "cpu_efficiency", format_percent, bar="fraction"),
        Column("Idle", "idle_core_seconds", format_core_time),
        Column("Peak memory", "peak_memory_bytes", format_bytes),
        Column("Finding", "finding", kind="text"),
    )
    failed = set(array.failed_task_ids)
    worst = sorted(
        array.tasks, key=lambda t: (t.task_id not in failed, -(t.idle_core_seconds or 0))
    )
    return table("Tasks", worst, columns, most=_MOST_TASKS)
