"""Several tasks were requested, and nothing launched them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import ONE_CORE, Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import idle
from hpcprof.text import plural


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account, tasks, ran = case.account, case.run.request.tasks or 1, max(case.launched_tasks, 1)
    if ran >= tasks or case.cpu.observed != case.cpu.allocated:
        return
    # A process pool can use the CPUs of tasks that were never launched. Other causes judge that.
    theirs = ran * case.cpus / tasks
    demand = np.maximum(account.runnable, account.engaged) + account.elsewhere
    if account.share_of_time(demand > ONE_CORE * theirs) > 0.15 or account.mean(demand < 0.3) > 0.7:
        return
    unused = np.maximum(case.judged - theirs, 0) * account.seconds
    yield UnusedTasks("unused-tasks", left.take(IDLE, unused), tasks, ran)


@dataclass(frozen=True, eq=False)
class UnusedTasks(Explanation):
    tasks: int
    ran: int

    def words(self, case: Case) -> Words:
        launcher = "no srun or mpirun ran"
        if case.launched_tasks:
            launcher = f"srun or mpirun started {self.ran}"
        return Words(
            f"The job requested {self.tasks} tasks but ran {self.ran}: {idle(self.core_seconds)}.",
            f"--ntasks only reserves CPUs for a launcher to fill, and {launcher}. The job kept "
            f"{case.cpu.cores_busy_mean:.1f} of {plural(case.cpus, 'core')} busy.",
            f"If the program uses MPI, start all {self.tasks} tasks with srun. If it has threads or"
            " workers, ask for their cores with --cpus-per-task",
            blame.leading_place(case, self.cost).line,
            request=f"--ntasks={self.ran}",
        )
