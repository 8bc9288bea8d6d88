"""Shows a job while it runs: redrawn in place on a terminal, a line at a time elsewhere."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import IO

from rich.console import Console
from rich.live import Live

from hpcprof.report.blocks import Block, Paragraph
from hpcprof.report.tables import Subject
from hpcprof.report.terminal import Screen, styled
from hpcprof.report.written import progress


class RedrawnView:
    def __init__(self, live: Live, stream: IO[str]) -> None:
        self._live, self._stream = live, stream

    def waiting(self, sentence: str) -> None:
        self._draw([Paragraph(sentence)])

    def show(self, subject: Subject) -> None:
        self._draw(list(progress.screenful(subject)))

    def _draw(self, blocks: Sequence[Block]) -> None:
        # Measured each time, since the window may have been resized.
        screen, size = Screen.of(self._stream), os.get_terminal_size(self._stream.fileno())
        self._live.console.size = (screen.width, size.lines or 24)
        rows = list(screen.lay_out(blocks))[: self._live.console.height - 1]
        self._live.update(styled(rows, colour=screen.colour), refresh=True)


class LoggedView:
    """Its lines grow further apart, so that a week of following leaves a short log."""

    def __init__(self, stream: IO[str]) -> None:
        self._stream = stream
        self._last_line = ""
        self._first_shown: float | None = None
        self._next_due = 0.0

    def waiting(self, sentence: str) -> None:
        self._print(sentence)

    def show(self, subject: Subject) -> None:
        now = time.monotonic()
        if now >= self._next_due:
            self._first_shown = self._first_shown or now
            self._next_due = now + (now - self._first_shown) / 4
            self._print(progress.one_line(subject))

    def _print(self, line: str) -> None:
        if line != self._last_line:
            print(Screen.of(self._stream).safe(line), file=self._stream, flush=True)
        self._last_line = line


@contextmanager
def live_view(stream: IO[str]) -> Iterator[RedrawnView | LoggedView]:
    console = Console(file=stream)
    if not stream.isatty() or not console.is_interactive:
        yield LoggedView(stream)
        return
    with Live(console=console, auto_refresh=False, transient=True) as live:
        yield RedrawnView(live, stream)
