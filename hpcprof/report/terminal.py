"""Lays blocks out for a terminal, a pipe or a text file."""

from __future__ import annotations

import locale
import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import IO

from rich.cells import cell_len, chop_cells, set_cell_size
from rich.console import Console
from rich.segment import Segment, Segments
from rich.style import Style

from hpcprof.report import pictures
from hpcprof.report.blocks import (
    Bar,
    Block,
    Cell,
    Code,
    Column,
    Gap,
    Grid,
    Heading,
    Meters,
    Paragraph,
    Span,
    Strips,
    Title,
    Tone,
)
from hpcprof.report.pictures import Glyphs, Row
from hpcprof.text import printable

_STYLES: dict[Tone, Style | None] = {
    "plain": None,
    "faint": Style(dim=True),
    "strong": Style(bold=True),
    "good": Style(bold=True, color="green"),
    "warning": Style(bold=True, color="yellow"),
    "critical": Style(bold=True, color="red"),
    "accent": Style(color="cyan"),
}
_INDENT = Span("  ")
_GAP = "  "
_PROSE_WIDTH = 100  # longer lines are hard to read
_BAR_WIDTH = 10
_MOST_WRAPS = 2
# Optional columns go before one of these kinds is cut to less.
_WIDTH_WANTED = {"text": 24, "code": 40, "path": 18}


def render_text(blocks: Iterable[Block], stream: IO[str] | None = None) -> str:
    """Text that suits ``stream``, or with none, a UTF-8 file. It is returned, not written."""
    screen = Screen.of(stream) if stream else Screen()
    rows = list(screen.lay_out(blocks))
    if not screen.colour:
        return "".join("".join(span.text for span in row) + "\n" for row in rows)
    console = Console(file=stream)
    with console.capture() as capture:
        console.print(styled(rows), crop=False)
    return capture.get()


def styled(rows: Iterable[Row], *, colour: bool = True) -> Segments:
    spans = (span for row in rows for span in (*row, Span("\n")))
    return Segments(Segment(span.text, _STYLES[span.tone] if colour else None) for span in spans)


@dataclass(frozen=True)
class Screen:
    width: int = 80
    glyphs: Glyphs = pictures.UNICODE
    colour: bool = False

    @classmethod
    def of(cls, stream: IO[str]) -> Screen:
        width = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
        if os.environ.get("COLUMNS", "").isdecimal():
            width = int(os.environ["COLUMNS"])
        # Python writes UTF-8 under LC_ALL=C too, so the stream alone does not tell.
        encodings = (getattr(stream, "encoding", None) or "utf", locale.nl_langinfo(locale.CODESET))
        unicode = all(name.lower().startswith("utf") for name in encodings)
        return cls(
            width=max(width or cls.width, 40),
            glyphs=pictures.UNICODE if unicode else pictures.ASCII,
            colour=stream.isatty() and not os.environ.get("NO_COLOR"),
        )

    def lay_out(self, blocks: Iterable[Block]) -> Iterator[Row]:
        """A row a line, with no trailing spaces, and empty lines only singly, between others."""
        started = gap = False
        for block in blocks:
            for row in map(_trimmed, self._block(block)):
                if row:
                    yield from [[], row] if gap else [row]
                    started = True
                gap = started and not row

    def _block(self, block: Block) -> Iterator[Row]:
        if isinstance(block, Title):
            yield from self._flow([_span(part, "strong") for part in block.parts])
            yield []
        elif isinstance(block, Heading):
            yield []
            yield from self._flow([Span(block.text, "strong"), Span(block.aside, "faint")])
        elif isinstance(block, Gap):
            yield []
        elif isinstance(block, Paragraph):
            yield from self._paragraph(block)
        elif isinstance(block, Code):
            yield from self._code(block)
        elif isinstance(block, Grid):
            yield from self._grid(block.filled())
        else:
            if isinstance(block, Meters):
                block = Meters([(self._label(label), value) for label, value in block.items])
            elif isinstance(block, Strips):
                block = Strips([(self._label(label), values) for label, values in block.rows])
            for row in pictures.draw(block, min(self.width, 120) - 2, self.glyphs):
                yield [_INDENT, *row]

    def safe(self, text: str) -> str:
        text = printable(text.expandtabs(4))
        if self.glyphs is pictures.ASCII:
            return text.encode("ascii", "backslashreplace").decode()
        return text

    def _cut(self, text: str, width: int, *, keep_end: bool = False) -> str:
        if cell_len(text) <= width:
            return text
        dots = self.glyphs.ellipsis
        kept = set_cell_size(text[::-1] if keep_end else text, max(width - len(dots), 0))
        return dots + kept[::-1] if keep_end else kept + dots

    def _wrap(self, source: str, width: int) -> list[str]:
        """Broken at a space, or else after a bracket or a dot, with the later lines indented."""
        lines: list[str] = []
        while cell_len(source) > width and len(lines) < _MOST_WRAPS:
            head = chop_cells(source[:width], width)[0]
            space = source.rfind(" ", len(head) // 2, len(head) + 1)
            mark = max(head.rfind(each, len(head) // 2) for each in "([.,") + 1
            lines.append(head[: space if space > 0 else mark or None])
            source = "  " + source[len(lines[-1]) :].lstrip()
        return [*lines, self._cut(source, width)]

    def _label(self, text: str) -> str:
        return self._cut(self.safe(text), self.width // 3, keep_end=True)

    def _flow(self, parts: Sequence[Span]) -> Iterator[Row]:
        """On one line, or else halved until each half fits."""
        texts = [self._cut(self.safe(part.text), self.width) for part in parts]
        if len(parts) > 1 and cell_len("   ".join(texts).rstrip()) > self.width:
            yield from self._flow(parts[: len(parts) // 2])
            yield from self._flow(parts[len(parts) // 2 :])
        else:
            yield [Span(text + "   ", part.tone) for text, part in zip(texts, parts, strict=True)]

    def _paragraph(self, paragraph: Paragraph) -> Iterator[Row]:
        label = _span(paragraph.label, "strong")
        lead = "  " * paragraph.nested + (self.safe(label.text) + " " if label.text else "")
        hang = " " * len(lead) if len(label.text) <= len("Fix:") else "  "
        room = min(self.width, _PROSE_WIDTH) - len(_INDENT.text)
        # Words stay whole, so that a path or an option can be copied.
        line = ""
        for word in self.safe(paragraph.text).split():
            if line and cell_len(lead + line + word) > room:
                yield [_INDENT, Span(lead, label.tone), Span(line, paragraph.tone)]
                lead, line = hang, ""
            line += word + " "
        if line:
            yield [_INDENT, Span(lead, label.tone), Span(line, paragraph.tone)]

    def _code(self, code: Code) -> Iterator[Row]:
        for line in map(self.safe, code.lines):
            if code.number is None:
                # Not indented: sbatch ignores a directive that is.
                yield [Span(line, "accent")]
            else:
                margin = f"{code.number:>8}  "
                for source in self._wrap(line, self.width - len(margin)):
                    yield [Span(margin, "faint"), Span(source, "accent")]
                    margin = " " * len(margin)

    def _grid(self, grid: Grid) -> Iterator[Row]:
        rows = [[self._safe_cell(cell) for cell in row] for row in grid.rows]
        if any(column.heading for column in grid.columns):
            rows.insert(0, [Span(self.safe(column.heading), "faint") for column in grid.columns])
        needed = [
            max(_BAR_WIDTH if isinstance(cell, Bar) else cell_len(cell.text) for cell in cells)
            for cells in zip(*rows, strict=True)
        ]
        widths = _fit(grid.columns, needed, self.width)
        for cells in rows:
            row: Row = []
            below: list[Row] = []
            for index, width in widths.items():
                cell, column = cells[index], grid.columns[index]
                if column.wraps and isinstance(cell, Span):
                    cell, *rest = (Span(text, cell.tone) for text in self._wrap(cell.text, width))
                    margin = Span(" " * sum(cell_len(span.text) for span in row) + _GAP)
                    below = [[margin, span] for span in rest]
                row += [Span(_GAP), *self._cell(cell, column, width)]
            yield from (row, *below)

    def _safe_cell(self, cell: Cell) -> Span | Bar:
        if isinstance(cell, Bar):
            return cell
        span = _span(cell, "plain")
        return Span(self.safe(span.text), span.tone)

    def _cell(self, cell: Span | Bar, column: Column, width: int) -> Row:
        if isinstance(cell, Bar):
            return pictures.draw_bar(cell, width, self.glyphs)
        text = Span(self._cut(cell.text, width, keep_end=column.kind == "path"), cell.tone)
        padding = Span(" " * (width - cell_len(text.text)))
        return [padding, text] if column.kind == "number" else [text, padding]


def _fit(columns: Sequence[Column], needed: Sequence[int], room: int) -> dict[int, int]:
    """The width of each column that stays, by index. A figure is never cut."""
    widths = {
        index: min(width, _WIDTH_WANTED.get(column.kind, width))
        for index, (column, width) in enumerate(zip(columns, needed, strict=True))
    }

    def spare() -> int:
        return room - sum(widths.values()) - len(_GAP) * len(widths)

    optional = {index: widths.pop(index) for index in list(widths) if columns[index].optional}
    for index, width in optional.items():
        if spare() >= width + len(_GAP):
            widths[index] = width
    elastic = [index for index in widths if columns[index].kind in _WIDTH_WANTED]
    while spare() < 0 and (wide := [index for index in elastic if widths[index] > 8]):
        widths[max(wide, key=widths.__getitem__)] -= 1
    while spare() > 0 and (cut := [index for index in elastic if widths[index] < needed[index]]):
        widths[min(cut, key=widths.__getitem__)] += 1
    return dict(sorted(widths.items()))


def _span(text: str | Span, tone: Tone) -> Span:
    return text if isinstance(text, Span) else Span(text, tone)


def _trimmed(row: Row) -> Row:
    row = [span for span in row if span.text]
    while row and not row[-1].text.strip():
        row.pop()
    return [*row[:-1], Span(row[-1].text.rstrip(), row[-1].tone)] if row else []
