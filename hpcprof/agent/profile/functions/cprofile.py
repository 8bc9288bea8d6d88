"""cProfile's tables from all of a node's processes, summed into one .prof file."""

from __future__ import annotations

import marshal
from collections.abc import Callable, Iterator
from typing import Any

from hpcprof.agent.profile.functions.base import Function, FunctionRecorder, Row
from hpcprof.record import layout


class CProfileRecorder(FunctionRecorder):
    def __init__(self, spool_folder: str, node_folder: str, note: Callable[[str], None]) -> None:
        super().__init__(spool_folder, node_folder, note)
        # As the probe sends them: by caller and function, with no caller for a function's total.
        self._table: dict[tuple[Function | None, Function], tuple[Any, ...]] = {}

    def add(self, record: dict[str, Any]) -> None:
        for key, change in record["functions"].items():
            before = self._table.pop(key, (0, 0, 0.0, 0.0))
            row = tuple(old + new for old, new in zip(before, change, strict=True))
            if row[0] > 0:
                self._table[key] = row
        self._changed = True

    def _rows(self) -> Iterator[Row]:
        for (caller, function), (calls, _, own, total) in self._table.items():
            if caller is None:
                yield Row(*function, calls, own, total)

    def _write_native(self) -> None:
        # pstats has a function's two counts in one order, and its callers' in the other.
        stats: dict[Function, tuple[Any, ...]] = {
            function: (primitive, calls, own, total, {})
            for (caller, function), (calls, primitive, own, total) in self._table.items()
            if caller is None
        }
        for (caller, function), row in self._table.items():
            if caller in stats and function in stats:
                stats[function][4][caller] = row
        self._write(layout.PROF, marshal.dumps(stats, 4))
