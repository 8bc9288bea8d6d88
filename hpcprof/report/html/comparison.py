"""The page for two runs side by side."""

from __future__ import annotations

import textwrap
from collections.abc import Callable
from dataclasses import dataclass

from hpcprof.analysis.comparison import Change, Comparison, LineChange
from hpcprof.report.cells import growth, points, signed_duration, tenths
from hpcprof.report.html.page import render_page
from hpcprof.report.html.regions import region_change_table
from hpcprof.report.html.source import place
from hpcprof.report.html.tables import TIMES, BarChart, BarRow, Column, Table, table
from hpcprof.units import (
    format_bytes,
    format_core_hours,
    format_core_time,
    format_duration,
    format_percent,
)

_BARS = 6


@dataclass(frozen=True)
class Measure:
    label: str
    change: Change
    format: Callable[[float | None], str]

    @property
    def full(self) -> float:
        """What fills a bar."""
        most = max(self.change.before or 0, self.change.after or 0)
        return 1 if self.format is format_percent else most

    @property
    def amount(self) -> str:
        if self.format is format_percent and self.change.difference is not None:
            return points(self.change.difference)
        return growth(self.change.ratio, TIMES)


def render_comparison(comparison: Comparison) -> str:
    measures = (
        Measure("Time", comparison.elapsed_seconds, format_duration),
        Measure("CPU efficiency", comparison.cpu_efficiency, format_percent),
        Measure("Cost", comparison.core_hours, format_core_hours),
        Measure("Idle", comparison.idle_core_seconds, format_core_time),
        Measure("CPU time", comparison.cpu_seconds, format_duration),
        Measure("Peak memory", comparison.peak_memory_bytes, format_bytes),
    )
    groups = {
        "New": comparison.new_findings,
        "Still there": comparison.remaining_findings,
        "Resolved": comparison.resolved_findings,
    }
    return render_page(
        "comparison.html",
        comparison=comparison,
        measures=[m for m in measures if (m.change.before, m.change.after) != (None, None)],
        regions=region_change_table(comparison.regions),
        line_chart=_line_chart(comparison),
        lines=_lines(comparison),
        finding_groups={name: findings for name, findings in groups.items() if findings},
    )


def _place(line: LineChange) -> str:
    return place(line.file, line.after_line or line.before_line)


def _status(line: LineChange) -> str:
    if line.status == "moved":
        return f"moved from {line.before_line}"
    if line.status == "edited" and line.before_source:
        return f"was: {line.before_source.strip()}"
    return "" if line.status == "same" else line.status


def _line_chart(comparison: Comparison) -> BarChart:
    def bar(seconds: float | None) -> tuple[float | None, str]:
        return seconds, "not seen" if seconds is None else format_duration(seconds)

    rows = [
        BarRow(
            _place(line),
            [bar(line.seconds.before), bar(line.seconds.after)],
            textwrap.shorten(line.source or "", 80, placeholder=" …"),
        )
        for line in comparison.lines[:_BARS]
    ]
    return BarChart("The largest changes in time", {"Before": "wall", "After": "busy"}, rows)


def _lines(comparison: Comparison) -> Table:
    columns = (
        Column("Line", _place, kind="text"),
        Column("Source", lambda line: line.source and line.source.strip(), kind="code"),
        Column("Edit", _status, kind="text"),
        Column("Before", "seconds.before", format_duration),
        Column("After", "seconds.after", format_duration),
        Column("Change", "seconds.difference", signed_duration),
        Column("Cores before", "cores_busy.before", tenths),
        Column("Cores after", "cores_busy.after", tenths),
    )
    return table("Lines", comparison.lines, columns, most=500)
