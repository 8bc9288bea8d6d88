"""The idle CPUs are the second hardware threads of busy cores."""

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
    account, physical = case.account, case.physical_cores
    each = account.cpus * physical / case.allocated
    busy = account.useful + account.cores_in("spinning")
    fills_them = account.mean(busy / each) >= case.limits.cpu_warning
    one_a_core = physical > 1 and account.mean(busy > 1.15 * each, busy) < 0.1
    theirs = each if fills_them and one_a_core else case.judged
    if (theirs < account.cpus).any():
        cost = left.take(IDLE, (account.cpus - theirs) * account.seconds)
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
