"""What a job would take on fewer CPUs, from one run's profile of cores busy.

A moment in which d threads wanted a CPU takes d/k times as long on k CPUs, and no longer if k >= d.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import numpy as np

from hpcprof.analysis.account import ratio, sums
from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Prediction
from hpcprof.analysis.workers import Task, most_at_once
from hpcprof.collect.model import Floats
from hpcprof.groups import grouped
from hpcprof.units import format_duration

# A smaller saving is within the prediction's error.
_LEAST_SAVING = 0.15


def predict(case: Case, sizes: list[int]) -> list[Prediction]:
    """One prediction for each count of CPUs per task."""
    account, per_task = case.account, _need_of_a_task(case)
    # Threads that work in step all run or all wait for one, too briefly for a slice to show.
    teams = (team for team in case.teams if team.kind == "threads" and team.in_step)
    threads = reduce(np.maximum, map(case.places_in, teams), per_task)
    threads = np.minimum(threads, case.cpus_per_task)
    together = np.where(threads > per_task, np.clip(ratio(per_task - 1, threads - 1), 0, 1), 1)
    slowed = together * account.seconds
    delays = [np.maximum(np.round(threads / size - 1, 6), 0) * slowed for size in sizes]
    # The slowest node sets the time.
    elapsed = [case.elapsed + float(sums(account.node, each).max()) for each in delays]
    return [
        Prediction(size, seconds, case.charged(size * case.tasks) * seconds / 3600)
        for size, seconds in zip(sizes, elapsed, strict=True)
    ]


def best_size(case: Case) -> Prediction:
    """The size with the least product of time and core-hours, which balances the two."""
    now = case.cpus_per_task
    most = min(now, 2 * int(np.ceil(_need_of_a_task(case).max())) + 3)
    sizes = [size for size in range(1, most + 1) if size <= 16 or size % 4 == 0]
    present, *others = predict(case, [now, *sizes])
    best = min([present, *others], key=lambda p: p.elapsed_seconds * p.core_hours)
    return best if best.core_hours <= (1 - _LEAST_SAVING) * present.core_hours else present


def why_not_size_down(case: Case) -> str | None:
    """Why this run cannot show that the job needs less, as the end of a sentence."""
    state = case.run.job.state
    if case.run.job.window:
        return f"only a window of {format_duration(case.job_seconds)} was seen"
    if state == "RUNNING":
        return "the job is still running"
    if state != "COMPLETED" or any(node.oom_kills for node in case.run.nodes):
        return "the job did not run to its end, and the rest of it may need more"
    if case.starved:
        return "other processes left it too little CPU time to measure"
    if case.code.distorted:
        return "tracing slowed it; run it once with --profiler sample"
    if not case.is_whole or case.elapsed < case.job_seconds:
        return "part of the job was not observed"
    return case.gap


def _need_of_a_task(case: Case) -> Floats:
    """In each slice, the cores that the node's busiest task had use for. Spinning needs none."""
    account = case.account
    # A worker that waits for a disk still holds its place in a pool that is sized to the CPUs.
    need = account.useful + account.cores_in("storage")
    by_node = grouped(case.ranks if case.tasks > 1 else (), lambda task: task.processes[0].node)
    shares = np.array([_busiest_share(by_node.get(node.name, [])) for node in account.nodes])
    return np.asarray(np.minimum(need * shares[account.node], case.cpus_per_task))


def _busiest_share(tasks: Sequence[Task]) -> float:
    by_rank = [
        sum(t.cpu_seconds for t in same) for same in grouped(tasks, lambda t: t.rank).values()
    ]
    at_once = most_at_once(task.span for task in tasks)
    if len(by_rank) < at_once:  # separate steps, each its own rank 0
        return 1 / at_once
    return max(by_rank) / sum(by_rank) if any(by_rank) else 1.0
