"""The job hit its time limit."""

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
from hpcprof.analysis.causes.hang import silent_since

# A killed job's record cannot say how long it would have taken.
GROWTH = 2


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if case.run.job.state == "TIMEOUT":
        yield Timeout("timeout", 0 * case.account.seconds, silent_since(case) is not None)


@dataclass(frozen=True, eq=False)
class Timeout(Explanation):
    kind = "ending"
    had_hung: bool

    def severity(self, case: Case) -> Severity:
        return "critical"

    def words(self, case: Case) -> Words:
        limit, line = case.run.request.time_limit_seconds or case.job_seconds, case.last_line
        longer = sbatch_time(GROWTH * max(limit, case.job_seconds))
        return Words(
            f"The job was killed at its time limit of {format_duration(limit)}, before it finished.",
            f"It ran for {format_duration(case.job_seconds)}{at(line, ' and was at')}; the record "
            "cannot say how much was left to do.",
            "Fix the stall first: with a longer limit the job would only wait longer"
            if self.had_hung
            else f"Request --time={longer}, and save checkpoints so that a job can resume",
            line,
        )
