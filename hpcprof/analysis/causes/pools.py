"""A parent and the like workers that it hands work to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.case import Case
from hpcprof.analysis.workers import (
    is_python,
    is_service,
    lifetime,
    most_at_once,
    ready_seconds,
    span,
)
from hpcprof.collect.model import Floats, Process
from hpcprof.groups import grouped
from hpcprof.spans import covered_seconds


@dataclass(frozen=True, eq=False)
class Pool:
    parent: Process
    workers: list[Process]
    size: int  # at once
    seconds: float  # for which it had any
    parent_cores: float  # that it wanted in that time


def pools(case: Case, least: int = 2) -> list[Pool]:
    by_pid = {(process.node, process.pid): process for process in case.processes}
    children = (process for process in case.processes if not is_service(process))
    found = []
    for (node, pid, _), workers in grouped(
        children, lambda p: (p.node, p.parent_pid, p.name)
    ).items():
        parent = by_pid.get((node, pid))
        if parent and "multiprocessing.forkserver" in parent.command:
            parent = by_pid.get((node, parent.parent_pid))
        if parent is None or not (workers[0].forked or all(map(is_python, (parent, workers[0])))):
            continue
        if (size := most_at_once(map(span, workers))) >= least:
            together = covered_seconds(map(span, workers)) or 1e-9
            # Before and after them, the parent is taken to have been busy.
            alone = max(lifetime(parent) - together, 0.0)
            cores = max(ready_seconds(parent) - alone, 0.0) / together
            found.append(Pool(parent, workers, size, together, cores))
    return found


def waiting_for_workers(case: Case) -> Floats:
    """In each slice, the workers of pools whose parent is not at work itself."""
    account, everyone = case.account, pools(case)
    workers = account.alive(process for pool in everyone for process in pool.workers)
    if not everyone:
        return workers
    # Without lines, the stretches on one core are the parent's if its CPU time can fill them.
    is_parents = max(pool.parent_cores for pool in everyone) >= 0.6 * account.mean(
        case.is_serial, workers > 0
    )
    is_busy = min(pool.parent_cores for pool in everyone) >= 0.25
    unknown = np.where(case.is_serial, is_parents, is_busy)
    works = np.where(np.isnan(account.leader_runs), unknown, account.leader_runs > 0.5)
    return workers * ~works
