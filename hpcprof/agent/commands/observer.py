"""Follows the job's processes as runs of commands, and gives each run its time and memory."""

from __future__ import annotations

import os
import select
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.agent import launchers, processes
from hpcprof.agent.budget import Budget
from hpcprof.agent.commands.rows import CommandRows
from hpcprof.agent.commands.runs import CommandRun
from hpcprof.agent.commands.shares import share_out
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.observer import Observer
from hpcprof.record import layout
from hpcprof.record.command_files import CommandsFile

# A process that starts another program within this time was only a wrapper for it.
_WRAPPER_SECONDS = 1.0
_TOO_BRIEF = "(too brief to see)"
# A run whose end was not seen is taken to end halfway, so it may have used twice the guess.
_MOST_OVER_A_GUESS = 2.0
_ROUNDING_SECONDS = 0.03  # of CPU time that the kernel has added to a parent


class _Member(NamedTuple):
    process: TrackedProcess
    program: tuple[str, bool]  # its name, and whether it is only a fork
    run: CommandRun


class CommandObserver(Observer):
    subject, file = "Commands", layout.COMMANDS

    def __init__(self, record: NodeRecord, poll: select.poll) -> None:
        super().__init__(record, poll)
        self._rows = CommandRows(record.origin)
        self._members: dict[int, _Member] = {}
        self._counted: dict[TrackedProcess, float] = {}  # the CPU seconds given to its run
        self._runs: list[CommandRun] = []  # those alive at any time since the last tick
        # By pid, the processes that ended since the last tick, and in the interval before.
        self._gone: tuple[dict[int, _Member], dict[int, _Member]] = ({}, {})
        self._ticked_at = self._followed_at = record.origin
        self._job_cpu = 0.0
        self._writing = Budget(0.0001, burst_seconds=0.02)

    def follow(self, now: float) -> None:
        living = self.record.ledger.living
        for pid, member in list(self._members.items()):
            if living.get(pid) is not member.process:
                self._leave(pid, now)
                del self._counted[member.process]
        for pid, process in living.items():
            stat, known = process.stat, self._members.get(pid)
            if known is None or known.program != (stat.name, stat.forked):
                self._join(process, known, now)
        self._followed_at = now

    def tick(self, now: float) -> None:
        self.follow(now)
        for member in self._members.values():
            self._count(member)
            member.run.seen_at = now
        self._add_executions()
        self._add_unseen_cpu(now)
        share_out(self._runs, self._ticked_at, now)
        for run in self._runs:
            if run.end is not None:
                self._rows.add_ended(run)
            elif held := self.record.memory.held_by(run.pids):
                run.peak_memory_bytes = max(run.peak_memory_bytes or 0, held)
        self._runs = [run for run in self._runs if run.end is None]
        self._ticked_at, self._gone = now, ({}, self._gone[0])

    def to_file(self, *, final: bool) -> CommandsFile | None:
        if not (final or self._writing.available()):
            return None
        with self._writing:
            whole_since = self.record.observed.executions_whole_since
            rows = self._rows.rows(self._runs, whole_since, self.record.interval)
        return CommandsFile(commands=rows, notes=())

    def _count(self, member: _Member) -> None:
        seconds = member.process.cpu_seconds
        member.run.gained += max(seconds - self._counted[member.process], 0.0)
        self._counted[member.process] = seconds

    def _leave(self, pid: int, now: float) -> None:
        member = self._members.pop(pid)
        self._gone[0][pid], run = member, member.run
        self._count(member)
        run.pids.discard(pid)
        run.peak_memory_bytes = max(run.peak_memory_bytes or 0, self.record.memory.held_by([pid]))
        if not run.pids:
            run.seen_at = max(self._followed_at, member.process.clocked_at, run.start)
            run.end = (run.seen_at + now) / 2

    def _join(self, process: TrackedProcess, before: _Member | None, now: float) -> None:
        stat, pid, start = process.stat, process.pid, process.started
        parent = self._members.get(process.parent_pid)
        above = parent.run if parent else None
        # The kernel tells of an ended program in full, so it must not become a second run here.
        is_told = stat.state == "Z" and self.record.observed.executions_whole_since is not None
        if stat.state == "Z" and before:
            return
        if is_told and above:
            self._enter(_Member(process, (stat.name, True), above))
            return
        is_worker = above and above.name.startswith(stat.name) and not above.is_launcher
        argv = () if above and (stat.forked or is_worker) else processes.command_line(pid) or ()
        if before and stat.forked == before.program[1] and not self._is_other(before.run, argv):
            self._members[pid] = before._replace(program=(stat.name, stat.forked))
            # Its name may have been read just before it started this program, and the rest after.
            if before.run.process is process and (before.run.command or "").startswith(stat.name):
                before.run.name = stat.name
            return
        if before:
            self._leave(pid, now)
            if now - start > _WRAPPER_SECONDS + self.record.interval:
                start = (self._followed_at + now) / 2
            elif not before.run.pids:
                self._runs.remove(before.run)
                self._counted[process] = before.run.cpu_seconds
        if above and (stat.forked or is_worker):
            run = above
        else:
            run = CommandRun(stat.name, start, above)
            run.describe(process, launchers.as_written(argv))
            run.is_launcher = bool(argv) and launchers.is_launcher(argv)
            living = self.record.ledger.living
            process.launched_as = launchers.workflow_step(process, argv, living)
            self._runs.append(run)
        self._enter(_Member(process, (stat.name, stat.forked), run))

    def _enter(self, member: _Member) -> None:
        member.run.pids.add(member.process.pid)
        self._counted.setdefault(member.process, 0.0)
        self._members[member.process.pid] = member

    @staticmethod
    def _is_other(run: CommandRun, argv: Sequence[str]) -> bool:
        """A new name may be a new program, or only a title that the same one gave itself."""
        return bool(argv) and not (run.command or "").startswith(os.path.basename(argv[0]) + " ")

    def _add_executions(self) -> None:
        """The kernel's own word on when programs ended, and on those that were never seen."""
        observed, seen = self.record.observed, self._gone[1] | self._gone[0] | self._members
        executions, observed.executions = observed.executions, []
        runs = {pid: member.run for pid, member in seen.items()}
        for pid, parent_pid, name, started, ended in sorted(executions, key=lambda it: it.started):
            # One that was seen only as a fork of its parent has yet to be a run of its own.
            if (member := seen.get(pid)) and not member.program[1]:
                if member.run.end is not None and member.run.process is member.process:
                    member.run.seen_at, member.run.end = min(member.run.seen_at, ended), ended
                continue
            above = runs.get(parent_pid)
            if above and above.name == name and not above.is_launcher:
                continue
            run = runs[pid] = CommandRun(name, started, above)
            run.end, run.is_launcher = ended, launchers.is_launcher([name])
            self._runs.append(run)

    def _add_unseen_cpu(self, now: float) -> None:
        """The job's exact total holds what processes used after they were last seen."""
        before, self._job_cpu = self._job_cpu, self.record.ledger.cpu_seconds
        unseen = self._job_cpu - before - sum(run.gained for run in self._runs)
        if unseen <= 0:
            return
        lost = {member.run for member in self._gone[0].values()}
        guesses = {
            run: self._guess(run, now) for run in self._runs if run in lost or run.end is not None
        }
        scale = min(unseen / (sum(guesses.values()) or 1.0), _MOST_OVER_A_GUESS)
        for run, guess in guesses.items():
            run.gained += scale * guess
            unseen -= scale * guess
        if unseen > _ROUNDING_SECONDS:
            self._runs.append(run := CommandRun(_TOO_BRIEF, self._ticked_at, None))
            run.end, run.gained = now, unseen

    def _guess(self, run: CommandRun, now: float) -> float:
        """At its last rate. One that was never seen is taken to have kept a core busy."""
        start, end = max(run.start, self._ticked_at), now if run.end is None else run.end
        if run.process is None:
            return max(end - start, 0.0) * (0.01 if run.is_launcher else 1.0)
        seen_until = start if run.end is None else max(run.seen_at, start)
        watched = run.seen_at - run.start
        cores = (run.cpu_seconds + run.gained) / watched if watched > 0.02 else 1.0
        return max(end - seen_until, 0.001) * max(cores, 0.001)
