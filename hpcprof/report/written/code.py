"""Where in the code a run's time went: lines, functions, regions, processes and ranks."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.analysis.code_model import Function, Line
from hpcprof.analysis.model import Summary
from hpcprof.report import run_tables
from hpcprof.report.blocks import Bar, Cell, Column, Grid, Heading, Paragraph, Span
from hpcprof.report.cells import (
    ROUGH_NOTE,
    core_time_unit,
    duration,
    number,
    percent,
    ratio,
    roughly,
    size,
    tenths,
)
from hpcprof.report.function_names import (
    NO_FILE,
    has_function_profiler,
    own_file_note,
    short_name,
)
from hpcprof.report.options import Item, Options
from hpcprof.report.written.common import SOURCE, Blocks, extremes, left_out, short_paths

_PLACE = Column("Line", "path")
# Below this share of the idle time or of the top row's time, a row only lengthens its table.
_NEGLIGIBLE = 0.02
_NEGLIGIBLE_BESIDE_TRACED = 0.15


class CodeSections:
    def __init__(self, summary: Summary, options: Options) -> None:
        self.summary, self.code, self.options = summary, summary.code, options
        self.names = short_paths(line.file for line in self.code.lines)

    def place(self, line: Line | None) -> str:
        return f"{self.names[line.file]}:{line.line}" if line else ""

    def _only_file(self, lines: Sequence[Line]) -> str | None:
        """A name that all the rows share goes in the heading, which leaves room for the source."""
        return self.names[lines[0].file] if len({line.file for line in lines}) == 1 else None

    def _ranked(self, items: Sequence[Item], usual: int, large: Sequence[Item]) -> Sequence[Item]:
        """The usual report keeps to the ``large`` items, unless it has nothing else to show."""
        if self.options.in_full or self.options.top or not self.summary.nodes:
            return self.options.first(items, 30)
        return large[:usual]

    def idle_lines(self) -> Blocks:
        total = self.summary.cpu.idle_core_seconds
        charged = [line for line in self.code.lines if (line.idle_core_seconds or 0) > 0]
        if not total or total <= 0 or not charged:
            return
        charged.sort(key=lambda line: -(line.idle_core_seconds or 0))
        # One unit for the whole column, so that its rows compare and add up at a glance.
        unit, scale = core_time_unit(total)
        least = 0 if self.options.in_full else max(_NEGLIGIBLE * total, 0.05 * scale)
        large = [line for line in charged if (line.idle_core_seconds or 0) >= least]
        shown = self.options.first(large or charged[:1], 5)
        elapsed, file = self.summary.run.job.elapsed_seconds, self._only_file(shown)
        rows: list[Sequence[Cell]] = [
            [
                str(line.line) if file else self.place(line),
                Span(
                    roughly(tenths((line.idle_core_seconds or 0) / scale), line.is_rough), "strong"
                ),
                Bar(ratio(line.idle_core_seconds, total), "warning"),
                roughly(tenths(line.own_cores_busy), line.is_rough),
                roughly(percent(ratio(line.own_wall_seconds, elapsed)), line.is_rough),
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
            if idle is not None and abs(idle) >= 0.05 * scale:
                figure, bar = tenths(idle / scale), Bar(idle / total, "warning")
                rows.append(["", figure, bar, "", "", Span(f"({label})", "faint")])
        yield Heading("Where cores were idle" + (f" in {file}" if file else ""), unit)
        columns = [Column("Idle"), Column(optional=True), Column("Cores"), Column("Of job")]
        yield Grid([Column("Line") if file else _PLACE, *columns, SOURCE], rows)

    def lines(self) -> Blocks:
        if not self.code.lines:
            return
        yield from self.line_table()
        said = ["Time includes callees and adds up threads and processes."]
        if self.code.traced:
            said.append("% Func is the line's share of its function's time.")
        shown = self._hottest()
        if any(map(_whole_time, shown)):
            said.append("In all adds the time for which the line was not traced.")
        if any(line.has_rough_time for line in shown):
            said.append(ROUGH_NOTE)
        if self.code.cpu_coverage is not None:
            said.append(f"Line data covers {percent(self.code.cpu_coverage)} of the CPU time.")
        yield Paragraph(" ".join(said), "faint")

    def _hottest(self) -> Sequence[Line]:
        lines, traced = self.code.lines, self.code.traced
        # A traced line stays however small, since the user asked for it.
        least = (_NEGLIGIBLE_BESIDE_TRACED if traced else _NEGLIGIBLE) * lines[0].seconds
        large = [line for line in lines if line.hits or line.seconds >= least]
        return self._ranked(lines, 15 if traced else 6, large)

    def line_table(self) -> Blocks:
        lines, traced = self.code.lines, self.code.traced
        if not lines:
            return
        shown = self._hottest()
        elapsed, file = self.summary.run.job.elapsed_seconds, self._only_file(shown)
        heading = f"Hottest lines of {file}" if file else "Hottest lines"
        yield Heading(heading, left_out(len(shown), len(lines), "lines"))
        columns = [
            Column("Line") if file else _PLACE,
            *map(Column, ("Hits", "Time", "Per hit", "% Func" if traced else "Of job", "In all")),
            Column("Cores", optional=traced),
            Column("Function", "text", optional=True),
            SOURCE,
        ]
        rows = [
            [
                str(line.line) if file else self.place(line),
                number(line.hits),
                _time(line),
                duration(ratio(_traced_seconds(line), line.hits)),
                _share(line)
                if traced
                else roughly(percent(ratio(line.wall_seconds, elapsed)), line.is_rough),
                _whole_time(line),
                _cores(line),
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
        # Beside a table of lines, a few rows do.
        if self.options.sort or has_function_profiler(self.summary.run):
            shown = self._ranked(ranked, 12, ranked)
        else:
            least = _NEGLIGIBLE * ranked[0].self_seconds
            shown = self._ranked(ranked, 3, [f for f in ranked if f.self_seconds >= least])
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
                _function(function, names[function.file]),
            ]
            for function in shown
        ]
        yield Grid([*columns, Column("Function", "code", wraps=True)], rows)
        yield Paragraph(own_file_note(self.summary.run), "faint")

    def processes(self) -> Blocks:
        workers = run_tables.processes(self.summary)
        if not workers:
            return
        shown = self.options.first(workers, 4)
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
                worker.command,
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
        count = len(self.options.first(workers, 6))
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
        yield Grid([*columns, _PLACE, SOURCE], rows)


def _traced_seconds(line: Line) -> float:
    return line.seconds if line.traced_seconds is None else line.traced_seconds


def _time(line: Line) -> str:
    """That of a traced line is its hits times the time per hit."""
    return roughly(duration(_traced_seconds(line)), line.is_rough and not line.hits)


def _cores(line: Line) -> str:
    """Beside an exact time, a rough figure is left out."""
    if line.is_rough and not line.has_rough_time:
        return ""
    return roughly(tenths(line.cores_busy), line.is_rough)


def _whole_time(line: Line) -> str:
    if line.traced_seconds in (None, line.seconds):
        return ""
    return roughly(duration(line.seconds), line.is_rough)


def _source(line: Line) -> str:
    return (line.source or "").strip()


def _function(function: Function, file: str) -> str:
    place = f"{file}:{function.line}" if function.line else file
    return short_name(function.function) + ("" if file == NO_FILE else f"  {place}")


def _share(line: Line) -> str:
    return "" if line.share is None else f"{line.share:.1%}"
