"""A parent prepares or collects its pool's work more slowly than the pool does it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.pools import Pool, pools
from hpcprof.analysis.causes.serial_code import SerialCode, called_from, serial_id
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.wording import at, idle, sentences
from hpcprof.analysis.workers import label, lifetime, ready_seconds
from hpcprof.collect.model import Floats

_SATURATED = 0.65
_NOT_FED = 0.1  # cores


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    slow = [pool for pool in pools(case) if pool.parent_cores >= _SATURATED]
    polls = account.cores_in("spinning") > 0.5
    workers = account.alive(process for pool in slow for process in pool.workers)
    is_underfed = account.useful - case.lanes < 0.8 * np.minimum(workers, case.judged)
    is_full = account.useful >= case.limits.cpu_target * case.judged
    when = np.minimum(workers, 1) * (is_underfed & ~is_full & ~polls)
    if when.any() and not _waits_for_a_later_phase(case, when):
        pool = max(slow, key=lambda each: each.parent.cpu_seconds)
        cost = left.take_share(IDLE, when)
        # Others' load and the workers' start-up fill cores that the parent could not have fed.
        fed = case.lanes * (1 + _work_for_each_of_its_seconds(case, pool))
        unfed = float(np.maximum((case.judged - fed) * account.seconds - left.excused, 0) @ when)
        room = left.of("queued", "overhead") * when
        cost += left.take(("queued", "overhead"), spread(max(unfed - cost.sum(), 0), room, room))
        yield Feeder(serial_id(case, when), cost, when, pool)


def _waits_for_a_later_phase(case: Case, when: Floats) -> bool:
    """A pool that gets nothing then, and plenty at other times, is not being fed yet."""
    beside_the_parent = case.account.mean(case.account.useful / case.lanes - 1, when)
    return beside_the_parent < _NOT_FED and serial_id(case, when) == "serial-phase"


def _work_for_each_of_its_seconds(case: Case, pool: Pool) -> float:
    """The workers' CPU time over their parent's, which others' load does not change."""
    parent = pool.parent
    feeding = pool.parent_cores * pool.seconds * parent.cpu_seconds / ready_seconds(parent)
    work = sum(case.own_code_seconds(worker) or worker.cpu_seconds for worker in pool.workers)
    return work / (feeding or 1.0)


@dataclass(frozen=True, eq=False)
class Feeder(SerialCode):
    pool: Pool

    def words(self, case: Case) -> Words:
        pool = self.pool
        place = blame.working_place(case, [pool.parent], self.cost)
        line, own = place.line, case.own_code_seconds(pool.parent)
        busy = sum(map(ready_seconds, pool.workers)) / (sum(map(lifetime, pool.workers)) or 1.0)
        fix = f"Move the parent's work{at(line)} into the tasks, so that the workers do it"
        if own is not None and own < 0.3 * pool.parent.cpu_seconds:
            fix = (
                "Hand out fewer, larger tasks, such as with chunksize: each costs the parent more"
                " than a worker"
            )
        elif blame.line_matching(case, r"DataLoader\("):
            fix = case.remedies.more_cores(blame.suspect(case, place, [pool.parent])).text
        return Words(
            f"The parent works alone{at(line)} and feeds its {pool.size} workers too slowly, for "
            f"{case.account.share_of_time(self.when):.0%} of the job: {idle(self.core_seconds)}.",
            sentences(
                f"The parent, {label(pool.parent)}, was busy {min(pool.parent_cores, 1):.0%} of"
                f" that time, and the workers {busy:.0%}.",
                called_from(place),
            ),
            fix,
            line,
        )
