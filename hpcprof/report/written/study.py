"""The report on a scaling study."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hpcprof.analysis.scaling_model import ScalePoint, Study
from hpcprof.report.blocks import Bar, Cell, Column, Grid, Heading, Paragraph, Span, Title
from hpcprof.report.cells import core_hours, duration, percent, size, time_and_share, times
from hpcprof.report.options import Options
from hpcprof.report.written import common
from hpcprof.report.written.common import Blocks, Sections, left_out
from hpcprof.text import plural


def sections(study: Study, options: Options) -> Sections:
    parts: dict[str, Callable[[], Blocks]] = {
        "points": lambda: _points(study),
        "regions": lambda: _regions(study, options),
        "lines": lambda: _lines(study, options),
        "findings": lambda: common.findings("Findings", study.findings),
        "runs": lambda: _runs(study),
    }
    usual = [name for name in parts if name != "runs" or options.everything]
    return Sections(lambda: _opening(study), parts, usual, study.notes)


def title(study: Study) -> Title:
    sizes = ", ".join(str(point.cpus) for point in study.points)
    return Title([f"Scaling study {study.name}", f"{sizes} CPUs", run_counts(study)])


def run_counts(study: Study) -> str:
    completed = sum(point.completed_runs for point in study.points)
    return f"{completed} of {plural(len(study.runs), 'run')} completed"


def _opening(study: Study) -> Blocks:
    yield title(study)
    yield Paragraph(study.verdict, "strong")
    yield from common.next_request(study.recommendation)


def _points(study: Study) -> Blocks:
    baseline = study.baseline_cpus
    yield Heading("Scaling", f"speed-up is over {plural(baseline, 'CPU')}" if baseline else "")
    columns = [
        *map(Column, ("CPUs", "Time", "Speed-up", "Of ideal")),
        Column(optional=True),
        Column("Core-hours"),
        Column("CPU used"),
        Column("Range of repeats", optional=True),
        Column("Memory", optional=True),
    ]
    yield Grid(columns, [_point(point, study) for point in study.points])
    if fit := study.amdahl:
        text = f"Amdahl's law puts {fit.serial_fraction:.0%} of the work on one CPU as serial"
        if fit.max_speedup:
            text += f", which caps the speed-up at {times(fit.max_speedup)}"
        if fit.error is None:
            text += ". Two sizes always fit it: a third would test it."
        else:
            text += f". The fit misses a measured time by at most {fit.error:.0%}."
        yield Paragraph(text, "faint")


def _point(point: ScalePoint, study: Study) -> Sequence[Cell]:
    efficient = (point.parallel_efficiency or 0) >= study.efficiency_threshold
    spread = f"{duration(point.elapsed_min_seconds)} to {duration(point.elapsed_max_seconds)}"
    return [
        Span(str(point.cpus), "good" if point.cpus == study.efficient_cpus else "plain"),
        duration(point.elapsed_seconds) or common.state(point.state),
        times(point.speedup),
        percent(point.parallel_efficiency),
        Bar(point.parallel_efficiency, "accent" if efficient else "warning"),
        core_hours(point.core_hours),
        percent(point.cpu_efficiency),
        spread if point.completed_runs > 1 else "",
        size(point.peak_memory_bytes),
    ]


def _size_columns(study: Study) -> dict[int, Column]:
    """For the sizes that were measured, by their place among the points."""
    measured = [index for index, point in enumerate(study.points) if point.completed_runs]
    return {
        i: Column(plural(study.points[i].cpus, "CPU"), optional=i in measured[1:-1])
        for i in measured
    }


def _regions(study: Study, options: Options) -> Blocks:
    shown = options.first(study.regions, common.MOST_REGIONS)
    if not shown:
        return
    sizes = _size_columns(study)
    aside = left_out(len(shown), len(study.regions), "regions")
    yield Heading("Each region's time and CPU efficiency", aside)
    rows = [
        [
            region.name,
            *(time_and_share(region.seconds[i], region.efficiency[i]) for i in sizes),
            times(region.speedup),
        ]
        for region in shown
    ]
    yield Grid([Column("Region", "text"), *sizes.values(), Column("Speed-up")], rows)


def _lines(study: Study, options: Options) -> Blocks:
    shown = options.first(study.lines, 8)
    if not shown:
        return
    names = common.short_paths(line.file for line in shown)
    sizes = _size_columns(study)
    yield Heading("Each line's time", left_out(len(shown), len(study.lines), "lines"))
    columns = [
        Column("Line", "path"),
        *sizes.values(),
        Column("Speed-up"),
        Column("Scales", "label"),
        common.SOURCE,
    ]
    rows: list[Sequence[Cell]] = [
        [
            f"{names[line.file]}:{line.line}",
            *(duration(line.seconds[i]) for i in sizes),
            times(line.speedup),
            "yes" if line.scales else Span("no", "warning"),
            (line.source or "").strip(),
        ]
        for line in shown
    ]
    yield Grid(columns, rows)


def _runs(study: Study) -> Blocks:
    yield Heading("Runs")
    columns = [Column("CPUs"), Column("Repeat"), Column("Job", "label"), Column("State", "label")]
    rows: list[Sequence[Cell]] = [
        [
            str(run.cpus),
            str(run.repeat),
            run.job_id or "",
            common.state(run.state),
            duration(run.elapsed_seconds),
        ]
        for run in study.runs
    ]
    yield Grid([*columns, Column("Time")], rows)
