"""One stage of a pipeline runs on one core, and the other stages wait for it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.serial_code import SerialCode, held_by, serial_id
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.waits import Wait, waited_for
from hpcprof.analysis.wording import sentences
from hpcprof.analysis.workers import Worker, is_pool_worker, is_python, lifetime, ready_seconds
from hpcprof.collect.model import Process
from hpcprof.groups import grouped
from hpcprof.record import wait_files as kinds

_SATURATED = 0.75
_HELD_UP_SHARE = 0.25


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    programs = [worker for worker in case.leaves if not is_pool_worker(worker.process)]
    saturated = grouped((w.process for w in programs if _is_saturated(w)), lambda p: p.name)
    for wait in (wait for wait in case.waits if wait.kind.startswith(kinds.PIPE)):
        waiters = [
            process
            for process in case.processes
            if process.name == wait.waiter.name
            and not is_pool_worker(process)
            and process not in saturated.get(process.name, ())
        ]
        # Of a program with many threads, only the one that writes is seen at the pipe.
        seconds = wait.seconds if wait.kind == kinds.PIPE_WRITE else wait.held_up_seconds
        share = min(seconds / (sum(map(lifetime, waiters)) or math.inf), 1.0)
        if share < _HELD_UP_SHARE or not saturated:
            continue
        waiting = account.during(waiters) * account.seconds
        beside = {name: waiting @ account.during(each) for name, each in saturated.items()}
        # The stage that it waits for may itself be waiting for the slow one.
        name = wait.peer if wait.peer in beside else max(beside, key=beside.__getitem__)
        if beside[name] >= 0.5 * waiting.sum():
            when = account.during(saturated[name]) * (waiting > 0)
            cost = left.take_share(IDLE, when)
            yield PipeStage(serial_id(case, when), cost, when, saturated[name], wait, share)


def _is_saturated(worker: Worker) -> bool:
    process = worker.process
    return worker.peers == 1 and ready_seconds(process) >= _SATURATED * lifetime(process)


@dataclass(frozen=True, eq=False)
class PipeStage(SerialCode):
    processes: list[Process]
    wait: Wait
    share: float  # of the waiting program's time

    def words(self, case: Case) -> Words:
        account, wait, process = case.account, self.wait, self.processes[0]
        place = blame.working_place(case, self.processes, self.cost)
        remedy = case.remedies.more_cores(blame.suspect(case, place, self.processes))
        count = account.total(account.alive(self.processes), self.when)
        return Words(
            self.runs_on(case, place, count, None if is_python(process) else process.name),
            sentences(
                f"{wait.waiter.name} waits for {waited_for(wait)} {self.share:.0%} of its time.",
                held_by(remedy),
                self.the_rest(case),
            ),
            remedy.text,
            place.line,
        )
