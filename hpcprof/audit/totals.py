"""One pass over the jobs, a slice at a time, that takes every sum an audit reports."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from datetime import date

import numpy as np

from hpcprof.audit.blame import Blame, is_over
from hpcprof.audit.measures import FLAGS, UNKNOWN, Measures, Rules, exemption_reasons
from hpcprof.audit.model import GroupRow, Pattern, StateRow, Tally, Usage, Week
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.resources import JUDGED
from hpcprof.audit.rows import local_datetime
from hpcprof.audit.sums import Sums, Terms, counts_of, hours_of
from hpcprof.audit.table import Floats, Ints, JobTable, Mask, slices, take
from hpcprof.slurm import states

_DAY = 86400
_DAYS = 2**32 // _DAY  # the table holds times as 32-bit seconds
_MONDAY = 4  # the first Monday of 1970, in days since its start
_USERS_NAMED = 3
_TALLIED = (
    "jobs",
    "rated",
    "core_hours",
    "unrated_core_hours",
    "wasted",
    "gpu_hours",
    "gpus known",
)


def blamed_slices(table: JobTable, rules: Rules, included: Mask) -> Iterator[Blame]:
    for part in slices(len(table)):
        jobs, chosen = table.jobs[part], included[part]
        yield Blame(Measures(jobs if chosen.all() else take(jobs, chosen), rules))


class AuditTotals:
    def __init__(
        self, table: JobTable, rules: Rules, included: Mask, groupings: Sequence[str]
    ) -> None:
        self._table, self._rules, self._policy = table, rules, rules.policy
        self._groups = {field: Sums(len(table.labels[field].texts)) for field in groupings}
        self._states = Sums(len(table.labels["state"].texts))
        self._weeks = Sums(_DAYS // 7 + 2)
        self._unknown, self._flags = Sums(len(UNKNOWN) + 1), Sums(len(FLAGS) + 1)
        self._exempt = Sums(len(exemption_reasons(rules.policy)) + 1)
        self._days: list[float] = []
        for blame in blamed_slices(table, rules, included):
            self._add(blame)

    def _add(self, blame: Blame) -> None:
        jobs, counts, hours = blame.jobs, counts_of(blame), hours_of(blame)
        terms = {**counts, **hours}
        counted = jobs.exempt == 0
        only = None if counted.all() else counted
        for field, sums in self._groups.items():
            sums.add(jobs.jobs[field], terms, only)
        tallied = {name: terms[name] for name in _TALLIED if name in terms}
        self._states.add(jobs.jobs["state"], tallied, only)
        self._exempt.add(jobs.exempt, tallied, ~counted)
        self._unknown.add(jobs.unknown, tallied, counted & ~jobs.rated)
        for code, name in enumerate(FLAGS, 1):
            self._flags.add(np.full(len(counted), code), tallied, counted & jobs.flags[name])
        dated = (jobs.began > 0) & counted & (jobs.core_hours > 0)
        if not dated.any():
            return
        start, end = jobs.span
        if self._rules.window:
            end = end - 1  # a period that ends at midnight has no part of the next day
            self._share_among_weeks(jobs, counts, hours, dated)
        else:
            self._weeks.add(_week(end), terms, None if dated.all() else dated)
        self._days += [start[dated].min() // _DAY, min(end[dated].max() // _DAY, _DAYS)]

    def _share_among_weeks(self, jobs: Measures, counts: Terms, hours: Terms, dated: Mask) -> None:
        rows = np.flatnonzero(dated)
        start, end = (moment[rows] for moment in jobs.span)
        while len(rows):
            week = _week(start)
            until = np.minimum(((week + 1) * 7 + _MONDAY) * _DAY, end)
            part = (until - start) / 3600 / jobs.hours[rows]
            self._weeks.add(week, {name: term[rows] for name, term in counts.items()})
            self._weeks.add(week, {name: term[rows] * part for name, term in hours.items()})
            goes_on = (until < end) & (until > start)
            rows, start, end = rows[goes_on], until[goes_on], end[goes_on]

    def period(self) -> tuple[date | None, date | None]:
        return (_date(min(self._days)), _date(max(self._days))) if self._days else (None, None)

    def total(self) -> Usage:
        return self._groups["user"].usage(slice(None))

    def together(self, field: str, names: Sequence[str | None]) -> Usage:
        return self._groups[field].usage(list(map(self._table.labels[field].code, names)))

    def ranking(self, field: str, resource: str) -> tuple[GroupRow, ...]:
        sums, names = self._groups[field], self._table.labels[field].texts
        rows = [(names[code], sums.usage(code)) for code in sums.codes()]
        rows.sort(key=lambda row: (-_sort_key(row[1].waste(resource)), row[0] or ""))
        floor = self._policy.floor_core_hours
        return tuple(
            GroupRow(name, rank if usage.reaches(floor, resource) else None, usage)
            for rank, (name, usage) in enumerate(rows, 1)
        )

    def users_over_aim(self) -> dict[str, Mask]:
        """For each resource, a mask to index with users' codes."""
        sums = self._groups["user"]
        return {name: is_over(sums[f"{name} blamed"], sums[f"{name} allowed"]) for name in JUDGED}

    def weeks(self) -> tuple[Week, ...]:
        weeks = self._weeks
        return tuple(Week(_date(c * 7 + _MONDAY), weeks.usage(c)) for c in weeks.codes())

    def states(self) -> tuple[StateRow, ...]:
        sums, names = self._states, self._table.labels["state"].texts
        rows = [
            StateRow(
                state=names[code],
                jobs=int(sums["jobs"][code]),
                core_hours=float(sums["core_hours"][code] + sums["unrated_core_hours"][code]),
                gpu_hours=float(sums["gpu_hours"][code]) if sums["gpus known"][code] else None,
                lost=names[code] in states.LOST,
            )
            for code in sums.codes()
        ]
        return tuple(sorted(rows, key=lambda row: (-round(row.core_hours, 7), row.state or "")))

    def patterns(self) -> tuple[Pattern, ...]:
        sums, names = self._groups["user"], self._table.labels["user"].texts
        found = []
        for kind in KINDS:
            amounts = sums[f"{kind.id} amount"]
            codes = np.flatnonzero(sums[kind.id]).tolist()
            worst = sorted((-amounts[code], name) for code in codes if (name := names[code]))
            users = tuple(name for _, name in worst[:_USERS_NAMED])
            jobs, amount = int(sums[kind.id].sum()), float(amounts.sum())
            if jobs:
                found.append(Pattern(kind.id, kind.title, kind.fix, jobs, amount, kind.unit, users))
        return tuple(found)

    def unknown(self) -> tuple[Tally, ...]:
        return _tallies(self._unknown, UNKNOWN)

    def flags(self) -> tuple[Tally, ...]:
        return _tallies(self._flags, FLAGS)

    def exempted(self) -> tuple[Tally, ...]:
        return _tallies(self._exempt, exemption_reasons(self._policy))


def _week(moments: Floats) -> Ints:
    return ((moments // _DAY).clip(_MONDAY, _DAYS).astype(np.int64) - _MONDAY) // 7


def _sort_key(waste: float | None) -> float:
    """Unknown is below zero. It is rounded so that equal wastes tie."""
    return -1 if waste is None else round(waste, 7)


def _date(days: float) -> date:
    return local_datetime(float(days) * _DAY).date()


def _tallies(sums: Sums, reasons: Mapping[str, str]) -> tuple[Tally, ...]:
    return tuple(
        Tally(
            id=name,
            reason=reason,
            jobs=int(sums["jobs"][code]),
            core_hours=float(sums["core_hours"][code] + sums["unrated_core_hours"][code]),
            wasted_core_hours=float(sums["wasted"][code]) if sums["rated"][code] else None,
        )
        for code, (name, reason) in enumerate(reasons.items(), 1)
        if sums["jobs"][code]
    )
