"""JSON, CSV and Parquet, a part at a time, since a table may have millions of rows."""

from __future__ import annotations

import csv
import io
import json
import math
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import chain, islice
from typing import TYPE_CHECKING, Any

from hpcprof.text import printable

if TYPE_CHECKING:  # `check` and `doctor` write JSON too, and start without the analysis
    from hpcprof.report.document import Document
    from hpcprof.report.tables import Records

# Of every command's JSON. Keys may be added; renaming or removing one raises it.
FORMAT_VERSION = 1
_ROWS_A_PART = 20_000
_encode = json.JSONEncoder(allow_nan=False).encode


def as_json(document: Document) -> Iterator[str]:
    """Each table is a list of objects, one a line."""
    yield to_json({"format_version": FORMAT_VERSION, **document.data}).removesuffix("\n}\n")
    for name, table in document.tables.items():
        if name not in document.data:
            yield f',\n  "{name}": '
            yield from _json_rows(table.records(), "\n  ")
    yield "\n}\n"


def table_as(format: str, records: Records, top: int | None = None) -> Iterator[str]:
    records = records._replace(rows=islice(records.rows, top))
    return _csv(records) if format == "csv" else chain(_json_rows(records, "\n"), "\n")


def to_json(value: object, *, indent: int | None = 2) -> str:
    """Strict JSON, in ASCII: NaN and infinity become null."""
    return json.dumps(_plain(value), indent=indent, allow_nan=False) + "\n"


def as_parquet(records: Records, hints: Mapping[str, Any]) -> bytes:
    """``hints`` has each column's type in Python, since a column may hold nothing but None."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    plain = {int: pa.int64(), float: pa.float64(), str: pa.string()}
    types = {hint: kind for alone, kind in plain.items() for hint in (alone, alone | None)}
    words = pa.list_(pa.string())
    schema = pa.schema({name: types.get(hints[name], words) for name in records.names})
    file = io.BytesIO()
    with pq.ParquetWriter(file, schema) as writer:
        for part in _parts(records.rows):
            writer.write_table(pa.table(list(map(list, zip(*part, strict=True))), schema=schema))
    return file.getvalue()


def _parts(rows: Iterable[Sequence[Any]]) -> Iterator[list[Sequence[Any]]]:
    rows = iter(rows)
    while part := list(islice(rows, _ROWS_A_PART)):
        yield part


def _json_rows(records: Records, margin: str) -> Iterator[str]:
    lead = "["
    for part in _parts(records.rows):
        objects = [dict(zip(records.names, row, strict=True)) for row in part]
        try:
            lines = list(map(_encode, objects))
        except (TypeError, ValueError):  # NumPy's numbers and NaN take the slow way
            lines = list(map(_encode, _plain(objects)))
        yield f"{lead}{margin}  " + f",{margin}  ".join(lines)
        lead = ","
    yield "[]" if lead == "[" else f"{margin}]"


def _csv(records: Records) -> Iterator[str]:
    for part in _parts(chain([records.names], records.rows)):
        out = io.StringIO()
        csv.writer(out, lineterminator="\n").writerows(map(csv_cell, row) for row in part)
        yield out.getvalue()


def csv_cell(value: object) -> object:
    if value is None or type(value) is int or (type(value) is float and math.isfinite(value)):
        return value
    value = _plain(value)
    if isinstance(value, list):
        value = " ".join(map(str, value))
    return _csv_text(value) if isinstance(value, str) else value


@lru_cache(1 << 12)  # an audit repeats the same few names a million times
def _csv_text(value: str) -> str:
    text = printable(value.expandtabs(4))
    # Spreadsheets skip leading spaces, and some take a full-width sign for the plain one.
    first = unicodedata.normalize("NFKC", text.lstrip()[:1])
    return "'" + text if first in ("=", "+", "-", "@") else text


def _plain(value: Any) -> Any:
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.tolist())  # a NumPy number or array
