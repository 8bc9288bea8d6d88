"""Several Python threads work, but they take turns on one core."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
import math
import os
import re

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import HELD_UP, IDLE, USEFUL, Mask, ratio
from hpcprof.analysis.blame import Place
from hpcprof.analysis.case import ONE_CORE, Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.model import Severity
from hpcprof.analysis.teams import Team, shortfall
from hpcprof.analysis.waits import Wait, waited_for, waits
from hpcprof.analysis.wording import at, cores, idle, program_and_script, sbatch_memory, sbatch_time, sentences, wasted, where
from hpcprof.analysis.workers import BLAS, OPENMP, START_UP_CPU_SECONDS, Task, Worker, has_spinning_threads, is_pool_worker, is_python, label, lifetime, most_at_once, ready_seconds, span
from hpcprof.collect.model import Floats, Node, Process
from hpcprof.groups import grouped
from hpcprof.record import wait_files as kinds
from hpcprof.text import listed, plural
from hpcprof.units import MIB, format_bytes, format_duration, format_percent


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
        remedy = case.remedies.past_the_gil(blame.suspect(case, place, [worker.process], worker.peers))
        return Words(
            f"{max(worker.peers, 2)} threads take turns on one core, because Python runs one "
            f"thread at a time (the GIL): {idle(self.core_seconds)}.",
            f"The threads of {label(worker.process)} shared its work{at(busy)}, the busiest doing "
            f"{seconds[0] / sum(seconds):.0%}, yet the job kept "
            f"{account.total(account.cores, self.cost):.1f} of {case.cpus} cores busy.",
            remedy.text,
            remedy.line or place.line,
        )
