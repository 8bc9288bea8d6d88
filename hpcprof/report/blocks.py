"""The parts of a written report, which terminal.py and markdown.py each lay out.

Every string here is plain text. Each renderer escapes it, so a report never has to.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

Tone = Literal["plain", "faint", "strong", "good", "warning", "critical", "accent"]


@dataclass(frozen=True)
class Span:
    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Title:
    """The first line: short facts, which wrap between and not within each other."""

    parts: Sequence[str | Span]


@dataclass(frozen=True)
class Heading:
    text: str
    aside: str = ""


@dataclass(frozen=True)
class Gap:
    """An empty line."""


@dataclass(frozen=True)
class Paragraph:
    text: str
    tone: Tone = "plain"
    label: str | Span = ""  # such as "Fix:"
    nested: bool = False  # belongs to the paragraph before


@dataclass(frozen=True)
class Code:
    """Lines to paste, which stay whole; or with ``number``, a line of source, which wraps."""

    lines: Sequence[str]
    number: int | None = None


@dataclass(frozen=True)
class Bar:
    """A cell that draws a fraction."""

    fraction: float | None
    tone: Tone = "accent"


Cell = str | Span | Bar


@dataclass(frozen=True)
class Column:
    """Where a Grid is too wide, text and code lose their ends and a path loses its start."""

    heading: str = ""
    kind: Literal["number", "label", "text", "code", "path"] = "number"
    optional: bool = False  # shown only where it fits; the leftmost has first claim
    wraps: bool = False  # runs on to further lines before it is cut; only for the last column


@dataclass(frozen=True)
class Grid:
    """A column whose cells are all empty is left out."""

    columns: Sequence[Column]
    rows: Sequence[Sequence[Cell]]

    def filled(self) -> Grid:
        keep = [i for i in range(len(self.columns)) if any(row[i] != "" for row in self.rows)]
        return Grid([self.columns[i] for i in keep], [[row[i] for i in keep] for row in self.rows])


@dataclass(frozen=True)
class Chart:
    """A quantity over time. NaN is a gap in the record."""

    edges: Sequence[float]  # seconds; one more than there are values
    values: Sequence[float]
    top: float
    top_label: str
    height: int = 4
    peaks: bool = False  # a column shows the highest of its values, not their mean


@dataclass(frozen=True)
class Meters:
    """Labelled bars, side by side as far as they fit."""

    items: Sequence[tuple[str, float | None]]


@dataclass(frozen=True)
class Strips:
    """Labelled rows of fractions, each drawn as one character."""

    rows: Sequence[tuple[str, Sequence[float | None]]]


Picture = Chart | Meters | Strips
Block = Title | Heading | Gap | Paragraph | Code | Grid | Picture
