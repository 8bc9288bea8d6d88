"""Passages that reports of every kind use."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from hpcprof.analysis.code_model import Region
from hpcprof.analysis.model import Finding, Recommendation
from hpcprof.report.blocks import (
    Bar,
    Block,
    Cell,
    Code,
    Column,
    Gap,
    Grid,
    Heading,
    Paragraph,
    Span,
    Tone,
)
from hpcprof.report.cells import core_time, duration, number, percent, tenths
from hpcprof.report.options import Item, Options
from hpcprof.units import format_core_time, format_percent

Blocks = Iterator[Block]
MOST_REGIONS = 12
SOURCE = Column("Source", "code", wraps=True)
_SEVERITY_TONES: dict[str, Tone] = {"info": "strong", "warning": "warning", "critical": "critical"}


def state(word: str | None) -> Span:
    return Span(word or "", "plain" if word in ("COMPLETED", "RUNNING", "PENDING") else "critical")


def short_paths(files: Iterable[str]) -> dict[str, str]:
    """Each file's name, with as many of its folders as it takes to tell it from the others."""
    parts = {file: file.split(os.sep) for file in files}
    names: dict[str, str] = {}
    depth = 1
    while parts:
        tails = {file: os.sep.join(words[-depth:]) for file, words in parts.items()}
        uses = Counter(tails.values())
        for file, tail in tails.items():
            if tail == file or (uses[tail] == 1 and tail not in ("__init__.py", "__main__.py")):
                names[file] = tail
                del parts[file]
        depth += 1
    return names


def extremes(items: Sequence[Item], count: int, measure: Callable[[Item], float]) -> list[Item]:
    """``count`` items from the two ends of a ranking, the highest first."""
    ranked = sorted(items, key=measure, reverse=True)
    if count < len(ranked):
        del ranked[count - count // 2 : len(ranked) - count // 2]
    return ranked


def left_out(shown: int, total: int, table: str) -> str:
    """A heading's aside, which says how to see the rest."""
    return f"{shown:,} of {total:,}; all with --table {table}" if shown < total else ""


@dataclass(frozen=True)
class Sections:
    """A report's parts, by the name of the table that each one shows."""

    opening: Callable[[], Blocks]
    parts: Mapping[str, Callable[[], Blocks]]
    usual: Sequence[str]
    notes: Sequence[str]

    def blocks(self, options: Options) -> Blocks:
        if options.table is not None:
            yield from self.parts[options.table]()
            return
        yield from self.opening()
        for name in self.usual:
            yield from self.parts[name]()
        yield from notes(self.notes)


def notes(sentences: Sequence[str]) -> Blocks:
    if sentences:
        yield Heading("Notes")
        yield from (Paragraph(sentence, label="-") for sentence in sentences)


def findings(heading: str, found: Sequence[Finding]) -> Blocks:
    if found:
        yield Heading(heading)
    for finding in found:
        yield from finding_in_full(finding)


def finding_in_full(finding: Finding, *, aside: str = "") -> Blocks:
    label = Span(f"{finding.severity.capitalize()}:", _SEVERITY_TONES[finding.severity])
    yield Paragraph(f"{finding.message} [{finding.id}{aside}]", label=label)
    yield from finding_details(finding, nested=True)
    yield Gap()


def finding_details(finding: Finding, *, nested: bool = False) -> Blocks:
    if finding.source and finding.line:
        yield Code([finding.source.strip()], finding.line)
    yield Paragraph(finding.evidence, nested=nested)
    yield Paragraph(finding.fix, label=Span("Fix:", "good"), nested=nested)


def regions(regions: Sequence[Region], options: Options, heading: str = "Regions") -> Blocks:
    if not regions:
        return
    longest = options.first(sorted(regions, key=lambda region: -region.seconds), MOST_REGIONS)
    yield Heading(heading, left_out(len(longest), len(regions), "regions"))
    columns = [
        Column("Region", "text"),
        *map(Column, ("Count", "Time", "Cores", "Efficiency")),
        Column(optional=True),
        Column("Idle"),
    ]
    rows: list[Sequence[Cell]] = [
        [
            region.name,
            number(region.count),
            duration(region.seconds),
            tenths(region.cores_busy),
            percent(region.efficiency),
            Bar(region.efficiency),
            core_time(region.idle_core_seconds),
        ]
        for region in regions
        if region in longest
    ]
    yield Grid(columns, rows)


def next_request(recommendation: Recommendation) -> Blocks:
    if recommendation.directives or recommendation.explanation:
        yield Heading("Next request")
    if recommendation.explanation:
        yield Paragraph(recommendation.explanation)
    if recommendation.directives:
        yield Code(recommendation.directives)


def efficiency_and_idle(efficiency: float | None, idle: float | None) -> Iterator[str | Span]:
    """The end of a title."""
    tone: Tone = "strong"
    if efficiency is not None:
        tone = "good" if efficiency >= 0.8 else "warning" if efficiency >= 0.4 else "critical"
    yield Span(f"CPU efficiency {format_percent(efficiency)}", tone)
    if idle is not None:
        yield f"{format_core_time(idle)} idle"
