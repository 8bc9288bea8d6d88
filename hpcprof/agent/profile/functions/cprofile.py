"""cProfile's tables from all of a node's processes, summed into one .prof file."""

from __future__ import annotations

import marshal
from collections.abc import Iterator
from typing import Any

from hpcprof.agent.profile.functions.base import FunctionRecorder, function_row
from hpcprof.probe.message import Calls, Function, Message
from hpcprof.record.profile_files import FunctionRow


class Recorder(FunctionRecorder):
    def _prepare(self) -> None:
        self._table: Calls = {}

    def add(self, record: Message) -> None:
        for key, change in record["functions"].items():
            before = self._table.pop(key, (0, 0, 0.0, 0.0))
            row = tuple(old + new for old, new in zip(before, change, strict=True))
            if row[0] > 0:
                self._table[key] = row
        self._changed = True

    def _rows(self) -> Iterator[FunctionRow]:
        for (caller, function), (calls, _, own, total) in self._table.items():
            if caller is None:
                yield function_row(function, int(calls), own, total)

    def _own_file(self) -> bytes:
        # pstats has a function's two counts in one order, and its callers' in the other.
        stats: dict[Function, tuple[Any, ...]] = {
            function: (primitive, calls, own, total, {})
            for (caller, function), (calls, primitive, own, total) in self._table.items()
            if caller is None
        }
        for (caller, function), row in self._table.items():
            if caller in stats and function in stats:
                stats[function][4][caller] = row
        return marshal.dumps(stats, 4)
