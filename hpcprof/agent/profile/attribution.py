"""Shares out a node's wall time, and the whole job's CPU time there, among lines.

Between two readings of the job's CPU time, the lines that answer for the cores are those of the
programs that were running. A program that idles while a program that it started runs is waiting,
and gives way to it. Workers answer only when no program does.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from typing import NamedTuple

from hpcprof.agent.profile.readings import Reading, moved_to_edge
from hpcprof.agent.profile.tables import Stack, Tables, Times
from hpcprof.spans import covered_seconds

# Probes report once a second, or later when a C call holds the GIL.
_USUAL_DELAY = 1.5
_LONGEST_DELAY = 10.0
_IDLE_CORES = 0.2
_UNKNOWN: Stack = (("", 0, "", 0, False),)


class Slice(NamedTuple):
    start: float
    end: float
    stacks: Times
    regions: Mapping[str, list[float]]  # count, seconds and CPU seconds
    cpu_seconds: float


class Reporter:
    """A process with a probe."""

    def __init__(self, pid: int, ancestors: frozenset[int], worker: bool, started: float) -> None:
        self.pid, self.ancestors, self.worker = pid, ancestors, worker
        self.slices: deque[Slice] = deque()
        self.heard_until = started
        # Its share of the times that it has not reported on yet: wall and CPU seconds.
        self.unclaimed = [0.0, 0.0]
        self.unclaimed_since = 0.0


class _Part(NamedTuple):
    """As much of a slice as lies between two readings."""

    reporter: Reporter
    slice: Slice
    start: float
    end: float

    @property
    def fraction(self) -> float:
        return (self.end - self.start) / (self.slice.end - self.slice.start)


class Attribution:
    def __init__(self, tables: Tables, origin: float) -> None:
        self._tables = tables
        self._readings = deque([Reading(origin, 0.0, {})])
        self._reporters: dict[int, Reporter] = {}
        self._replaced: list[Reporter] = []
        self._started: dict[int, float] = {}

    def add_reading(self, reading: Reading) -> None:
        if reading.time > self._readings[-1].time:
            self._readings.append(reading)

    def reporter(self, pid: int, started: float) -> Reporter | None:
        return self._reporters.get(pid) if self._started.get(pid) == started else None

    def enrol(self, reporter: Reporter) -> None:
        if reporter.pid in self._reporters:  # by exec, or a pid that came round again
            self._replaced.append(self._reporters[reporter.pid])
        self._reporters[reporter.pid] = reporter
        self._started[reporter.pid] = reporter.heard_until

    def add_slice(self, reporter: Reporter, piece: Slice) -> None:
        reporter.heard_until = piece.end
        done_until = self._readings[0].time
        if reporter.unclaimed[0] and piece.start < done_until:
            self._claim(reporter, piece, min(piece.end, done_until))
        if piece.end > max(done_until, piece.start) and (piece.regions or any(piece.stacks)):
            reporter.slices.append(piece)

    def _claim(self, reporter: Reporter, piece: Slice, until: float) -> None:
        since = max(piece.start, reporter.unclaimed_since)
        if until <= since:
            return
        part = (until - since) / (self._readings[0].time - since)
        wall, cpu = (part * total for total in reporter.unclaimed)
        reporter.unclaimed = [reporter.unclaimed[0] - wall, reporter.unclaimed[1] - cpu]
        length = piece.end - piece.start
        for stack, (seconds, _) in piece.stacks.items():
            share = seconds / length
            self._tables.add_lead(stack, since, until, share * wall, share * cpu)
        for name, (_, seconds, _) in piece.regions.items():
            self._tables.add_region(name, 0, seconds / length * wall, seconds / length * cpu)

    def advance(self, final: bool) -> None:
        """Share out all the time that the probes have reported on, or have had time to."""
        last = self._readings[-1]
        limit = last.time
        if not final:
            heard = (r.heard_until for r in self._reporters.values() if self._expected(r, last))
            limit = max(min([limit - _USUAL_DELAY, *heard]), limit - _LONGEST_DELAY)
        while len(self._readings) > 1 and self._readings[1].time <= limit:
            before = self._readings.popleft()
            self._readings[0] = moved_to_edge(before, self._readings)
            self._share_out(before, self._readings[0], final)
        self._replaced = [reporter for reporter in self._replaced if reporter.slices]
        for pid, reporter in list(self._reporters.items()):
            if not (reporter.slices or pid in last.process_cpu or reporter.heard_until > limit):
                del self._reporters[pid], self._started[pid]

    @staticmethod
    def _expected(reporter: Reporter, reading: Reading) -> bool:
        return not reporter.worker and reporter.pid in reading.process_cpu

    def _share_out(self, before: Reading, after: Reading, final: bool) -> None:
        parts = []
        for reporter in (*self._replaced, *self._reporters.values()):
            parts += _take_parts(reporter, before.time, after.time)
        own_cpu = _own_cpu(parts, before, after)
        for reporter in self._reporters.values():
            if not final and reporter.heard_until < after.time and self._expected(reporter, after):
                start = max(before.time, reporter.heard_until)
                silence = Slice(start, after.time, {_UNKNOWN: [after.time - start, 0.0]}, {}, 0.0)
                parts.append(_Part(reporter, silence, start, after.time))
                own_cpu[reporter] = sum(
                    p.fraction * p.slice.cpu_seconds for p in parts if p.reporter is reporter
                )
        length, job_cpu = after.time - before.time, after.job_cpu - before.job_cpu
        least = float("-inf") if after.time == after.edge else 0.0
        others = {each: max(least, job_cpu - cpu) / length for each, cpu in own_cpu.items()}
        leads, waiting, workers = _by_role(parts)
        self._charge(leads or workers, others, "lead")
        self._charge(waiting, others, "waiting")
        if leads:
            self._charge([part for part in workers if part.slice.regions], others, "worker")

    def _charge(self, parts: list[_Part], others: Mapping[Reporter, float], role: str) -> None:
        """``others`` holds the cores that the rest of the job kept busy beside each process."""
        if not parts:
            return
        spans = [(part.start, part.end) for part in parts]
        share = covered_seconds(spans) / sum(end - start for start, end in spans)
        for part in parts:
            reporter, weight, cores = part.reporter, share * part.fraction, others[part.reporter]
            for name, (_, seconds, cpu) in part.slice.regions.items():
                self._tables.add_region(name, 0, weight * seconds, weight * (cpu + cores * seconds))
            for stack, (seconds, cpu) in part.slice.stacks.items() if role != "worker" else ():
                wall, job_cpu = weight * seconds, weight * (cpu + cores * seconds)
                if stack is _UNKNOWN:
                    if reporter.unclaimed[0] < 1e-6:
                        reporter.unclaimed_since = part.start
                    reporter.unclaimed[0] += wall
                    reporter.unclaimed[1] += job_cpu
                elif role == "lead":
                    self._tables.add_lead(stack, part.start, part.end, wall, job_cpu)
                else:
                    self._tables.add_waiting(stack, wall, job_cpu)


def _take_parts(reporter: Reporter, start: float, end: float) -> list[_Part]:
    parts = []
    while reporter.slices and (piece := reporter.slices[0]).start < end:
        if piece.end > start:
            parts.append(_Part(reporter, piece, max(start, piece.start), min(end, piece.end)))
        if piece.end > end:
            break
        reporter.slices.popleft()
    return parts


def _own_cpu(parts: list[_Part], before: Reading, after: Reading) -> dict[Reporter, float]:
    """From the readings where they have it, so that their rounding cancels out of the job's."""
    own: dict[Reporter, float] = {}
    for part in parts:
        reporter = part.reporter
        if reporter.pid in after.process_cpu:
            earlier = before.process_cpu.get(reporter.pid, 0.0)
            own[reporter] = after.process_cpu[reporter.pid] - earlier
        else:
            own[reporter] = own.get(reporter, 0.0) + part.fraction * part.slice.cpu_seconds
    return own


def _by_role(parts: list[_Part]) -> tuple[list[_Part], list[_Part], list[_Part]]:
    programs = [part for part in parts if not part.reporter.worker]
    started_by = frozenset[int]().union(*{part.reporter.ancestors for part in programs})
    leads, waiting = [], []
    for part in programs:
        piece = part.slice
        idle = piece.cpu_seconds < _IDLE_CORES * (piece.end - piece.start)
        if not (idle and part.reporter.pid in started_by):
            leads.append(part)
            continue
        pid = part.reporter.pid
        below = [other for other in programs if pid in other.reporter.ancestors]
        start = min(max(part.start, min(other.start for other in below)), part.end)
        end = max(min(part.end, max(other.end for other in below)), start)
        waiting.append(part._replace(start=start, end=end))
        leads += [part._replace(end=start), part._replace(start=end)]
    leads, waiting = ([p for p in group if p.end > p.start] for group in (leads, waiting))
    return leads, waiting, [part for part in parts if part.reporter.worker]
