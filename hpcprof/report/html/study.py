"""The page for a scaling study."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from hpcprof.analysis.scaling_model import LineScaling, ScalePoint, Study
from hpcprof.report.cells import number, times
from hpcprof.report.html import charts
from hpcprof.report.html.charts import Axis, Chart
from hpcprof.report.html.page import Figure, render_page
from hpcprof.report.html.regions import region_scaling_table
from hpcprof.report.html.source import place
from hpcprof.report.html.tables import TIMES, Column, Table, table
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_core_hours, format_duration, format_percent


def render_study(study: Study) -> str:
    done = [point for point in study.points if point.speedup is not None]
    runs = (
        Column("CPUs", "cpus", number),
        Column("Repeat", "repeat"),
        Column("Job", "job_id", kind="text"),
        Column("State", "state", kind="text"),
        Column("Time", "elapsed_seconds", format_duration),
    )
    return render_page(
        "study.html",
        study=study,
        figures=list(_figures(study, done)),
        curves=list(_curves(study, done)) if len(done) > 1 else [],
        sizes=_sizes(study),
        regions=region_scaling_table(study),
        lines=_lines(study),
        runs=table("Runs", study.runs, runs),
    )


def _times(speedup: float) -> str:
    return times(speedup, TIMES)


def _figures(study: Study, done: Sequence[ScalePoint]) -> Iterator[Figure]:
    if len(done) < 2:
        return
    if study.efficient_cpus:
        detail = f"The largest at {format_percent(study.efficiency_threshold)} efficiency or more"
        yield Figure("Efficient size", plural(study.efficient_cpus, "CPU"), detail)
    best = max(done, key=lambda point: point.speedup or 0)
    detail = f"On {plural(best.cpus, 'CPU')}, against {study.baseline_cpus}"
    yield Figure("Best speed-up", _times(best.speedup or 0), detail)
    if fit := study.amdahl:
        yield Figure("Serial part", format_percent(fit.serial_fraction), "Fitted by Amdahl's law")
        if fit.max_speedup:
            yield Figure("Ceiling", _times(fit.max_speedup), "On any number of CPUs, by that fit")


def _curves(study: Study, done: Sequence[ScalePoint]) -> Iterator[Chart]:
    sizes = [point.cpus for point in done]
    x = charts.log_axis(sizes)

    def curve(title: str, y: Axis, values: Sequence[float], labels: Sequence[str]) -> Chart:
        readings = [f"{plural(n, 'CPU')}: {text}" for n, text in zip(sizes, labels, strict=True)]
        chart = Chart(title, f"{title} on {'; '.join(readings)}.", x, y, "CPUs per task")
        chart.line(sizes, values, "busy")
        for cpus, value, reading in zip(sizes, values, readings, strict=True):
            chart.dot(cpus, value, "busy", reading)
        return chart

    def series(field: str) -> list[float]:
        return [getattr(point, field) or 0.0 for point in done]

    measured, ideal = series("speedup"), series("ideal_speedup")
    y = charts.log_axis(ideal, measured, TIMES)
    chart = curve("Speed-up", y, measured, [_times(value) for value in measured])
    chart.line(sizes, ideal, "wall dashed")
    chart.legend = {"Measured": "busy round", "Ideal": "wall dashed"}
    if study.amdahl:
        chart.line(sizes, series("amdahl_speedup"), "idle dotted")
        chart.legend["Amdahl fit"] = "idle dotted"
    chart.shapes.reverse()  # a close fit must not hide the measurements
    yield chart

    costs = series("core_hours")
    unit, name = (1, "core-hours") if max(costs) >= 1 else (1 / 60, "core-minutes")
    y = charts.number_axis(max(costs) * 1.08, unit=unit)
    yield curve(f"Cost in {name}", y, costs, [format_core_hours(cost) for cost in costs])

    elapsed = series("elapsed_seconds")
    y = charts.time_axis(charts.highest(series("elapsed_max_seconds"), elapsed) * 1.08)
    chart = curve("Time", y, elapsed, [format_duration(time) for time in elapsed])
    for point in done:
        if point.elapsed_min_seconds and point.elapsed_max_seconds and point.completed_runs > 1:
            chart.line(
                [point.cpus] * 2, [point.elapsed_min_seconds, point.elapsed_max_seconds], "wall"
            )
            chart.legend = {"Median": "busy round", "Fastest to slowest repeat": "wall"}
    yield chart

    shares = series("parallel_efficiency")
    y = charts.percent_axis(max(1, *shares) * 1.08)
    chart = curve("Parallel efficiency", y, shares, [format_percent(share) for share in shares])
    chart.limit(study.efficiency_threshold, "Efficient")
    yield chart


def _sizes(study: Study) -> Table:
    columns = (
        Column("CPUs", "cpus", number),
        Column("State", "state", kind="text"),
        Column("Time", "elapsed_seconds", format_duration),
        Column("Speed-up", "speedup", _times),
        Column("Parallel efficiency", "parallel_efficiency", format_percent, bar="fraction"),
        Column("CPU time", "cpu_seconds", format_duration),
        Column("CPU efficiency", "cpu_efficiency", format_percent),
        Column("Cost", "core_hours", format_core_hours),
        Column("Peak memory", "peak_memory_bytes", format_bytes),
    )
    return table("Sizes", study.points, columns)


def _lines(study: Study) -> Table:
    def seconds_at(index: int, line: LineScaling) -> float | None:
        return line.seconds[index]

    columns = (
        Column("Line", lambda line: place(line.file, line.line), kind="text"),
        Column("Source", lambda line: line.source and line.source.strip(), kind="code"),
        *(
            Column(plural(point.cpus, "CPU"), partial(seconds_at, index), format_duration)
            for index, point in enumerate(study.points)
        ),
        Column("Speed-up", "speedup", _times),
        Column("Scales", lambda line: "yes" if line.scales else "no", kind="text"),
    )
    return table("Lines", study.lines, columns, most=200)
