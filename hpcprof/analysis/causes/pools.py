"""A parent and the like workers that it hands work to."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.case import Case
from hpcprof.analysis.workers import (
    is_python,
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
    parent_cores: float  # that it wanted while they were there


def pools(case: Case) -> list[Pool]:
    """Those of two workers or more, which did a part of the job's work."""
    by_pid = {(process.node, process.pid): process for process in case.processes}
    found = []
    children = grouped(case.processes, lambda p: (p.node, p.parent_pid, p.name))
    for (node, pid, _), workers in children.items():
        parent = by_pid.get((node, pid))
        while (
            parent
            and "forkserver" in parent.command
            and (above := by_pid.get((node, parent.parent_pid)))
        ):
            parent = above
        workers = [p for p in workers if "resource_tracker" not in p.command]
        if not (
            parent
            and len(workers) > 1
            and (workers[0].forked or (is_python(parent) and is_python(workers[0])))
        ):
            continue
        if (size := most_at_once(map(span, workers))) > 1:
            together = covered_seconds(map(span, workers)) or 1e-9
            # Before and after them, the parent is taken to have been busy.
            alone = max(lifetime(parent) - together, 0.0)
            found.append(
                Pool(parent, workers, size, max(ready_seconds(parent) - alone, 0.0) / together)
            )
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
