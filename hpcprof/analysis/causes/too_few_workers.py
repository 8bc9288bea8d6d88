"""The job is parallel, but starts fewer workers than it has cores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.pools import pools
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import at, idle, sentences
from hpcprof.analysis.workers import is_pool_worker, is_python, lifetime, ready_seconds
from hpcprof.collect.model import Process
from hpcprof.text import plural


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    existing = account.alive((w.process for w in case.leaves), (w.peers for w in case.leaves))
    busy = account.engaged + account.cores_in("spinning")
    # Where there are many more workers than are busy, they are not too few.
    when = ~case.is_serial & (existing <= 1.35 * busy + 0.5)
    count = np.where(existing >= busy - 0.5 * case.lanes, existing, busy)
    spare = np.maximum(case.judged - np.maximum(np.round(count), busy), 0) * when
    if (cost := left.take(IDLE, spare * account.seconds)).any():
        order = np.argsort(count)
        median = count[order][np.searchsorted(np.cumsum(cost[order]), cost.sum() / 2)]
        program = blame.busiest_program(case, cost)
        yield TooFew("too-few-workers", cost, round(float(median)), program)


def single_worker(case: Case, left: Ledger) -> Iterator[Explanation]:
    """A pool of one looks serial, but it needs only more workers, and no rewrite."""
    account = case.account
    alone = [
        process
        for pool in pools(case, least=1)
        for process in pool.workers * (pool.size == 1)
        if is_pool_worker(process) and ready_seconds(process) >= 0.6 * lifetime(process)
    ]
    when = account.during(alone) * (account.useful < 1.7 * case.lanes)
    if (cost := left.take_share((*IDLE, "spinning"), when)).any():
        yield TooFew("too-few-workers", cost, round(account.mean(case.lanes, when)), alone)


@dataclass(frozen=True, eq=False)
class TooFew(Explanation):
    count: int  # on each node
    processes: list[Process]

    def words(self, case: Case) -> Words:
        place = blame.leading_place(case, self.cost)
        count = self.count * len(np.unique(case.account.node[self.cost > 0]))
        each = max(round(count / case.tasks), 1)
        remedy = case.remedies.more_workers(blame.suspect(case, place, self.processes, each))
        process = self.processes[0] if self.processes else None
        name = f" of {process.name}" if process and not is_python(process) else ""
        share = case.account.share_of_time(self.cost > 0)
        fix = remedy.text
        if process and process.mpi and each == 1:
            fix = f"Run a rank on each core, with --ntasks={case.cpus}"
        return Words(
            f"The job runs {plural(count, 'worker')}{name} on {case.cpus} cores{at(place.line)}, so"
            f" {plural(case.cpus - count, 'core has', 'cores have')} nothing to do:"
            f" {idle(self.core_seconds)}.",
            sentences(
                f"For {share:.0%} of the job {'it was' if count == 1 else 'they were all'} busy,"
                " and there were no more.",
                (
                    f"The count comes from {remedy.setting}{at(remedy.line)}."
                    if remedy.setting
                    else ""
                ),
            ),
            fix,
            remedy.line or place.line,
        )
