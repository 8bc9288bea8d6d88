"""Where in the code a run's time went: lines, functions, regions, processes and ranks."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Summary
from hpcprof.report import run_tables
from hpcprof.report.blocks import Bar, Cell, Column, Grid, Heading, Paragraph, Span
from hpcprof.report.options import Options
from hpcprof.report.written.common import (
    Blocks,
    core_time,
    duration,
    extremes,
    left_out,
    number,
    percent,
    ratio,
    short_paths,
    size,
    tenths,
)
from hpcprof.units import format_core_time

_PLACE, _SOURCE = Column("Line", "path"), Column("Source", "code")
# Below this share of the idle time, a line only lengthens the table.
_NEGLIGIBLE = 0.01


class CodeSections:
    def __init__(self, summary: Summary, options: Options) -> None:
        self.summary, self.code, self.options = summary, summary.code, options
        self.names = short_paths(line.file for line in self.code.lines)
        # The report on a bare profile file has nothing else to show.
        self._usual_rows = 30 if not summary.nodes else 15 if self.code.traced else 10

    def place(self, line: Line | None) -> str:
        return f"{self.names[line.file]}:{line.line}" if line else ""

    def idle_lines(self) -> Blocks:
        total = self.summary.cpu.idle_core_seconds
        charged = [line for line in self.code.lines if (line.idle_core_seconds or 0) > 0]
        if not total or total <= 0 or not charged:
            return
        charged.sort(key=lambda line: -(line.idle_core_seconds or 0))
        # One unit for the whole column, so that its rows compare and add up at a glance.
        unit = format_core_time(total).split()[-1]
        scale = {"core-seconds": 1, "core-minutes": 60, "core-hours": 3600}[unit]
        least = 0 if self.options.in_full else max(_NEGLIGIBLE * total, 0.05 * scale)
        large = [line for line in charged if (line.idle_core_seconds or 0) >= least]
        shown = self.options.first(large or charged[:1], 5)
        elapsed = self.summary.run.job.elapsed_seconds
        rows: list[Sequence[Cell]] = [
            [
                self.place(line),
                Span(tenths((line.idle_core_seconds or 0) / scale), "strong"),
                Bar(ratio(line.idle_core_seconds, total), "warning"),
                tenths(line.own_cores_busy),
                percent(ratio(line.own_wall_seconds, elapsed)),
                _source(line),
            ]
            for line in shown
        ]
        others = set(self.code.lines) - set(shown)
        remainders = {
            "other lines": sum(line.idle_core_seconds or 0 for line in others),
            "outside Python": self.code.idle_outside_python_seconds,
        }
        for label, idle in remainders.items():
            if idle is not None and (abs(idle) >= 0.05 * scale or label == "outside Python"):
                figure = tenths(idle / scale)
                rows.append(
                    [Span(label, "faint"), figure, Bar(idle / total, "warning"), "", "", ""]
                )
        yield Heading("Where cores were idle", f"in {unit}")
        columns = [Column("Idle"), Column(optional=True), Column("Cores"), Column("Of job")]
        yield Grid([_PLACE, *columns, _SOURCE], rows)

    def lines(self) -> Blocks:
        if not self.code.lines:
            return
        yield from self.line_table()
        yield Paragraph("Time includes callees and adds up threads and processes.", "faint")
        if self.code.traced:
            yield Paragraph("% Func is the line's share of its function's time.", "faint")
        if self.code.cpu_coverage is not None:
            covered = percent(self.code.cpu_coverage)
            yield Paragraph(f"Line data covers {covered} of the job's CPU time.", "faint")

    def line_table(self) -> Blocks:
        shown = self.options.first(self.code.lines, self._usual_rows)
        if not shown:
            return
        # In one file the name goes in the heading, which leaves room for the source.
        one_file = len({line.file for line in shown}) == 1
        heading = f"Hottest lines of {self.names[shown[0].file]}" if one_file else "Hottest lines"
        yield Heading(heading, left_out(len(shown), len(self.code.lines), "lines"))
        traced, elapsed = self.code.traced, self.summary.run.job.elapsed_seconds
        columns = [
            Column("Line") if one_file else _PLACE,
            *map(Column, ("Hits", "Time", "Per hit", "% Func" if traced else "Of job")),
            Column("Cores", optional=traced),
            Column("Function", "text", optional=True),
            _SOURCE,
        ]
        rows = [
            [
                str(line.line) if one_file else self.place(line),
                number(line.hits),
                duration(line.seconds),
                duration(ratio(line.traced_seconds or line.seconds, line.hits)),
                _share(line) if traced else percent(ratio(line.wall_seconds, elapsed)),
                tenths(line.cores_busy),
                line.function,
                _source(line),
            ]
            for line in shown
        ]
        yield Grid(columns, rows)

    def functions(self) -> Blocks:
        ranked = run_tables.sorted_functions(self.summary, self.options.sort)
        if not ranked:
            return
        shown = self.options.first(ranked, self._usual_rows)
        names = short_paths(function.file for function in shown)
        yield Heading(
            f"Functions by {self.options.sort or 'own'} time",
            left_out(len(shown), len(ranked), "functions"),
        )
        columns = [*map(Column, ("Own", "Cumulative", "CPU", "Calls"))]
        rows = [
            [
                duration(function.self_seconds),
                duration(function.seconds),
                duration(function.cpu_seconds),
                number(function.calls),
                function.function,
                f"{names[function.file]}:{function.line}" if function.line else "",
            ]
            for function in shown
        ]
        yield Grid([*columns, Column("Function", "code"), Column("File", "path")], rows)

    def regions(self) -> Blocks:
        regions = self.code.regions
        if not regions:
            return
        longest = self.options.first(sorted(regions, key=lambda region: -region.seconds), 12)
        yield Heading("Regions", left_out(len(longest), len(regions), "regions"))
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

    def processes(self) -> Blocks:
        workers = run_tables.processes(self.summary)
        if not workers:
            return
        shown = self.options.first(workers, 6)
        yield Heading("Busiest processes", left_out(len(shown), len(workers), "processes"))
        columns = [
            Column("Node", "text"),
            *map(Column, ("PID", "Rank", "CPU", "Cores", "Peak RSS")),
            Column("Mostly at", "path"),
            Column("Command", "code"),
        ]
        rows = [
            [
                worker.first.node if len(self.summary.nodes) > 1 else "",
                str(worker.first.pid),
                number(worker.first.rank),
                duration(worker.cpu_seconds),
                tenths(worker.cores_busy),
                size(worker.first.peak_rss_bytes),
                self.place(worker.hottest),
                _command(worker.first.command) or worker.first.name,
            ]
            for worker in shown
        ]
        yield Grid(columns, rows)
        if omitted := sum(node.omitted_processes for node in self.summary.run.nodes):
            yield Paragraph(f"{omitted:,} more used too little CPU to be listed.", "faint")

    def ranks(self) -> Blocks:
        workers = run_tables.ranks(self.summary)
        if not workers:
            return
        count = len(self.options.first(workers, 8))
        shown, heading = workers, "Ranks"
        if count < len(workers):
            shown = extremes(workers, count, lambda worker: worker.cpu_seconds)
            heading = "Busiest and idlest ranks"
        yield Heading(heading, left_out(count, len(workers), "ranks"))
        most = max(worker.cpu_seconds for worker in workers)
        several_steps = len({worker.first.step for worker in workers}) > 1
        columns = [Column("Step"), Column("Rank"), Column("Node", "text"), Column("CPU")]
        rows: list[Sequence[Cell]] = [
            [
                (worker.first.step or "") if several_steps else "",
                str(worker.first.rank),
                worker.first.node,
                duration(worker.cpu_seconds),
                Bar(ratio(worker.cpu_seconds, most)),
                tenths(worker.cores_busy),
                self.place(worker.hottest),
            ]
            for worker in shown
        ]
        yield Grid([*columns, Column(), Column("Cores"), Column("Mostly at", "path")], rows)

    def process_lines(self) -> Blocks:
        if not self.code.processes:
            return
        yield Heading("Lines of each process")
        columns = [Column("Node", "text"), *map(Column, ("PID", "Rank", "Time", "CPU"))]
        rows = [
            [
                entry.node if len(self.summary.nodes) > 1 else "",
                str(entry.pid),
                number(entry.rank),
                duration(share.seconds),
                duration(share.cpu_seconds),
                self.place(self.code.lines[share.index]),
                _source(self.code.lines[share.index]),
            ]
            for entry in self.code.processes
            for share in entry.lines[: self.options.top]
        ]
        yield Grid([*columns, _PLACE, _SOURCE], rows)


def _source(line: Line) -> str:
    return (line.source or "").strip()


def _share(line: Line) -> str:
    return "" if line.share is None else f"{line.share:.1%}"


def _command(command: str) -> str:
    """Without the program's folder, which would fill the column."""
    program, space, arguments = command.partition(" ")
    return program.rpartition("/")[2] + space + arguments
