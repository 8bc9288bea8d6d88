"""What a run's threads waited for, and what they are called."""

from __future__ import annotations

from hpcprof.analysis import waits as analysis
from hpcprof.analysis.model import Summary
from hpcprof.analysis.processes import thread_groups
from hpcprof.analysis.waits import Wait
from hpcprof.record import wait_files as kinds
from hpcprof.report.cells import Places, number
from hpcprof.report.document import Paragraph, Section
from hpcprof.report.tables import Column, Table
from hpcprof.units import format_duration, format_percent

_MOST_SENTENCES = 3
_WITH_PEER = {
    kinds.PIPE_READ: "{} to write to the pipe",
    kinds.PIPE_WRITE: "{} to empty the pipe",
}
_WORDS = {
    kinds.STORAGE: "a disk or a file server",
    kinds.PIPE_READ: "input from a pipe",
    kinds.PIPE_WRITE: "a full pipe to be emptied",
    kinds.PIPE_OPEN: "the other end of a named pipe to be opened",
    kinds.PIPE: "a pipe",
    kinds.LOCK: "a lock or another thread",
    kinds.FILE_LOCK: "a lock on a file",
    kinds.CHILD: "a child process",
    kinds.NETWORK: "the network",
    kinds.LOCAL_SOCKET: "a local socket",
    kinds.TIMER: "a timer",
    kinds.POLL: "a pipe, a socket or a timeout",
    kinds.SIGNAL: "a signal",
    kinds.STOPPED: "a signal to continue",
}


def sections(summary: Summary) -> list[Section]:
    ranked = analysis.waits(summary)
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


def _what(wait: Wait) -> str:
    if wait.peer and wait.kind in _WITH_PEER:
        return _WITH_PEER[wait.kind].format(wait.peer)
    return _WORDS.get(wait.kind, "something unknown")


def _who(wait: Wait) -> str:
    return wait.waiter.name + "'s subprocesses" * wait.waiter.subprocess


def _where(wait: Wait, places: Places) -> str | None:
    return wait.waiter.file and places.of(wait.waiter.file, wait.waiter.line)


def _sentence(wait: Wait, places: Places) -> str:
    where = f" ({place})" if (place := _where(wait, places)) else ""
    verb, whose = ("wait", "their") if wait.waiter.subprocess else ("waits", "its")
    return (
        f"{_who(wait)}{where} {verb} for {_what(wait)} {format_percent(wait.held_up_share or 0)} "
        f"of {whose} time: {format_duration(wait.held_up_seconds)} in all."
    )


def _table(summary: Summary, ranked: list[Wait], places: Places) -> Table:
    columns = (
        Column("Program", _who, kind="text"),
        Column("Line", lambda wait: _where(wait, places), kind="text"),
        Column("Processes", "processes", number, optional=True),
        Column("Waited for", _what, kind="text"),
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
    return Table("waits", ranked, columns, fields, note=note, most=500)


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
    table = Table("threads", thread_groups(summary), columns, fields, most=500)
    return Section("Threads", [table], "of the processes that had several", "in full")
