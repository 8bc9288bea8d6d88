"""Lays blocks out as GitHub-flavoured Markdown, to paste into a ticket."""

from __future__ import annotations

import re
from collections.abc import Iterable

from hpcprof.report.blocks import (
    Bar,
    Block,
    Cell,
    Code,
    Column,
    Gap,
    Grid,
    Heading,
    Paragraph,
    Span,
    Title,
)
from hpcprof.report.terminal import render_text
from hpcprof.text import printable

# An underscore inside a word is not markup, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)=])(?=[-=\s]|$)")
# Entities, since some renderers let a tag through even after a backslash.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def render_markdown(blocks: Iterable[Block]) -> str:
    return "\n\n".join(filter(None, map(_block, blocks))) + "\n"


def _block(block: Block) -> str:
    if isinstance(block, Title):
        return "## " + " · ".join(_escape(_text(part)) for part in block.parts)
    if isinstance(block, Heading):
        return f"### {_escape(block.text)}" + (f" ({_escape(block.aside)})" if block.aside else "")
    if isinstance(block, Gap):
        return ""
    if isinstance(block, Paragraph):
        return _paragraph(block) if block.text else ""
    if isinstance(block, Code):
        margin = "" if block.number is None else f"{block.number}  "
        return _fenced("".join(f"{margin}{_one_line(line)}\n" for line in block.lines))
    if isinstance(block, Grid):
        return _grid(block)
    return _fenced(render_text([block]))


def _paragraph(paragraph: Paragraph) -> str:
    # Messages put commands between backticks.
    pieces = re.split(r"(?<!\S)`([^`]+)`(?!`)", paragraph.text.strip())
    text = "".join(_code(p) if i % 2 else _escape(p) for i, p in enumerate(pieces))
    text = _LIST_MARKER.sub(r"\1\\\2", text)
    if paragraph.tone == "strong":
        text = f"**{text}**"
    label = _text(paragraph.label)
    if label == "-":
        return f"- {text}"
    return f"**{_escape(label)}** {text}" if label else text


def _grid(grid: Grid) -> str:
    # Each bar stands beside its figure, which is enough here.
    rows = [["" if isinstance(cell, Bar) else _text(cell) for cell in row] for row in grid.rows]
    grid = Grid(grid.columns, rows).filled()
    if not grid.columns:
        return ""
    lines = [
        [_escape(column.heading) for column in grid.columns],
        ["--:" if column.kind == "number" else "---" for column in grid.columns],
        *(map(_cell, row, grid.columns) for row in grid.rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(cell: Cell, column: Column) -> str:
    text = _text(cell).strip(" ")
    # Renderers disagree on a backslash before a bar inside a code span.
    if column.kind in ("code", "path") and text and "\\|" not in _one_line(text):
        return _code(text).replace("|", "\\|")
    return _escape(text)


def _text(cell: Cell) -> str:
    return cell.text if isinstance(cell, Span) else str(cell)


def _one_line(text: str) -> str:
    return printable(text.expandtabs(4))


def _escape(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text)).translate(_ENTITIES)


def _ticks(text: str, least: int) -> str:
    """More backticks than any run of them in ``text``."""
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    ticks, space = _ticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{space}{_one_line(text)}{space}{ticks}"


def _fenced(lines: str) -> str:
    ticks = _ticks(lines, 3)
    return f"{ticks}\n{lines}{ticks}"
