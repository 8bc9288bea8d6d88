"""A report as data: its sections, and the blocks that they are made of.

Every string is plain text. Each renderer escapes it, so a subject never has to.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from hpcprof.analysis.model import CoreUsage, Finding, Recommendation
from hpcprof.analysis.timeline import BusyGrid
from hpcprof.report.cells import Span
from hpcprof.report.charts import Chart, Picture, Segment
from hpcprof.report.tables import Table


class Paragraph(NamedTuple):
    text: str  # a command stands between backticks, or on a line of its own after the first
    label: str | Span = ""  # such as "Fix:", or "-" for an item of a list
    tone: Literal["plain", "strong", "faint"] = "plain"


class Figure(NamedTuple):
    """A total, which a page shows as a large number."""

    label: str
    value: str
    detail: str = ""
    fraction: float | None = None
    colour: str = "busy"
    said_above: bool = False  # the title or the verdict has it, so the usual text leaves it out


class Figures(NamedTuple):
    items: Sequence[Figure]


class Card(NamedTuple):
    """A finding, with its evidence and its fix."""

    finding: Finding
    aside: str = ""
    label: Span | None = None  # in place of its severity
    line_index: int | None = None  # of its line, for a link into the source
    shell: bool = False  # its source is a shell script's, and not Python


class CpuUse(NamedTuple):
    """Each CPU's use. Text shows the means, and a page shows them over time."""

    cores: Sequence[CoreUsage]
    notable_nodes: Sequence[str]  # to show where there are too many
    grids: Callable[[int], Iterable[BusyGrid]]  # of each node's CPUs, in this many steps
    overview: Callable[[int], BusyGrid]  # with a row a node
    seconds: float


class OnPage(NamedTuple):
    """Pictures of what a table holds, which only a page has room for. They are made on demand."""

    make: Callable[[], Iterable[Picture | Figures]]


Block = Paragraph | Figures | Card | Table | Chart | CpuUse | OnPage
# "in full" is on a page and with --all, and "if named" only with --table.
Shown = Literal["always", "in full", "if named"]


class Section(NamedTuple):
    """One with nothing to show is left out."""

    title: str
    blocks: Sequence[Block]
    aside: str = ""
    shown: Shown = "always"

    @property
    def tables(self) -> list[Table]:
        return [block for block in self.blocks if isinstance(block, Table)]


@dataclass(frozen=True)
class Document:
    title: str
    name: str | None
    facts: Sequence[str | Span]  # short ones, beside the title
    verdict: str
    sections: Sequence[Section]
    notes: Sequence[str] = ()
    lead: Card | None = None  # the finding that the verdict states
    healthy: bool = False
    split: Sequence[Segment] = ()  # one bar, under the verdict
    request: Recommendation = field(default_factory=Recommendation)
    data: Mapping[str, Any] = field(default_factory=dict)  # JSON's keys, besides the tables
    main_table: str = ""  # what CSV holds without --table
    how_to_see_more: str = "all with --table {}"

    @property
    def tables(self) -> dict[str, Table]:
        return {t.name: t for section in self.sections for t in section.tables if t.name}


@dataclass(frozen=True)
class ReportOptions:
    """How much of a report the reader asked for."""

    table: str | None = None
    top: int | None = None
    everything: bool = False

    @property
    def in_full(self) -> bool:
        return self.everything or self.table is not None
