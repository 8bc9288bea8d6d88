"""Source files, with each measured line's figures beside it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from markupsafe import Markup

from hpcprof.report.charts import Listings
from hpcprof.report.render.html.axes import Axis
from hpcprof.report.render.html.charts import Plot
from hpcprof.report.render.html.highlight import highlight, highlight_line, split_lines
from hpcprof.report.tables import Cell, Column

_MOST_ACTIVITY_GRAPHS = 120
_ACTIVITY_STEPS = 48
_SHORT_FILE = 120
_CONTEXT = 2


class Measured(NamedTuple):
    indexes: list[int]  # a lambda or a comprehension shares its line with the code around it
    source: str
    figures: Sequence[tuple[Column, Cell]]
    activity: Plot | None
    blamed: bool


class SourceRow(NamedTuple):
    number: int
    code: Markup
    measured: Measured | None
    skipped: int  # lines left out just above this one


def lay_out(listings: Listings) -> dict[str, list[SourceRow]]:
    """By file, the hottest first."""
    lines = listings.table.items[: listings.table.most]
    grid, activity = listings.table.grid(lines), listings.activity(_ACTIVITY_STEPS)
    by_file: dict[str, dict[int, Measured]] = defaultdict(dict)
    for index, (line, row) in enumerate(zip(lines, grid.rows, strict=True)):
        cells = list(zip(grid.columns, row, strict=True))[1:]
        measured = Measured(
            [],
            (line.source or "").strip(),
            [(column, cell) for column, cell in cells if column.kind == "number"],
            _graph(*activity[index])
            if index in activity and index < _MOST_ACTIVITY_GRAPHS
            else None,
            (line.file, line.line) in listings.blamed,
        )
        by_file[line.file].setdefault(line.line, measured).indexes.append(index)
    scripts = {line.file for line in lines if line.shell}
    return {
        file: _rows(listings.sources.get(file), each, file in scripts)
        for file, each in by_file.items()
    }


def _rows(text: str | None, measured: Mapping[int, Measured], shell: bool) -> list[SourceRow]:
    lines = split_lines(text) if text else []
    wanted = set(range(1, len(lines) + 1))
    if len(lines) > _SHORT_FILE:
        wanted &= {number + near for number in measured for near in range(-_CONTEXT, _CONTEXT + 1)}
    code = {
        n: highlight_line(each.source, shell) for n, each in measured.items() if n not in wanted
    }
    code |= highlight(lines, wanted, shell)
    numbers = sorted(code)
    return [
        SourceRow(number, code[number], measured.get(number), max(0, number - above - 1))
        for above, number in zip([0, *numbers], numbers, strict=False)
    ]


def _graph(running: np.ndarray, busy: np.ndarray) -> Plot:
    """When a line ran, split into the cores' busy and idle parts."""
    edges, graph = range(len(running) + 1), Plot(Axis(len(running), ()), Axis(1, ()))
    graph.steps(edges, running.round(2), "idle solid", bottom=busy.round(2))
    graph.steps(edges, busy.round(2), "busy solid")
    return graph
