"""Workers take turns at a lock: their own, a file's or a database's."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.waits import Wait
from hpcprof.analysis.wording import at, idle, sentences, where
from hpcprof.analysis.workers import OPENMP
from hpcprof.collect.model import Process
from hpcprof.record import wait_files as kinds
from hpcprof.units import format_percent

_LOCK = re.compile(r"(?<![bc])lock|acquire|mutex|sem(aphore)?\b", re.IGNORECASE)
_DATABASE = re.compile(r"\.(execute\w*|commit|to_sql|read_sql\w*)\(|sqlite|psql|mysql", re.I)
# The kernel shows these as locks too, but the worker has nothing to do until another is done.
_NO_WORK_YET = re.compile(r"barrier|\.(get|wait|join|result|recv|map|put)\(", re.IGNORECASE)
# What is waited for, and the fix.
_FIXES = {
    "the database": (
        "Do the work outside the transaction and write the results in one batch, or give each "
        "worker a database of its own"
    ),
    "a lock on a file": (
        "Hold the lock only while writing, not while computing, or give each worker a file of its "
        "own and merge them"
    ),
    "an OpenMP lock or barrier": (
        "Move the work out of critical sections, with a reduction or a private copy for each thread"
    ),
    "a lock": (
        "Do the work outside the lock and hold it only for the update, or give each worker its own "
        "result and merge them"
    ),
}


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    for wait in case.waits:
        if wait.held_up_seconds < 0.05 * case.elapsed or wait.kind == kinds.STORAGE:
            continue
        room = left.of("waiting")
        processes = [p for p in case.processes if p.name == wait.waiter.name]
        line = blame.place_of_wait(case, wait, room).line
        if what := _lock_behind(case, wait, line):
            seconds = wait.held_up_seconds / case.watched_share
            waited = spread(seconds, room * case.account.during(processes), room)
            cost = left.take_delay(["waiting"], waited)
            yield LockWait("lock-wait", cost, wait, what, line, processes)


def _lock_behind(case: Case, wait: Wait, line: Line | None) -> str | None:
    """A database, or a library's lock on a file, waits on a timer or a socket."""
    source = (line.source or "") if line and not line.shell else ""
    if _DATABASE.search(f"{source} {wait.waiter.name}"):
        return "the database"
    if wait.kind == kinds.FILE_LOCK:
        return "a lock on a file"
    workers = [worker for worker in case.workers if worker.process.name == wait.waiter.name]
    if _LOCK.search(source):
        return "a lock"
    if wait.kind != kinds.LOCK or _NO_WORK_YET.search(source):
        return None
    # With no other thread at work, one on a futex is only asleep, as in Java's Thread.sleep.
    takes_turns = sum(w.peers for w in workers) > 1 and case.account.mean(case.account.useful) > 0.3
    if not takes_turns or any(worker.is_gil_bound for worker in workers):
        return None
    has_openmp = not OPENMP.isdisjoint(workers[0].process.loaded_libraries or ())
    return "an OpenMP lock or barrier" if has_openmp and not source else "a lock"


@dataclass(frozen=True, eq=False)
class LockWait(Explanation):
    wait: Wait
    what: str
    line: Line | None
    processes: list[Process]

    def words(self, case: Case) -> Words:
        account, busy = case.account, blame.busy_place(case, self.processes).line
        waiting = account.total(account.cores_in("waiting"), self.cost)
        return Words(
            f"The workers of {self.wait.waiter.name} wait for {self.what}{at(self.line)} for "
            f"{format_percent(self.wait.held_up_share or 0)} of their time: "
            f"{idle(self.core_seconds)}.",
            sentences(
                f"On average {waiting:.1f} waited while"
                f" {account.total(account.cores, self.cost):.1f} ran.",
                (
                    f"The one that runs is mostly at {where(busy)}."
                    if busy and busy != self.line
                    else ""
                ),
            ),
            _FIXES[self.what],
            self.line,
        )
