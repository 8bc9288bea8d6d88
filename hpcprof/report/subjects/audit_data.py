"""What an audit exports. Its rows are plain tuples, made on demand, since there may be millions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import fields
from operator import attrgetter
from typing import Any, get_type_hints

from hpcprof.audit.model import Audit, JobRow, Pattern, Profiled, Skipped, Tally, Usage
from hpcprof.audit.patterns import KINDS
from hpcprof.report.tables import Records, Table

_PROFILED = get_type_hints(Profiled)
_USAGE = {name: hint for name, hint in get_type_hints(Usage).items() if name != "patterns"}
_PATTERNS = {kind.id: f"{kind.id.replace('-', '_')}_jobs" for kind in KINDS}
_USAGE_TYPES = _USAGE | dict.fromkeys(_PATTERNS.values(), int)
_JOB_TYPES = {name: hint for name, hint in get_type_hints(JobRow).items() if name != "profiled"} | {
    name if name.startswith("slurm_") else f"profile_{name}": hint
    for name, hint in _PROFILED.items()
}
_read_profiled, _read_usage = attrgetter(*_PROFILED), attrgetter(*_USAGE)
_NOT_PROFILED = (None,) * len(_PROFILED)


def totals(audit: Audit) -> dict[str, Any]:
    return {
        "by": audit.by,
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
        rows = ((row.name, row.rank, *_usage(row.usage)) for row in audit.rankings[audit.by])
        return Records(list(row_types(audit)), rows)

    lists = {"patterns": Pattern, "skipped": Skipped} | dict.fromkeys(
        ("unknown", "flags", "exempted"), Tally
    )
    return [
        Table("weeks", (), fields=weeks),
        *(
            Table(name, getattr(audit, name), fields=" ".join(f.name for f in fields(kind)))
            for name, kind in lists.items()
        ),
        Table("profiled_jobs", (), fields=lambda: _jobs(audit.profiled_jobs)),
        Table("rows", (), fields=ranking),
    ]


def row_types(audit: Audit) -> dict[str, Any]:
    return _JOB_TYPES if audit.by == "job" else {audit.by: str, "rank": int, **_USAGE_TYPES}


def _jobs(jobs: Iterable[JobRow]) -> Records:
    rows = (j[:-1] + (_read_profiled(j.profiled) if j.profiled else _NOT_PROFILED) for j in jobs)
    return Records(list(_JOB_TYPES), rows)


def _usage(usage: Usage) -> Sequence[Any]:
    return (*_read_usage(usage), *(usage.patterns.get(pattern, 0) for pattern in _PATTERNS))
