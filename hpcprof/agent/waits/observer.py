"""When to read the job's threads and when to look at them, within a budget."""

from __future__ import annotations

import os
import select

from hpcprof.agent import procfs
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.observer import Observer
from hpcprof.agent.waits.alarm import Alarm
from hpcprof.agent.waits.pipes import Pipes
from hpcprof.agent.waits.tally import Tally
from hpcprof.agent.waits.threads import Watched
from hpcprof.agent.waits.workers import held_up
from hpcprof.record import layout
from hpcprof.record import wait_files as kinds
from hpcprof.record.wait_files import WaitsFile

# Shares of a core: for any job, for each thread, and at most. Looks get half as much again.
_BASE_SHARE, _THREAD_SHARE, _MOST_SHARE = 0.0002, 0.00002, 0.0028
# The mean time between looks is this part of the job's age, within these limits.
_LOOK_GAP_OF_AGE, _LOOK_GAPS = 1 / 25, (0.1, 3.0)
_WRITE_GAP_OF_AGE, _LONGEST_WRITE_GAP = 1 / 4, 30.0
_TOLD_BY_STATE = (kinds.UNKNOWN, kinds.STOPPED, kinds.STORAGE)
_UNREADABLE = "This system does not tell what sleeping threads wait for, so waits are unknown."


class WaitObserver(Observer):
    subject, file = "Waits", layout.WAITS

    def __init__(self, record: NodeRecord, poll: select.poll) -> None:
        super().__init__(record, poll)
        self._watched: dict[TrackedProcess, Watched] = {}
        self._pipes, self._tally = Pipes(record.ledger.living), Tally()
        self._readings = Budget(_BASE_SHARE, burst_seconds=0.1)
        self._looks = Budget(_BASE_SHARE / 2, burst_seconds=0.03)
        # How many threads of each process are held up by storage, and how many by the rest.
        self._held: dict[TrackedProcess, tuple[float, float]] = {}
        self._storage_seconds = self._waiting_seconds = 0.0
        self._ticked_at = self._write_at = record.origin
        self._has_told = self._has_failed = False  # whether any wait could be told, or could not
        self._alarm = Alarm() if procfs.AVAILABLE else None
        if self._alarm:
            poll.register(self._alarm.descriptor, select.POLLIN)

    def tick(self, now: float) -> None:
        if not self._alarm:
            return
        if self._readings.available():
            with self._readings:
                self._read(now)
                if not self._alarm.is_set:
                    self._plan_look(now, self._alarm)
        # The last reading stands until the next, so that each row of the log gets its own part.
        seconds, self._ticked_at = now - self._ticked_at, now
        living, observed = self.record.ledger.living, self.record.observed
        for process, (storage, waiting) in self._held.items():
            if process.pid in living:
                self._storage_seconds += storage * seconds
                self._waiting_seconds += waiting * seconds
        if self._has_told or not self._has_failed:
            observed.storage_seconds = self._storage_seconds
            observed.waiting_seconds = self._waiting_seconds
        else:
            observed.storage_seconds = observed.waiting_seconds = None

    def wake(self, now: float, ready: set[int]) -> None:
        if not self._alarm or self._alarm.descriptor not in ready:
            return
        if not self._looks.available():
            self._alarm.set(0)
            return
        with self._looks:
            self._pipes.begin(now)
            for watched in self._watched.values():
                for thread in watched.threads.values():
                    if thread.is_restless:
                        thread.look(self._pipes)
            self._plan_look(now, self._alarm)

    def to_file(self, *, final: bool) -> WaitsFile | None:
        now = self._ticked_at
        if now < self._write_at and not final:
            return None
        age = now - self.record.origin
        self._write_at = now + min(age * _WRITE_GAP_OF_AGE, _LONGEST_WRITE_GAP)
        if not self._alarm or (self._has_failed and not self._has_told):
            return WaitsFile(notes=[_UNREADABLE])
        waiters, omitted = self._tally.rows()
        return WaitsFile(waiters=waiters, omitted_waiters=omitted)

    def close(self) -> None:
        observed = self.record.observed
        observed.storage_seconds = observed.waiting_seconds = None
        self._watched.clear()
        if self._alarm:
            self.poll.unregister(self._alarm.descriptor)
            os.close(self._alarm.descriptor)

    def _read(self, now: float) -> None:
        living = self.record.ledger.living
        before, self._watched = self._watched, {}
        self._pipes.begin(now)
        for process in living.values():
            if process.stat.state != "Z" or process.stat.threads > 1:
                watched = before.pop(process, None) or Watched(process, self.record.origin)
                watched.read(now, self._pipes)
                self._watched[process] = watched
        for process in before:
            self._tally.retire(process)
            if (parent := living.get(process.parent_pid)) and parent in self._watched:
                self._watched[parent].has_reaped = True
        everyone = [watched for watched in self._watched.values() if watched.threads]
        self._held = {}
        for watched, held in held_up(everyone, self._pipes, now):
            self._tally.add(watched, held, living.get(watched.process.parent_pid))
            if held.waits:
                storage = sum(n for wait, n in held.waits.items() if wait.kind == kinds.STORAGE)
                self._held[watched.process] = storage, sum(held.waits.values()) - storage
        if not self._has_told:
            seen = {w for each in everyone for t in each.threads.values() for w in t.waits}
            self._has_told = any(wait.kind not in _TOLD_BY_STATE for wait in seen)
            self._has_failed |= any(wait.is_hidden for wait in seen)
        threads = sum(len(watched.threads) for watched in everyone)
        share = min(_BASE_SHARE + _THREAD_SHARE * threads, _MOST_SHARE)
        self._readings.share_of_core, self._looks.share_of_core = share, share / 2

    def _plan_look(self, now: float, alarm: Alarm) -> None:
        """At a random time, so that looks cannot keep step with a periodic program."""
        if not any(t.is_restless for each in self._watched.values() for t in each.threads.values()):
            if alarm.is_set:
                alarm.set(0)
            return
        shortest, longest = _LOOK_GAPS
        gap = min(max((now - self.record.origin) * _LOOK_GAP_OF_AGE, shortest), longest)
        chance = int.from_bytes(os.urandom(2), "little") / 65536
        alarm.set(gap * (0.05 + 1.9 * chance))
