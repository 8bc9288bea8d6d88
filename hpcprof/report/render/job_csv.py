"""An audit's jobs as CSV, written a column at a time: a cell at a time takes five times as long."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, product
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from hpcprof.audit.model import Choices, Counts
from hpcprof.report.render.data import csv_cell

Column = NDArray[np.float64] | Counts | Choices
_Coded = tuple[list[bytes], NDArray[Any]]  # some cells, and each row's index into them

_NO_COUNT = -1
_MOST_COMBINATIONS = 1000


def as_csv(names: Sequence[str], parts: Iterable[Sequence[Column]]) -> Iterator[bytes]:
    yield ",".join(names).encode() + b"\n"
    for columns in parts:
        pieces = [piece for _, alike in groupby(columns, type) for piece in _pieces(list(alike))]
        yield b"\n".join(map(b",".join, zip(*pieces, strict=True))) + b"\n"


def _pieces(columns: Sequence[Any]) -> Iterator[list[bytes]]:
    """For each row, the cells of these columns of one kind, some of them joined."""
    if isinstance(columns[0], Choices):
        yield from _texts(columns)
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


def _texts(columns: Sequence[Choices]) -> Iterator[list[bytes]]:
    """Neighbours with few values are joined once for each combination, and not for each row."""
    held: list[_Coded] = []
    for column in columns:
        cells, codes = _coded(column)
        if held and len(held[-1][0]) * len(cells) <= _MOST_COMBINATIONS:
            firsts, first_codes = held.pop()
            codes = first_codes * len(cells) + codes
            cells = [b"%s,%s" % pair for pair in product(firsts, cells)]
        held.append((cells, codes))
    for cells, codes in held:
        yield np.array(cells, object)[codes].tolist()


def _coded(column: Choices) -> _Coded:
    if column.plain:
        texts = "\n".join([value or "" for value in column.values])
        return texts.encode().split(b"\n"), column.codes
    is_used = np.bincount(column.codes) > 0
    cells = [_quoted(csv_cell(column.values[code])) for code in np.flatnonzero(is_used).tolist()]
    return cells, (np.cumsum(is_used) - 1)[column.codes]


def _quoted(cell: object) -> bytes:
    """``csv_cell`` has left no line break in it."""
    text = "" if cell is None else str(cell)
    if "," in text or '"' in text:
        text = '"' + text.replace('"', '""') + '"'
    return text.encode("utf-8", "backslashreplace")
