"""Puts jobs in order of waste."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cached_property

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.model import JobRow
from hpcprof.audit.rows import RowMaker
from hpcprof.audit.table import Floats, Ints, JobTable, Mask

_JOBS_IN_A_NOTE = 5


class JobRanking:
    def __init__(
        self, table: JobTable, rows: RowMaker, included: Mask, waste: Floats, floor: float
    ) -> None:
        """``waste`` is NaN for a job that is unrated, exempt or not included."""
        self._table, self._rows, self._included, self._waste = table, rows, included, waste
        # An array is ranked as one job: its first task, the leader, carries all tasks' waste.
        self._leaders = np.arange(len(waste), dtype=np.int32)
        self._folded = waste.copy()
        self._fold()
        self.under_floor: Mask = self._folded[self._leaders] < floor
        self._folded[self.under_floor | (self._leaders != np.arange(len(waste)))] = np.nan

    def _fold(self) -> None:
        jobs = self._table.jobs
        arrays = job_id.array_of(jobs["key"])
        tasks = np.flatnonzero((arrays >= 0) & ~np.isnan(self._waste))
        owners = arrays[tasks] * len(self._table.labels["user"].texts) + jobs["user"][tasks]
        _, firsts, members = np.unique(owners, return_index=True, return_inverse=True)
        self._leaders[tasks] = tasks[firsts][members]
        self._folded[tasks[firsts]] = np.bincount(members, self._waste[tasks])

    def top(self, count: int) -> tuple[JobRow, ...]:
        return self._worst(np.flatnonzero(~np.isnan(self._folded)), count)

    def worst_of(self, user: str) -> tuple[JobRow, ...]:
        users, positions = self._by_user
        code = self._table.labels["user"].code(user)
        start, end = np.searchsorted(users, np.array([code, code + 1], users.dtype))
        return self._worst(positions[start:end], _JOBS_IN_A_NOTE)

    def every_job(self) -> Iterator[JobRow]:
        return self._rows.jobs(*self._ranked)

    def some_jobs(self, positions: Iterable[int]) -> tuple[JobRow, ...]:
        wanted = list(positions)
        if not wanted:
            return ()
        order, ranks = self._ranked
        chosen = np.isin(order, wanted)
        return tuple(self._rows.jobs(order[chosen], ranks[chosen]))

    @cached_property
    def _ranked(self) -> tuple[Ints, Ints]:
        """Every job's position in order, the unranked last, and their ranks."""
        waste = np.where(self.under_floor, np.nan, self._waste)
        order = self._sorted(np.flatnonzero(self._included), waste)
        return order, np.arange(1, len(order) + 1) * ~np.isnan(waste[order])

    @cached_property
    def _by_user(self) -> tuple[Ints, Ints]:
        positions = np.flatnonzero(~np.isnan(self._folded))
        users = self._table.jobs["user"][positions]
        order = np.argsort(users)
        return users[order], positions[order]

    def _sorted(self, positions: Ints, waste: Floats) -> Ints:
        keys = np.abs(self._table.jobs["key"][positions])
        order: Ints = positions[np.lexsort((keys, -waste[positions]))]
        return order

    def _worst(self, positions: Ints, count: int) -> tuple[JobRow, ...]:
        if len(positions) > count:
            waste = self._folded[positions]
            positions = positions[waste >= np.partition(waste, -count)[-count]]
        leaders = self._sorted(positions, self._folded)[:count]
        rows = list(self._rows.jobs(leaders, np.arange(1, len(leaders) + 1)))
        is_array = job_id.array_of(self._table.jobs["key"][leaders]) >= 0
        for index in np.flatnonzero(is_array).tolist():
            tasks = np.flatnonzero(self._leaders == leaders[index])
            if len(tasks) > 1:
                rows[index] = self._rows.array(tasks, index + 1)
        return tuple(rows)
