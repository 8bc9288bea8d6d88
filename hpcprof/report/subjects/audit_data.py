"""What an audit exports. Its rows are plain tuples, made on demand, since there may be millions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, get_type_hints

import numpy as np

from hpcprof.audit.model import (
    Audit,
    Choices,
    FollowUp,
    JobColumns,
    JobRow,
    Pattern,
    Profiled,
    Skipped,
    StateRow,
    Tally,
    Usage,
)
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.reasons import reason
from hpcprof.report.document import Document, Section
from hpcprof.report.tables import Records, Table

_PROFILED = get_type_hints(Profiled)
_PATTERNS = {kind.id: f"{kind.id.replace('-', '_')}_jobs" for kind in KINDS}
_NOT_PROFILED = (None,) * len(_PROFILED)
_read_profiled = attrgetter(*_PROFILED)


def _around(hints: dict[str, Any], name: str) -> tuple[dict[str, Any], dict[str, Any]]:
    """The fields before this one, and those after it."""
    items, place = list(hints.items()), list(hints).index(name)
    return dict(items[:place]), dict(items[place + 1 :])


# Scripts read CSV by position, so the columns of the first release stay ahead of the others.
_FIRST_SUMS, _LATER_SUMS = _around(_around(get_type_hints(Usage), "run_hours")[0], "patterns")
_USAGE_TYPES = _FIRST_SUMS | dict.fromkeys(_PATTERNS.values(), int) | _LATER_SUMS
_read_first, _read_later = attrgetter(*_FIRST_SUMS), attrgetter(*_LATER_SUMS)
_FIRST_FIELDS, _LATER_FIELDS = _around(get_type_hints(JobRow), "profiled")
_JOB_TYPES = {
    **_FIRST_FIELDS,
    **{n if n.startswith("slurm_") else f"profile_{n}": hint for n, hint in _PROFILED.items()},
    **_LATER_FIELDS,
}
_WHY_TYPES = {"over_aim": tuple[str, ...], "reason": str}


def document(audit: Audit) -> Document:
    """With nothing to show, and so quicker to make than the whole report."""
    sections = [Section("", tables(audit), shown="if named")]
    return Document(
        "Audit", None, (), audit.verdict, sections, data=totals(audit), main_table="rows"
    )


def totals(audit: Audit) -> dict[str, Any]:
    return {
        "by": audit.by,
        "ranked_by": audit.rank,
        "leads_with": audit.lead,
        "clipped": audit.clipped,
        "verdict": audit.verdict,
        "first_day": audit.first_day and audit.first_day.isoformat(),
        "last_day": audit.last_day and audit.last_day.isoformat(),
        "currency": audit.currency or None,
        "total": dict(zip(_USAGE_TYPES, _usage(audit.total), strict=True)),
        "skipped_rows": audit.skipped_rows,
        "duplicate_jobs": audit.duplicate_jobs,
        "notes": audit.notes,
    }


def tables(audit: Audit) -> list[Table]:
    def weeks() -> Records:
        rows = ((str(w.monday), *_usage(w.usage), audit.is_partial(w)) for w in audit.weeks)
        return Records(["monday", *_USAGE_TYPES, "partial"], rows)

    def ranking() -> Records:
        if audit.by == "job":
            return _jobs(audit.every_job())
        rows = (
            (row.name, row.rank, *_usage(row.usage), *_why(row.usage))
            for row in audit.rankings[audit.by]
        )
        return Records(list(row_types(audit)), rows)

    lists = {
        "patterns": Pattern,
        "states": StateRow,
        "follow_ups": FollowUp,
        "skipped": Skipped,
    } | dict.fromkeys(("unknown", "flags", "exempted"), Tally)
    return [
        Table("weeks", (), fields=weeks),
        *(
            Table(name, getattr(audit, name), fields=" ".join(f.name for f in fields(kind)))
            for name, kind in lists.items()
        ),
        Table("profiled_jobs", (), fields=lambda: _jobs(audit.profiled_jobs)),
        Table("running_jobs", (), fields=lambda: _jobs(audit.running_jobs)),
        Table("rows", (), fields=ranking),
    ]


def row_types(audit: Audit) -> dict[str, Any]:
    if audit.by == "job":
        return _JOB_TYPES
    return {audit.by: str, "rank": int, **_USAGE_TYPES, **_WHY_TYPES}


def job_columns(jobs: JobColumns) -> list[Any]:
    """In the order of ``row_types``."""
    profiled = jobs["profiled"]
    assert isinstance(profiled, Choices)
    codes, places = np.unique(profiled.codes, return_inverse=True)
    runs = zip(*(_profiled(profiled.values[code]) for code in codes.tolist()), strict=True)
    return [
        *(jobs[name] for name in _FIRST_FIELDS),
        *(Choices(values, places) for values in runs),
        *(jobs[name] for name in _LATER_FIELDS),
    ]


def _profiled(run: Profiled | None) -> tuple[Any, ...]:
    return _read_profiled(run) if run else _NOT_PROFILED


def _jobs(jobs: Iterable[JobRow]) -> Records:
    at = len(_FIRST_FIELDS)
    return Records(list(_JOB_TYPES), (j[:at] + _profiled(j.profiled) + j[at + 1 :] for j in jobs))


def _usage(usage: Usage) -> Sequence[Any]:
    patterns = (usage.patterns.get(pattern, 0) for pattern in _PATTERNS)
    return (*_read_first(usage), *patterns, *_read_later(usage))


def _why(usage: Usage) -> tuple[list[str], str]:
    return [waste.resource for waste in usage.over_aim], reason(usage)
