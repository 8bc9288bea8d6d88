"""Workers take turns at a lock: their own, a file's or a database's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.blame import Place
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.waits import Wait, waits
from hpcprof.analysis.wording import (
    at,
    idle,
    sentences,
    where,
)
from hpcprof.analysis.workers import (
    OPENMP,
)
from hpcprof.collect.model import Process
from hpcprof.record import wait_files as kinds
from hpcprof.units import format_percent

_LOCK = re.compile(r"lock|acquire|mutex|sem(aphore)?\b", re.IGNORECASE)
_DATABASE = re.compile(
    r"\.(execute\w*|commit|to_sql|read_sql\w*)\(|sqlite|psql|mysql", re.IGNORECASE
)
# The kernel shows these as locks too, but the worker has nothing to do until another is done.
_NO_WORK_YET = re.compile(r"barrier|\.(get|wait|join|result|recv|map|put)\(", re.IGNORECASE)


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    for wait in waits(case.run):
        if wait.held_up_seconds < 0.05 * case.elapsed or wait.kind == kinds.STORAGE:
            continue
        processes = [p for p in case.processes if p.name == wait.waiter.name]
        place = blame.place_of_wait(case, wait, left.of("waiting"))
        source = (place.line and not place.line.shell and place.line.source) or ""
        is_database = bool(_DATABASE.search(f"{source} {wait.waiter.name}"))
        workers = [worker for worker in case.workers if worker.process.name == wait.waiter.name]
        if wait.kind == kinds.LOCK and not is_database:
            is_named = bool(_LOCK.search(source))
            is_gil = any(worker.is_gil_bound for worker in workers)
            if not is_named and (is_gil or _NO_WORK_YET.search(source)):
                continue
            # One thread alone on a futex is asleep, as in Java's Thread.sleep.
            if sum(worker.peers for worker in workers) < 2 or (
                account.mean(account.useful) < 0.3 and not is_named
            ):
                continue
        elif wait.kind != kinds.FILE_LOCK and not is_database and not _LOCK.search(source):
            continue
        room = left.of("waiting")
        waited = spread(
            wait.held_up_seconds / max(case.watched_share, 0.5),
            room * account.during(processes),
            room,
        )
        yield LockWait(
            "lock-wait", left.take_delay(["waiting"], waited), wait, place, is_database, processes
        )


@dataclass(frozen=True, eq=False)
class LockWait(Explanation):
    wait: Wait
    place: Place
    is_database: bool
    processes: list[Process]

    def words(self, case: Case) -> Words:
        line, wait, account = self.place.line, self.wait, case.account
        what = (
            "the database"
            if self.is_database
            else "a lock on a file"
            if wait.kind == kinds.FILE_LOCK
            else "a lock"
        )
        in_openmp = (
            not OPENMP.isdisjoint(self.processes[0].loaded_libraries or ())
            if self.processes
            else False
        )
        if self.is_database:
            fix = (
                "Do the work outside the transaction and write the results in one batch, or give"
                " each worker a database of its own"
            )
        elif wait.kind == kinds.FILE_LOCK:
            fix = (
                "Hold the lock only while writing, not while computing, or give each worker a file"
                " of its own and merge them"
            )
        elif in_openmp and (line is None or line.shell):
            what = "a lock or a barrier"
            fix = (
                "Move the work out of critical sections, with a reduction or a private copy for"
                " each thread"
            )
        else:
            fix = (
                "Do the work outside the lock and hold it only for the update, or give each worker"
                " its own result and merge them"
            )
        held = blame.busy_place(case, self.processes).line
        return Words(
            f"The workers of {wait.waiter.name} wait for {what}{at(line)} for "
            f"{format_percent(wait.held_up_share or 0)} of their time: {idle(self.core_seconds)}.",
            sentences(
                f"On average {account.total(account.cores_in('waiting'), self.cost):.1f} waited"
                f" while {account.total(account.cores, self.cost):.1f} ran.",
                f"The one that runs is mostly at {where(held)}." if held and held != line else "",
            ),
            fix,
            line,
        )
