"""A table of raw values: what JSON, CSV and DataFrames are all made from."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from typing import Any, TypeVar

Item = TypeVar("Item")


@dataclass(frozen=True)
class Table:
    """Units are in the columns' names, fractions run from 0 to 1, and unknown is None."""

    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]

    @classmethod
    def of(cls, items: Iterable[Item], columns: Mapping[str, str | Callable[[Item], Any]]) -> Table:
        """A row an item. A column is read by a function, or by a dotted attribute name."""
        readers = [attrgetter(how) if isinstance(how, str) else how for how in columns.values()]
        return cls(tuple(columns), [tuple(read(item) for read in readers) for item in items])

    def records(self) -> list[dict[str, Any]]:
        return [dict(zip(self.columns, row, strict=True)) for row in self.rows]


def same(names: str) -> dict[str, str]:
    """Columns for ``Table.of`` that are named as the attributes they come from."""
    return {name.rpartition(".")[2]: name for name in names.split()}
