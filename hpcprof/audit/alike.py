"""Jobs that most likely come from one script: one user's, with one name but for its digits."""

from __future__ import annotations

import re
from functools import cached_property

import numpy as np

from hpcprof.audit.measures import Rules
from hpcprof.audit.table import Ints, JobTable, Labels, Mask, Records, slices, take
from hpcprof.slurm import states

_DIGITS = re.compile(r"\d+")
_SIZES = ("cpus", "nodes", "gpus", "requested_memory")


class Alike:
    def __init__(self, table: JobTable) -> None:
        self._table = table

    @cached_property
    def _stems(self) -> Ints:
        stems, names = Labels(), self._table.labels["name"].texts
        return np.array([stems.code(_DIGITS.sub("", name or "")) for name in names])

    def _kinds(self, jobs: Records) -> Ints:
        kinds: Ints = jobs["user"].astype(np.int64) << 32 | self._stems[jobs["name"]]
        return kinds

    def with_same_request(self, position: int, among: Ints) -> Ints:
        job, others = self._table.jobs[position : position + 1], take(self._table.jobs, among)
        same = self._kinds(others) == self._kinds(job)
        for size in _SIZES:
            same &= np.nan_to_num(others[size]) == np.nan_to_num(job[size])
        found: Ints = among[same]
        return found

    def mark_repeated_losses(self, rules: Rules, included: Mask) -> None:
        """A few losses among many jobs that ended well are no pattern."""
        jobs = self._table.jobs
        lost = np.flatnonzero(included & self._table.in_state(states.LOST, jobs))
        if not len(lost):
            return
        theirs = jobs[["user", "name", "partition"]][lost]
        kinds, places, losses = np.unique(
            self._kinds(theirs), return_inverse=True, return_counts=True
        )
        runs = np.zeros(len(kinds))
        for part in slices(len(jobs)):
            some = self._kinds(jobs[part])[included[part] & (jobs["elapsed"][part] > 0)]
            nearest = np.searchsorted(kinds, some).clip(max=len(kinds) - 1)
            runs += np.bincount(nearest, kinds[nearest] == some, len(kinds))
        many = losses[places] >= rules.setting("thresholds.repeated_losses", theirs)
        often = losses[places] > rules.setting("thresholds.lost_share", theirs) * runs[places]
        jobs["repeated"][lost] = many & often
