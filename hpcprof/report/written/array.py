"""The report on a job array: one summary, however many tasks it has."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence

from hpcprof.analysis.array_model import ArraySummary, Spread
from hpcprof.cpulist import format_cpu_list
from hpcprof.report.blocks import Bar, Cell, Column, Grid, Heading, Paragraph, Span, Title
from hpcprof.report.cells import core_time, duration, number, percent, roughly, size, tenths
from hpcprof.report.options import Options
from hpcprof.report.written import common
from hpcprof.report.written.common import SOURCE, Blocks, Sections, left_out, short_paths
from hpcprof.text import plural
from hpcprof.units import UNKNOWN

_FEW_TASKS = 12
_MOST_RANGES = 12
_SPREAD_HEADINGS = ("Least", "10%", "Median", "90%", "Most", "Request")


def sections(array: ArraySummary, options: Options) -> Sections:
    parts: dict[str, Callable[[], Blocks]] = {
        "findings": lambda: _findings(array, options),
        "lines": lambda: _lines(array, options),
        "spread": lambda: _spread(array),
        "regions": lambda: common.regions(array.regions, options, "Regions, over all tasks"),
        "outliers": lambda: _outliers(array, options),
        "tasks": lambda: _tasks(array, options),
    }
    return Sections(lambda: _opening(array), parts, list(parts), array.notes)


def title(array: ArraySummary) -> Title:
    return Title(
        [
            f"Array {array.array_job_id} {array.name or ''}".strip(),
            Span(task_counts(array), "critical" if array.failed_task_ids else "strong"),
            *common.efficiency_and_idle(array.efficiency, array.idle_core_seconds),
        ]
    )


def task_counts(array: ArraySummary) -> str:
    counts = [f"{count:,} {state}" for state, count in array.states.items()]
    if array.missing_tasks:
        counts.append(f"{array.missing_tasks:,} with no record")
    return f"{plural(len(array.tasks) + (array.missing_tasks or 0), 'task')}: {', '.join(counts)}"


def _opening(array: ArraySummary) -> Blocks:
    yield title(array)
    yield Paragraph(array.verdict, "strong")
    if array.failed_task_ids:
        yield Paragraph(_ranges(array.failed_task_ids), label=Span("Did not complete:", "critical"))
    if array.missing_task_ids:
        yield Paragraph(_ranges(array.missing_task_ids), label="No record:")
    yield from common.next_request(array.recommendation)


def _ranges(task_ids: Sequence[int]) -> str:
    """As --array takes them, so that the tasks can be submitted again."""
    ranges = format_cpu_list(task_ids).split(",")
    if len(ranges) <= _MOST_RANGES:
        return ",".join(ranges)
    return f"{','.join(ranges[:_MOST_RANGES])} and more; --format json lists all {len(task_ids):,}"


def _findings(array: ArraySummary, options: Options) -> Blocks:
    shown = options.first(array.findings, 4)
    if shown:
        yield Heading("Findings", left_out(len(shown), len(array.findings), "findings"))
    for found in shown:
        where = f", in {found.tasks:,} of {plural(len(array.tasks), 'task')}"
        example = f", such as {found.job_id}" if found.job_id else ""
        yield from common.finding_in_full(found.finding, aside=where + example)


def _lines(array: ArraySummary, options: Options) -> Blocks:
    ranked = sorted(array.lines, key=lambda line: -(line.idle_core_seconds or 0.0))
    shown = options.first(ranked, 3)
    if not shown:
        return
    names = short_paths(line.file for line in shown)
    yield Heading("Idlest lines, over all tasks", left_out(len(shown), len(ranked), "lines"))
    columns = [Column("Line", "path"), Column("Idle"), Column("Cores")]
    columns += [Column("Time", optional=True), Column("Hits", optional=True), SOURCE]
    rows: list[Sequence[Cell]] = [
        [
            f"{names[line.file]}:{line.line}",
            core_time(line.idle_core_seconds),
            roughly(tenths(line.own_cores_busy), line.is_rough),
            roughly(duration(line.seconds), line.has_rough_time),
            number(line.hits),
            (line.source or "").strip(),
        ]
        for line in shown
    ]
    yield Grid(columns, rows)


def _spread(array: ArraySummary) -> Blocks:
    def row(name: str, spread: Spread | None, show: Callable[[float], str]) -> list[Cell]:
        if spread is None:
            return [name, *[UNKNOWN] * 5]
        values = (spread.minimum, spread.p10, spread.median, spread.p90, spread.maximum)
        return [name, *map(show, values)]

    yield Heading("Spread over the tasks")
    yield Grid(
        [Column(kind="label"), *(Column(name, optional="%" in name) for name in _SPREAD_HEADINGS)],
        [
            [*row("Time", array.elapsed_spread, duration), duration(array.time_limit_seconds)],
            [*row("CPU efficiency", array.efficiency_spread, percent), ""],
            [*row("Peak memory", array.memory_spread, size), size(array.requested_memory_bytes)],
        ],
    )
    if len(array.tasks) > _FEW_TASKS:
        yield from _histogram(array)


def _outliers(array: ArraySummary, options: Options) -> Blocks:
    shown = options.first(array.outliers, 5)
    if shown:
        yield Heading("Outliers", left_out(len(shown), len(array.outliers), "outliers"))
    yield from (Paragraph(outlier.message, label="-") for outlier in shown)


def _tasks(array: ArraySummary, options: Options) -> Blocks:
    shown = options.first(array.tasks, _FEW_TASKS if len(array.tasks) <= _FEW_TASKS else 5)
    aside = left_out(len(shown), len(array.tasks), "tasks")
    if aside:
        shown = sorted(array.tasks, key=lambda task: -(task.idle_core_seconds or 0))[: len(shown)]
    yield Heading("Tasks with the most idle time" if aside else "Tasks", aside)
    columns = [Column("Job", "label"), Column("State", "label")]
    columns += map(Column, ("Time", "Efficiency", "Memory"))
    columns += [Column("Idle", optional=True), Column("Finding", "label", optional=True)]
    rows: list[Sequence[Cell]] = [
        [
            task.job_id or "",
            common.state(task.state),
            duration(task.elapsed_seconds),
            percent(task.cpu_efficiency),
            size(task.peak_memory_bytes),
            core_time(task.idle_core_seconds),
            task.finding or "",
        ]
        for task in shown
    ]
    yield Grid(columns, rows)
    if shown:
        yield Paragraph(f"`hpcprof report {shown[0].job_id}` shows one task.", "faint")


def _histogram(array: ArraySummary) -> Blocks:
    known = [task.cpu_efficiency for task in array.tasks if task.cpu_efficiency is not None]
    bins = Counter(min(int(efficiency * 10), 9) for efficiency in known)
    if len(bins) < 2:
        return
    yield Heading("Tasks by CPU efficiency")
    rows: list[Sequence[Cell]] = [
        [f"{tenth * 10} to {tenth * 10 + 10}%", Bar(count / len(known)), f"{count:,}"]
        for tenth, count in sorted(bins.items())
    ]
    yield Grid([Column(), Column(), Column()], rows)
