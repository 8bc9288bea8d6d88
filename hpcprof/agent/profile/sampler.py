"""Samples all of a node's Pythons, with the cores that were busy at the time.

The CPU time between two samples is that of whichever lines ran meanwhile, so the cores are measured
over a few milliseconds around each. Code that runs after a long sleep finds the CPU's caches cold
and costs several times as much, so those milliseconds hold a burst of samples.
"""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Sequence
from random import uniform
from typing import NamedTuple

from hpcprof.agent import clock, procfs
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.profile.pace import Pace
from hpcprof.agent.profile.pythons import Python, Pythons, Samples
from hpcprof.agent.shell.origins import Origins
from hpcprof.agent.shell.running import RunningLines, ScriptSample
from hpcprof.agent.stacks.threads import ThreadSample

# A running thread's CPU time moves once a clock tick, so a whole number of ticks measures best.
_BURST_SECONDS = math.ceil(0.012 / procfs.TICK_SECONDS) * procfs.TICK_SECONDS
_SHORTEST_GAP, _LONGEST_GAP = 0.0002, 0.001
# The scheduler delays a thread that wakes before the job has had as much CPU as it has. So the
# sampler rests for longer than it worked.
_REST_PER_WORK = 1.5
_FEWEST_GLIMPSES = 4
_MOST_THREADS_GLIMPSED = 8  # more give enough samples in one pass
# A sample stands for the time since the last, unless the logger was held up for this long.
_LONGEST_DELAY = 1.0
_LONGEST_START = 0.25  # the first stands for the logger's own start


class SeenPython(NamedTuple):
    python: Python
    cores: float
    threads: Sequence[ThreadSample] | None  # None where it cannot be read from outside


class Sweep(NamedTuple):
    start: float
    end: float
    cores: float  # the whole job's, on this node
    seen: list[SeenPython]
    follows: bool = False  # it is not the first of its burst
    scripts: ScriptSample | None = None


class _Clocks(NamedTuple):
    time: float
    job: float
    logger: float
    processes: dict[int, float]


class StackSampler:
    def __init__(
        self,
        record: NodeRecord,
        pythons: Pythons,
        origins: Origins,
        pace: Pace,
        take: Callable[[list[Sweep]], None],
    ) -> None:
        self._record, self._pythons, self._pace, self._take = record, pythons, pace, take
        self._origins = origins
        self._due = clock.now()
        self._sampled = max(record.origin, self._due - _LONGEST_START)
        self._is_first = True
        self._running = RunningLines(origins, record.origin)
        self._readings = -1

    def run(self, until: float, wait: Callable[[float], bool]) -> None:
        """Sample up to that time. ``wait`` sleeps, and says if the logger is wanted at once."""
        while self._due < until:
            began = self._pace.logger_cpu_seconds()
            if wait(self._due):
                return
            began_at, sweeps = clock.now(), self._burst()
            if self._is_first:
                self._is_first = False
                self._take_time_before(sweeps[0])
            self._take(sweeps)
            last = sweeps[-1]
            gap = self._pace.next_gap(
                last.end,
                self._pace.logger_cpu_seconds() - began,
                last.cores,
                len(last.seen),
                has_scripts=last.scripts is not None,
            )
            self._sampled, self._due = (
                last.end,
                max(last.end + gap - _BURST_SECONDS, began_at + _BURST_SECONDS),
            )
        wait(until)

    def _burst(self) -> list[Sweep]:
        ledger, pythons = self._record.ledger, self._pythons
        if self._running.has_missed_exec():
            self._record.count_cpu(clock.now())
        before = self._read_clocks()
        if self._readings != ledger.readings:
            self._readings = ledger.readings
            self._origins.follow(ledger, before.time)
            pythons.follow(ledger.living, before.time)
        scripts = self._running.sample(before.time, before.job)
        first = pythons.sample(before.time)
        if not first and scripts and scripts.steady_cores is not None:
            # The cores since the last sample are these lines' own, so no burst need measure them.
            start = self._start_of_sample(before.time)
            return [Sweep(start, before.time, scripts.steady_cores, [], scripts=scripts)]
        rounds = self._glimpses(before) or [first]
        time.sleep(max(before.time + _BURST_SECONDS - clock.now(), 0.0))
        after = self._read_clocks()
        seconds = self._seconds_for_the_job(before, after)
        cores = {
            python: (python.process.cpu_seconds - before.processes[python.process.pid]) / seconds
            for python, _ in first
        }
        start = self._start_of_sample(after.time)
        part, job_cores = (after.time - start) / len(rounds), (after.job - before.job) / seconds
        return [
            Sweep(
                start + index * part,
                start + (index + 1) * part,
                job_cores,
                [SeenPython(python, cores[python], threads) for python, threads in samples],
                follows=index > 0,
                scripts=scripts,
            )
            for index, samples in enumerate(rounds)
        ]

    def _start_of_sample(self, end: float) -> float:
        return max(self._sampled, end - _LONGEST_DELAY - 2 * self._pace.period)

    def _take_time_before(self, first: Sweep) -> None:
        """A busy node or a slow Slurm can make the logger start seconds after the job.

        The starts of a script line's processes say since when it has run. Nothing says that of a
        line of Python, and the line that calls it must not be blamed in its place.
        """
        if first.seen or not first.scripts:
            return
        since, sample = self._running.since_their_starts(first.scripts, first.end)
        if (start := max(since, self._record.origin)) < first.start:
            cores = sample.steady_cores or 0.0
            self._take([Sweep(start, first.start, cores, [], follows=True, scripts=sample)])

    def _glimpses(self, before: _Clocks) -> list[Samples]:
        """Each is taken straight after a sleep, which makes it fairer than the first sample.

        On a CPU that it shares, longer work is interrupted, and resumes where the job next blocks.
        """
        rounds: list[Samples] = []
        cpu = before.logger
        while 0 < self._pythons.threads_at_work <= _MOST_THREADS_GLIMPSED:
            earlier, cpu = cpu, time.thread_time()
            gap = _REST_PER_WORK * (cpu - earlier) + uniform(_SHORTEST_GAP, _LONGEST_GAP)
            is_over = clock.now() + gap > before.time + _BURST_SECONDS
            if is_over and len(rounds) >= _FEWEST_GLIMPSES:
                break
            time.sleep(min(gap, _BURST_SECONDS))
            rounds.append(self._pythons.glimpse())
        return rounds

    def _seconds_for_the_job(self, before: _Clocks, after: _Clocks) -> float:
        """The burst's length, less the time that the sampler took from a job with no core free."""
        seconds, own = after.time - before.time, after.logger - before.logger
        cpus = self._pace.cpus
        spare_cores = cpus - (after.job - before.job) / max(seconds - own / cpus, 1e-6)
        return max(seconds - own / cpus * min(max(1 - spare_cores, 0.0), 1.0), 1e-6)

    def _read_clocks(self) -> _Clocks:
        ledger, now = self._record.ledger, clock.now()
        if not ledger.glance(now):
            self._record.count_cpu(now)
            # That can take longer than a burst, so the clocks are read again, with the time.
            ledger.read_clocks(now := clock.now())
        processes = {pid: process.cpu_seconds for pid, process in ledger.living.items()}
        return _Clocks(now, ledger.cpu_seconds, time.thread_time(), processes)
