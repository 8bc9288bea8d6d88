"""cpu.csv: readings gathered into rows that grow further apart as the job ages."""

from __future__ import annotations

import os
from collections.abc import Mapping

from hpcprof.record.layout import PEAK_COLUMNS

Reading = Mapping[str, float | None]

_ROWS_AT_FULL_RATE = 1200
_MEANS = ("running_threads", "blocked_threads", "gpu_busy")
_GAUGES = frozenset(("cores_min", *PEAK_COLUMNS, *_MEANS))


class CpuLog:
    def __init__(self, path: str, interval: float) -> None:
        self._path, self._interval = path, interval
        self._last: Reading = {}
        self._gauges: dict[str, list[float]] = {}
        self._row_seconds = 0.0
        self._unwritten = b""

    def add(self, reading: Reading, *, last: bool = False) -> None:
        """Every reading has the same keys, which become the columns."""
        if not self._last:
            self._unwritten = ",".join(reading).encode() + b"\n"
        self._last = reading
        for name in _GAUGES:
            if (value := reading.get(name)) is not None:
                self._gauges.setdefault(name, []).append(value)
        seconds = reading["seconds"] or 0.0
        spacing = max(self._interval, seconds / _ROWS_AT_FULL_RATE)
        # Readings are never quite on time, and one that is a little early still makes its row.
        if last or seconds - self._row_seconds >= spacing - min(self._interval, 1.0) / 2:
            cells = ("" if value is None else str(value) for value in self.latest().values())
            self._unwritten += ",".join(cells).encode() + b"\n"
            self._row_seconds, self._gauges = seconds, {}

    def latest(self) -> dict[str, float | None]:
        """The row that would be written now."""
        row = dict(self._last)
        for name, values in self._gauges.items():
            if name in _MEANS:
                row[name] = sum(values) / len(values)
            else:
                row[name] = max(values) if name in PEAK_COLUMNS else min(values)
        return {name: value and round(value, 3) for name, value in row.items()}

    def flush(self) -> None:
        """What a full disk refuses is kept for the next try, so that no row is left torn."""
        if not self._unwritten:
            return
        # Closing the file is what makes the rows visible to other nodes on NFS.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            while self._unwritten:
                self._unwritten = self._unwritten[os.write(descriptor, self._unwritten) :]
        finally:
            os.close(descriptor)
