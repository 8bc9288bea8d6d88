"""Nodes were allocated, but nothing was started on them."""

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
from hpcprof.analysis.gaps import uncounted_seconds
from hpcprof.analysis.usage import observed, total

def idle_nodes(case: Case) -> list[Node]:
    """Only nodes that were observed can be called idle, and only beside one that worked."""
    seconds = [(node, log, total(log.cpu_seconds)) for node, log in observed(case.run)]
    most = max((value or 0.0 for _, _, value in seconds), default=0.0)
    floor = min(0.02 * case.elapsed, 0.1 * most)
    with_tasks = {process.node for task in case.ranks for process in task.processes}
    with_workers = {worker.process.node for worker in case.workers}
    return [
        node
        for node, log, value in seconds[1:]
        if value is not None
        and value < floor
        and log.seconds[-1] > 0.9 * case.logged_seconds
        and not uncounted_seconds(case.run, node)
        and node.name not in with_workers
        and (node.name not in with_tasks or case.tasks == 1)
    ]


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if names := [node.name for node in idle_nodes(case)]:
        yield UnusedNodes("unused-nodes", left.take_share(IDLE, case.account.on(names)), names)


@dataclass(frozen=True, eq=False)
class UnusedNodes(Explanation):
    names: list[str]

    def severity(self, case: Case) -> Severity:
        return "critical"

    def words(self, case: Case) -> Words:
        nodes = len(case.run.nodes)
        request = f"--nodes={nodes - len(self.names)}"
        if case.tasks < (case.run.request.tasks or 1):
            request += f" --ntasks={case.tasks} --cpus-per-task={case.cpus_per_task}"
        return Words(
            f"{len(self.names)} of the job's {nodes} nodes did nothing: {idle(self.core_seconds)}.",
            f"{listed(self.names)} ran no work, and the job kept "
            f"{case.cpu.cores_busy_mean:.1f} of its {case.allocated} cores busy. Slurm starts the "
            "script on the first node only, and threads and process pools stay there.",
            f"Start a program that can span nodes with srun, such as one that uses MPI",
            request=request,
        )
