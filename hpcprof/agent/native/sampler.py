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
# What the kernel takes to copy one event to a new thread or process, and to free it again.
_INHERITANCE_SECONDS = 2e-6
# Inheritance may cost the job this share of its time, after a first allowance.
_INHERITANCE_SHARE, _INHERITANCE_BURST_SECONDS = 0.005, 0.25
# A process that has used less is not worth a ring for each of its threads.
_WORTH_A_RING_SECONDS = 0.05


class Sampler:
    def __init__(self, record: NodeRecord) -> None:
        self._record, self._cpus = record, frozenset(cpus.usable_cpus())
        self.period = 1 / min(max(_IN_ALL / len(self._cpus), _SLOWEST), _FASTEST)
        self._seen: set[int] = set()  # the ledger's processes at the last look
        self._looked_at: dict[int, float] = {}  # CPU time of those that are followed only in part
        self.rings = Rings(lambda: not self._seen.issuperset(list(record.ledger.living)))
        self._taps, self._tasks = Taps(self.rings, len(self._cpus), self.period), Tasks()
        self._attaching = Budget(0.002, burst_seconds=0.5)
        self._credit, self._credited = _INHERITANCE_BURST_SECONDS, (clock.now(), 0.0)
        self._ended: list[int] = []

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
            if self._looked_at.get(pid) != process.cpu_seconds and self._attaching.available():
                with self._attaching:
                    has_attached |= self._attach(process)
        return has_attached

    def take(self, now: float) -> tuple[list[Sample], list[int]]:
        """The samples since the last call, and the threads that have ended."""
        self.catch_up()
        tasks, living = self._tasks, self._record.ledger.living
        samples, ended = tasks.samples, tasks.ended_threads
        tasks.samples, tasks.ended_threads = [], []
        for pid in tasks.living.keys() - living.keys():
            if procfs.cpu_clock(pid) is None and pid in self._ended:  # its end was not reported
                ended += tasks.living.pop(pid).threads
        self._ended = list(tasks.living.keys() - living.keys())
        if ended:
            self.rings.forget(ended)
            self._taps.close_ended()
            self._looked_at = {pid: s for pid, s in self._looked_at.items() if pid in living}
        self._give_way_to_forks(now)
        return samples, ended

    def close(self) -> None:
        self._taps.stop_inheriting()
        self.rings.close()

    def _replay(self) -> None:
        until = time.monotonic_ns()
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

    def _attach(self, process: TrackedProcess) -> bool:
        pid, has_attached = process.pid, False
        self._looked_at[pid] = process.cpu_seconds
        if not (tids := procfs.thread_ids(pid)):
            return False
        # Those that have inherited an event are in the rings by now.
        self._replay()
        threads = self._tasks.adopt(pid).threads
        for tid in sorted(set(tids) - threads.keys()):
            # A task of srun keeps to its own CPUs, but a thread that is bound may start others.
            own = procfs.affinity(tid) | procfs.affinity(pid)
            if self._taps.follow_with_offspring(tid, own if process.outside else own | self._cpus):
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
        """Each fork copies an event for each CPU, which adds up where both are many."""
        (then, cpu_then), cpu = self._credited, self._record.ledger.cpu_seconds
        earned = max(now - then, cpu - cpu_then) * _INHERITANCE_SHARE
        spent = self._tasks.forks * len(self._cpus) * _INHERITANCE_SECONDS
        self._credit = min(self._credit + earned - spent, _INHERITANCE_BURST_SECONDS)
        self._credited, self._tasks.forks = (now, cpu), 0
        if self._credit < 0 and self._taps.inherits:
            self._taps.stop_inheriting()
            self._replay()
            for task in self._tasks.living.values():
                task.threads = {tid: False for tid, shared in task.threads.items() if not shared}
            self._tasks.distrust_mappings()
        followed = (self._tasks.living.get(pid) for pid in self._looked_at.keys() & self._seen)
        if not self._taps.inherits or any(t and not all(t.threads.values()) for t in followed):
            self._may_have_missed()

    def _may_have_missed(self) -> None:
        self._record.observed.executions_whole_since = clock.now()
