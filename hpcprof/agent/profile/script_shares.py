"""The script lines' part in the sharing out of a node's time.

A line has its seconds for as long as any of its processes lives. Of lines that run side by side,
the busy ones answer for the cores. A line whose Python is in the user's code is only its caller.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Mapping

from hpcprof.agent.profile.tables import ProfileTables, Stack
from hpcprof.agent.shell.running import BUSY_CORES, RunningLine, ScriptSample
from hpcprof.record.profile_files import Frame

_ASLEEP_CORES = 0.02


def busy_lines(sample: ScriptSample) -> dict[Stack, float]:
    """Each with its weight. On a crowded node, a busy line may get little of a core."""
    most = max((line.cores for line in sample.lines), default=0.0)
    least = max(min(BUSY_CORES, most / 2), _ASLEEP_CORES)
    return {line.stack: min(line.cores, 1.0) for line in sample.lines if line.cores >= least}


def sleeping_leads(sample: ScriptSample) -> dict[Stack, float]:
    """With none busy, the innermost lines that the script is waiting for."""
    stacks = [line.stack for line in sample.lines]
    callers = {stack[:depth] for stack in stacks for depth in range(1, len(stack))}
    inner = [line for line in sample.lines if line.stack not in callers]
    return {line.stack: 1.0 for line in [each for each in inner if not each.background] or inner}


def is_caller(stack: Stack, of: Collection[Stack]) -> bool:
    return any(other[: len(stack)] == stack for other in of)


class _LineTotals:
    __slots__ = ("cpu", "running", "samples", "seconds", "waiting", "waiting_cpu")

    def __init__(self) -> None:
        self.seconds = self.cpu = self.running = self.waiting = self.waiting_cpu = 0.0
        self.samples = 0


class ScriptShares:
    def __init__(self, tables: ProfileTables) -> None:
        self._tables = tables
        self._leading: dict[Stack, list[float]] = defaultdict(lambda: [0.0, 0.0])
        self._lines: dict[Frame, _LineTotals] = defaultdict(_LineTotals)

    def add(
        self,
        lines: Collection[RunningLine],
        leads: Mapping[Stack, float],
        seconds: float,
        cores: float,
        *,
        is_new: bool,
    ) -> None:
        """``leads`` has the lines that answer for the ``cores``, each with its part of the time."""
        seen: dict[Frame, list[float]] = defaultdict(lambda: [0.0, 0.0])
        for stack, own_cores, _ in lines:
            led = leads.get(stack, 0.0) * seconds
            if led and stack:
                self._leading[stack][0] += led
                self._leading[stack][1] += led * cores
            for frame in stack:
                seen[frame][0] += led
                seen[frame][1] += own_cores
        for frame, (led, own_cores) in seen.items():
            totals = self._lines[frame]
            totals.seconds += seconds
            totals.cpu += seconds * own_cores
            totals.running += seconds * min(own_cores, 1.0)
            totals.samples += is_new
            totals.waiting += seconds - led
            totals.waiting_cpu += (seconds - led) * cores

    def close_window(self, start: float, end: float) -> None:
        for stack, (seconds, cpu_seconds) in self._leading.items():
            self._tables.add_lead(stack, start, end, seconds, cpu_seconds)
        self._leading.clear()

    def flush(self) -> None:
        """Each line has a row to itself, or one that calls several at once would count twice."""
        for frame, each in self._lines.items():
            self._tables.add_line(frame, (each.seconds, each.cpu, each.running, each.samples))
            self._tables.add_waiting((frame,), each.waiting, each.waiting_cpu)
        self._lines.clear()
