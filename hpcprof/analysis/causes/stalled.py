"""Nothing runs, or workers sleep: for a timer, a server or the start of a step."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, USEFUL, ratio
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.waits import Wait, waited_for
from hpcprof.analysis.wording import idle, sentences, where
from hpcprof.record import wait_files as kinds
from hpcprof.units import format_duration

_MANY_STEPS, _MOST_SECONDS_A_STEP = 10, 1.0
# Less sleep than this in an interval is the rounding of its CPU time.
_LEAST_SHARE = 0.1


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    active = account.useful + account.cores_in("storage", "spinning") + account.elsewhere
    asleep = np.where(active < case.sampler_cores + _LEAST_SHARE, 1, 1 - active)
    asleep = np.where(asleep >= _LEAST_SHARE, np.minimum(asleep, 1), 0)
    share = np.maximum(asleep, ratio(left.asleep, left.asleep + left.of(*USEFUL, "queued")))
    if not case.is_whole:
        # The work may be on a node that was not seen, unless a worker here is held up.
        share *= (asleep < 0.7) | (account.cores_in("waiting") > 0.5)
    cost = left.take(IDLE, share * left.of(*IDLE, *USEFUL, "queued"))
    wait = next((w for w in case.waits if w.held_up_seconds and w.kind != kinds.STORAGE), None)
    yield Stalled(
        "stalled", cost, account.share_of_time(share), account.mean(asleep, cost) > 0.7, wait
    )


@dataclass(frozen=True, eq=False)
class Stalled(Explanation):
    share: float  # of the time
    is_whole_job: bool
    wait: Wait | None

    def is_notable(self, case: Case) -> bool:
        return self.share >= case.limits.stalled_share

    def words(self, case: Case) -> Words:
        seconds, wait = self.share * case.elapsed, self.wait
        steps = sum(process.name == "srun" and not process.forked for process in case.processes)
        if steps >= _MANY_STEPS and seconds <= _MOST_SECONDS_A_STEP * steps:
            return Words(
                f"The job waits between its srun steps for {self.share:.0%} of its time: "
                f"{idle(self.core_seconds)}.",
                f"It ran {steps:,} or more steps, and Slurm takes a moment to start and end each.",
                "Do more in each step: put the loop inside one srun, or on one node leave srun out",
                blame.origin_of(case, "srun"),
            )
        line = blame.place_of_wait(case, wait, self.cost).line
        kind = wait.kind if wait else None
        if kind == kinds.TIMER or re.search(r"\bsleep\b", (line and line.source) or ""):
            fix = (
                "Remove or shorten the sleep. To wait for something, block on it or start this job"
                " after it (--dependency)"
            )
        elif kind == kinds.NETWORK:
            fix = (
                "Fetch the data before the cores are allocated, or keep many requests in flight at"
                " once"
            )
        else:
            fix = (
                "Do the waiting (a download, a database, another job) before the cores are"
                " allocated"
            )
        return Words(
            f"{where(line) if line else 'The job'} sleeps or waits for {self.share:.0%} of "
            f"{'the job' if line else 'its time'}: {idle(self.core_seconds)}.",
            sentences(
                (
                    f"For {format_duration(seconds)} no thread ran, and there is no sign of a wait"
                    " for a disk."
                    if self.is_whole_job
                    else f"The workers slept for {format_duration(seconds)} each."
                ),
                f"{wait.waiter.name} waited for {waited_for(wait)}." if wait else "",
            ),
            fix,
            line,
        )
