"""An audit as JSON, CSV or Parquet, a part at a time, since it may list millions of jobs."""

from __future__ import annotations

import importlib.util
import io
import itertools
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from operator import attrgetter
from typing import Any, get_type_hints

from hpcprof.audit.model import Audit, JobRow, Profiled, Usage
from hpcprof.audit.patterns import KINDS
from hpcprof.errors import HpcprofError
from hpcprof.report.export import FORMAT_VERSION, to_csv, to_json
from hpcprof.report.table import Table

Row = Sequence[Any]

_ROWS_A_PART = 20_000
_JOB = {name: hint for name, hint in get_type_hints(JobRow).items() if name != "profiled"}
_PROFILED = get_type_hints(Profiled)
_USAGE = {name: hint for name, hint in get_type_hints(Usage).items() if name != "patterns"}
_PATTERNS = {kind.id: f"{kind.id.replace('-', '_')}_jobs" for kind in KINDS}
_USAGE_COLUMNS = _USAGE | dict.fromkeys(_PATTERNS.values(), int)
_JOB_COLUMNS = _JOB | {
    name if name.startswith("slurm_") else f"profile_{name}": hint
    for name, hint in _PROFILED.items()
}
_read_profiled, _read_usage = attrgetter(*_PROFILED), attrgetter(*_USAGE)
_NOT_PROFILED = (None,) * len(_PROFILED)


def as_json(audit: Audit) -> Iterator[bytes]:
    """With one row a line."""
    yield to_json(_summary(audit)).removesuffix("\n}\n").encode() + b',\n  "rows": ['
    columns, rows = _ranking(audit)
    encode, lead = json.JSONEncoder(allow_nan=False).encode, "\n    "
    for part in _parts(rows):
        lines = (encode(dict(zip(columns, row, strict=True))) for row in part)
        yield (lead + ",\n    ".join(lines)).encode()
        lead = ",\n    "
    yield b"\n  ]\n}\n"


def as_csv(audit: Audit) -> Iterator[bytes]:
    columns, rows = _ranking(audit)
    yield to_csv(Table(list(columns), [])).encode()
    for part in _parts(rows):
        yield to_csv(Table(list(columns), part), header=False).encode()


def check_parquet() -> None:
    if importlib.util.find_spec("pyarrow") is None:
        raise HpcprofError("Parquet needs pyarrow: pip install 'hpcprof[parquet]'. Or use CSV.")


def as_parquet(audit: Audit) -> Iterator[bytes]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    types = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    types_of_hints = {hint: kind for plain, kind in types.items() for hint in (plain, plain | None)}
    columns, rows = _ranking(audit)
    names = pa.list_(pa.string())
    schema = pa.schema({name: types_of_hints.get(hint, names) for name, hint in columns.items()})
    file = io.BytesIO()
    with pq.ParquetWriter(file, schema) as writer:
        for part in _parts(rows):
            writer.write_table(pa.table(list(map(list, zip(*part, strict=True))), schema=schema))
    yield file.getvalue()


def _parts(rows: Iterable[Row]) -> Iterator[list[Row]]:
    rows = iter(rows)
    while part := list(itertools.islice(rows, _ROWS_A_PART)):
        yield part


def _ranking(audit: Audit) -> tuple[dict[str, Any], Iterable[Row]]:
    """The columns with their types, and the rows."""
    if audit.by == "job":
        return _JOB_COLUMNS, map(_job, audit.every_job())
    rows = [(row.name, row.rank, *_usage(row.usage).values()) for row in audit.rankings[audit.by]]
    return {audit.by: str, "rank": int, **_USAGE_COLUMNS}, rows


def _job(job: JobRow) -> Row:
    return job[:-1] + (_read_profiled(job.profiled) if job.profiled else _NOT_PROFILED)


def _usage(usage: Usage) -> dict[str, Any]:
    counts = [usage.patterns.get(pattern, 0) for pattern in _PATTERNS]
    return dict(zip(_USAGE_COLUMNS, (*_read_usage(usage), *counts), strict=True))


def _summary(audit: Audit) -> dict[str, Any]:
    listed = ("patterns", "unknown", "flags", "exempted", "skipped")
    return {
        "format_version": FORMAT_VERSION,
        "by": audit.by,
        "verdict": audit.verdict,
        "first_day": audit.first_day and audit.first_day.isoformat(),
        "last_day": audit.last_day and audit.last_day.isoformat(),
        "currency": audit.currency or None,
        "total": _usage(audit.total),
        "weeks": [{"monday": w.monday.isoformat(), **_usage(w.usage)} for w in audit.weeks],
        **{name: [asdict(item) for item in getattr(audit, name)] for name in listed},
        "skipped_rows": audit.skipped_rows,
        "duplicate_jobs": audit.duplicate_jobs,
        "notes": audit.notes,
        "profiled_jobs": Table(list(_JOB_COLUMNS), list(map(_job, audit.profiled_jobs))),
    }
