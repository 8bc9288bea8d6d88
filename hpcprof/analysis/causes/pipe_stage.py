"""One stage of a pipeline runs on one core, and the other stages wait for it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.serial_code import SerialCode, serial_id
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.waits import Wait, waited_for, waits
from hpcprof.analysis.wording import (
    sentences,
)
from hpcprof.analysis.workers import (
    is_python,
    lifetime,
    ready_seconds,
)
from hpcprof.collect.model import Process
from hpcprof.groups import grouped
from hpcprof.record import wait_files as kinds
from hpcprof.units import format_percent

_SATURATED = 0.75
_HELD_UP_SHARE = 0.25


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    programs = grouped(case.leaves, lambda worker: worker.process.name)
    saturated = {
        name: [worker.process for worker in workers]
        for name, workers in programs.items()
        if all(worker.peers == 1 for worker in workers)
        and sum(ready_seconds(w.process) for w in workers)
        >= _SATURATED * sum(lifetime(w.process) for w in workers)
    }
    for wait in waits(case.run):
        if not wait.kind.startswith(kinds.PIPE):
            continue
        waiters = [p for p in case.processes if p.name == wait.waiter.name]
        # Of a program with many threads, only the one that writes is seen at the pipe.
        seconds = wait.seconds if wait.kind == kinds.PIPE_WRITE else wait.held_up_seconds
        share = min(seconds / (sum(map(lifetime, waiters)) or 1.0), 1.0)
        if share < _HELD_UP_SHARE:
            continue
        waiting = account.during(waiters)
        beside = {
            name: waiting * account.during(processes)
            for name, processes in saturated.items()
            if name != wait.waiter.name
        }
        # The stage that it waits for may itself be waiting for the slow one.
        name = (
            wait.peer
            if wait.peer in beside
            else max(beside, key=lambda n: beside[n] @ account.seconds, default=None)
        )
        if name and beside[name] @ account.seconds >= 0.5 * waiting @ account.seconds:
            when = account.during(saturated[name]) * (waiting > 0)
            cost = left.take_share(IDLE, when)
            yield PipeStage(serial_id(case, when), cost, when, saturated[name], wait, share)


@dataclass(frozen=True, eq=False)
class PipeStage(SerialCode):
    processes: list[Process]
    wait: Wait
    share: float  # of the waiting program's time

    def words(self, case: Case) -> Words:
        wait, process = self.wait, self.processes[0]
        place = blame.working_place(case, self.processes, self.cost)
        remedy = case.remedies.more_cores(blame.suspect(case, place, self.processes))
        return Words(
            self.runs_on(case, place, None if is_python(process) else process.name, alone=True),
            sentences(
                f"{wait.waiter.name} waits for {waited_for(wait)} {format_percent(self.share)} of"
                " its time.",
                f"It is held to one core by {remedy.setting}." if remedy.setting else "",
                self.the_rest(case),
            ),
            remedy.text,
            place.line,
        )
