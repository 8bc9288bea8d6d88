"""Puts jobs in order of waste."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import cached_property

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.advice import advise
from hpcprof.audit.alike import Alike
from hpcprof.audit.blame import Blame
from hpcprof.audit.measures import Measures, Rules
from hpcprof.audit.model import Advice, JobColumns, JobRow
from hpcprof.audit.resources import JUDGED
from hpcprof.audit.rows import RowMaker
from hpcprof.audit.table import Floats, Ints, JobTable, Mask, slices, take

_JOBS_IN_A_NOTE = 5


class JobRanking:
    """Each order costs a pass over the jobs, so it is made only when it is asked for."""

    def __init__(
        self, table: JobTable, rules: Rules, rows: RowMaker, included: Mask, rank: str
    ) -> None:
        self._table, self._rules, self._rows = table, rules, rows
        self._included, self._rank = included, rank
        self._floor = rules.policy.floor_core_hours

    def top(self, count: int, resource: str, only_at_fault: bool) -> tuple[JobRow, ...]:
        """Those over the policy's aim come first, so that size alone makes no job the worst."""
        waste, over = self._of_each(lambda blame: blame.waste(resource), _when_over(resource))
        waste, over = self._folded(waste), self._folded(over)
        waste[self._under_floor(resource)] = np.nan
        at_fault = (over > 0) & (waste >= 0)
        worst = self._worst(np.flatnonzero(at_fault), over, count)
        if len(worst) < count and resource != "lost" and not only_at_fault:
            others = np.flatnonzero(~at_fault & (waste >= 0))
            worst = np.append(worst, self._worst(others, waste, count - len(worst)))
        return tuple(self._folded_rows(worst))

    def running(self) -> tuple[JobRow, ...]:
        """Those that could be rated, and have missed an aim for long enough to tell."""
        positions = np.flatnonzero(self._table.jobs["live"] & self._included)
        blame = self._blame(positions)
        shares = [blame.share(resource) for resource in ("cpu", "gpu")]
        worth = np.sum([np.where(share.is_over, share.worth, 0) for share in shares], axis=0)
        judged = (blame.jobs.elapsed >= blame.jobs.threshold("min_elapsed")) & (
            blame.jobs.exempt == 0
        )
        order = np.argsort(-worth, kind="stable")
        worst = positions[order[((worth > 0) & judged)[order]]]
        return tuple(self._rows.jobs(worst, np.arange(1, len(worst) + 1)))

    def count_under_floor(self) -> int:
        return int(self._under_floor(self._rank).sum())

    def advice_by_user(
        self, alike: Alike, over_aim: Mapping[str, Mask]
    ) -> Callable[[str], tuple[tuple[JobRow, Advice], ...]]:
        """``over_aim`` marks, for each resource, the codes of the users who miss its aim."""
        offenders = np.any(list(over_aim.values()), axis=0)

        def worth(blame: Blame) -> Floats:
            users = blame.jobs.jobs["user"]
            total = np.zeros(len(users))
            for resource in JUDGED:
                share, matters = blame.share(resource), over_aim[resource] | ~offenders
                total += np.where(share.is_over & matters[users], share.worth, 0)
            return total

        worths, wastes = self._of_each(worth, lambda blame: blame.waste("cpu"))
        positions = np.flatnonzero(~np.isnan(worths) & (self._table.jobs["elapsed"] > 0))
        users = self._table.jobs["user"][positions]
        order = np.argsort(users, kind="stable")
        users, positions = users[order], positions[order]
        leaders = np.arange(len(worths), dtype=np.int32)
        leaders[self._arrays[0]] = self._arrays[1]
        worths, wastes = self._folded(worths), self._folded(wastes)

        def advice_for(user: str) -> tuple[tuple[JobRow, Advice], ...]:
            code = self._table.labels["user"].code(user)
            theirs = positions[
                slice(*np.searchsorted(users, np.array([code, code + 1], users.dtype)))
            ]
            firsts = np.unique(leaders[theirs]).astype(np.int64)
            worst: list[int] = []
            left, advice = firsts[worths[firsts] > 0], []
            while len(left) and len(worst) < _JOBS_IN_A_NOTE:
                [leader] = self._worst(left, worths, 1).tolist()
                group = np.union1d(alike.with_same_request(leader, theirs), self._tasks(leader))
                others = np.setdiff1d(leaders[group], leader).astype(np.int64)
                worst.append(leader)
                advice.append(
                    self._advice(leader, group, self._worst(others, worths, len(others) or 1))
                )
                left = np.setdiff1d(left, leaders[group])
            if not worst:
                worst = self._worst(firsts[wastes[firsts] >= 0], wastes, _JOBS_IN_A_NOTE).tolist()
                advice = [Advice((), None)] * len(worst)
            return tuple(zip(self._folded_rows(np.array(worst, np.int64)), advice, strict=True))

        return advice_for

    def _advice(self, leader: int, group: Ints, others: Ints) -> Advice:
        """One request for all the jobs of a script, since it is the script that will be edited."""
        advice = advise(self._blame(group))
        alone = advise(self._blame(self._tasks(leader)))
        if not advice.sentences or (alone.request and not advice.request):
            return alone  # the others need what it wasted
        examples = tuple(row.job_id for row in self._folded_rows(others[:_JOBS_IN_A_NOTE]))
        return advice._replace(like_jobs=len(others), examples=examples)

    def every_job(self) -> Iterator[JobRow]:
        return self._rows.jobs(*self._ranked)

    def every_column(self) -> Iterator[JobColumns]:
        return self._rows.columns(*self._ranked)

    def some_jobs(self, positions: Iterable[int]) -> tuple[JobRow, ...]:
        wanted = list(positions)
        if not wanted:
            return ()
        order, ranks = self._ranked
        chosen = np.isin(order, wanted)
        return tuple(self._rows.jobs(order[chosen], ranks[chosen]))

    def _blame(self, positions: Ints) -> Blame:
        return Blame(Measures(take(self._table.jobs, positions), self._rules))

    def _of_each(self, *figures: Callable[[Blame], Floats]) -> list[Floats]:
        """Each figure for every job in the table: NaN for one that is exempt or not included."""
        found = [np.empty(len(self._table)) for _ in figures]
        for part in slices(len(self._table)):
            blame = Blame(Measures(self._table.jobs[part], self._rules))
            counted = self._included[part] & (blame.jobs.exempt == 0)
            for column, figure in zip(found, figures, strict=True):
                column[part] = np.where(counted, figure(blame), np.nan)
        return found

    @cached_property
    def _arrays(self) -> tuple[Ints, Ints]:
        """The positions of the included tasks of arrays, and for each its array's first task."""
        jobs = self._table.jobs
        tasks = np.flatnonzero(job_id.is_task(jobs["key"]) & self._included)
        owners = job_id.array_of(jobs["key"][tasks]) * len(self._table.labels["user"].texts)
        _, firsts, members = np.unique(
            owners + jobs["user"][tasks], return_index=True, return_inverse=True
        )
        leaders = tasks[firsts][members]
        order = np.argsort(leaders, kind="stable")
        return tasks[order], leaders[order]

    def _folded(self, figures: Floats) -> Floats:
        """An array is ranked as one job: its first task, the leader, carries all tasks' figures."""
        tasks, leaders = self._arrays
        firsts, members = np.unique(leaders, return_inverse=True)
        theirs = figures[tasks]
        known = np.bincount(members, ~np.isnan(theirs)) > 0
        figures[tasks] = np.nan
        figures[firsts] = np.where(known, np.bincount(members, np.nan_to_num(theirs)), np.nan)
        return figures

    def _tasks(self, position: int) -> Ints:
        """Those of the array that this job leads, less any that are exempt or never started."""
        tasks, leaders = self._arrays
        tasks = tasks[slice(*np.searchsorted(leaders, [position, position + 1]))]
        if not len(tasks):
            return np.array([position])
        jobs = self._blame(tasks).jobs
        counted = (jobs.exempt == 0) & (jobs.elapsed > 0)
        return tasks[counted] if counted.any() else tasks

    def _under_floor(self, resource: str) -> Mask:
        if not self._floor:
            return np.zeros(len(self._table), bool)
        [worth] = self._of_each(lambda blame: blame.worth(resource))
        known = ~np.isnan(worth)
        under = self._folded(worth) < self._floor
        tasks, leaders = self._arrays
        under[tasks] = under[leaders]
        found: Mask = under & known
        return found

    @cached_property
    def _ranked(self) -> tuple[Ints, Ints]:
        """Every job's position in order, the unranked last, and their ranks."""
        [waste] = self._of_each(lambda blame: blame.waste(self._rank))
        waste[self._under_floor(self._rank)] = np.nan
        order = self._sorted(np.flatnonzero(self._included), waste)
        return order, np.arange(1, len(order) + 1) * ~np.isnan(waste[order])

    def _sorted(self, positions: Ints, waste: Floats) -> Ints:
        keys = np.abs(self._table.jobs["key"][positions])
        order: Ints = positions[np.lexsort((keys, -waste[positions]))]
        return order

    def _worst(self, positions: Ints, waste: Floats, count: int) -> Ints:
        if len(positions) > count:
            theirs = waste[positions]
            positions = positions[theirs >= np.partition(theirs, -count)[-count]]
        return self._sorted(positions, waste)[:count]

    def _folded_rows(self, leaders: Ints) -> list[JobRow]:
        rows = list(self._rows.jobs(leaders, np.arange(1, len(leaders) + 1)))
        for index in np.flatnonzero(job_id.is_task(self._table.jobs["key"][leaders])).tolist():
            rows[index] = self._rows.array(self._tasks(leaders[index]), index + 1)
        return rows


def _when_over(resource: str) -> Callable[[Blame], Floats]:
    def waste(blame: Blame) -> Floats:
        if resource in JUDGED:
            return np.where(blame.share(resource).is_over, blame.share(resource).blamed, 0)
        over = [blame.share(name).is_over for name in JUDGED if name != "lost"]
        return np.where(np.any(over, axis=0), np.nan_to_num(blame.waste(resource)), 0)

    return waste
