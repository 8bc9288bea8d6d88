"""What each process and each rank used, and the lines that it ran."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hpcprof.analysis.code_model import Line, LineShare, ProcessLines
from hpcprof.analysis.model import Summary
from hpcprof.collect.model import Process
from hpcprof.record.node_files import ThreadsRow

# Kernels count CPU time in ticks of 10 ms, so a ratio over less than this is mostly rounding.
_SHORTEST_LIFE_SECONDS = 0.2


@dataclass(frozen=True)
class ProcessGroup:
    """One process, or all the processes of one rank."""

    first: Process
    processes: int
    cpu_seconds: float
    seconds: float
    hottest: Line | None  # the line that it ran for longest

    @property
    def cores_busy(self) -> float | None:
        return self.cpu_seconds / self.seconds if self.seconds >= _SHORTEST_LIFE_SECONDS else None


class ProcessLine(NamedTuple):
    process: ProcessLines
    line: Line
    share: LineShare


class ThreadGroup(NamedTuple):
    """The threads of one name, in all the processes of one program."""

    program: str
    processes: int
    name: str | None
    threads: int
    cpu_seconds: float
    busiest_cpu_seconds: float


def thread_groups(summary: Summary) -> list[ThreadGroup]:
    """The busiest first."""
    alike: dict[tuple[str, str | None], list[ThreadsRow]] = defaultdict(list)
    for process in (process for node in summary.run.nodes for process in node.processes):
        for row in process.named_threads:
            alike[process.name, row.name].append(row)
    groups = (
        ThreadGroup(
            program,
            len(rows),
            name,
            sum(row.threads for row in rows),
            sum(row.cpu_seconds for row in rows),
            max(row.busiest_cpu_seconds for row in rows),
        )
        for (program, name), rows in alike.items()
    )
    return sorted(groups, key=lambda group: -group.cpu_seconds)


def by_process(summary: Summary) -> list[ProcessGroup]:
    """The busiest first."""
    alone = [[process] for node in summary.run.nodes for process in node.processes]
    return sorted(_groups(summary, alone), key=lambda group: -group.cpu_seconds)


def by_rank(summary: Summary) -> list[ProcessGroup]:
    """In order of rank, one step after another."""
    steps: dict[str | None, dict[int, list[Process]]] = defaultdict(lambda: defaultdict(list))
    everyone = (process for node in summary.run.nodes for process in node.processes)
    for process in sorted(everyone, key=lambda process: process.start_seconds):
        if process.rank is not None:
            steps[process.step][process.rank].append(process)
    return list(_groups(summary, (step[rank] for step in steps.values() for rank in sorted(step))))


def process_lines(summary: Summary) -> list[ProcessLine]:
    return [
        ProcessLine(process, summary.code.lines[share.index], share)
        for process in summary.code.processes
        for share in process.lines
    ]


def _groups(summary: Summary, groups: Iterable[Sequence[Process]]) -> Iterator[ProcessGroup]:
    shares = {(entry.node, entry.pid): entry.lines for entry in summary.code.processes}
    for group in groups:
        seconds: Counter[int] = Counter()
        for process in group:
            lines = shares.get((process.node, process.pid), ())
            seconds.update({share.index: share.seconds for share in lines})
        yield ProcessGroup(
            first=group[0],
            processes=len(group),
            cpu_seconds=sum(process.cpu_seconds for process in group),
            seconds=max(process.end_seconds for process in group) - group[0].start_seconds,
            hottest=summary.code.lines[seconds.most_common(1)[0][0]] if seconds else None,
        )
