"""The commands that a run started."""

from __future__ import annotations

from collections.abc import Iterator

from hpcprof.analysis.model import Command, Summary
from hpcprof.report.cells import Places, core_time_unit, number, tenths
from hpcprof.report.charts import Lanes
from hpcprof.report.document import Section
from hpcprof.report.tables import Column, Table
from hpcprof.units import format_bytes, format_duration

_FIELDS = (
    "name command file line count start_seconds seconds cpu_seconds cores_busy idle_core_seconds "
    "peak_memory_bytes rule memory_growth_bytes"
)
_NEGLIGIBLE = 0.02  # of the allocation
_MOST_USUAL, _MOST_LANES = 6, 8


def _notable(summary: Summary) -> list[Command]:
    least = _NEGLIGIBLE * 3600 * (summary.cpu.core_hours or 0)
    return [it for it in summary.commands if it.cpu_seconds + it.idle_core_seconds >= least]


def section(summary: Summary) -> Section:
    commands = summary.commands
    files = {command.file for command in commands if command.file}
    places, (unit, scale) = Places(files), core_time_unit(summary.cpu.idle_core_seconds or 0)
    columns = (
        Column("Line", "line")
        if len(files) < 2
        else Column("Line", lambda it: it.file and places.of(it.file, it.line), kind="text"),
        Column("Rule", "rule", kind="text"),
        Column("Runs", "count", number),
        Column("Time", "seconds", format_duration),
        Column("Cores", "cores_busy", tenths),
        Column("Idle", "idle_core_seconds", lambda idle: tenths(idle / scale), bar="idle"),
        Column("Memory", "peak_memory_bytes", format_bytes, optional=True),
        Column("From", "start_seconds", format_duration, optional=True),
        Column("CPU", "cpu_seconds", format_duration, optional=True),
        Column("Command", lambda command: command.command or command.name, kind="code"),
    )
    usual = _notable(summary)[:_MOST_USUAL]
    spins = summary.core_time.share("spinning") >= _NEGLIGIBLE
    note = f"Idle is in {unit}." + " A core that spins is not idle." * spins
    table = Table("commands", commands, columns, _FIELDS, usual, note=note, stacks=True)
    title = f"Commands of {places.of(min(files))}" if len(files) == 1 else "Commands"
    return Section(title, [table], shown="in full" if summary.is_mostly_python else "always")


def lanes(summary: Summary) -> Iterator[Lanes]:
    """One command for the whole job tells nothing."""
    notable = sorted(_notable(summary)[:_MOST_LANES], key=lambda command: command.start_seconds)
    if summary.timeline is not None and len(notable) > 1:
        rows = [(it.rule or f"{it.name} {it.variant}".strip(), it.spans) for it in notable]
        yield Lanes("Commands", float(summary.timeline.edges[-1]), rows)
