"""A parent and the like workers that it hands work to."""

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
from hpcprof.spans import covered_seconds
from hpcprof.text import listed, plural
from hpcprof.units import MIB, format_bytes, format_duration, format_percent


@dataclass(frozen=True, eq=False)
class Pool:
    parent: Process
    workers: list[Process]
    size: int  # at once
    parent_cores: float  # that it wanted while they were there


def pools(case: Case) -> list[Pool]:
    """Those of two workers or more, which did a part of the job's work."""
    by_pid = {(process.node, process.pid): process for process in case.processes}
    found = []
    children = grouped(case.processes, lambda p: (p.node, p.parent_pid, p.name))
    for (node, pid, _), workers in children.items():
        parent = by_pid.get((node, pid))
        while parent and "forkserver" in parent.command and (above := by_pid.get((node, parent.parent_pid))):
            parent = above
        workers = [p for p in workers if "resource_tracker" not in p.command]
        if not (parent and len(workers) > 1 and (workers[0].forked or is_python(parent) and is_python(workers[0]))):
            continue
        if (size := most_at_once(map(span, workers))) > 1:
            together = covered_seconds(map(span, workers)) or 1e-9
            # Before and after them, the parent is taken to have been busy.
            alone = max(lifetime(parent) - together, 0.0)
            found.append(Pool(parent, workers, size, max(ready_seconds(parent) - alone, 0.0) / together))
    return found
