"""Sums samples into slices of time, which end where the program changes phase.

A probe reads its own process's CPU time with each sample. That of the job's other processes is
the agent's to read, and it can be charged to the right line only if it is read at these edges.
"""

from __future__ import annotations

from .regions import RegionClock

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Dict, List, Tuple

    from .stacks import Frame, Stack

    Times = Dict[Stack, List[float]]  # seconds and CPU seconds
    # Start, end, the main thread's times, the other threads', and the regions'.
    Slice = Tuple[float, float, Times, Times, Dict[str, List[float]]]

PHASE_SECONDS = 0.035
_BURST = 20
_CLEAR_CHANGE = 0.5  # of cores busy
_LONGEST_OVERRUN = 0.03
_LONG_PAUSE = 0.1


class Phases:
    """Sees a line that lasts begin or end, whatever goes on in the functions that it calls."""

    def __init__(self) -> None:
        self._stack: Stack = ()
        self._since: list[float] = []
        self._lasted: dict[Frame, bool] = {}

    def is_edge(self, stack: Stack, since: float) -> bool:
        old = self._stack
        if stack == old:
            return False
        kept = 0
        while kept < min(len(old), len(stack)) and old[kept] == stack[kept]:
            kept += 1
        edge = not old or not stack
        for frame, began in zip(old[kept:], self._since[kept:]):
            self._lasted[frame] = lasted = since - began >= PHASE_SECONDS
            edge = edge or lasted
        self._stack = stack
        self._since[kept:] = [since] * (len(stack) - kept)
        # Whether a line will last is known too late, so go by its last time, and hope at first.
        return edge or any(self._lasted.get(frame, True) for frame in stack[kept:])


class Slicer:
    def __init__(self, now: float, cpu: float, edges_per_second: float) -> None:
        self.regions = RegionClock()
        self.has_data = False
        self._phases = Phases()
        self._rate = edges_per_second
        self._allowance = float(_BURST if edges_per_second else 0)
        self._start = self._last = now
        self._cpu, self._cores = cpu, 0.0
        self._stack: Stack = ()
        self._ended: tuple[Stack, float] | None = None  # a phase just over, and its cores
        self._main: Times = {}
        self._threads: Times = {}
        self._slices: list[Slice] = []

    def add(
        self, now: float, cpu: float, pause: float, main: Stack, threads: list[tuple[Stack, float]]
    ) -> float:
        """Charge the time since the last sample. Returns when a phase changed in it, or else 0."""
        for stack, thread_cpu in threads:
            _charge(self._threads, stack, now - self._last, thread_cpu)
        self._allowance = min(_BURST, self._allowance + (now - self._last) * self._rate)
        edge = self.regions.update()
        if self._rate:
            edge = self._phases.is_edge(main, self._last) or edge
        edge = edge and self._allowance >= 1
        if self._ended and main == self._stack and now > self._last:
            self._return_overrun(*self._ended, (cpu - self._cpu) / (now - self._last))
        self._ended = (self._stack, self._cores) if edge else None
        if edge:
            self._allowance -= 1
            self._finish_phase(min(pause, now - self._last) / 2, cpu)
        elif main and not self._stack and pause > _LONG_PAUSE:
            # A worker has woken, and its CPU time says how long ago.
            self._advance((), max(self._last, now - (cpu - self._cpu)), self._cpu)
        changed_at = self._last if edge else 0.0
        self._advance(main, now, cpu)
        self.has_data = self.has_data or bool(main)
        return changed_at

    def _finish_phase(self, seconds: float, cpu: float) -> None:
        """On average it went on for half the pause, as busy as it had been.

        Any longer wait was for the GIL, which the line that is sampled now was holding.
        """
        used = min(self._cores * seconds, cpu - self._cpu)
        if self._cores > _CLEAR_CHANGE:
            seconds = used / self._cores
        self._advance(self._stack, self._last + seconds, self._cpu + used)
        self._cut()

    def _return_overrun(self, old: Stack, old_cores: float, cores: float) -> None:
        """Now that the new phase's cores are known, its first CPU time shows when it began.

        Not after a quieter phase, whose cores may be those of other processes.
        """
        if old_cores - cores > _CLEAR_CHANGE and self._stack in self._main:
            seconds, cpu = self._main[self._stack]
            overrun = min((cpu - cores * seconds) / (old_cores - cores), seconds, _LONGEST_OVERRUN)
            if overrun > 0:
                used = min(cpu, old_cores * overrun)
                _charge(self._main, self._stack, -overrun, -used)
                _charge(self._main, old, overrun, used)

    def _advance(self, stack: Stack, now: float, cpu: float) -> None:
        # The main thread answers for native threads too, such as those of BLAS.
        _charge(self._main, stack, now - self._last, cpu - self._cpu)
        if now > self._last:
            self._cores = (cpu - self._cpu) / (now - self._last)
        self._stack, self._last, self._cpu = stack, now, cpu

    def take(self) -> list[Slice]:
        self._cut()
        slices, self._slices = self._slices, []
        return slices

    def _cut(self) -> None:
        if self._last > self._start:
            regions = self.regions.take(self._last, self._cpu)
            self._slices.append((self._start, self._last, self._main, self._threads, regions))
            self._start, self._main, self._threads = self._last, {}, {}


def _charge(times: Times, stack: Stack, seconds: float, cpu: float) -> None:
    total = times.setdefault(stack, [0.0, 0.0])
    total[0] += seconds
    total[1] += cpu
