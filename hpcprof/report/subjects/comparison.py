"""The report on what changed between two runs."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import NamedTuple

from hpcprof.analysis.comparison import Change, ComparedRun, Comparison, LineChange
from hpcprof.report.cells import Places, Span, Tone, growth, signed_duration, state, time_and_share
from hpcprof.report.charts import BarRow, Bars
from hpcprof.report.document import Card, Document, Figure, Figures, OnPage, Paragraph, Section
from hpcprof.report.subjects import common
from hpcprof.report.subjects.run_code import LEAST_MEMORY_BYTES
from hpcprof.report.tables import Column, Records, Table
from hpcprof.text import plural
from hpcprof.units import (
    format_bytes,
    format_core_hours,
    format_core_time,
    format_duration,
    format_percent,
)

_BARS = 6
_NOTABLE_MEMORY = 0.05  # of the higher peak
_MEASURES = {
    "elapsed_seconds": ("Time", format_duration),
    "cpu_efficiency": ("CPU efficiency", format_percent),
    "cpu_seconds": ("CPU time", format_duration),
    "core_hours": ("Cost", format_core_hours),
    "idle_core_seconds": ("Idle", format_core_time),
    "peak_memory_bytes": ("Peak memory", format_bytes),
}


class _Measure(NamedTuple):
    metric: str
    change: Change
    label: str
    show: Callable[[float | None], str]

    @property
    def amount(self) -> str:
        if self.metric == "cpu_efficiency" and self.change.difference is not None:
            return f"{round(self.change.difference * 100):+} points"
        return growth(self.change.ratio)

    @property
    def judgement(self) -> Span:
        words = {True: "better", False: "worse", None: ""}
        return Span(words[self.change.better], _tone(self.change))


def document(comparison: Comparison) -> Document:
    before, after = comparison.before, comparison.after
    runs = {"Before:": before, "After:": after}
    verdicts = [Paragraph(run.verdict, when) for when, run in runs.items()]
    return Document(
        title="Comparison",
        name=" and ".join(dict.fromkeys(filter(None, (before.name, after.name)))),
        # A bare profile file has no job to name.
        facts=[_run(when, run) for when, run in runs.items() if run.state or run.cpus],
        verdict=comparison.verdict,
        sections=[
            _totals(comparison),
            Section("Each run's own verdict", verdicts, shown="in full"),
            _regions(comparison),
            _lines(comparison),
            _memory(comparison),
            _findings(comparison),
        ],
        notes=comparison.notes,
        data={
            "kind": "comparison",
            "verdict": comparison.verdict,
            "before": asdict(before),
            "after": asdict(after),
            "notes": comparison.notes,
        },
        main_table="changes",
    )


def _run(when: str, run: ComparedRun) -> Span:
    words = (when, run.label, run.state, f"on {plural(run.cpus, 'CPU')}" if run.cpus else None)
    failed = run.state and state(run.state).tone == "critical"
    return Span(" ".join(filter(None, words)), "critical" if failed else "strong")


def _tone(change: Change) -> Tone:
    return "plain" if change.better is None else "good" if change.better else "critical"


def _sides(measures: str) -> str:
    sides = ("before", "after", "difference")
    return " ".join(f"{side}_{name}={name}.{side}" for name in measures.split() for side in sides)


def _totals(comparison: Comparison) -> Section:
    every = [_Measure(name, getattr(comparison, name), *how) for name, how in _MEASURES.items()]
    known = [each for each in every if (each.change.before, each.change.after) != (None, None)]
    columns = (
        Column("", "label", kind="label"),
        Column("Before", lambda each: each.show(each.change.before)),
        Column("After", lambda each: each.show(each.change.after)),
        Column("Change", "amount", optional=True),
        Column("", "judgement", kind="label", optional=True),
    )
    fields = "metric change.before change.after change.difference change.ratio change.better"
    table = Table("changes", known, columns, lambda: Records.of(every, fields))
    figures = [
        Figure(each.label, each.amount, each.judgement.text or "no clear change")
        for each in known
        if each.amount and each.metric != "cpu_seconds"
    ]
    return Section("Totals", [OnPage(lambda: [Figures(figures)]), table])


def _regions(comparison: Comparison) -> Section:
    columns = (
        Column("Region", "name", kind="text"),
        Column("Before", lambda it: time_and_share(it.seconds.before, it.efficiency.before)),
        Column("After", lambda it: time_and_share(it.seconds.after, it.efficiency.after)),
        Column("Change", "seconds", lambda change: Span(growth(change.ratio), _tone(change))),
    )
    fields = f"name {_sides('seconds efficiency')}"
    table = Table("regions", comparison.regions, columns, fields, common.MOST_REGIONS)
    return Section("Regions", [table], "time and CPU efficiency")


def _lines(comparison: Comparison) -> Section:
    places = Places(line.file for line in comparison.lines)

    def place(line: LineChange) -> str:
        return places.of(line.file, line.after_line or line.before_line)

    def cores(busy: Change) -> str:
        return "" if busy.difference is None else f"{busy.before:.1f} to {busy.after:.1f}"

    def edit(line: LineChange) -> str:
        return {"moved": f"was {line.before_line}", "same": ""}.get(line.status, line.status)

    def as_it_was(line: LineChange) -> str | None:
        return line.before_source if line.status == "edited" else None

    def largest() -> Iterator[Bars]:
        rows = [
            BarRow(
                place(line),
                textwrap.shorten(line.source or "", 80, placeholder=" …"),
                [(it, format_duration(it)) for it in (line.seconds.before, line.seconds.after)],
            )
            for line in comparison.lines[:_BARS]
        ]
        yield Bars("The largest changes in time", {"Before": "wall", "After": "busy"}, rows)

    columns = (
        Column("Line", place, kind="text"),
        Column("Before", "seconds.before", format_duration),
        Column("After", "seconds.after", format_duration),
        Column("Change", "seconds.difference", signed_duration, optional=True),
        Column("Cores", "cores_busy", cores, optional=True),
        Column("Edit", edit, kind="label"),
        common.SOURCE,
        Column("It was", as_it_was, str.strip, "source", optional=True),
    )
    fields = "file function source before_source before_line after_line status"
    fields += " " + _sides("seconds hits cores_busy idle_core_seconds memory_growth_bytes")
    table = Table("lines", comparison.lines, columns, fields, 7, most=500)
    return Section("Lines that changed most", [OnPage(largest), table])


def _memory(comparison: Comparison) -> Section:
    places, peak = Places(line.file for line in comparison.lines), comparison.peak_memory_bytes
    least = max(_NOTABLE_MEMORY * max(peak.before or 0, peak.after or 0), LEAST_MEMORY_BYTES)

    def size(line: LineChange) -> float:
        return abs(line.memory_growth_bytes.difference or 0)

    def change(sizes: Change) -> Span:
        sign = "+" * ((sizes.difference or 0) > 0)
        return Span(sign + format_bytes(sizes.difference), _tone(sizes))

    changed = sorted((line for line in comparison.lines if size(line) >= least), key=size)[::-1]
    columns = (
        Column("Line", lambda it: places.of(it.file, it.after_line or it.before_line), kind="text"),
        Column("Before", "memory_growth_bytes.before", format_bytes),
        Column("After", "memory_growth_bytes.after", format_bytes),
        Column("Change", "memory_growth_bytes", change),
        common.SOURCE,
    )
    return Section(
        "Memory by line", [Table(None, changed[:_BARS], columns)], "the most held at once"
    )


def _findings(comparison: Comparison) -> Section:
    resolved, new = comparison.resolved_findings, comparison.new_findings
    groups = {"resolved": resolved, "new": new, "remaining": comparison.remaining_findings}

    def records() -> Records:
        rows = (
            (*row, status)
            for status, found in groups.items()
            for row in Records.of(found, common.FINDING_FIELDS).rows
        )
        return Records([*common.FINDING_FIELDS.split(), "status"], rows)

    cards = [
        *(Card(each, label=Span("New", each.severity)) for each in new),
        *(Card(each, label=Span("Still there", each.severity)) for each in groups["remaining"]),
        *(
            Card(replace(each, evidence="", fix="", source=None), label=Span("Resolved", "good"))
            for each in resolved
        ),
    ]
    return Section("Findings", [*cards, Table("findings", (), fields=records)])
