"""Workers that share one piece of work: a step's ranks, a pool, or a process's threads."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from hpcprof.analysis.code_model import CodeSummary
from hpcprof.analysis.polling import MPI_WAIT
from hpcprof.analysis.workers import (
    Task,
    Worker,
    has_spinning_threads,
    interpreter_share,
    is_python,
    is_service,
    label,
    lifetime,
    ready_seconds,
)
from hpcprof.collect.model import Node, Process, Run
from hpcprof.groups import grouped
from hpcprof.record.native_files import ThreadRow

# A thread with less than this share of the busiest one's work never had a share of it.
_LEAST_SHARE = 0.01


class Member(NamedTuple):
    name: str
    process: Process
    work: float  # CPU seconds, without spinning
    stretch: float = 1.0  # how much longer its work took for waiting for a CPU


@dataclass(frozen=True, eq=False)
class Team:
    kind: Literal["ranks", "processes", "threads"]
    members: tuple[Member, ...]  # the busiest first
    start: float
    end: float
    in_step: bool  # they wait for each other all the time, as in MPI and OpenMP
    serial_seconds: float = 0.0  # of one thread's CPU time, in code that the others never run

    @property
    def unevenness(self) -> float:
        """How far the mean member falls short of the busiest."""
        return shortfall([member.work for member in self.members])

    @property
    def own_loss(self) -> float:
        """The CPU time for which its members would wait for each other on a quiet node."""
        work = [member.work for member in self.members]
        return len(work) * (max(work) + self.serial_seconds) - sum(work) - self.serial_seconds

    @property
    def processes(self) -> list[Process]:
        return list({id(member.process): member.process for member in self.members}.values())


def shortfall(loads: Sequence[float]) -> float:
    return 1 - sum(loads) / len(loads) / max(loads) if max(loads) > 0 else 0.0


def find_teams(
    run: Run, code: CodeSummary, workers: Sequence[Worker], ranks: Sequence[Task]
) -> list[Team]:
    spun = _spinning_shares(run, code)
    teams = [*_of_ranks(ranks, spun)]
    for node in run.nodes:
        teams += _of_processes(node, spun)
        threads = grouped(node.native.threads if node.native else (), lambda row: row.pid)
        for worker in workers:
            process = worker.process
            if process.node == node.name and process.max_threads > 1 and not worker.is_gil_bound:
                teams += _of_threads(node, process, threads.get(process.pid, []))
    return teams


_Shares = dict[tuple[str, int], float]  # by node and pid


def _spinning_shares(run: Run, code: CodeSummary) -> _Shares:
    """Of each process's CPU time: by native samples, or else by a Python rank's lines."""
    shares: _Shares = defaultdict(float)
    with_mpi = {(p.node, p.pid) for node in run.nodes for p in node.processes if p.mpi}
    for entry in code.processes:
        if (entry.node, entry.pid) in with_mpi:
            lines = [
                (code.lines[each.index].source or "", each.cpu_seconds) for each in entry.lines
            ]
            waited = sum(seconds for source, seconds in lines if MPI_WAIT.search(source))
            shares[entry.node, entry.pid] = waited / (sum(s for _, s in lines) or 1.0)
    for node in run.nodes:
        by_pid = grouped(node.native.threads if node.native else (), lambda row: row.pid)
        for process in node.processes:
            if rows := by_pid.get(process.pid):
                spun = sum(row.spinning_seconds for row in rows)
                share = spun / (sum(row.cpu_seconds for row in rows) or 1.0)
                shares[node.name, process.pid] = min(share, 1.0)
    return shares


def _member(name: str, processes: Sequence[Process], spun: _Shares, part: float = 1.0) -> Member:
    cpu = sum(process.cpu_seconds for process in processes)
    work = sum(p.cpu_seconds * (1 - spun[p.node, p.pid]) for p in processes)
    return Member(name, processes[0], part * work, sum(map(ready_seconds, processes)) / (cpu or 1))


def _team(
    kind: Literal["ranks", "processes", "threads"],
    members: Sequence[Member],
    start: float,
    in_step: bool,
    serial_seconds: float = 0.0,
) -> Iterator[Team]:
    if len(members) > 1:
        ordered = tuple(sorted(members, key=lambda member: -member.work))
        end = max(member.process.end_seconds for member in members)
        yield Team(kind, ordered, start, end, in_step, serial_seconds)


def _of_ranks(ranks: Sequence[Task], spun: _Shares) -> Iterator[Team]:
    for tasks in grouped(ranks, lambda task: task.step).values():
        members = [_member(f"rank {task.rank}", task.processes, spun) for task in tasks]
        in_step = any(process.mpi for task in tasks for process in task.processes)
        yield from _team("ranks", members, min(task.span[0] for task in tasks), in_step)


def _of_processes(node: Node, spun: _Shares) -> Iterator[Team]:
    parents = {(process.parent_pid, process.name) for process in node.processes}
    leaves = (
        process
        for process in node.processes
        if (process.pid, process.name) not in parents
        and not is_service(process)
        and (ready_seconds(process) > 0.02 or lifetime(process) > 0.1)
    )
    # Steps that each have one task are a team, and the ranks of one step are one already.
    alike = grouped(leaves, lambda p: (p.rank, p.name, p.forked))
    for group in alike.values():
        for wave in _last_waves(group):
            start = max(process.start_seconds for process in wave)
            members = [
                _member(label(p), [p], spun, (p.end_seconds - start) / (lifetime(p) or 1.0))
                for p in wave
            ]
            yield from _team("processes", members, start, False)


def _last_waves(processes: Sequence[Process]) -> Iterator[list[Process]]:
    """In each unbroken stretch of them, those that were alive when the last one started."""
    wave: list[Process] = []
    for process in sorted(processes, key=lambda each: each.start_seconds):
        living = [each for each in wave if each.end_seconds > process.start_seconds]
        if wave and not living:
            yield wave
        wave = [*living, process]
    yield wave


def _of_threads(node: Node, process: Process, rows: Sequence[ThreadRow]) -> Iterator[Team]:
    """Serial code is left out of each thread's work, or it would make the main one a straggler."""
    named = max(process.named_threads, key=lambda row: row.busiest_cpu_seconds, default=None)
    if named and named.threads < 2 and not has_spinning_threads(process):
        return
    if rows:
        loads = [row.cpu_seconds - row.spinning_seconds - row.alone_seconds for row in rows]
        most = max(row.cpu_seconds - row.spinning_seconds for row in rows)
        busiest = rows[loads.index(max(loads))]
        # Any second thread of Python runs the interpreter, which then does not count as serial.
        if busiest.is_main and is_python(process) and (interpreter_share(node) or 0) > 0.2:
            loads.remove(max(loads))
            loads += loads[:1]
    else:
        most = max(process.thread_cpu_seconds, default=0.0)
        loads = [*process.thread_cpu_seconds[1:], *process.thread_cpu_seconds[1:2]]
    stretch = ready_seconds(process) / (process.cpu_seconds or 1.0)
    least = _LEAST_SHARE * max(process.thread_cpu_seconds, default=process.cpu_seconds)
    members = [
        Member(f"a thread of {process.name}", process, load, stretch)
        for load in sorted(loads, reverse=True)[: node.allocated_cpus]
        if load >= least
    ]
    serial = most - max(loads, default=0.0)
    yield from _team(
        "threads", members, process.start_seconds, has_spinning_threads(process), serial
    )
