"""The Markdown tables that every benchmark prints."""

from __future__ import annotations

from collections.abc import Iterable, Sequence


def print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    for row in (headings, ["---"] * len(headings), *rows):
        print("|", " | ".join(row), "|")
    print(flush=True)
