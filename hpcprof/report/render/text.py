"""Lays a document out for a terminal, a pipe or a text file."""

from __future__ import annotations

import locale
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import IO

import rich.table
from rich.cells import cell_len, set_cell_size
from rich.console import Console
from rich.text import Text

from hpcprof.report.cells import Span, Tone
from hpcprof.report.document import Document, Paragraph, ReportOptions
from hpcprof.report.render.outline import Code, Heading, Part, Title, outline
from hpcprof.report.render.pictures import Canvas, Drawing
from hpcprof.report.tables import Column, Grid
from hpcprof.text import printable

_STYLES: dict[Tone, str] = {
    "plain": "",
    "faint": "dim",
    "strong": "bold",
    "good": "bold green",
    "info": "cyan",
    "warning": "bold yellow",
    "critical": "bold red",
}
_INDENT = "  "
_PROSE_WIDTH = 100  # longer lines are hard to read
_GAP, _BAR_WIDTH = 2, 10
# The kinds of column that wrap, each with the width that it gets before any optional column.
_WIDTH_WANTED = {"text": 24, "code": 40, "source": 40, "prose": 48}
_NARROWEST = (dict.fromkeys(_WIDTH_WANTED, 24), dict.fromkeys(_WIDTH_WANTED, 12))
_LONGEST_CODE = 140


def as_text(document: Document, options: ReportOptions, stream: IO[str] | None = None) -> str:
    """Text that suits ``stream``, or with none, a UTF-8 file. It is returned, not written."""
    screen = Screen(stream)
    lines = screen.lay_out(outline(document, options))
    if not screen.colour:
        return "".join(f"{line.plain}\n" for line in lines)
    with screen.console.capture() as capture:
        screen.console.print(*lines, sep="\n", soft_wrap=True)
    return capture.get()


class Screen:
    def __init__(self, stream: IO[str] | None = None) -> None:
        self.width, self.unicode, self.colour = 80, True, False
        if stream is not None:
            width = os.get_terminal_size(stream.fileno()).columns if stream.isatty() else 0
            if os.environ.get("COLUMNS", "").isdecimal():
                width = int(os.environ["COLUMNS"])
            self.width = max(width or self.width, 40)
            # Python writes UTF-8 under LC_ALL=C too, so the stream alone does not tell.
            names = getattr(stream, "encoding", None) or "utf", locale.nl_langinfo(locale.CODESET)
            self.unicode = all(name.lower().startswith("utf") for name in names)
            self.colour = stream.isatty() and not os.environ.get("NO_COLOR")
        self.console = Console(file=stream, width=self.width, height=25)
        canvas = Canvas(min(self.width, 120) - len(_INDENT), self._label)
        self._canvas = canvas if self.unicode else canvas.in_ascii()

    def lay_out(self, parts: Iterable[Part]) -> list[Text]:
        """With no trailing spaces, and empty lines only singly, between others."""
        lines: list[Text] = []
        for line in (line for part in parts for line in self._part(part)):
            line.rstrip()
            if line or (lines and lines[-1]):
                lines.append(line if self.colour else Text(line.plain))
        return lines if lines and lines[-1] else lines[:-1]

    def safe(self, text: str) -> str:
        text = printable(text.expandtabs(4))
        return text if self.unicode else text.encode("ascii", "backslashreplace").decode()

    def _part(self, part: Part) -> Iterable[Text]:
        if isinstance(part, Title):
            return [*self._flow([_span(fact, "strong") for fact in part.parts]), Text()]
        if isinstance(part, Heading):
            return [Text(), *self._flow([Span(part.text, "strong"), Span(part.aside, "faint")])]
        if isinstance(part, Paragraph):
            return self._paragraph(part)
        if isinstance(part, Code):
            return self._code(part)
        if isinstance(part, Drawing):
            return (_text([Span(_INDENT), *row]) for row in part.rows(self._canvas))
        return self._grid(part)

    def _cut(self, text: str, width: int) -> str:
        dots = "…" if self.unicode else "..."
        return text if cell_len(text) <= width else set_cell_size(text, width - len(dots)) + dots

    def _label(self, text: str) -> str:
        """The end of a node's name is what tells it from the others."""
        return self._cut(self.safe(text)[::-1], self.width // 3)[::-1]

    def _flow(self, parts: Sequence[Span]) -> Iterator[Text]:
        """On one line, or else halved until each half fits."""
        spans = [Span(self.safe(text) + "   ", tone) for text, tone in parts]
        if len(parts) > 1 and cell_len(_text(spans).plain.rstrip()) > self.width:
            yield from self._flow(parts[: len(parts) // 2])
            yield from self._flow(parts[len(parts) // 2 :])
        else:
            (line := _text(spans)).rstrip()
            yield from line.wrap(self.console, self.width, overflow="fold")

    def _paragraph(self, paragraph: Paragraph) -> Iterator[Text]:
        label = _span(paragraph.label, "strong")
        lead = _INDENT + (self.safe(label.text) + " " if label.text else "")
        hang = " " * len(lead) if len(label.text) <= len("Fix:") else 2 * _INDENT
        # Words stay whole, even past the margin, so that a path or an option can be copied.
        line = ""
        for word in self.safe(paragraph.text).split():
            if line and cell_len(lead + line + word) > min(self.width, _PROSE_WIDTH):
                yield _text([Span(lead, label.tone), Span(line, paragraph.tone)])
                lead, line = hang, ""
            line += word + " "
        if line:
            yield _text([Span(lead, label.tone), Span(line, paragraph.tone)])

    def _code(self, code: Code) -> Iterator[Text]:
        for line in map(self.safe, code.lines):
            if code.number is None:
                yield Text(line, "cyan")  # not indented: sbatch ignores a directive that is
            else:
                table = _table()
                table.add_column(justify="right", style="dim", width=6)
                table.add_column(style="cyan", overflow="fold")
                table.add_row(Text(str(code.number)), Text(self._cut(line, _LONGEST_CODE)))
                yield from self._lines(table, self.width)

    def _grid(self, grid: Grid) -> Iterator[Text]:
        columns = [
            [self._cell(cell.text, cell.tone, column.kind) for cell in cells]
            for column, cells in zip(grid.columns, zip(*grid.rows, strict=True), strict=True)
        ]
        shown: list[tuple[Column, Sequence[Text]]] = []
        for index, has_bar in self._fitting(grid, columns):
            shown.append((grid.columns[index], columns[index]))
            if has_bar:
                bars = (self._canvas.draw_bar(row[index].bar, _BAR_WIDTH) for row in grid.rows)
                shown.append((Column("", ""), list(map(_text, bars))))
        # Text wraps before a figure is cut, and where that is not enough the table overflows.
        for least in _NARROWEST:
            widths = [_width(column, texts, least) for column, texts in shown]
            if sum(widths) <= self.width:
                break
        table = _table()
        table.show_header = any(column.heading for column in grid.columns)
        for (column, _), width in zip(shown, _widened(shown, widths, self.width), strict=True):
            table.add_column(
                Text(self.safe(column.heading)),
                justify="right" if column.kind == "number" else "left",
                overflow="fold",
                width=width - _GAP,
            )
        for row in zip(*(texts for _, texts in shown), strict=True):
            table.add_row(*row)
        return self._lines(table, max(sum(widths), self.width))

    def _cell(self, text: str, tone: Tone, kind: str) -> Text:
        text = self.safe(text)
        return Text(text if kind == "prose" else self._cut(text, _LONGEST_CODE), _STYLES[tone])

    def _fitting(self, grid: Grid, cells: Sequence[Sequence[Text]]) -> list[tuple[int, bool]]:
        """The columns that stay, by index, and whether each one's bar does. Figures come first."""
        widths = [_width(*pair, _WIDTH_WANTED) for pair in zip(grid.columns, cells, strict=True)]
        kept = {index: False for index, column in enumerate(grid.columns) if not column.optional}
        room = self.width - sum(widths[index] for index in kept)
        for index, width in enumerate(widths):
            if index not in kept and width <= room:
                kept[index], room = False, room - width

        def has_bars(index: int) -> bool:
            return any(row[index].bar is not None for row in grid.rows)

        # One bar guides the eye, and more would only crowd the figures.
        for index in [index for index in sorted(kept) if has_bars(index)][:1]:
            kept[index] = room >= _BAR_WIDTH + _GAP
        return sorted(kept.items())

    def _lines(self, table: rich.table.Table, width: int) -> Iterator[Text]:
        options = self.console.options.update(width=width - len(_INDENT))
        for segments in self.console.render_lines(table, options, pad=False):
            yield Text.assemble(_INDENT, *((each.text, each.style or "") for each in segments))


def _width(column: Column, texts: Sequence[Text], most: Mapping[str, int]) -> int:
    """With the gap before it. ``most`` limits the kinds of column that wrap."""
    longest = max(text.cell_len for text in texts)
    return max(cell_len(column.heading), min(longest, most.get(column.kind, longest))) + _GAP


def _widened(
    columns: Sequence[tuple[Column, Sequence[Text]]], widths: list[int], room: int
) -> list[int]:
    """What room is left goes to the columns that wrap, the narrowest first."""
    whole, widths = [_width(column, texts, {}) for column, texts in columns], list(widths)
    while sum(widths) < room and (cut := [at for at, it in enumerate(widths) if it < whole[at]]):
        widths[min(cut, key=widths.__getitem__)] += 1
    return widths


def _table() -> rich.table.Table:
    return rich.table.Table(box=None, pad_edge=False, show_header=False, header_style="dim")


def _span(text: str | Span, tone: Tone) -> Span:
    return text if isinstance(text, Span) else Span(text, tone)


def _text(spans: Iterable[Span]) -> Text:
    return Text.assemble(*((text, _STYLES[tone]) for text, tone in spans))
