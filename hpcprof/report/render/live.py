"""Shows a job while it runs: redrawn in place on a terminal, a line at a time elsewhere."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from hpcprof.report.document import Document, Paragraph, ReportOptions
from hpcprof.report.render.outline import Part, outline
from hpcprof.report.render.text import Screen


class RedrawnView:
    def __init__(self, live: Live, stream: IO[str]) -> None:
        self._live, self._stream = live, stream

    def waiting(self, sentence: str) -> None:
        self._draw([Paragraph(sentence)])

    def show(self, document: Document) -> None:
        self._draw(outline(document, ReportOptions()))

    def _draw(self, parts: Iterable[Part]) -> None:
        # Measured each time, since the window may have been resized.
        screen, size = Screen(self._stream), os.get_terminal_size(self._stream.fileno())
        self._live.console.size = (screen.width, size.lines or 24)
        lines = screen.lay_out(parts)[: self._live.console.height - 1]
        self._live.update(Text("\n", no_wrap=True).join(lines), refresh=True)


class LoggedView:
    """Its lines grow further apart, so that a week of following leaves a short log."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._last_line = ""
        self._first_shown: float | None = None
        self._next_due = 0.0

    def waiting(self, sentence: str) -> None:
        self._print(sentence)

    def show(self, document: Document) -> None:
        now = time.monotonic()
        if now >= self._next_due:
            self._first_shown = self._first_shown or now
            self._next_due = now + (now - self._first_shown) / 4
            facts = (fact if isinstance(fact, str) else fact.text for fact in document.facts[:1])
            self._print(" ".join([f"{document.title}:", *facts]) + f". {document.verdict}".rstrip())

    def _print(self, line: str) -> None:
        if line != self._last_line:
            print(Screen(self._stream).safe(line), file=self._stream, flush=True)
        self._last_line = line


@contextmanager
def live_view(stream: IO[str]) -> Iterator[RedrawnView | LoggedView]:
    console = Console(file=stream)
    if not stream.isatty() or not console.is_interactive:
        yield LoggedView(stream)
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        yield RedrawnView(live, stream)
