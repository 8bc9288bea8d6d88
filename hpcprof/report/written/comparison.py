"""The report on what changed between two runs."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from hpcprof.analysis.comparison import Change, Comparison, LineChange
from hpcprof.report.blocks import Cell, Column, Grid, Heading, Paragraph, Span, Title, Tone
from hpcprof.report.cells import (
    core_hours,
    core_time,
    duration,
    growth,
    number,
    percent,
    points,
    signed_duration,
    size,
    time_and_share,
)
from hpcprof.report.options import Options
from hpcprof.report.written import common
from hpcprof.report.written.common import Blocks, Sections, left_out
from hpcprof.units import UNKNOWN

_Show = Callable[[float | None], str]


def sections(comparison: Comparison, options: Options) -> Sections:
    parts: dict[str, Callable[[], Blocks]] = {
        "changes": lambda: _totals(comparison),
        "regions": lambda: _regions(comparison, options),
        "lines": lambda: _lines(comparison, options),
        "findings": lambda: _findings(comparison),
    }
    return Sections(lambda: _opening(comparison), parts, list(parts), comparison.notes)


def _opening(comparison: Comparison) -> Blocks:
    runs = {"Before:": comparison.before, "After:": comparison.after}
    yield Title([f"{when} {run.label} {run.name or ''}".strip() for when, run in runs.items()])
    yield Paragraph(comparison.verdict, "strong")


def _totals(comparison: Comparison) -> Blocks:
    before, after = comparison.before, comparison.after
    measures: list[tuple[str, Change, _Show]] = [
        ("Time", comparison.elapsed_seconds, duration),
        ("CPU efficiency", comparison.cpu_efficiency, percent),
        ("CPU time", comparison.cpu_seconds, duration),
        ("Core-hours", comparison.core_hours, core_hours),
        ("Idle", comparison.idle_core_seconds, core_time),
        ("Peak memory", comparison.peak_memory_bytes, size),
    ]
    rows: list[Sequence[Cell]] = [
        ["State", common.state(before.state), common.state(after.state), "", ""],
        ["CPUs", number(before.cpus), number(after.cpus), "", ""],
    ]
    rows = rows if before.state or after.state else []
    for name, change, show in measures:
        if change.before is not None or change.after is not None:
            figures = [show(change.before) or UNKNOWN, show(change.after) or UNKNOWN]
            judgement = {True: "better", False: "worse", None: ""}[change.better]
            rows.append([name, *figures, _relative(change, show), Span(judgement, _tone(change))])
    if rows:
        yield Heading("Totals")
        columns = map(Column, ("Before", "After", "Change"))
        yield Grid([Column(kind="label"), *columns, Column(kind="label")], rows)


def _relative(change: Change, show: _Show) -> str:
    if show is percent and change.difference is not None:
        return points(change.difference)
    return growth(change.ratio)


def _tone(change: Change) -> Tone:
    return "plain" if change.better is None else "good" if change.better else "critical"


def _regions(comparison: Comparison, options: Options) -> Blocks:
    shown = options.first(comparison.regions, common.MOST_REGIONS)
    if not shown:
        return
    aside = left_out(len(shown), len(comparison.regions), "regions")
    yield Heading("Each region's time and CPU efficiency", aside)
    rows: list[Sequence[Cell]] = [
        [
            region.name,
            time_and_share(region.seconds.before, region.efficiency.before) or "-",
            time_and_share(region.seconds.after, region.efficiency.after) or "-",
            Span(growth(region.seconds.ratio), _tone(region.seconds)),
        ]
        for region in shown
    ]
    yield Grid([Column("Region", "text"), *map(Column, ("Before", "After", "Change"))], rows)


def _lines(comparison: Comparison, options: Options) -> Blocks:
    shown = options.first(comparison.lines, 7)
    if not shown:
        return
    names = common.short_paths(line.file for line in shown)
    yield Heading("Lines that changed most", left_out(len(shown), len(comparison.lines), "lines"))
    columns = [
        Column("Line", "path"),
        *map(Column, ("Before", "After")),
        Column("Change", optional=True),
        Column("Cores", optional=True),
        Column("Edit", "label"),
        common.SOURCE,
    ]
    yield Grid(columns, [_line(line, names[line.file]) for line in shown])


def _line(line: LineChange, file: str) -> Sequence[Cell]:
    seconds, busy = line.seconds, line.cores_busy
    both_known = busy.before is not None and busy.after is not None
    edit = f"was {line.before_line}" if line.status == "moved" else line.status
    return [
        f"{file}:{line.after_line or line.before_line}",
        duration(seconds.before) or "-",
        Span(duration(seconds.after) or "-", _tone(seconds)),
        signed_duration(seconds.difference),
        f"{busy.before:.1f} to {busy.after:.1f}" if both_known else "",
        "" if edit == "same" else edit,
        (line.source or "").strip(),
    ]


def _findings(comparison: Comparison) -> Blocks:
    if comparison.resolved_findings:
        yield Heading("Resolved")
    for finding in comparison.resolved_findings:
        yield Paragraph(f"{finding.message} [{finding.id}]", label="-")
    yield from common.findings("New findings", comparison.new_findings)
    yield from common.findings("Still there", comparison.remaining_findings)
