"""CSV and JSON that any reader takes as plain data."""

from __future__ import annotations

import csv
import io
import json
import math
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from hpcprof.report.table import Table
from hpcprof.text import printable

# Of every command's JSON. Keys may be added; renaming or removing one raises it.
FORMAT_VERSION = 1


def to_csv(table: Table, header: bool = True) -> str:
    out = io.StringIO()
    writer = csv.writer(out, lineterminator="\n")
    if header:
        writer.writerow(map(_csv_cell, table.columns))
    writer.writerows(map(_csv_cell, row) for row in table.rows)
    return out.getvalue()


def to_json(document: object, *, indent: int | None = 2) -> str:
    """Strict JSON, in ASCII: NaN and infinity become null, and a Table a list of objects."""
    return json.dumps(_plain(document), indent=indent, allow_nan=False) + "\n"


def _csv_cell(value: object) -> object:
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
    if isinstance(value, Table):
        return _plain(value.records())
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return _plain(value.tolist())  # a NumPy number or array
