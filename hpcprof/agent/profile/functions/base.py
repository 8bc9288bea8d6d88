"""What is recorded under every function profiler: functions.json."""

from __future__ import annotations

import heapq
import json
import os
import time
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from hpcprof.agent.profile.pythons import Python
from hpcprof.record import atomic, layout

Function = tuple[str, int, str]  # file, first line and name, as in pstats

MAX_FUNCTIONS = 5000  # by own time, and as many again by cumulative time
_MAX_WRITING_COST = 0.01  # of one core


class Row(NamedTuple):
    file: str
    line: int
    function: str
    calls: int | None
    self_seconds: float
    seconds: float


class FunctionRecorder:
    def __init__(self, spool_folder: str, node_folder: str, note: Callable[[str], None]) -> None:
        self._spool_folder, self._node_folder, self._note = spool_folder, node_folder, note
        self._changed = False
        self._write_at = 0.0

    def add(self, record: dict[str, Any]) -> None:
        """Take in a probe's record that has the key ``functions``."""
        raise NotImplementedError

    def follow(self, pythons: Sequence[Python]) -> None:
        """Called with each sample."""

    def _rows(self) -> Iterable[Row]:
        raise NotImplementedError

    def _write_native(self) -> None:
        """Write the profiler's own kind of file, where that is as quick as the table."""

    def flush(self, final: bool) -> None:
        if self._changed and (final or time.monotonic() >= self._write_at):
            began = time.thread_time()
            rows = _longest(list(self._rows()))
            table = {"format_version": layout.FORMAT_VERSION, "functions": rows}
            self._write(layout.FUNCTIONS, json.dumps(table, separators=(",", ":")).encode())
            self._write_native()
            self._changed = False
            self._write_at = time.monotonic() + (time.thread_time() - began) / _MAX_WRITING_COST

    def _write(self, name: str, content: bytes) -> None:
        atomic.replace_file(os.path.join(self._node_folder, name), content)


def _longest(rows: list[Row]) -> list[dict[str, object]]:
    by_own = heapq.nlargest(MAX_FUNCTIONS, rows, key=lambda row: row.self_seconds)
    by_total = heapq.nlargest(MAX_FUNCTIONS, rows, key=lambda row: row.seconds)
    return [
        row._replace(self_seconds=_tidy(row.self_seconds), seconds=_tidy(row.seconds))._asdict()
        for row in dict.fromkeys(by_total + by_own)
    ]


def _tidy(seconds: float) -> float:
    """Time that was sent in advance and taken back may leave a rounding error below zero."""
    return max(0.0, round(seconds, 9))
