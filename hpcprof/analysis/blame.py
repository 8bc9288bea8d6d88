"""Which line and which program are behind some lost time."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.account import sums
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.remedies import Suspect
from hpcprof.analysis.waits import Wait
from hpcprof.analysis.workers import is_python, lifetime
from hpcprof.collect.model import Floats, Process
from hpcprof.collect.profile_model import SampledStack
from hpcprof.groups import grouped

# One line is blamed for this much of a loss. Otherwise it takes a caller with the larger share.
_OWN_SHARE, _CALLERS_SHARE = 0.4, 0.6


@dataclass(frozen=True)
class Place:
    path: tuple[Line, ...] = ()  # the user's lines that led there, with the culprit last
    share: float = 0.0  # of the loss
    with_callees: bool = False
    innermost: Line | None = None  # the one line that lost the most

    @property
    def line(self) -> Line | None:
        return self.path[-1] if self.path else None

    @property
    def dominates(self) -> bool:
        return self.share >= _OWN_SHARE


def path_of(case: Case, stack: SampledStack) -> tuple[Line, ...]:
    places = ((frame.file, frame.line) for frame in stack.frames if frame.own)
    return tuple(case.lines[place] for place in places if place in case.lines)


def _place(case: Case, weights: Iterable[tuple[SampledStack, float]], whole: float) -> Place:
    own: dict[Line, float] = defaultdict(float)
    inclusive: dict[Line, float] = defaultdict(float)
    paths: dict[Line, tuple[Line, ...]] = {}
    for stack, weight in sorted(weights, key=lambda pair: -pair[1]):
        if weight > 0 and (path := path_of(case, stack)):
            own[path[-1]] += weight
            for depth, line in enumerate(path, 1):
                inclusive[line] += weight * (line not in path[depth:])
                paths.setdefault(line, path[:depth])
    if not own or whole <= 0:
        return Place()
    line, weight = max(own.items(), key=lambda pair: pair[1])
    callers = [
        each
        for each, total in inclusive.items()
        # A bare call such as main() would not help the reader to find the place.
        if total >= _CALLERS_SHARE * whole and not (each.source or "").rstrip().endswith("main()")
    ]
    if weight >= _OWN_SHARE * whole or not callers:
        return Place(paths[line], weight / whole, False, line)
    caller = max(callers, key=lambda each: len(paths[each]))
    return Place(paths[caller], inclusive[caller] / whole, True, line)


def leading_place(case: Case, cost: Floats) -> Place:
    """The line that the job was at while the time was lost."""
    account = case.account
    by_stack = sums(account.stack + 1, cost, len(account.stacks) + 1)[1:]
    # A node that has no lines of its own is idle for what the others were doing.
    has_lines = np.isin(account.node, account.node[account.stack >= 0])
    whole = float(cost @ has_lines)
    return _place(case, zip(account.stacks, by_stack.tolist(), strict=True), whole)


def last_line(case: Case) -> Line | None:
    """Where the job was at its end, unless the lines stop long before."""
    account = case.account
    last = float(account.end[account.stack >= 0].max(initial=0.0))
    if last < min(0.9 * case.elapsed, case.elapsed - 10):
        return None
    return leading_place(
        case, account.seconds * (account.end >= last - 0.5 * account.last_moments)
    ).innermost


def place_by(case: Case, weight: Callable[[SampledStack], float]) -> Place:
    weights = [(stack, max(weight(stack), 0.0)) for stack in case.account.stacks]
    return _place(case, weights, sum(each for _, each in weights))


def waiting_place(case: Case, *, in_a_pool: bool = False) -> Place:
    """The Python line on which workers slept. A main thread's sleep counts only without any."""

    def asleep(stack: SampledStack) -> float:
        running = stack.running_seconds
        awake = stack.sampled.cpu_seconds if running is None else running
        return 0.0 if stack.is_shell else stack.sampled.seconds - awake

    def as_a_worker(stack: SampledStack) -> float:
        return asleep(stack) * (stack.leading.seconds + stack.waiting.seconds < 0.1 * asleep(stack))

    stacks = case.account.stacks
    # A pool's parent sleeps throughout, however briefly its workers do.
    least = 0.0 if in_a_pool else 0.2 * sum(map(asleep, stacks))
    return place_by(case, as_a_worker if sum(map(as_a_worker, stacks)) > least else asleep)


def busy_place(case: Case, processes: Iterable[Process]) -> Place:
    """The Python line on which these processes used the most CPU time."""
    wanted = {(process.node, process.pid) for process in processes}
    seconds: dict[tuple[str, int], float] = defaultdict(float)
    for entry in case.code.processes:
        for share in entry.lines if (entry.node, entry.pid) in wanted else ():
            line = case.code.lines[share.index]
            seconds[line.file, line.line] += share.cpu_seconds
    return place_by(
        case, lambda s: min(s.sampled.cpu_seconds, seconds[s.innermost.file, s.innermost.line])
    )


def working_place(case: Case, processes: Sequence[Process], cost: Floats) -> Place:
    """Where these processes worked: their own line of Python, or the line that the job was at."""
    place = busy_place(case, processes)
    return place if place.line else leading_place(case, cost)


def place_of_wait(case: Case, wait: Wait | None, cost: Floats) -> Place:
    """A Python's own line that waits, or else the line that the job was at."""
    waiters = (p for p in case.processes if wait is None or p.name == wait.waiter.name)
    in_a_pool = wait is not None and wait.waiter.subprocess
    place = waiting_place(case, in_a_pool=in_a_pool) if any(map(is_python, waiters)) else Place()
    return place if place.line else leading_place(case, cost)


def line_matching(case: Case, pattern: str) -> Line | None:
    """The first line of the job's sources that has it outside a comment, sampled or not."""
    for file, text in case.run.sources.items():
        for number, source in enumerate(text.split("\n"), 1):
            if re.search(pattern, source.partition("#")[0]):
                return line_at(case, file, number)
    return None


def line_at(case: Case, file: str, number: int) -> Line:
    source = case.run.sources[file].split("\n")[number - 1].rstrip("\r")
    return case.lines.get((file, number), Line(file, number, "", source, None, 0.0, None))


def origin_of(case: Case, name: str) -> Line | None:
    """The script line that started most of a program's time."""
    started = (c for c in case.commands if c.name.startswith(name) and c.file and c.line)
    command = max(started, key=lambda each: each.seconds, default=None)
    return case.lines.get((command.file or "", command.line or 0)) if command else None


def busiest_program(case: Case, cost: Floats) -> list[Process]:
    """The processes of the program that worked the most while the time was lost, busiest first."""
    account = case.account
    programs = grouped((worker.process for worker in case.workers), lambda process: process.name)

    def work(processes: Sequence[Process]) -> float:
        rates = [min(each.cpu_seconds / max(lifetime(each), 0.2), 1.0) for each in processes]
        return float(cost @ np.minimum(account.alive(processes, rates), account.cores))

    return max(list(programs.values())[:20], key=work, default=[])


def suspect(case: Case, place: Place, processes: Sequence[Process], workers: int = 1) -> Suspect:
    """All that is known of some code, for the choice of a remedy."""
    process = processes[0] if processes else None
    in_python = place.line is not None and not place.line.shell
    asked = case.run.request.cpus_per_task
    has_variable = case.run.job.batch and asked == case.cpus_per_task
    return Suspect(
        program=process.name if process else None,
        command=process.command if process else None,
        is_python=is_python(process) if process else in_python,
        path=place.path,
        library_files=_library_files(case, place.line),
        loaded_libraries=process.loaded_libraries if process else None,
        variables=process.variables if process else {},
        sources=case.run.sources,
        workers=workers,
        cpus=case.cpus_per_task,
        cpus_in_script='"$SLURM_CPUS_PER_TASK"' if has_variable else str(case.cpus_per_task),
    )


def _library_files(case: Case, line: Line | None) -> list[str]:
    """Those that took a fair share of the line's time, or of the job's CPU time."""
    shares: dict[str, float] = defaultdict(float)
    for stack in case.library_stacks if line and line.seconds else ():
        if line and stack.caller and stack.caller[:2] == (line.file, line.line):
            for file in {frame.file for frame in stack.frames}:
                shares[file] += stack.sampled.seconds / line.seconds
    for node in case.account.nodes:
        for row in node.native.libraries if node.native else ():
            name = row.path if os.path.isabs(row.path) else os.path.basename(row.path)
            shares[name] += (row.cpu_seconds - row.spinning_seconds) / (case.cpu.seconds or 1.0)
    return sorted((file for file in shares if shares[file] >= 0.2), key=lambda file: -shares[file])
