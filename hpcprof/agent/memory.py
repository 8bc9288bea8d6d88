"""The job's memory on one node, with shared pages counted once.

PSS gives that exactly but is costly, so it is read within a budget. Between readings, growth in
anonymous memory is added up, and growth in mapped memory, which may be shared, counts once.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from hpcprof.agent import processes, procfs
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import TrackedProcess

# Walking the page tables of more than this would stall the logger for seconds.
_LARGEST_SWEEP_BYTES = 400 << 30


class _ProcessMemory:
    """One process's resident memory now, and its share of the job's when that was last known."""

    def __init__(self, process: TrackedProcess, parent: _ProcessMemory | None) -> None:
        self.process, self.forked = process, process.stat.forked
        self.rss = self.anonymous = self.mapped = self.share = self.peak = 0
        self.faults_then = 0
        self.refresh()
        inherited = parent.anonymous if parent and self.forked else 0
        self.anonymous_then = min(self.anonymous, inherited)
        self.mapped_then = self.mapped if self.forked else 0

    def refresh(self) -> None:
        if self.rss != self.process.stat.rss_bytes:
            self.rss = self.process.stat.rss_bytes
            self.anonymous, self.mapped = procfs.resident(self.process.pid) or (self.rss, 0)

    def settle(self, share: int) -> None:
        self.share, self.anonymous_then, self.mapped_then = share, self.anonymous, self.mapped
        self.faults_then = self.process.stat.page_faults


def _estimate(everyone: Collection[_ProcessMemory]) -> int:
    largest = max((usage.rss for usage in everyone), default=0)
    if len(everyone) < 2:
        return largest
    total = sum(
        max(0, u.share + u.anonymous - u.anonymous_then + min(0, u.mapped - u.mapped_then))
        for u in everyone
    )
    return max(largest, total + max(0, *(u.mapped - u.mapped_then for u in everyone)))


class MemoryMeter:
    def __init__(self) -> None:
        self.current_bytes = 0
        self.peak_bytes = 0
        self.too_large_to_sweep = False
        self._usage: dict[int, _ProcessMemory] = {}
        self._members_changed = False
        self._budget = Budget(0.0, burst_seconds=0.05)

    def read(
        self,
        living: Mapping[int, TrackedProcess],
        kernel_peaks: Mapping[int, int],
        shared_bytes: int = 0,
        cgroup_bytes: int | None = None,
    ) -> int:
        """The most in use since the last call. ``kernel_peaks`` has each process's highest RSS.

        ``shared_bytes`` includes files in /dev/shm, which no process holds unless it maps them.
        """
        before, rss_before = self.current_bytes, {pid: u.rss for pid, u in self._usage.items()}
        self._follow(living)
        self._budget.share_of_core = min(0.0004 + 0.000015 * len(living), 0.005)
        if self._estimate_may_be_off() and self._budget.available():
            with self._budget:
                self._sweep()
        highest = self.current_bytes = _estimate(self._usage.values())
        for pid, usage in self._usage.items():
            if (peak := kernel_peaks.get(pid, 0)) > usage.peak:
                # For a peak between two readings, add what the other processes held at both of
                # them.
                others = min(before - rss_before.get(pid, before), self.current_bytes - usage.rss)
                highest = max(highest, peak + max(others, 0))
                usage.peak = peak
        if cgroup_bytes is None:
            unmapped = shared_bytes - max((u.mapped for u in self._usage.values()), default=0)
        else:
            unmapped = min(shared_bytes, cgroup_bytes - self.current_bytes)
        highest = max(highest + max(unmapped, 0), cgroup_bytes or 0)
        self.peak_bytes = max(self.peak_bytes, highest)
        return highest

    def held_by(self, pids: Iterable[int]) -> int:
        """The most that these are known to have held at once, as of the last reading."""
        some = [self._usage[pid] for pid in pids if pid in self._usage]
        return max(_estimate(some), max((usage.peak for usage in some), default=0))

    def _follow(self, living: Mapping[int, TrackedProcess]) -> None:
        previous, self._usage = self._usage, {}
        for pid, process in living.items():
            usage = previous.pop(pid, None)
            if usage and usage.process is process and usage.forked == process.stat.forked:
                usage.refresh()
            else:
                usage = _ProcessMemory(process, self._usage.get(process.parent_pid))
                self._members_changed = True
            self._usage[pid] = usage
        self._members_changed |= bool(previous)

    def _estimate_may_be_off(self) -> bool:
        everyone = self._usage.values()
        if len(everyone) < 2 or not procfs.AVAILABLE:
            return False
        if sum(usage.rss for usage in everyone) > _LARGEST_SWEEP_BYTES:
            self.too_large_to_sweep = True
            return False
        # Writing to a page shared since fork() copies it: a page fault, but no change in RSS.
        faults = sum(usage.process.stat.page_faults - usage.faults_then for usage in everyone)
        return self._members_changed or faults * procfs.PAGE_BYTES > 0.02 * self.current_bytes

    def _sweep(self) -> None:
        shares = {
            pid: 0 if self._borrows_memory(usage) else processes.proportional_bytes(pid)
            for pid, usage in self._usage.items()
        }
        for pid, usage in self._usage.items():
            # If a process shrank or ended during the sweep, its shared pages were counted again in
            # those read after it. Such a sweep is dropped.
            if sum(procfs.resident(pid) or ()) < usage.rss - 0.02 * self.current_bytes:
                return
        for pid, share in shares.items():
            if share is not None:
                self._usage[pid].settle(share)
        self._members_changed = False

    def _borrows_memory(self, usage: _ProcessMemory) -> bool:
        """After vfork() the child reports its parent's pages, while the parent is held in D."""
        parent = self._usage.get(usage.process.parent_pid)
        if not (usage.forked and parent):
            return False
        return parent.process.stat.state == "D" and parent.rss == usage.rss
