"""The CPU use of one block of code, over time."""

from __future__ import annotations

import math
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, overload

from hpcprof.agent.cpus import usable_cpus
from hpcprof.agent.own_time import OwnTime
from hpcprof.api.block import MonitoredBlock, Sample, measured_block
from hpcprof.api.decorating import Function, within
from hpcprof.api.watching import WatcherProcess
from hpcprof.errors import HpcprofError
from hpcprof.record.settings import SHORTEST_INTERVAL

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_INTERVAL = 0.05


class Monitor:
    """What ``monitor()`` returns. Its figures are those of the block or call that ended last."""

    def __init__(self, interval: float = DEFAULT_INTERVAL) -> None:
        if not SHORTEST_INTERVAL <= interval < math.inf:
            raise HpcprofError(
                f"the interval must be {SHORTEST_INTERVAL} seconds or more, not {interval}."
            )
        self._interval = interval
        self._in_use = threading.Lock()
        self._ended: MonitoredBlock | None = None

    @property
    def wall_seconds(self) -> float:
        """How long the block took."""
        return self._block.wall_seconds

    @property
    def cpu_seconds(self) -> float:
        """CPU time during the block, of every thread and every descendant of this process."""
        return self._block.cpu_seconds

    @property
    def cores_busy(self) -> float:
        """The mean: CPU time over wall time."""
        return self._block.cores_busy

    @property
    def cpus(self) -> int:
        """How many CPUs this process may use."""
        return self._block.cpus

    @property
    def peak_memory_bytes(self) -> int | None:
        """The most resident memory at once, with shared pages counted once; None if unsampled."""
        return self._block.peak_memory_bytes

    @property
    def samples(self) -> pd.DataFrame:
        """A row an interval: seconds, cpu_seconds, cores_busy, memory_bytes, processes, threads."""
        import pandas as pd

        return pd.DataFrame(self._block.samples, columns=list(Sample._fields))

    @property
    def _block(self) -> MonitoredBlock:
        if self._ended is None:
            raise HpcprofError("a monitor has figures only after its block or function has ended.")
        return self._ended

    def __enter__(self) -> Monitor:
        if not self._in_use.acquire(blocking=False):
            raise HpcprofError("this monitor is already running. Give each block its own.")
        try:
            self._start()
        except BaseException:
            self._in_use.release()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._stop()
        finally:
            self._in_use.release()

    def __call__(self, function: Function) -> Function:
        """Monitor each call of ``function``, and print a line about it on stderr."""
        name = getattr(function, "__qualname__", type(function).__name__)
        return within(lambda: self._outermost_call(name), function)

    def __repr__(self) -> str:
        return self._ended.sentence() if self._ended else "<hpcprof monitor, with no figures yet>"

    def _repr_html_(self) -> str | None:
        from hpcprof.api.notebook_view import block_html

        return block_html(self._ended) if self._ended else None

    def _start(self) -> None:
        self._pid, self._cpus = os.getpid(), len(usable_cpus())
        self._watcher = WatcherProcess(self._interval)
        self._clock = OwnTime(leave_out=self._watcher.pid)

    def _stop(self) -> None:
        # A child forked inside the block leaves it too, and must not stop its parent's watcher.
        if os.getpid() == self._pid:
            totals = self._clock.read()
            self._ended = measured_block(self._clock, totals, self._watcher.stop(), self._cpus)

    @contextmanager
    def _outermost_call(self, name: str) -> Iterator[None]:
        """A call made during another, by recursion or a thread, is already part of its figures."""
        if not self._in_use.acquire(blocking=False):
            yield
            return
        try:
            self._start()
            try:
                yield
            finally:
                self._stop()
                print(f"hpcprof: {name}: {self!r}", file=sys.stderr)
        finally:
            self._in_use.release()


@overload
def monitor(interval: float = DEFAULT_INTERVAL) -> Monitor: ...
@overload
def monitor(interval: Function) -> Function: ...
def monitor(interval: float | Function = DEFAULT_INTERVAL) -> Monitor | Function:
    """Record the CPU use of a block, or of each call of a function, every ``interval`` seconds.

    >>> with hpcprof.monitor(interval=0.01) as m:
    ...     model.predict(images)
    >>> m.cores_busy, m.peak_memory_bytes, m.samples

    It covers every thread and every descendant of this process, and is also a decorator.
    """
    return Monitor()(interval) if callable(interval) else Monitor(interval)
