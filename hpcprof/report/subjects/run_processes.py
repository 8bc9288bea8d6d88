"""A run's processes and ranks."""

from __future__ import annotations

from hpcprof.analysis.model import Summary
from hpcprof.analysis.processes import ProcessGroup, by_process, by_rank, process_lines
from hpcprof.report.cells import Places, number, tenths
from hpcprof.report.document import Section, Shown
from hpcprof.report.subjects.common import SOURCE
from hpcprof.report.subjects.run_usage import both_ends
from hpcprof.report.tables import Column, Table
from hpcprof.units import format_bytes, format_duration

_HOTTEST_FIELDS = "hottest_file=hottest.file hottest_line=hottest.line"
_CORES = Column("Cores", "cores_busy", tenths)
_CPU = Column("CPU", "cpu_seconds", format_duration, bar="time")
_RAN_FOR = Column("Ran for", "seconds", format_duration, optional=True)


def _has_ranks(summary: Summary) -> bool:
    return len({p.rank for node in summary.run.nodes for p in node.processes} - {None}) > 1


def _mostly_at(summary: Summary) -> Column:
    places = Places(line.file for line in summary.code.lines)
    return Column("Mostly at", "hottest", lambda line: places.of(line.file, line.line), "text")


def _command(group: ProcessGroup) -> str:
    """Without the program's folder, which would fill a column."""
    program, space, arguments = group.first.command.partition(" ")
    return program.rpartition("/")[2] + space + arguments or group.first.name


def processes(summary: Summary) -> Section:
    columns = (
        Column("PID", "first.pid"),
        Column("Node", "first.node", kind="text") if len(summary.nodes) > 1 else None,
        Column("Rank", "first.rank"),
        _CPU,
        _CORES,
        Column("Peak RSS", "first.peak_rss_bytes", format_bytes),
        _RAN_FOR,
        Column("Threads", "first.max_threads", number, optional=True),
        _mostly_at(summary),
        Column("Command", _command, kind="code"),
    )
    fields = (
        "first.node first.pid first.parent_pid first.step first.rank first.name first.command "
        "first.start_seconds first.end_seconds cpu_seconds cores_busy first.system_seconds "
        f"first.peak_rss_bytes first.max_threads {_HOTTEST_FIELDS} first.loaded_libraries"
    )
    omitted = sum(node.omitted_processes for node in summary.run.nodes)
    note = f"{omitted:,} more used too little CPU to be listed." * bool(omitted)
    rows = by_process(summary)
    table = Table("processes", rows, columns, fields, 4, note=note, most=500, stacks=True)
    lines_tell_all = bool(summary.code.lines) and (summary.code.cpu_coverage or 0) >= 0.8
    shown: Shown = (
        "in full" if lines_tell_all or summary.commands or _has_ranks(summary) else "always"
    )
    return Section("Processes", [table], "each without its children", shown)


def ranks(summary: Summary) -> Section:
    groups = by_rank(summary)
    columns = (
        Column("Rank", "first.rank"),
        Column("Step", "first.step") if len({each.first.step for each in groups}) > 1 else None,
        Column("Node", "first.node", kind="text"),
        _CPU,
        _CORES,
        _RAN_FOR,
        Column("Processes", "processes", number, optional=True),
        _mostly_at(summary),
    )
    fields = "first.step first.rank first.node processes seconds cpu_seconds cores_busy"
    ranked = sorted(groups, key=lambda group: group.cpu_seconds)
    usual = both_ends(ranked, 6)
    table = Table("ranks", groups, columns, f"{fields} {_HOTTEST_FIELDS}", usual, ranked, most=1024)
    shown: Shown = "always" if _has_ranks(summary) else "if named"
    return Section("Ranks", [table], "from idlest to busiest", shown)


def lines_of_each(summary: Summary) -> Section:
    places = Places(line.file for line in summary.code.lines)
    columns = (
        Column("PID", "process.pid"),
        Column("Node", "process.node", kind="text") if len(summary.nodes) > 1 else None,
        Column("Rank", "process.rank"),
        Column("Time", "share.seconds", format_duration),
        Column("CPU", "share.cpu_seconds", format_duration),
        Column("Line", "line", lambda line: places.of(line.file, line.line), "text"),
        SOURCE._replace(read="line.source", kind="code"),
    )
    fields = "process.node process.pid process.rank line.file line.line share.seconds"
    table = Table(
        "process_lines", process_lines(summary), columns, f"{fields} share.cpu_seconds", 5, most=500
    )
    shown: Shown = "in full" if len(summary.code.processes) > 1 else "if named"
    return Section("Lines of each process", [table], shown=shown)
