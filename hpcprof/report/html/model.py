"""The written report on models, as a page."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from hpcprof.report import blocks
from hpcprof.report.html import tables
from hpcprof.report.html.page import render_page
from hpcprof.report.model.text import Number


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
        if each.heading  # a bar has none, and joins the figure before it
    ]
    return tables.Table(title, columns, list(map(_row, grid.rows)))


def _row(row: Sequence[blocks.Cell]) -> list[tables.Cell]:
    cells: list[tables.Cell] = []
    for cell in row:
        if isinstance(cell, blocks.Bar):
            cells[-1] = replace(cells[-1], bar=tables.bar_length(cell.fraction, 1))
        elif isinstance(cell, str):
            cells.append(tables.Cell(cell, None if cell else 0))
        else:
            cells.append(tables.Cell(cell.text, cell.value if isinstance(cell, Number) else None))
    return cells
