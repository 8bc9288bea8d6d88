"""What a written report holds, in order. Text and Markdown each lay these parts out."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpcprof.report.cells import Span
from hpcprof.report.charts import Chart
from hpcprof.report.document import (
    Block,
    Card,
    CpuUse,
    Document,
    Figure,
    Figures,
    Paragraph,
    ReportOptions,
    Section,
)
from hpcprof.report.render.pictures import Drawing, chart_parts, cpu_parts, split_drawing
from hpcprof.report.tables import Cell, Column, Grid, Table


class Title(NamedTuple):
    parts: Sequence[str | Span]  # they wrap between and not within each other


class Heading(NamedTuple):
    """An empty one is an empty line."""

    text: str = ""
    aside: str = ""


class Code(NamedTuple):
    """Lines to paste, which stay whole; or with ``number``, a line of source, which wraps."""

    lines: Sequence[str]
    number: int | None = None


Part = Title | Heading | Paragraph | Code | Grid | Drawing

_FIGURE_COLUMNS = (Column("", "", kind="label", bar="fraction"), Column("", "", kind="text"))


def outline(document: Document, options: ReportOptions) -> Iterator[Part]:
    if options.table is not None:
        table = document.tables[options.table]
        section = next(s for s in document.sections if any(t is table for t in s.tables))
        parts = list(_section(section, document, options))
        yield from parts or [Paragraph(f"The {options.table} table is empty.")]
        return
    yield Title([f"{document.title} {document.name or ''}".strip(), *document.facts])
    yield Paragraph(document.verdict, tone="strong")
    if document.lead and not document.lead.finding.is_sizing:
        yield from _details(document.lead, _tag(document.lead))
    if document.split:
        yield split_drawing(document.split)
    if document.request.directives or document.request.explanation:
        yield Heading("Next request")
        yield Paragraph(document.request.explanation or "")
        yield Code(document.request.directives)
    for section in document.sections:
        if section.shown == "always" or (section.shown == "in full" and options.everything):
            yield from _section(section, document, options)
    if document.notes:
        yield Heading("Notes" if len(document.notes) > 1 else "")
    for note in document.notes:
        yield from _paragraph(Paragraph(note, "-" if len(document.notes) > 1 else "Note:"))


def _section(section: Section, document: Document, options: ReportOptions) -> Iterator[Part]:
    parts = [part for block in section.blocks for part in _block(block, options)]
    asides = [section.aside]
    for table in section.tables:
        if table.columns and (shown := len(_shown(table, options))) < len(table.items):
            more = document.how_to_see_more.format(table.name)
            asides.append(f"{shown:,} of {len(table.items):,}; {more}")
    if parts and not isinstance(parts[0], Heading):
        yield Heading(section.title, "; ".join(filter(None, asides)))
    yield from parts


def _shown(table: Table, options: ReportOptions) -> Sequence[object]:
    return table.in_order[: options.top] if options.top or options.in_full else table.usual_items


def _block(block: Block, options: ReportOptions) -> Iterator[Part]:
    if isinstance(block, Paragraph):
        yield from _paragraph(block)
    elif isinstance(block, Card):
        severity = block.finding.severity
        label = block.label or Span(severity.capitalize(), severity)
        message = f"{block.finding.message} {_tag(block)}"
        yield Paragraph(message, Span(f"{label.text}:", label.tone))
        yield from _details(block)
        yield Heading()
    elif isinstance(block, Figures):
        rows = [
            (Cell(each.label, bar=each.fraction), Cell(_in_words(each)))
            for each in block.items
            if options.in_full or not each.said_above
        ]
        yield from [Grid(_FIGURE_COLUMNS, rows, "")] if rows else ()
    elif isinstance(block, Table):
        grid = block.grid(_shown(block, options))
        yield from (grid, Paragraph(grid.note, tone="faint")) if grid.rows else ()
    elif isinstance(block, Chart) and (block.rows or options.in_full):
        aside, drawing = chart_parts(block)
        yield from (Heading(block.title, aside), drawing)
    elif isinstance(block, CpuUse) and len(block.cores) > (0 if options.in_full else 1):
        title, aside, drawing = cpu_parts(block, options.in_full)
        yield from (Heading(title, aside), drawing) if title else (drawing,)


def _in_words(figure: Figure) -> str:
    """A detail reads on from the value, unless it starts with a figure of its own."""
    return f"{figure.value}{';' * figure.detail[:1].isdigit()} {figure.detail}".strip()


def _paragraph(paragraph: Paragraph) -> Iterator[Part]:
    first, *commands = paragraph.text.split("\n")
    yield from (paragraph._replace(text=first), Code(commands))


def _tag(card: Card) -> str:
    return f"[{', '.join(filter(None, (card.finding.id, card.aside)))}]"


def _details(card: Card, tag: str = "") -> Iterator[Part]:
    finding = card.finding
    if finding.source and finding.line:
        yield Code([finding.source.strip()], finding.line)
    yield Paragraph(f"{finding.evidence} {tag}")
    yield Paragraph(finding.fix, Span("Fix:", "good"))
