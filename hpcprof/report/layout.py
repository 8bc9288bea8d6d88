"""Blocks as text or as Markdown, loading only the renderer that is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from typing import IO

from hpcprof.report.blocks import Block


def lay_out(blocks: Iterable[Block], format: str, stream: IO[str] | None) -> str:
    if format == "markdown":
        from hpcprof.report.markdown import render_markdown

        return render_markdown(blocks)
    from hpcprof.report.terminal import render_text

    return render_text(blocks, stream)
