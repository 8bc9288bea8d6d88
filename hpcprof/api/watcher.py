"""The process that samples a monitored block.

A thread would not do. It would count as the block's own CPU time, wait 5 ms for the GIL after
each of its reads, and stop altogether during a long call that holds the GIL.
"""

from __future__ import annotations

import os
import select
import sys
import time
from array import array

from hpcprof.agent import processes, procfs
from hpcprof.agent.discovery import Discovery
from hpcprof.agent.ledger import Ledger, TrackedProcess
from hpcprof.agent.memory import MemoryMeter

# The monotonic clock and two cumulative counters, then three gauges.
COLUMNS = ("time", "own_cpu", "descendants_cpu", "memory_bytes", "processes", "threads")
_COUNTERS = 3
_MOST_ROWS = 100_000


class _ProcessTree:
    """A process and its descendants."""

    def __init__(self, pid: int) -> None:
        stat = processes.stat(pid)
        if stat is None:
            raise ProcessLookupError(pid)
        self._root = TrackedProcess(pid, stat, False)
        self._ledger = Ledger(Discovery(pid), pid)
        self._memory = MemoryMeter()
        self._ledger.read(time.monotonic())
        # The kernel's peak covers a process's whole life, so it is the block's only if it grows.
        self._old_peaks = {each: _peak(each) for each in (pid, *self._ledger.living)}

    def read(self) -> tuple[float, ...] | None:
        stat = processes.stat(self._root.pid)
        if stat is None or stat.state == "Z" or stat.started != self._root.started:
            return None
        self._root.stat = stat
        self._ledger.read(time.monotonic())
        now = time.monotonic()  # after the counters, so that a row never holds later work
        living = {self._root.pid: self._root, **self._ledger.living}
        peaks = {pid: peak for pid in living if (peak := _peak(pid)) > self._old_peaks.get(pid, 0)}
        running = [each.stat.threads for each in living.values() if each.stat.state != "Z"]
        memory = self._memory.read(living, peaks)
        return now, stat.cpu_seconds, self._ledger.cpu_seconds, memory, len(running), sum(running)


def watch(pid: int, interval: float) -> None:
    """Write this process's id once sampling has begun, and the rows once stdin has a byte."""
    subject = _ProcessTree(pid)
    rows = array("d", subject.read() or ())
    os.write(1, b"%d\n" % os.getpid())
    due, stopping = time.monotonic(), False
    while not stopping:
        now = time.monotonic()
        # After a late sample, wait a whole interval rather than catch up with short ones.
        due = due + interval if now < due + interval / 2 else now + interval
        stopping = bool(select.select([0], [], [], due - now)[0])
        if (row := subject.read()) is None:
            return
        rows.extend(row)
        if len(rows) > _MOST_ROWS * len(COLUMNS):
            rows, interval = halved(rows), 2 * interval
    sys.stdout.buffer.write(rows.tobytes())
    sys.stdout.buffer.flush()


def halved(rows: array[float]) -> array[float]:
    """The first row, then each pair as one: the later counters and the higher gauges."""
    width = len(COLUMNS)
    merged = rows[:width]
    for start in range(width, len(rows), 2 * width):
        first = rows[start : start + width]
        second = rows[start + width : start + 2 * width] or first
        merged.extend(second[:_COUNTERS])
        merged.extend(map(max, first[_COUNTERS:], second[_COUNTERS:]))
    return merged


def _peak(pid: int) -> int:
    return procfs.totals(pid).peak_rss_bytes or 0
