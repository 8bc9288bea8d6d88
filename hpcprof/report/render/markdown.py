"""Lays a document out as GitHub-flavoured Markdown, to paste into a ticket."""

from __future__ import annotations

import re

from hpcprof.report.cells import Span
from hpcprof.report.document import Document, Paragraph, ReportOptions
from hpcprof.report.render.outline import Code, Heading, Part, Title, outline
from hpcprof.report.render.text import Screen
from hpcprof.report.tables import Cell, Column, Grid
from hpcprof.text import printable

# An underscore inside a word is not markup, and names are full of them.
_MARKUP = re.compile(r"[\\`*\[\]|~$#@]|(?<![^\W_])_|_(?![^\W_])|(?<=:)/(?=/)|(?<=www)\.")
_LIST_MARKER = re.compile(r"^(\d*)([-+.)=])(?=[-=\s]|$)")
# Entities, since some renderers let a tag through even after a backslash.
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})


def as_markdown(document: Document, options: ReportOptions) -> str:
    return "\n\n".join(filter(None, map(_part, outline(document, options)))) + "\n"


def _part(part: Part) -> str:
    if isinstance(part, Title):
        return "## " + " · ".join(_escape(_text(fact)) for fact in part.parts)
    if isinstance(part, Heading):
        aside = f" ({_escape(part.aside)})" if part.aside else ""
        return part.text and f"### {_escape(part.text)}{aside}"
    if isinstance(part, Paragraph):
        return part.text.strip() and _paragraph(part)
    if isinstance(part, Code):
        margin = "" if part.number is None else f"{part.number}  "
        return _fenced("".join(f"{margin}{_one_line(line)}\n" for line in part.lines))
    if isinstance(part, Grid):
        return _grid(part)
    return _fenced("".join(f"{line.plain}\n" for line in Screen().lay_out([part])))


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
    lines = [
        [_escape(column.heading) for column in grid.columns],
        ["--:" if column.kind == "number" else "---" for column in grid.columns],
        *(map(_cell, row, grid.columns) for row in grid.rows),
    ]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _cell(cell: Cell, column: Column) -> str:
    text = cell.text.strip(" ")
    # Renderers disagree on a backslash before a bar inside a code span.
    if column.kind in ("code", "source") and text and "\\|" not in _one_line(text):
        return _code(text).replace("|", "\\|")
    return _escape(text)


def _text(words: str | Span) -> str:
    return words.text if isinstance(words, Span) else words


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
    return lines and f"{ticks}\n{lines}{ticks}"
