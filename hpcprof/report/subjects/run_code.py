"""Where in the code a run's time went: its lines and its functions."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np

from hpcprof.analysis.call_tree import call_tree
from hpcprof.analysis.code_model import Function, Line
from hpcprof.analysis.lines_over_time import activity
from hpcprof.analysis.model import Summary
from hpcprof.record.profilers import profiler_named
from hpcprof.report.cells import Places, core_time_unit, function_name, number, ratio, tenths
from hpcprof.report.charts import BarRow, Bars, CallTree, Listings, Picture
from hpcprof.report.document import Block, OnPage, Section
from hpcprof.report.subjects.common import LINE_FIELDS, SOURCE
from hpcprof.report.tables import Column, Table
from hpcprof.units import MIB, format_bytes, format_core_time, format_duration, format_percent

MOST_LINES = 600  # on a page
LEAST_MEMORY_BYTES = 4 * MIB  # less is only the interpreter's own coming and going
_SHORT_SECONDS = 60
# Below this share of the job's idle time or of the top row's time, a row only lengthens its table.
_NEGLIGIBLE = 0.02
_NEGLIGIBLE_BESIDE_TRACED = 0.15
_BARS = 8


def is_short(summary: Summary) -> bool:
    """A trial run, whose usual report keeps to one screen."""
    return bool(summary.nodes) and (summary.run.job.elapsed_seconds or 0) < _SHORT_SECONDS


def line_indexes(summary: Summary) -> dict[tuple[str | None, int | None], int]:
    """Of the lines that a page lists, by file and number."""
    listed = reversed(list(enumerate(summary.code.lines[:MOST_LINES])))
    return {(line.file, line.line): index for index, line in listed}


def lines(summary: Summary, most_usual: int | None = None) -> Section:
    code, elapsed = summary.code, summary.run.job.elapsed_seconds
    places, files = Places(line.file for line in code.lines), {line.file for line in code.lines}
    # One unit for the whole column, so that its rows compare and add up at a glance.
    unit, scale = core_time_unit(summary.cpu.idle_core_seconds or 0)
    traced, only_file = code.traced, min(files) if len(files) == 1 else None
    columns = (
        # A name that all the rows share goes in the heading, which leaves room for the source.
        Column("Line", "line")
        if only_file
        else Column("Line", lambda line: places.of(line.file, line.line), kind="text"),
        Column("Hits", "hits", number),
        Column("Time", "counted_seconds", format_duration, rough="has_rough_time"),
        Column("Per hit", "seconds_per_hit", format_duration),
        Column("% Func", "share", "{:.1%}".format)
        if traced
        else Column(
            "Of job",
            lambda line: ratio(line.wall_seconds, elapsed),
            format_percent,
            rough="is_rough",
        ),
        Column("In all", _untraced_too, format_duration, rough="is_rough"),
        Column("Cores", "cores_busy", tenths, optional=traced, rough="is_rough"),
        Column(
            "Idle",
            "idle_core_seconds",
            lambda idle: tenths(idle / scale),
            bar="idle",
            rough="is_rough",
        ),
        Column("Memory", "memory_growth_bytes", if_notable, optional=True),
        Column("Function", _function, kind="text", optional=True),
        SOURCE,
    )
    blamed = {(each.file, each.line) for each in summary.findings if each.severity != "info"}
    ranked, usual = _ranked_lines(summary, blamed)
    indexes = {id(line): index for index, line in enumerate(code.lines)}
    table = Table(
        "lines",
        code.lines,
        columns,
        LINE_FIELDS,
        usual[:most_usual],
        ranked,
        note=lambda shown: " ".join(_line_notes(summary, shown, unit)),
        most=MOST_LINES,
        line_index=lambda line: indexes[id(line)],
    )

    def listings() -> Iterator[Picture]:
        def over(steps: int) -> dict[int, np.ndarray]:
            return activity(summary, np.linspace(0, elapsed or 1, steps + 1))

        yield Listings(table, summary.run.sources, blamed, over, scale)

    title = f"Lines of {places.of(only_file)}" if only_file else "Lines"
    blocks: list[Block] = [table, OnPage(listings)] if code.lines else [table]
    # The table of commands gives a script's lines too.
    repeats = is_short(summary) and summary.commands and all(line.shell for line in usual)
    return Section(title, blocks, shown="in full" if repeats else "always")


def _function(line: Line) -> str | None:
    return None if line.shell and line.function.startswith("<") else line.function


def if_notable(size: int) -> str:
    return format_bytes(size) if size >= LEAST_MEMORY_BYTES else ""


def _untraced_too(line: Line) -> float | None:
    return None if line.counted_seconds == line.seconds else line.seconds


def _ranked_lines(
    summary: Summary, blamed: set[tuple[str | None, int | None]]
) -> tuple[list[Line], list[Line]]:
    """All of them, and those for the usual report: first what left cores idle, then the slowest."""
    code, cpu = summary.code, summary.cpu
    # A line that only calls others is as long as they are, but is not what to work on.
    slowest = sorted(code.lines[:MOST_LINES], key=lambda line: -line.own_seconds)
    wasteful = (cpu.efficiency or 0) < (0.9 if summary.findings else 0.8)
    least = _NEGLIGIBLE * (cpu.idle_core_seconds or 0)
    idle = [line for line in slowest if wasteful and (line.idle_core_seconds or 0) > least]
    idle.sort(key=lambda line: -(line.idle_core_seconds or 0))
    first = [*(line for line in slowest if (line.file, line.line) in blamed), *idle[:5]]
    ranked = list({id(line): line for line in (*first, *slowest, *code.lines)}.values())
    if not summary.nodes:  # a bare profile has nothing else to show
        return ranked, ranked[:30]
    share = _NEGLIGIBLE_BESIDE_TRACED if code.traced else _NEGLIGIBLE
    least = share * max((line.own_seconds for line in slowest), default=0)
    # A traced line stays however small, since the user asked for it.
    large = [line for line in ranked if line.hits or line.own_seconds >= least or line in first]
    return ranked, large[: 15 if code.traced else 4 if is_short(summary) else 8]


def _line_notes(summary: Summary, shown: Sequence[Line], unit: str) -> Iterator[str]:
    code, total = summary.code, summary.cpu.idle_core_seconds
    has_scripts = any(line.shell for line in code.lines)
    if any(not line.shell for line in shown):
        yield "Time includes callees, in all threads."
    else:
        yield "Time is how long a line's commands ran."
    if code.traced:
        yield "% Func is the line's share of its function."
    if any(map(_untraced_too, shown)):
        yield "In all adds the time for which it was not traced."
    if total and any(line.idle_core_seconds is not None for line in shown):
        yield f"Idle is in {unit}."
        others = sum(line.idle_core_seconds or 0 for line in set(code.lines) - set(shown))
        outside = "on no line" if has_scripts else "outside Python"
        rest = {"on other lines": others, outside: code.idle_outside_python_seconds or 0}
        parts = [
            f"{format_core_time(idle)} {where}"
            for where, idle in rest.items()
            if idle >= _NEGLIGIBLE * 2.5 * total
        ]
        if parts:
            yield f"Also idle: {' and '.join(parts)}."
    if code.cpu_coverage is not None and code.cpu_coverage < 0.98 and not has_scripts:
        yield f"Line data covers {format_percent(code.cpu_coverage)} of the CPU time."


def functions(summary: Summary, sort: str | None) -> Section:
    code, run = summary.code, summary.run
    field = "seconds" if sort == "cumulative" else "self_seconds"
    ranked = sorted(code.functions, key=lambda function: -getattr(function, field))
    places = Places(function.file for function in ranked)
    columns = (
        Column("Function", "function", function_name, "code"),
        Column("Own", "self_seconds", format_duration, bar="time"),
        Column("Cumulative", "seconds", format_duration, bar="time"),
        Column("CPU", "cpu_seconds", format_duration),
        Column("Calls", "calls", number),
        Column("Where", lambda function: places.of(function.file, function.line), kind="text"),
    )
    # Beside a table of lines, a few rows do.
    is_main = bool(sort) or not code.lines or profiler_named(run.profiler).profiles_functions
    large = [
        each for each in ranked[:3] if each.self_seconds >= _NEGLIGIBLE * ranked[0].self_seconds
    ]
    table = Table(
        "functions",
        ranked,
        columns,
        "file function calls self_seconds seconds cpu_seconds line",
        30 if not summary.nodes else 12 if is_main else large,
        note=f"The profiler's own file is `{run.profiler_file}`." if run.profiler_file else "",
        most=400,
    )
    pictures = OnPage(lambda: (_longest(ranked, places), CallTree(call_tree(code.stacks))))
    adds_little = not is_main and (len(ranked) < 2 or is_short(summary))
    aside = f"by {sort or 'own'} time"
    return Section("Functions", [pictures, table], aside, "in full" if adds_little else "always")


def _longest(functions: Sequence[Function], places: Places) -> Bars:
    # Under a function profiler, those without a CPU time are mostly the machinery of imports.
    timed = [function for function in functions if function.cpu_seconds is not None]
    longest = sorted(timed or functions, key=lambda function: -function.seconds)[:_BARS]
    rows = [
        BarRow(
            function_name(each.function),
            places.of(each.file, each.line),
            [(value, format_duration(value)) for value in (each.seconds, second)],
        )
        for each in longest
        if each.seconds >= _NEGLIGIBLE / 2 * longest[0].seconds
        for second in [each.cpu_seconds if timed else each.self_seconds]
    ]
    colours = {"Wall time": "wall", "CPU time" if timed else "Own time": "busy"}
    return Bars("Longest functions, with what they call", colours, rows)
