"""Finds the records of a job that was read more than once, as where two dumps overlap."""

from __future__ import annotations

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.table import Ints, JobTable, Mask, Records
from hpcprof.slurm import states

_MOST_COMPARED = 64  # of the records that share an id, this many are compared pairwise
_DETAILS = ("account", "partition", "peak_memory", "time_limit", "has_steps", "jobstats_memory")
_IDENTITY = ("cluster", "user", "submit", "start")


def mark_duplicates(table: JobTable) -> Mask:
    """True for all but the best record of each job.

    Records with one id are different jobs, or attempts at a requeued job, if they differ in a
    field that both have. A record made while the job ran is a duplicate of a later one.
    """
    jobs = table.jobs
    duplicate = np.zeros(len(jobs), bool)
    rows = _sharing_an_id(jobs["key"])
    cut = table.labels["job_id"].where(job_id.is_cut)
    rows = rows[~cut[(-jobs["key"][rows]).clip(min=0)]]
    unfinished = table.in_state(states.UNFINISHED, jobs)
    rows = rows[_best_first(jobs, rows, unfinished[rows])]
    for distance in range(1, _MOST_COMPARED):
        better, worse = rows[:-distance], rows[distance:]
        same_id = jobs["key"][better] == jobs["key"][worse]
        if not same_id.any():
            break
        better, worse = better[same_id], worse[same_id]
        same = _same_job(jobs, better, worse, unfinished[worse])
        better, worse = better[same], worse[same]
        duplicate[worse] = True
        # sacct -S and -E leave out the steps beyond them, and those steps' CPU time.
        less = jobs["cpu_seconds"][worse]
        disagree = ~unfinished[worse] & (less > 0) & (jobs["cpu_seconds"][better] > less + 1)
        jobs["partial"][better[disagree]] = True
    return duplicate


def _sharing_an_id(keys: Ints) -> Ints:
    ordered = np.sort(keys)
    shared = ordered[1:][ordered[1:] == ordered[:-1]]
    if not len(shared):
        return np.zeros(0, np.int64)
    return np.flatnonzero(shared.take(np.searchsorted(shared, keys), mode="clip") == keys)


def _best_first(jobs: Records, rows: Ints, unfinished: Mask) -> Ints:
    known = np.zeros(len(rows), np.int8)
    for field in (*_IDENTITY, *_DETAILS):
        known += jobs[field][rows] > 0
    cpu_seconds = np.nan_to_num(jobs["cpu_seconds"][rows]).round()
    elapsed = jobs["elapsed"][rows]
    return np.lexsort((-known, -cpu_seconds, -elapsed, unfinished, jobs["key"][rows]))


def _same_job(jobs: Records, better: Ints, worse: Ints, unfinished: Mask) -> Mask:
    elapsed, other_elapsed = jobs["elapsed"][better], jobs["elapsed"][worse]
    same: Mask = (elapsed == other_elapsed) | (unfinished & (elapsed >= other_elapsed))
    # A dump from another time zone, or one whose dates lost their seconds, has the same figures.
    cpu_seconds = jobs["cpu_seconds"][better]
    alike = (elapsed == other_elapsed) & (cpu_seconds > 0)
    alike &= cpu_seconds == jobs["cpu_seconds"][worse]
    alike &= jobs["source"][better] != jobs["source"][worse]
    for field in _IDENTITY:
        first, second = jobs[field][better], jobs[field][worse]
        agree = (first == second) | (first == 0) | (second == 0)
        same &= agree | alike if field in ("submit", "start") else agree
    return same
