"""What a job would take on fewer CPUs, from one run's profile of cores busy.

A moment in which d threads wanted a CPU takes d/k times as long on k CPUs, and no longer if k >= d.
"""

from __future__ import annotations

import numpy as np

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Prediction
from hpcprof.collect.model import Floats

# A smaller saving is within the prediction's error.
_LEAST_SAVING = 0.15


def predict(case: Case, sizes: list[int]) -> list[Prediction]:
    """One prediction for each count of CPUs per task."""
    # Averaging hides the peaks that slow a smaller job, so the longer estimate is the better one.
    delays = np.max([_delays(case, *profile, sizes) for profile in _profiles(case)], axis=0)
    elapsed = (case.elapsed + delays).tolist()
    return [
        Prediction(size, seconds, case.charged(size * case.tasks) * seconds / 3600)
        for size, seconds in zip(sizes, elapsed, strict=True)
    ]


def best_size(case: Case) -> Prediction:
    """The size with the least product of time and core-hours, which balances the two."""
    now = case.cpus_per_task
    most = min(now, int(np.ceil(_busy_workers(case).max())) + 3)
    sizes = [size for size in range(1, most + 1) if size <= 16 or size % 4 == 0]
    present, *others = predict(case, [now, *sizes])
    best = min([present, *others], key=lambda p: p.elapsed_seconds * p.core_hours)
    return best if best.core_hours <= (1 - _LEAST_SAVING) * present.core_hours else present


def why_not_size_down(case: Case) -> str | None:
    """Why this run cannot show that the job needs less, as the end of a sentence."""
    state = case.run.job.state
    if state == "RUNNING":
        return "the job is still running"
    if state != "COMPLETED" or any(node.oom_kills for node in case.run.nodes):
        return "the job did not run to its end, and the rest of it may need more"
    if case.starved:
        return "other processes left it too little CPU time to measure"
    if case.code.distorted:
        return "tracing slowed it; run it once with --profiler sample"
    if case.cpu.observed != case.cpu.allocated or case.elapsed < case.job_seconds:
        return "part of the job was not observed"
    return case.gap


def _profiles(case: Case) -> list[tuple[Floats, Floats]]:
    """Pairs of (seconds, demand): by log interval, and by line within each window."""
    # A worker that waits for a disk still holds its place in a pool that is sized to the CPUs.
    profiles = [(case.activity.seconds, _busy_workers(case))]
    if case.line_shares and not _crowded(case):
        profiles.append(case.line_shares)
    return profiles


def _crowded(case: Case) -> bool:
    """On a crowded node cores busy understates the need. Elsewhere it is the better figure."""
    return case.activity.crowding > 1.15


def _busy_workers(case: Case) -> Floats:
    activity = case.activity
    running = activity.demand if _crowded(case) else activity.cores
    threads = case.most_workers or float(activity.blocked.max())
    waiting: Floats = np.clip(threads - running, 0, activity.blocked)
    return running + waiting


def _delays(case: Case, seconds: Floats, demand: Floats, sizes: list[int]) -> Floats:
    now = case.cpus_per_task
    # The slowest task sets the time, so it is the busiest one that has to fit.
    per_task = np.minimum(demand * _busiest_share(case), now)
    delays: Floats = np.maximum(per_task / np.array(sizes)[:, np.newaxis] - 1, 0) @ seconds
    return delays


def _busiest_share(case: Case) -> float:
    by_rank: dict[int, float] = {}
    for task in case.ranks:
        by_rank[task.rank] = by_rank.get(task.rank, 0.0) + task.cpu_seconds
    if case.tasks == 1 or not any(by_rank.values()):
        return 1.0
    if len(by_rank) < case.tasks:  # separate steps, each its own rank 0
        return 1 / case.tasks
    return max(by_rank.values()) / sum(by_rank.values())
