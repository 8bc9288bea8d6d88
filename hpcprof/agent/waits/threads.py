"""How long each thread slept, which the scheduler counts, and for what, which looks tell."""

from __future__ import annotations

import math

from hpcprof.agent import clock, procfs
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.waits.look import Wait, look
from hpcprof.agent.waits.pipes import Pipes
from hpcprof.probe.spool import THREAD_NAME
from hpcprof.record import wait_files as kinds

# A smaller share of a thread's time is within the error of the scheduler's counts.
_LEAST_SLEEP = 0.03
# For how many readings a wait that was seen may stand for sleep that no look met.
_MOST_MISSES = 8
# Work counts as recent for about this long. The time passes only while the process works, or else
# a blocked program's housekeeping threads would come to look like its workers.
_RECENT_SECONDS, _LEAST_WORK = 10.0, 0.01


class Thread:
    def __init__(self, process: TrackedProcess, tid: int, started: float) -> None:
        self._process, self._tid = process, tid
        self._file = procfs.KeptFile(f"/proc/{process.pid}/task/{tid}/schedstat")
        self._read_at = started
        self._counts: bytes | None = None
        self._cpu, self._queued = process.earlier.of_thread(tid) if process.earlier else (0.0, 0.0)
        self._unplaced = 0.0  # sleep that has not yet been put down to a wait
        self._seen: list[Wait | None] = []  # by the looks since the last reading
        self._last: Wait | None = None
        self._misses = 0
        self._is_settled = False  # has not run since it was seen in its last wait
        # The rest describes the time between the last two readings.
        self.seconds = 0.0
        self.has_run = True
        self.is_restless = False  # both ran and slept, so it takes looks at random times
        self.awake = 0.0  # a share of that time, as are the waits
        self.waits: dict[Wait, float] = {}
        self.cpu_seconds = 0.0
        self.recent_cpu = 0.0  # CPU seconds, of which older ones count for less

    def look(self, pipes: Pipes) -> None:
        self._seen.append(look(self._process, self._tid, pipes))

    def read(self, now: float, pipes: Pipes, *, may_have_run: bool) -> bool:
        """False once it has ended."""
        counts = self._file.read() if may_have_run else self._counts
        if counts is None and self._counts is not None:
            return False
        self.seconds, self._read_at = max(now - self._read_at, 1e-3), now
        self.cpu_seconds = 0.0
        if not counts or counts.endswith(b" 0\n"):
            self._read_without_counts(pipes, may_have_run)
        elif counts == self._counts:
            self._stay(pipes)
        else:
            self._counts = counts
            self._place_sleep(counts, pipes)
        self._seen.clear()
        return True

    def _stay(self, pipes: Pipes) -> None:
        self.has_run = self.is_restless = False
        if not self._is_settled:
            self._last = look(self._process, self._tid, pipes)
            self._is_settled, self._misses = self._last is not None, 0
            self.awake, self.waits = (0.0, {self._last: 1.0}) if self._last else (1.0, {})
            # One that is ready and has had no turn is told of its time in the queue only later.
            self._unplaced += 0.0 if self._last else self.seconds

    def _place_sleep(self, counts: bytes, pipes: Pipes) -> None:
        words = counts.split()
        cpu, queued = int(words[0]) / 1e9, int(words[1]) / 1e9
        in_queue = queued - self._queued
        asleep = self.seconds - (cpu - self._cpu) - in_queue
        self.cpu_seconds = cpu - self._cpu
        self._cpu, self._queued = cpu, queued
        was_restless, self.is_restless = self.is_restless, asleep > _LEAST_SLEEP * self.seconds
        self.has_run, self._is_settled, self.waits = True, False, {}
        self.awake = min(max(1 - asleep / self.seconds, 0.0), 1.0)
        if not self.is_restless:
            self._unplaced, self._last = min(self._unplaced + asleep, 0.0), None
            return
        self._unplaced += asleep
        # Readings come at regular times, so a look now is only for when there is nothing better.
        if not was_restless or not (self._last or any(self._seen)):
            self._seen.append(self._last)
            self.look(pipes)
        if seen := [wait for wait in self._seen if wait]:
            self._last, self._misses = seen[-1], 0
        elif (misses := self._misses + 1) <= _MOST_MISSES:
            seen, self._misses = [self._last] if self._last else [], misses
        else:
            # Time in the queue is counted only as it ends, so until then it looks like sleep.
            seen, self._last = [Wait(kinds.UNKNOWN)] if asleep > in_queue else [], None
        if seen and self._unplaced > 0:
            placed = min(self._unplaced, self.seconds)
            self._unplaced -= placed
            self._share_out(seen, placed / self.seconds / len(seen))

    def _read_without_counts(self, pipes: Pipes, may_have_run: bool) -> None:
        """Where the kernel keeps no scheduler statistics, looks alone tell how long it slept."""
        if not may_have_run:
            self._stay(pipes)
            return
        if stat := procfs.thread(self._process.pid, self._tid):
            self.has_run = stat.cpu_seconds > self._cpu
            self.cpu_seconds = stat.cpu_seconds - self._cpu
            self._cpu = stat.cpu_seconds
        if not self._seen:
            self.look(pipes)
        self.is_restless, self._is_settled, self.waits = True, False, {}
        self._share_out([wait for wait in self._seen if wait], 1 / len(self._seen))
        self.awake = 1 - sum(self.waits.values())

    def _share_out(self, seen: list[Wait], share_each: float) -> None:
        for wait in seen:
            self.waits[wait] = self.waits.get(wait, 0.0) + share_each


class Watched:
    """A process's threads."""

    def __init__(self, process: TrackedProcess, origin: float) -> None:
        self.process = process
        self.threads: dict[int, Thread] = {}
        self.has_reaped = False  # children ended between the last two readings
        self._origin = origin
        self._listed = 0
        self._cpu = -1.0
        self._reaped = process.stat.reaped_cpu_seconds if process.earlier else 0.0

    def read(self, now: float, pipes: Pipes) -> None:
        process, stat = self.process, self.process.stat
        has_run, self._cpu = process.cpu_seconds != self._cpu, process.cpu_seconds
        self.has_reaped = stat.reaped_cpu_seconds > self._reaped
        self._reaped = stat.reaped_cpu_seconds
        for tid, thread in list(self.threads.items()):
            if not thread.read(now, pipes, may_have_run=has_run):
                del self.threads[tid]
                self._listed = 0
        if self._listed != stat.threads:
            self._list_threads(now, pipes)
        if has_run and len(self.threads) > 1:
            self._note_work()
        elif has_run:
            for thread in self.threads.values():
                thread.recent_cpu = min(thread.recent_cpu + thread.cpu_seconds, _RECENT_SECONDS)

    def _note_work(self) -> None:
        threads = self.threads.values()
        worked, seconds = sum(t.cpu_seconds for t in threads), max(t.seconds for t in threads)
        if worked > _LEAST_WORK * seconds:
            kept = math.exp(-min(worked, seconds) / _RECENT_SECONDS)
            for thread in threads:
                thread.recent_cpu = thread.recent_cpu * kept + thread.cpu_seconds

    def _list_threads(self, now: float, pipes: Pipes) -> None:
        pid = self.process.pid
        tids = [pid] if self.process.stat.threads == 1 else procfs.thread_ids(pid)
        self._listed = len(tids)
        known, self.threads = self.threads, {}
        for tid in tids:
            if tid in known:
                self.threads[tid] = known[tid]
                continue
            stat = procfs.parse_stat(procfs.read(f"/proc/{pid}/task/{tid}/stat"), None)
            if stat and (tid == pid or stat.name != THREAD_NAME.decode()):
                started = max(clock.job_time(stat.started), self._origin)
                self.threads[tid] = Thread(self.process, tid, started)
                self.threads[tid].read(now, pipes, may_have_run=True)
