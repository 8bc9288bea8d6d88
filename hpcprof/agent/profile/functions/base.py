"""What is recorded under every function profiler: functions.json.

Each profiler's module in this folder has a subclass of FunctionRecorder called ``Recorder``.
"""

from __future__ import annotations

import heapq
import os
import time
from collections.abc import Callable, Iterable, Sequence
from importlib import import_module

from hpcprof.agent.profile.pythons import Python
from hpcprof.probe.message import Function, Message
from hpcprof.record import atomic, layout
from hpcprof.record.profile_files import FunctionRow, FunctionsFile
from hpcprof.record.profilers import profiler_named
from hpcprof.record.settings import Recording

MAX_FUNCTIONS = 5000  # by own time, and as many again by cumulative time
_MAX_WRITING_COST = 0.01  # of one core


class FunctionRecorder:
    def __init__(
        self, recording: Recording, spool_folder: str, node_folder: str, note: Callable[[str], None]
    ) -> None:
        self._recording, self._spool_folder, self._note = recording, spool_folder, note
        self._table_path = os.path.join(node_folder, layout.FUNCTIONS)
        self._own_path = os.path.join(
            node_folder, profiler_named(recording.profiler).own_file or ""
        )
        self._changed = False
        self._write_at = 0.0
        self._prepare()

    def _prepare(self) -> None:
        """Set up what this profiler keeps."""
        raise NotImplementedError

    def add(self, record: Message) -> None:
        """Take in a probe's record that has the key ``functions``."""
        raise NotImplementedError

    def follow(self, pythons: Sequence[Python]) -> None:
        """Called with each sample."""

    def _rows(self) -> Iterable[FunctionRow]:
        raise NotImplementedError

    def _own_file(self) -> bytes | None:
        """The content of the profiler's own file, where that is as quick to make as the table."""
        return None

    def flush(self, final: bool) -> None:
        if self._changed and (final or time.monotonic() >= self._write_at):
            began = time.thread_time()
            rows = _longest(list(self._rows()))
            table = FunctionsFile(format_version=layout.FORMAT_VERSION, functions=rows)
            atomic.replace_file(self._table_path, table.to_json(compact=True))
            if content := self._own_file():
                atomic.replace_file(self._own_path, content)
            self._changed = False
            self._write_at = time.monotonic() + (time.thread_time() - began) / _MAX_WRITING_COST


def function_recorder(
    recording: Recording, spool_folder: str, node_folder: str, note: Callable[[str], None]
) -> FunctionRecorder | None:
    """Only the module of the job's own profiler is loaded."""
    if not profiler_named(recording.profiler).profiles_functions:
        return None
    module = import_module(f"{__package__}.{recording.profiler.replace('-', '_')}")
    recorder: FunctionRecorder = module.Recorder(recording, spool_folder, node_folder, note)
    return recorder


def function_row(function: Function, calls: int | None, own: float, total: float) -> FunctionRow:
    file, line, name = function
    return FunctionRow(
        file=file,
        line=line,
        function=name,
        calls=calls,
        self_seconds=_tidy(own),
        seconds=_tidy(total),
    )


def _longest(rows: list[FunctionRow]) -> list[FunctionRow]:
    by_own = heapq.nlargest(MAX_FUNCTIONS, rows, key=lambda row: row.self_seconds)
    by_total = heapq.nlargest(MAX_FUNCTIONS, rows, key=lambda row: row.seconds)
    return list(dict.fromkeys(by_total + by_own))


def _tidy(seconds: float) -> float:
    """Time that was sent in advance and taken back may leave a rounding error below zero."""
    return max(0.0, round(seconds, 9))
