"""What a run's threads waited for, and what they are called."""

from __future__ import annotations

from hpcprof.analysis import waits as analysis
from hpcprof.analysis.model import Summary
from hpcprof.analysis.processes import thread_groups
from hpcprof.analysis.waits import Wait, waited_for
from hpcprof.report.cells import Places, number
from hpcprof.report.document import Paragraph, Section
from hpcprof.report.tables import Column, Table
from hpcprof.units import format_duration, format_percent

_MOST_SENTENCES = 3


def sections(summary: Summary) -> list[Section]:
    ranked = analysis.waits(summary.run)
    places = Places(wait.waiter.file for wait in ranked if wait.waiter.file)
    sentences = [
        Paragraph(_sentence(wait, places))
        for wait in analysis.notable(summary, ranked)[:_MOST_SENTENCES]
    ]
    return [
        Section("Waits", sentences),
        Section("Every wait", [_table(summary, ranked, places)], "summed over threads", "in full"),
        _threads(summary),
    ]


def _who(wait: Wait) -> str:
    return wait.waiter.name + "'s subprocesses" * wait.waiter.subprocess


def _where(wait: Wait, places: Places) -> str | None:
    return wait.waiter.file and places.of(wait.waiter.file, wait.waiter.line)


def _sentence(wait: Wait, places: Places) -> str:
    where = f" ({place})" if (place := _where(wait, places)) else ""
    verb, whose = ("wait", "their") if wait.waiter.subprocess else ("waits", "its")
    share = format_percent(wait.held_up_share or 0)
    return (
        f"{_who(wait)}{where} {verb} for {waited_for(wait)} {share} "
        f"of {whose} time: {format_duration(wait.held_up_seconds)} in all."
    )


def _table(summary: Summary, ranked: list[Wait], places: Places) -> Table:
    columns = (
        Column("Program", _who, kind="text"),
        Column("Line", lambda wait: _where(wait, places), kind="text"),
        Column("Processes", "processes", number, optional=True),
        Column("Waited for", waited_for, kind="text"),
        Column("Time", "seconds", format_duration),
        Column("Share", "share", format_percent),
        Column("Held up", "held_up_seconds", format_duration, bar="idle"),
    )
    fields = (
        "waiter.name waiter.subprocess waiter.file waiter.line processes kind peer seconds share "
        "held_up_seconds held_up_share"
    )
    note = "Held up leaves out parents, helper threads and workers that were given nothing to do."
    if omitted := analysis.omitted(summary):
        note += f" {omitted:,} more programs waited too little to be listed."
    return Table("waits", ranked, columns, fields, note=note, most=500, stacks=True)


def _threads(summary: Summary) -> Section:
    columns = (
        Column("Program", "program", kind="text"),
        Column("Processes", "processes", number, optional=True),
        Column("Thread name", "name", kind="text", unknown="(others)"),
        Column("Threads", "threads", number),
        Column("CPU", "cpu_seconds", format_duration, bar="time"),
        Column("Busiest", "busiest_cpu_seconds", format_duration),
    )
    fields = "program processes name threads cpu_seconds busiest_cpu_seconds"
    table = Table("threads", thread_groups(summary), columns, fields, most=500, stacks=True)
    return Section("Threads", [table], "of the processes that had several", "in full")
