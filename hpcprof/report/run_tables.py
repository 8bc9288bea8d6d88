"""The tables of one run."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from hpcprof.analysis.code_model import Function, Line
from hpcprof.analysis.model import Summary
from hpcprof.collect.model import Process
from hpcprof.report.table import Table, same

# Kernels count CPU time in ticks of 10 ms, so a ratio over less than this is mostly rounding.
_SHORTEST_LIFE_SECONDS = 0.2

# A run in one row, as arrays, studies and comparisons list their runs too.
JOB_COLUMNS = {
    "job_id": "run.job.id",
    **same("run.job.name run.job.state run.job.exit_code run.job.elapsed_seconds"),
    "cpus": "cpu.allocated",
    "cpu_seconds": "cpu.seconds",
    "cpu_efficiency": "cpu.efficiency",
    **same("cpu.cores_busy_mean cpu.idle_core_seconds"),
    "peak_memory_bytes": "memory.peak_bytes",
    "requested_memory_bytes": "memory.requested_bytes",
    "memory_efficiency": "memory.efficiency",
    "verdict": "verdict",
}
FINDING_COLUMNS = same("id severity message evidence fix file line source")


@dataclass(frozen=True)
class Worker:
    """One process, or all the processes of one rank, with the line that it ran longest."""

    first: Process
    processes: int
    cpu_seconds: float
    seconds: float
    hottest: Line | None

    @property
    def cores_busy(self) -> float | None:
        return self.cpu_seconds / self.seconds if self.seconds >= _SHORTEST_LIFE_SECONDS else None

    @property
    def command(self) -> str:
        """Without the program's folder, which would fill a column."""
        program, space, arguments = self.first.command.partition(" ")
        return program.rpartition("/")[2] + space + arguments or self.first.name


def processes(summary: Summary) -> list[Worker]:
    """The busiest first."""
    groups = [[process] for node in summary.run.nodes for process in node.processes]
    return sorted(_workers(summary, groups), key=lambda worker: -worker.cpu_seconds)


def ranks(summary: Summary) -> list[Worker]:
    """In order of rank, one step after another."""
    steps: dict[str | None, dict[int, list[Process]]] = defaultdict(lambda: defaultdict(list))
    everyone = (process for node in summary.run.nodes for process in node.processes)
    for process in sorted(everyone, key=lambda process: process.start_seconds):
        if process.rank is not None:
            steps[process.step][process.rank].append(process)
    return list(_workers(summary, (step[rank] for step in steps.values() for rank in sorted(step))))


def _workers(summary: Summary, groups: Iterable[Sequence[Process]]) -> Iterable[Worker]:
    shares = {(entry.node, entry.pid): entry.lines for entry in summary.code.processes}
    for group in groups:
        seconds: Counter[int] = Counter()
        for process in group:
            seconds.update(
                {s.index: s.seconds for s in shares.get((process.node, process.pid), ())}
            )
        yield Worker(
            first=group[0],
            processes=len(group),
            cpu_seconds=sum(process.cpu_seconds for process in group),
            seconds=max(process.end_seconds for process in group) - group[0].start_seconds,
            hottest=summary.code.lines[seconds.most_common(1)[0][0]] if seconds else None,
        )


def sorted_functions(summary: Summary, sort: str | None) -> list[Function]:
    if sort == "cumulative":
        return sorted(summary.code.functions, key=lambda function: -function.seconds)
    return sorted(summary.code.functions, key=lambda function: -function.self_seconds)


def run_tables(summary: Summary, sort: str | None) -> dict[str, Callable[[], Table]]:
    code = summary.code
    return {
        "job": lambda: Table.of([summary], JOB_COLUMNS),
        "findings": lambda: Table.of(summary.findings, FINDING_COLUMNS),
        "lines": lambda: Table.of(code.lines, LINE_COLUMNS),
        "functions": lambda: Table.of(sorted_functions(summary, sort), _FUNCTION),
        "regions": lambda: Table.of(code.regions, REGION_COLUMNS),
        "cores": lambda: Table.of(summary.cores, same("node cpu busy")),
        "nodes": lambda: Table.of(summary.nodes, _NODE),
        "gpus": lambda: _gpus(summary),
        "processes": lambda: Table.of(processes(summary), _PROCESS | _HOTTEST),
        "ranks": lambda: Table.of(ranks(summary), _RANK | _HOTTEST),
        "process_lines": lambda: _process_lines(summary),
        "timeline": lambda: _timeline(summary),
        "predictions": lambda: Table.of(summary.recommendation.predictions, _PREDICTION),
    }


LINE_COLUMNS = same(
    "file line function source hits seconds cores_busy idle_core_seconds "
    "share wall_seconds own_wall_seconds own_cores_busy traced_seconds samples running_share"
)
_FUNCTION = same("file function calls self_seconds seconds cpu_seconds line")
REGION_COLUMNS = same("name count seconds cores_busy efficiency idle_core_seconds")
_NODE = same("name observed allocated_cpus cpu_seconds cpu_efficiency peak_memory_bytes")
_PREDICTION = same("cpus elapsed_seconds core_hours")
_PROCESS = same(
    "first.node first.pid first.parent_pid first.step first.rank first.name first.command "
    "first.start_seconds first.end_seconds cpu_seconds cores_busy first.system_seconds "
    "first.peak_rss_bytes first.max_threads"
)
_RANK = same("first.step first.rank first.node processes seconds cpu_seconds cores_busy")
_HOTTEST: dict[str, Callable[[Worker], object]] = {
    "hottest_file": lambda worker: worker.hottest and worker.hottest.file,
    "hottest_line": lambda worker: worker.hottest and worker.hottest.line,
}


def _gpus(summary: Summary) -> Table:
    columns = ("node", "index", "name", "busy", "peak_memory_bytes", "total_memory_bytes")
    rows = [
        (node.name, g.index, g.name, g.busy_mean, g.memory_peak_bytes, g.memory_total_bytes)
        for node in summary.run.nodes
        for g in node.gpus
    ]
    return Table(columns, rows)


def _process_lines(summary: Summary) -> Table:
    rows = [
        (entry.node, entry.pid, entry.rank, line.file, line.line, share.seconds, share.cpu_seconds)
        for entry in summary.code.processes
        for share in entry.lines
        for line in [summary.code.lines[share.index]]
    ]
    return Table(("node", "pid", "rank", "file", "line", "seconds", "cpu_seconds"), rows)


def _timeline(summary: Summary) -> Table:
    names = ("cores_mean", "cores_min", "cores_max", "memory_bytes", "gpu_busy", "gpu_memory_bytes")
    columns, timeline = ("start_seconds", "end_seconds", *names), summary.timeline
    if timeline is None:
        return Table(columns, [])
    series = [timeline.edges[:-1], timeline.edges[1:], *(getattr(timeline, n) for n in names)]
    return Table(columns, list(zip(*(values.tolist() for values in series), strict=True)))
