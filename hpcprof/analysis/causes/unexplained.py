"""Cores were idle, and no cause can say why."""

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
    by_part = {part: float(left.of(part).sum()) for part in IDLE}
    yield Unexplained("low-efficiency", left.take_share(IDLE, 1.0), by_part)


@dataclass(frozen=True, eq=False)
class Unexplained(Explanation):
    by_part: dict[str, float]

    def words(self, case: Case) -> Words:
        account, line = case.account, blame.leading_place(case, self.cost).line
        workers = account.total(account.alive((w.process for w in case.leaves), (w.peers for w in case.leaves)), self.cost)
        part = max(self.by_part, key=self.by_part.__getitem__)
        doing = {
            "no-work": "Most of that time the other cores had no worker, or it had nothing to do.",
            "waiting": "Most of that time workers were waiting.",
            "storage": "Most of that time workers were waiting for storage.",
            "unknown": "The record does not say what its sleeping threads waited for.",
        }
        wait = next(iter(waits(case.run)), None) if part == "waiting" else None
        return Words(
            f"The job keeps only {account.total(account.cores):.1f} of {plural(case.cpus, 'core')} "
            f"busy, and {idle(self.core_seconds)} are unexplained.",
            sentences(
                f"About {plural(round(workers), 'worker')} existed meanwhile." * (workers >= 1.5),
                doing[part],
                f"The longest wait was {wait.waiter.name}'s, for {waited_for(wait)}." if wait else "",
                f"The most idle time is at {where(line)}." if line else "",
            ),
            "See what each program waited for with `hpcprof report --table waits`",
            line,
        )
