"""The job's source, with its figures beside each line."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
from markupsafe import Markup

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Summary
from hpcprof.report.cells import ROUGH_NOTE, core_time_unit
from hpcprof.report.function_names import NO_FILE
from hpcprof.report.html.charts import Axis, Chart
from hpcprof.report.html.highlight import highlight, highlight_line, split_lines
from hpcprof.units import format_core_time, format_percent

MOST_LINES = 600
_MOST_ACTIVITY_GRAPHS = 120
_ACTIVITY_BINS = 48
_SHORT_FILE = 120
_CONTEXT = 2


@dataclass(frozen=True)
class MeasuredLine:
    index: int  # into CodeSummary.lines, as the windows count
    line: Line
    code: Markup
    activity: Chart | None
    blamed: bool  # by a warning

    @property
    def place(self) -> str:
        return place(self.line.file, self.line.line)


@dataclass(frozen=True)
class SourceRow:
    number: int
    code: Markup
    measured: MeasuredLine | None
    skipped: int  # lines left out just above this one


@dataclass(frozen=True)
class Listing:
    file: str
    rows: Sequence[SourceRow]
    has_source: bool


@dataclass(frozen=True)
class Source:
    caption: str
    lines: Sequence[MeasuredLine]  # the blamed, then by their own time
    listings: Sequence[Listing]
    anchors: Mapping[tuple[str, int], str]  # file and line -> the id of its row in a listing
    idle_unit: tuple[str, int]  # its name and its size in core-seconds

    def most(self, figure: str) -> float | None:
        """The highest value of one of Line's fields, or None where no line has it."""
        values = (getattr(measured.line, figure) for measured in self.lines)
        return max((value for value in values if value is not None), default=None)


def place(file: str, line: int | None) -> str:
    return "" if file == NO_FILE else PurePosixPath(file).name + (f":{line}" if line else "")


def annotate(summary: Summary) -> Source:
    lines = summary.code.lines[:MOST_LINES]
    graphs = _activity_graphs(summary)
    by_file: dict[str, dict[int, MeasuredLine]] = defaultdict(dict)
    blamed = {(each.file, each.line) for each in summary.findings if each.severity != "info"}
    measured = []
    for index, line in enumerate(lines):
        code = highlight_line((line.source or "").strip())
        measured.append(
            MeasuredLine(index, line, code, graphs.get(index), (line.file, line.line) in blamed)
        )
        by_file[line.file].setdefault(line.line, measured[-1])
    listings = [_listing(file, summary.run.sources.get(file), by_file[file]) for file in by_file]
    anchors = {
        (file, number): f"line-{each.index}"
        for file in by_file
        for number, each in by_file[file].items()
    }
    measured.sort(key=lambda each: (not each.blamed, -_own_seconds(each.line)))
    idle_unit = core_time_unit(summary.cpu.idle_core_seconds or 0)
    return Source(_caption(summary), measured, listings, anchors, idle_unit)


def _own_seconds(line: Line) -> float:
    """A line that only calls others is as long as they are, but is not what to work on."""
    return line.seconds if line.own_wall_seconds is None else line.own_wall_seconds


def _caption(summary: Summary) -> str:
    code, idle = summary.code, summary.cpu.idle_core_seconds
    said = ["Time includes what a line calls, and is summed over threads and processes."]
    if any(line.idle_core_seconds is not None for line in code.lines):
        said.append(
            "Cores busy is the whole job's while the main thread was on the line. "
            "Idle is charged once, to the innermost line of your own code."
        )
    if idle and (code.idle_outside_python_seconds or 0) > 0.01 * idle:
        said.append(
            f"A further {format_core_time(code.idle_outside_python_seconds)} fell on no line."
        )
    if any(line.is_rough for line in code.lines[:MOST_LINES]):
        said.append(ROUGH_NOTE)
    if code.cpu_coverage is not None:
        said.append(f"Line data covers {format_percent(code.cpu_coverage)} of the job's CPU time.")
    if len(code.lines) > MOST_LINES:
        said.append(f"These are the hottest {MOST_LINES} of {len(code.lines):,} lines.")
    return " ".join(said)


def _listing(file: str, text: str | None, measured: Mapping[int, MeasuredLine]) -> Listing:
    lines = split_lines(text) if text else []
    wanted = set(range(1, len(lines) + 1))
    if len(lines) > _SHORT_FILE:
        wanted &= {number + near for number in measured for near in range(-_CONTEXT, _CONTEXT + 1)}
    code = {number: each.code for number, each in measured.items()} | highlight(lines, wanted)
    numbers = sorted(code)
    rows = [
        SourceRow(number, code[number], measured.get(number), max(0, number - above - 1))
        for above, number in zip([0, *numbers], numbers, strict=False)
    ]
    return Listing(file, rows, has_source=any(code.values()))


def _activity_graphs(summary: Summary) -> dict[int, Chart]:
    """For each line, when it ran, split into the cores' busy and idle parts."""
    windows, cpus = summary.code.windows, summary.cpu.observed
    if not windows or not cpus:
        return {}
    end = max(windows[-1].end_seconds, summary.run.job.elapsed_seconds or 0)
    edges = np.linspace(0, end, _ACTIVITY_BINS + 1)
    shares = np.zeros((_MOST_ACTIVITY_GRAPHS, 2, _ACTIVITY_BINS))
    for window in windows:
        overlap = np.diff(np.clip(edges, window.start_seconds, window.end_seconds))
        if overlap.any():
            spread = overlap / overlap.sum() / np.diff(edges)
            for part in window.lines:
                if part.index < _MOST_ACTIVITY_GRAPHS:
                    shares[part.index] += np.outer((part.seconds, part.cpu_seconds / cpus), spread)
    graphs = {}
    for index, (running, busy) in enumerate(np.round(shares, 2)):
        if running.any():
            graph = graphs[index] = Chart("", "", Axis(end, ()), Axis(1, ()))
            graph.steps(edges, running, "idle solid", bottom=np.minimum(busy, running))
            graph.steps(edges, np.minimum(busy, running), "busy solid")
    return graphs
