"""What the reports on several subjects have in common."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from hpcprof.analysis.code_model import Region
from hpcprof.analysis.model import Accounting, Finding, Recommendation
from hpcprof.report.cells import Span, Tone, number, ratio, tenths
from hpcprof.report.document import Card, Figure, Section
from hpcprof.report.tables import Column, Table, pick
from hpcprof.units import format_core_time, format_duration, format_percent

MOST_REGIONS = 12
FINDING_FIELDS = "id severity message evidence fix file line source core_seconds"
LINE_FIELDS = (
    "file line function source hits seconds cores_busy idle_core_seconds "
    "share wall_seconds own_wall_seconds own_cores_busy traced_seconds samples running_share "
    "memory_growth_bytes"
)
SOURCE = Column("Source", "source", str.strip, "source")


def efficiency_tone(efficiency: float | None) -> Tone:
    if efficiency is None:
        return "strong"
    return "good" if efficiency >= 0.8 else "warning" if efficiency >= 0.4 else "critical"


def efficiency_facts(efficiency: float | None, idle: float | None) -> Iterator[str | Span]:
    """The end of a title."""
    yield Span(f"CPU efficiency {format_percent(efficiency)}", efficiency_tone(efficiency))
    if idle is not None:
        yield f"{format_core_time(idle)} idle"


def efficiency_figures(
    efficiency: float | None, detail: str, idle: float | None, idle_detail: str, name: str = "Idle"
) -> Iterator[Figure]:
    yield Figure("CPU efficiency", format_percent(efficiency), detail, efficiency, said_above=True)
    if idle is not None and efficiency is not None:
        yield Figure(name, format_core_time(idle), idle_detail, 1 - efficiency, "idle", True)


def against_request(
    label: str,
    used: float | None,
    requested: float | None,
    show: Callable[[float | None], str],
    colour: str,
) -> Figure:
    detail = f"of {show(requested)} requested" if requested else "with no request to compare"
    return Figure(label, show(used), detail, ratio(used, requested), colour)


def finding_sections(cards: Sequence[Card], lead: Finding | None, table: Table) -> list[Section]:
    """Each is said once: the verdict has the leading one, and the next request has the sizes."""
    causes = [card for card in cards if card.finding != lead and not card.finding.is_sizing]
    return [
        Section("Other findings" if lead else "Findings", causes),
        Section("Findings", [*cards, table], shown="if named"),
    ]


def behind_the_request(cards: Sequence[Card]) -> Section:
    sizing = [card for card in cards if card.finding.is_sizing]
    return Section("Behind the next request", sizing, shown="in full")


def lead_card(cards: Sequence[Card], lead: Finding | None) -> Card | None:
    return next((card for card in cards if card.finding == lead), None)


def regions(found: Sequence[Region], aside: str = "") -> Section:
    columns = (
        Column("Region", "name", kind="text"),
        Column("Count", "count", number),
        Column("Time", "seconds", format_duration),
        Column("Cores", "cores_busy", tenths),
        Column("Efficiency", "efficiency", format_percent, bar="fraction"),
        Column("Idle", "idle_core_seconds", format_core_time, bar="idle"),
    )
    longest = set(sorted(found, key=lambda region: -region.seconds)[:MOST_REGIONS])
    usual = [region for region in found if region in longest]
    return Section("Regions", [Table("regions", found, columns, usual=usual, most=300)], aside)


def recording_data(accounting: Accounting | None) -> dict[str, Any]:
    return {"recorded": not accounting, "record_command": accounting and accounting.record_command}


def recommendation_data(advice: Recommendation) -> dict[str, Any]:
    return pick(advice, "cpus_per_task mem time directives core_hours_saved explanation")
