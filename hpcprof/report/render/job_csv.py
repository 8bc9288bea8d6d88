"""An audit's jobs as CSV, written a column at a time: a cell at a time takes five times as long."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from hpcprof.audit.model import Choices, Counts
from hpcprof.report.render.data import csv_cell

Column = NDArray[np.float64] | Counts | Choices

_NO_COUNT = -1


def as_csv(names: Sequence[str], parts: Iterable[Sequence[Column]]) -> Iterator[bytes]:
    yield ",".join(names).encode() + b"\n"
    for columns in parts:
        pieces = [piece for _, alike in groupby(columns, type) for piece in _pieces(list(alike))]
        yield b"\n".join(map(b",".join, zip(*pieces, strict=True))) + b"\n"


def _pieces(columns: Sequence[Any]) -> Iterator[list[bytes]]:
    """For each row, the cells of these columns of one kind, some of them joined."""
    if isinstance(columns[0], Choices):
        yield from map(_texts, columns)
    elif isinstance(columns[0], Counts):
        counts = np.column_stack([column.figures for column in columns])
        known = np.where(np.isfinite(counts), counts, _NO_COUNT).round().clip(max=2.0**62)
        yield _numbers(known.astype(np.int64), b"%d" % _NO_COUNT)
    else:
        yield _numbers(np.column_stack(columns), b"null")


def _numbers(rows: NDArray[Any], unknown: bytes) -> list[bytes]:
    """JSON's list of lists is nearly CSV, and orjson writes floats ten times as fast as repr."""
    text = orjson.dumps(rows, option=orjson.OPT_SERIALIZE_NUMPY)
    return text[2:-2].replace(unknown, b"").split(b"],[")


def _texts(column: Choices) -> list[bytes]:
    if column.plain:
        return (
            "\n".join([column.values[code] or "" for code in column.codes.tolist()])
            .encode()
            .split(b"\n")
        )
    cells = np.empty(len(column.values), object)
    for code in np.flatnonzero(np.bincount(column.codes)).tolist():
        cells[code] = _quoted(csv_cell(column.values[code]))
    found: list[bytes] = cells[column.codes].tolist()
    return found


def _quoted(cell: object) -> bytes:
    """``csv_cell`` has left no line break in it."""
    text = "" if cell is None else str(cell)
    if "," in text or '"' in text:
        text = '"' + text.replace('"', '""') + '"'
    return text.encode("utf-8", "backslashreplace")
