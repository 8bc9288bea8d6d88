"""Several Python threads work, but they take turns on one core."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import ONE_CORE, Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import at, idle
from hpcprof.analysis.workers import Worker, label


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    # A process pool's feeder threads are not the user's, and "use processes" would be no fix.
    bound = [worker for worker in case.leaves if worker.is_gil_bound]
    if not bound:
        return
    processes = account.alive(worker.process for worker in bound)
    takes_turns = account.useful <= ONE_CORE * np.maximum(np.round(processes), 1)
    # While the main thread runs a line without a pause, the other threads are not there.
    is_threaded = np.logical_not(account.leader_runs > 0.85)
    share = np.minimum(processes, 1) * takes_turns * is_threaded
    yield GilBound("gil-bound", left.take_share(IDLE, share), bound)


@dataclass(frozen=True, eq=False)
class GilBound(Explanation):
    workers: list[Worker]

    def words(self, case: Case) -> Words:
        worker, account = self.workers[0], case.account
        seconds, place = worker.process.thread_cpu_seconds, blame.leading_place(case, self.cost)
        busy = blame.busy_place(case, [worker.process]).line
        remedy = case.remedies.past_the_gil(
            blame.suspect(case, place, [worker.process], worker.peers)
        )
        return Words(
            f"{max(worker.peers, 2)} threads take turns on one core, because Python runs one "
            f"thread at a time (the GIL): {idle(self.core_seconds)}.",
            f"The threads of {label(worker.process)} shared its work{at(busy)}, the busiest doing "
            f"{seconds[0] / sum(seconds):.0%}, yet the job kept "
            f"{account.total(account.cores, self.cost):.1f} of {case.cpus} cores busy.",
            remedy.text,
            busy or remedy.line or place.line,
        )
