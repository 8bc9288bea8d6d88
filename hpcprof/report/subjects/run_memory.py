"""Which lines and programs held a run's memory."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from hpcprof.analysis.model import Summary, Timeline
from hpcprof.analysis.wording import at
from hpcprof.report.cells import Places
from hpcprof.report.charts import Chart, Series
from hpcprof.report.document import Section
from hpcprof.report.subjects.common import SOURCE
from hpcprof.report.subjects.run_code import LEAST_MEMORY_BYTES, if_notable, is_short
from hpcprof.report.tables import Column, Table
from hpcprof.units import format_bytes

_FINDINGS = ("out-of-memory", "memory-growth", "memory-overrequest")
_NEGLIGIBLE = 0.02  # of the peak
_MOST_LINES = 8


def at_line(summary: Summary, before: str = " at") -> str:
    peak = summary.memory.peak
    return at(peak.line, before) if peak else ""


def chart(summary: Summary, timeline: Timeline, limit: tuple[float, str] | None) -> Chart:
    edges, whole, memory = timeline.edges, timeline.memory_bytes, summary.memory
    series = [Series("steps", "memory", edges, whole)]
    if len(memory.by_group) > 1:
        series = [Series("steps", "unknown", edges, whole, "Other"), *_groups(summary, timeline)]
    if memory.peak_seconds is not None:
        label = f"Peak: {format_bytes(memory.peak_bytes)}{at_line(summary)}"
        height = [float(np.nanmax(whole))]
        series.append(
            Series("dots", "peak", [memory.peak_seconds], height, label, readings=[label])
        )
    found = [finding for finding in summary.findings if finding.id in _FINDINGS]
    rows = 3 if found else 0
    if is_short(summary):  # its report keeps to a screen, and a mere over-request needs no chart
        rows = int(any(not finding.is_sizing for finding in found))
    return Chart("Memory", "seconds", "bytes", series, limit, rows=rows)


def _groups(summary: Summary, timeline: Timeline) -> Iterator[Series]:
    """Stacked within the whole, which they can pass by being read a moment later."""
    base = np.zeros(len(timeline.memory_bytes))
    for index, (name, held) in enumerate(summary.memory.by_group.items()):
        top = np.minimum(base + held, timeline.memory_bytes)
        yield Series("steps", f"group{index}", timeline.edges, top, name, base)
        base = top


def lines(summary: Summary) -> Section:
    memory = summary.memory
    at_peak = {each.line: each.bytes for each in memory.held_at_peak}
    least = max(_NEGLIGIBLE * (memory.peak_bytes or 0), LEAST_MEMORY_BYTES)
    large = [line for line in summary.code.lines if (line.memory_growth_bytes or 0) >= least]
    if any(not line.shell for line in large):  # a script's line would repeat its Python's
        pythons = {(it.file, it.line) for it in summary.commands if it.name.startswith("python")}
        large = [line for line in large if (line.file, line.line) not in pythons]
    large.sort(key=lambda line: (-at_peak.get(line, 0), -(line.memory_growth_bytes or 0)))
    places = Places(line.file for line in large)
    columns = (
        Column("Line", lambda line: places.of(line.file, line.line), kind="text"),
        Column("Most held", "memory_growth_bytes", format_bytes),
        Column("At the peak", lambda line: at_peak.get(line, 0), if_notable),
        SOURCE,
    )
    note = "A line holds the pages that it was the first to touch, until they are given back."
    table = Table(None, large[:_MOST_LINES], columns, note=note)
    is_a_warning = any(f.id in _FINDINGS and f.severity != "info" for f in summary.findings)
    # With one line, the finding has said it all.
    return Section(
        "Memory by line", [table], shown="always" if is_a_warning and len(large) > 1 else "in full"
    )
