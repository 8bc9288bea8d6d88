"""Checks JSON against the rows that record/ declares. Whatever does not fit reads as unknown."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from functools import cache
from types import NoneType
from typing import Any, get_args, get_origin, get_type_hints

# A reader returns None for a value that does not fit.
_Reader = Callable[[Any], Any]


def as_number(value: object) -> float | None:
    """Every figure in a run folder is finite and not negative."""
    if type(value) is float or type(value) is int:
        return value if 0 <= value < 2**63 else None  # NaN fails the comparison too
    return None


_SCALARS: dict[object, _Reader] = {
    float: as_number,
    int: lambda value: None if as_number(value) is None else int(value),
    str: lambda value: value if type(value) is str else None,
    bool: lambda value: value if type(value) is bool else None,
}


def reader_of(kind: Any) -> _Reader:
    """The function that checks a JSON value against this annotation."""
    return _make_reader(kind)


@cache
def _make_reader(kind: Any) -> _Reader:
    inner = get_args(kind)
    if kind in _SCALARS:
        return _SCALARS[kind]
    if _allows_none(kind):
        return reader_of(inner[0])
    if get_origin(kind) is Mapping:
        return _mapping_reader(inner[1])
    return _list_reader(inner[0]) if inner else _row_reader(kind)


def _allows_none(kind: Any) -> bool:
    return NoneType in get_args(kind)


def _list_reader(item_kind: Any) -> _Reader:
    read_item, keeps_all = reader_of(item_kind), _allows_none(item_kind)

    def read(value: object) -> object:
        if not isinstance(value, list):
            return None
        return tuple([item for item in map(read_item, value) if keeps_all or item is not None])

    return read


def _mapping_reader(item_kind: Any) -> _Reader:
    read_item, keeps_all = reader_of(item_kind), _allows_none(item_kind)

    def read(value: object) -> object:
        if not isinstance(value, dict):
            return None
        items = zip(value, map(read_item, value.values()), strict=True)
        return {key: item for key, item in items if keeps_all or item is not None}

    return read


def _row_reader(kind: Any) -> _Reader:
    """For a Row, or a NamedTuple, which may also have been written as a list."""
    hints, is_tuple = get_type_hints(kind), issubclass(kind, tuple)
    readers = {key: reader_of(hint) for key, hint in hints.items()}
    if is_tuple:
        defaults = kind._field_defaults
    else:
        defaults = {key: getattr(kind, key) for key in hints if hasattr(kind, key)}
    # Zero stands for unknown too where the default is a number or a text, as in `max_threads`.
    never_zero = {key for key, default in defaults.items() if type(default) in (int, float, str)}
    required = [(key, _allows_none(hints[key])) for key in hints if key not in defaults]

    def read(value: object) -> object:
        if is_tuple and isinstance(value, list):
            value = dict(zip(readers, value, strict=False))
        if not isinstance(value, dict):
            return None
        cells = {}
        for key, cell in value.items():
            if key in readers:
                cell = readers[key](cell)
                is_unknown = cell is None or (not cell and key in never_zero)
                cells[key] = defaults.get(key) if is_unknown else cell
        for key, may_be_none in required:
            if cells.setdefault(key, None) is None and not may_be_none:
                return None
        return kind(**cells)

    return read
