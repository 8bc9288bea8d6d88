"""Keeps every thread of the job followed, and turns the rings into samples and executions."""

from __future__ import annotations

import os
import time

from hpcprof.agent import clock, cpus, procfs
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.native.rings import Rings
from hpcprof.agent.native.taps import Taps
from hpcprof.agent.native.tasks import Sample, Tasks
from hpcprof.agent.node import NodeRecord

# Samples in a second of a thread's CPU time. The kernel cannot change it for inherited events.
_FASTEST, _SLOWEST, _IN_ALL = 47.0, 7.0, 750.0
_MOST_EXECUTIONS = 20_000
_WATCH_FOR_TASKS_SECONDS = 3.0
# What the kernel takes to follow a new process, and to copy each event to it and free it again.
_FORK_SECONDS, _INHERITANCE_SECONDS = 45e-6, 2e-6
# Following every fork may cost the job this share of its time, after a first allowance.
_INHERITANCE_SHARE, _INHERITANCE_BURST_SECONDS = 0.005, 0.25
# A process that has used less is not worth a ring for each of its threads.
_WORTH_A_RING_SECONDS = 0.05
# The CPU time between looks at a process whose sleeping threads are not followed.
_LONGEST_PAUSE_SECONDS = 30.0


class Sampler:
    def __init__(self, record: NodeRecord) -> None:
        self._record, self._cpus = record, frozenset(cpus.usable_cpus())
        self.period = 1 / min(max(_IN_ALL / len(self._cpus), _SLOWEST), _FASTEST)
        self._seen: set[int] = set()  # the ledger's processes at the last look
        # For those that were attached to: their threads then, and the CPU time of the next look.
        self._next_look: dict[int, tuple[int, float]] = {}
        self.rings = Rings(lambda: not self._seen.issuperset(list(record.ledger.living)))
        self._taps, self._tasks = Taps(self.rings, len(self._cpus), self.period), Tasks()
        self._attaching = Budget(0.002, burst_seconds=0.5)
        self._credit, self._credited = _INHERITANCE_BURST_SECONDS, (clock.now(), 0.0)
        self._strays: set[int] = set()  # known from the rings, and not to the ledger

    def start(self) -> None:
        """The job is already running, and may start processes while its first ones are attached."""
        for _ in range(3):
            self._record.count_cpu(clock.now())
            if not self.catch_up():
                break
        self._record.observed.executions_whole_since = clock.now()
        if "SLURM_JOB_ID" in os.environ:
            self.rings.watch(_WATCH_FOR_TASKS_SECONDS)

    def catch_up(self) -> bool:
        """Read the rings, and attach to whatever is not followed yet. True if there was any."""
        self._replay()
        living, has_attached = self._record.ledger.living, False
        new, self._seen = living.keys() - self._seen, set(living)
        if any(living[pid].outside or living[pid].stat.name == "srun" for pid in new):
            self.rings.watch(_WATCH_FOR_TASKS_SECONDS)
        for pid, process in living.items():
            task = self._tasks.living.get(pid)
            if (task and len(task.threads) >= process.stat.threads) or process.stat.state == "Z":
                continue
            threads, cpu_seconds = self._next_look.get(pid, (0, 0.0))
            is_due = threads != process.stat.threads or process.cpu_seconds >= cpu_seconds
            if is_due and self._attaching.available():
                with self._attaching:
                    has_attached |= self._attach(process)
        return has_attached

    def take(self, now: float) -> tuple[list[Sample], list[int]]:
        """The samples since the last call, and the threads that have ended."""
        self.catch_up()
        tasks, living = self._tasks, self._record.ledger.living
        samples, ended = tasks.samples, tasks.ended_threads
        tasks.samples, tasks.ended_threads = [], []
        before, self._strays = self._strays, tasks.living.keys() - living.keys()
        for pid in before & self._strays:
            if procfs.cpu_clock(pid) is None:  # its end was not reported
                ended += tasks.living.pop(pid).threads
        for pid in self._next_look.keys() - living.keys():
            del self._next_look[pid]
        if ended:
            self.rings.forget(ended)
            self._taps.close_ended()
        self._give_way_to_forks(now)
        return samples, ended

    def close(self) -> None:
        self._taps.close_all()
        self.rings.close()

    def _replay(self) -> None:
        until, began = time.monotonic_ns(), time.thread_time()
        taken, has_lost = self.rings.take()
        if not self._tasks.replay(taken, until) or has_lost:
            self._tasks.distrust_mappings()
            self._may_have_missed()
        found, executions = self._tasks.executions, self._record.observed.executions
        if len(executions) + len(found) > _MOST_EXECUTIONS:
            self._may_have_missed()
        else:
            executions += found
        found.clear()
        self._credit -= time.thread_time() - began

    def _attach(self, process: TrackedProcess) -> bool:
        pid, has_attached = process.pid, False
        pause = min(max(process.cpu_seconds / 2, _WORTH_A_RING_SECONDS), _LONGEST_PAUSE_SECONDS)
        self._next_look[pid] = process.stat.threads, process.cpu_seconds + pause
        if not (tids := procfs.thread_ids(pid)):
            return False
        # Those that have inherited an event are in the rings by now.
        self._replay()
        threads = self._tasks.adopt(pid).threads
        for tid in sorted(set(tids) - threads.keys()):
            # Even a thread that is bound needs every CPU, since OpenMP's first starts the others.
            if self._taps.follow_with_offspring(tid, self._cpus | procfs.affinity(tid)):
                threads[tid] = has_attached = True
            elif (
                process.cpu_seconds >= _WORTH_A_RING_SECONDS
                and procfs.ThreadFiles(pid, tid).is_running()
                and self._taps.follow_alone(tid)
            ):
                threads[tid] = False
            self._may_have_missed()
        return has_attached

    def _give_way_to_forks(self, now: float) -> None:
        """Each fork copies an event for each CPU, and makes records to read, which adds up."""
        (then, cpu_then), cpu = self._credited, self._record.ledger.cpu_seconds
        earned = max(now - then, cpu - cpu_then) * _INHERITANCE_SHARE
        spent = self._tasks.forks * (_FORK_SECONDS + len(self._cpus) * _INHERITANCE_SECONDS)
        self._credit = min(self._credit + earned - spent, _INHERITANCE_BURST_SECONDS)
        self._credited, self._tasks.forks = (now, cpu), 0
        inherits = self._credit >= (0.0 if self._taps.inherits else _INHERITANCE_BURST_SECONDS)
        if inherits != self._taps.inherits:
            self._start_over(inherits=inherits)
        followed = (self._tasks.living.get(pid) for pid in self._next_look)
        if not inherits or any(task and not all(task.threads.values()) for task in followed):
            self._may_have_missed()

    def _start_over(self, *, inherits: bool) -> None:
        self._taps.close_all()
        self._replay()
        self._taps.inherits = inherits
        self._tasks.living.clear()
        self._next_look.clear()
        self.catch_up()

    def _may_have_missed(self) -> None:
        self._record.observed.executions_whole_since = clock.now()
