"""The written report on models, as a page."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.report import blocks
from hpcprof.report.html import tables
from hpcprof.report.html.page import render_page


def model_page(reports: Sequence[Sequence[blocks.Block]]) -> str:
    """``reports`` has the blocks of each model."""
    models = []
    for report in reports:
        heading = ""
        parts: list[tuple[str, object]] = []
        for block in report:
            heading = block.text if isinstance(block, blocks.Heading) else heading
            content = _table(heading, block.filled()) if isinstance(block, blocks.Grid) else block
            parts.append((type(block).__name__, content))
        models.append(parts)
    return render_page("model.html", models=models)


def _table(title: str, grid: blocks.Grid) -> tables.Table:
    columns = [
        tables.Column(
            each.heading, "", kind="number" if each.kind == "number" else "text", bar="time"
        )
        for each in grid.columns
    ]
    rows = [[_cell(cell) for cell in row] for row in grid.rows]
    return tables.Table(title, columns, rows, sortable=False)


def _cell(cell: blocks.Cell) -> tables.Cell:
    if isinstance(cell, blocks.Bar):
        return tables.Cell("", bar=tables.bar_length(cell.fraction, 1))
    return tables.Cell(cell if isinstance(cell, str) else cell.text)
