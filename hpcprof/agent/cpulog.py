"""cpu.csv: readings gathered into rows that grow further apart as the job ages."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping

from hpcprof.record.node_files import GAUGES

Reading = Mapping[str, float | None]

_ROWS_AT_FULL_RATE = 1200
_MERGE: dict[str, Callable[[list[float]], float]] = {
    "min": min,
    "max": max,
    "mean": lambda values: sum(values) / len(values),
}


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
        for name in GAUGES:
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
            row[name] = _MERGE[GAUGES[name]](values)
        return {name: value and round(value, 3) for name, value in row.items()}

    def flush(self) -> None:
        """Bytes that a full disk refuses are kept for the next try, so no row is left torn."""
        if not self._unwritten:
            return
        # Closing the file is what makes the rows visible to other nodes on NFS.
        descriptor = os.open(self._path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
        try:
            while self._unwritten:
                self._unwritten = self._unwritten[os.write(descriptor, self._unwritten) :]
        finally:
            os.close(descriptor)
