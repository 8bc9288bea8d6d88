"""What became of each core-second that a run was given."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from hpcprof.analysis.model import Summary
from hpcprof.report.cells import core_time_unit, tenths
from hpcprof.report.charts import Chart, Segment, Series
from hpcprof.report.document import Section
from hpcprof.report.tables import Column, Table
from hpcprof.units import format_percent

# For each part: its character in text, and a core-second in which...
_PARTS = {
    "working": ("#", "a thread did the work"),
    "spinning": ("s", "a thread waited on the CPU"),
    "overhead": ("o", "the kernel, a loader, a compiler or a collector ran"),
    "queued": ("q", "a thread was ready and had no CPU"),
    "storage": ("d", "a worker waited for a disk"),
    "waiting": ("w", "a worker waited for anything else"),
    "no-work": (".", "no worker had anything to do"),
    "unreachable": ("x", "no worker was allowed on the core"),
    "unknown": ("?", "the record cannot say what happened"),
}


class _Part(NamedTuple):
    part: str
    core_seconds: float
    share: float


def _parts(summary: Summary) -> list[_Part]:
    totals = summary.core_time.totals
    return [_Part(part, seconds, summary.core_time.share(part)) for part, seconds in totals.items()]


def _label(summary: Summary, part: str) -> str:
    """Where spinning could not be seen, CPU time is not known to have been work."""
    is_unsure = part == "working" and summary.cpu.useful_efficiency is None
    return "busy" if is_unsure else part.replace("-", " ")


def split(summary: Summary) -> list[Segment]:
    parts = _parts(summary) if len(summary.core_time.totals) > 1 else ()
    return [Segment(_label(summary, p.part), p.part, _PARTS[p.part][0], p.share) for p in parts]


def section(summary: Summary) -> Section:
    unit, scale = core_time_unit(sum(summary.core_time.totals.values()))
    columns = (
        Column("Part", "part", lambda part: _label(summary, part), "label"),
        Column("Time", "core_seconds", lambda seconds: tenths(seconds / scale)),
        Column("Share", "share", format_percent, bar="fraction"),
        Column("In which", "part", lambda part: _PARTS[part][1], "text"),
    )
    parts, unseen = _parts(summary), summary.cpu.useful_efficiency is None
    note = f"Time is in {unit}." + " Spinning could not be seen, so it counts as busy." * unseen
    table = Table("core_time", parts, columns, "part core_seconds", parts, note=note, stacks=True)
    return Section("Core time", [table], shown="in full")


def chart(summary: Summary) -> Iterator[Chart]:
    cores, timeline = summary.core_time.cores, summary.timeline
    shown = [part for part in cores if summary.core_time.share(part) >= 0.001]
    if timeline is not None and shown:
        tops = np.cumsum([cores[part] for part in shown], axis=0)
        series = [
            Series("steps", part, timeline.edges, top, _label(summary, part), top - cores[part])
            for part, top in zip(shown, tops, strict=True)
        ]
        yield Chart("What the cores did", "seconds", "cores", series, rows=0)
