"""What a process had used before the agent began to watch it.

The kernel counts from a process's start. A window into a running job counts from its own.
"""

from __future__ import annotations

from hpcprof.agent import procfs
from hpcprof.agent.procfs import ProcessCounters, Stat, ThreadStat


class Earlier:
    def __init__(self, pid: int, stat: Stat) -> None:
        self.cpu_seconds, self.system_seconds = stat.cpu_seconds, stat.system_seconds
        self._totals = procfs.totals(pid)
        self._threads = {tid: procfs.thread(pid, tid) for tid in procfs.thread_ids(pid)}
        self.switches = {tid: procfs.voluntary_switches(pid, tid) or 0 for tid in self._threads}
        self._most_rss = 0

    def since_in_stat(self, stat: Stat) -> Stat:
        return stat._replace(
            cpu_seconds=stat.cpu_seconds - self.cpu_seconds,
            system_seconds=stat.system_seconds - self.system_seconds,
        )

    def since_in_totals(self, totals: ProcessCounters, rss_bytes: int) -> ProcessCounters:
        """The kernel's peak covers the process's whole life, so it counts only if it grows."""
        before, self._most_rss = self._totals, max(self._most_rss, rss_bytes)
        has_grown = (totals.peak_rss_bytes or 0) > (before.peak_rss_bytes or 0)
        return totals._replace(
            peak_rss_bytes=totals.peak_rss_bytes if has_grown else self._most_rss,
            read_bytes=totals.read_bytes and totals.read_bytes - (before.read_bytes or 0),
            write_bytes=totals.write_bytes and totals.write_bytes - (before.write_bytes or 0),
        )

    def since_in_thread(self, tid: int, stat: ThreadStat) -> ThreadStat:
        if not (before := self._threads.get(tid)):
            return stat
        return stat._replace(
            cpu_seconds=stat.cpu_seconds - before.cpu_seconds,
            wait_seconds=stat.wait_seconds and stat.wait_seconds - (before.wait_seconds or 0.0),
        )

    def of_thread(self, tid: int) -> tuple[float, float]:
        """Its seconds on a CPU, and in the queue for one."""
        before = self._threads.get(tid)
        return (before.cpu_seconds, before.wait_seconds or 0.0) if before else (0.0, 0.0)
