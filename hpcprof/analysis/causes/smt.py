"""The idle CPUs are the second hardware threads of busy cores."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.text import plural


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account, physical = case.account, case.physical_cores
    each = account.cpus * physical / case.allocated
    busy = account.busy
    fills_them = account.mean(busy / each) >= case.limits.cpu_warning
    one_a_core = physical > 1 and account.mean(busy > 1.15 * each, busy) < 0.1
    theirs = each if fills_them and one_a_core else case.judged
    if (theirs < account.cpus).any():
        cost = left.excuse(IDLE, (account.cpus - theirs) * account.seconds)
        looks_idle = account.mean(busy / account.cpus) < case.limits.cpu_warning
        yield SecondThreads("smt", cost, fills_them and looks_idle)


@dataclass(frozen=True, eq=False)
class SecondThreads(Explanation):
    kind = "excuse"
    is_the_reason: bool  # for an efficiency that looks low

    def is_notable(self, case: Case) -> bool:
        return self.is_the_reason

    def words(self, case: Case) -> Words:
        physical = case.physical_cores
        return Words(
            f"The job keeps its {plural(physical, 'physical core')} busy; what looks idle is "
            "the second hardware thread of each.",
            f"It asked for {plural(case.run.request.cpus or case.allocated, 'CPU')} and has "
            f"{case.allocated} hardware threads on {plural(physical, 'core')}, so seff's "
            f"efficiency stops at {physical / case.allocated:.0%} with one thread a core.",
            "Nothing to change: Slurm hands out whole cores, and a second thread adds little speed",
        )
