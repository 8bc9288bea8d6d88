"""One pass over the jobs, a slice at a time, that takes every sum an audit reports."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

import numpy as np

from hpcprof.audit.measures import FLAGS, UNKNOWN, Measures, Rules, exemption_reasons
from hpcprof.audit.model import GROUPINGS, GroupRow, Pattern, Tally, Usage, Week
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.rows import local_datetime
from hpcprof.audit.sums import Sums, terms_of
from hpcprof.audit.table import JobTable, Mask, slices

_DAY = 86400
_DAYS = 2**32 // _DAY  # the table holds times as 32-bit seconds
_MONDAY = 4  # the first Monday of 1970, in days since its start
_USERS_NAMED = 3
_TALLIED = ("jobs", "rated", "core_hours", "unrated_core_hours", "wasted")


class AuditTotals:
    def __init__(self, table: JobTable, rules: Rules, included: Mask) -> None:
        self._table, self._policy = table, rules.policy
        self._groups = {field: Sums(len(table.labels[field].texts)) for field in GROUPINGS}
        self._weeks = Sums(_DAYS // 7 + 2)
        self._unknown, self._flags = Sums(len(UNKNOWN) + 1), Sums(len(FLAGS) + 1)
        self._exempt = Sums(len(exemption_reasons(rules.policy)) + 1)
        self._days: list[float] = []
        self.waste = np.full(len(table), np.nan)
        for part in slices(len(table)):
            chosen = included[part]
            jobs = Measures(table.jobs[part] if chosen.all() else table.jobs[part][chosen], rules)
            self._add(jobs)
            self.waste[part][chosen] = np.where(jobs.exempt, np.nan, jobs.wasted_core_hours)

    def _add(self, jobs: Measures) -> None:
        terms = terms_of(jobs)
        counted = jobs.exempt == 0
        only = None if counted.all() else counted
        for field, sums in self._groups.items():
            sums.add(jobs.jobs[field], terms, only)
        tallied = {name: terms[name] for name in _TALLIED}
        self._exempt.add(jobs.exempt, tallied, ~counted)
        self._unknown.add(jobs.unknown, tallied, counted & ~jobs.rated)
        for code, name in enumerate(FLAGS, 1):
            self._flags.add(np.full(len(counted), code), tallied, counted & jobs.flags[name])
        start = np.where(jobs.jobs["start"] > 0, jobs.jobs["start"], jobs.jobs["submit"])
        dated = (start > 0) & counted & (jobs.core_hours > 0)
        if dated.any():
            last_day = ((start + jobs.elapsed) // _DAY).clip(_MONDAY, _DAYS).astype(np.int64)
            self._weeks.add((last_day - _MONDAY) // 7, terms, dated)
            self._days += [start[dated].min() // _DAY, last_day[dated].max()]

    def period(self) -> tuple[date | None, date | None]:
        return (_date(min(self._days)), _date(max(self._days))) if self._days else (None, None)

    def total(self) -> Usage:
        return self._groups["user"].usage(slice(None), self._policy.cost_per_core_hour)

    def ranking(self, field: str) -> tuple[GroupRow, ...]:
        sums, names = self._groups[field], self._table.labels[field].texts
        rows = [(names[c], sums.usage(c, self._policy.cost_per_core_hour)) for c in sums.codes()]
        rows.sort(key=lambda row: (-_waste(row[1]), row[0] or ""))
        floor = self._policy.floor_core_hours
        return tuple(
            GroupRow(name, rank if _waste(usage) >= floor else None, usage)
            for rank, (name, usage) in enumerate(rows, 1)
        )

    def weeks(self) -> tuple[Week, ...]:
        price = self._policy.cost_per_core_hour
        weeks = self._weeks
        return tuple(Week(_date(c * 7 + _MONDAY), weeks.usage(c, price)) for c in weeks.codes())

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


def _waste(usage: Usage) -> float:
    """A sort key that puts unknown below zero, rounded so that equal wastes tie."""
    return -1 if usage.wasted_core_hours is None else round(usage.wasted_core_hours, 7)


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
