"""The job's memory on one node, with shared pages counted once.

Counting shared pages is costly, so it is done within a budget. Between readings, growth in
anonymous memory is added up, and growth in mapped memory, which may be shared, counts once.
"""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping

from hpcprof.agent import processes, procfs, sharing
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.groups import grouped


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


def _sampled_shares(everyone: Mapping[int, _ProcessMemory]) -> dict[int, int]:
    """In place of PSS, which would stall a large process. Parents come before their children.

    A sample tells that a page is shared, but not by whom. So the pages that a family of forks
    shares count as much as its largest sharer has, and so do the mapped ones of the whole job.
    """
    founders: dict[int, int] = {}
    for pid, usage in everyone.items():
        founders[pid] = founders.get(usage.process.parent_pid, pid) if usage.forked else pid
    families = grouped(everyone, founders.__getitem__)
    pages = {
        pid: found
        for family in families.values()
        for pid in family
        if (found := sharing.read(pid, is_related=len(family) > 1))
    }
    shares = {pid: each.private for pid, each in pages.items()}
    pools = [
        {p: pages[p].shared_anonymous for p in pids if p in pages} for pids in families.values()
    ]
    for pool in (*pools, {pid: each.shared_mapped for pid, each in pages.items()}):
        largest, whole = max(pool.values(), default=0), sum(pool.values()) or 1
        for pid, size in pool.items():
            shares[pid] += largest * size // whole
    return shares


class MemoryMeter:
    def __init__(self) -> None:
        self.current_bytes = 0
        self.peak_bytes = 0
        self.held_bytes = 0  # now, without the pages of files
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
            self.held_bytes = max(self.current_bytes + unmapped, 0)
        else:
            self.held_bytes = max(cgroup_bytes, 0)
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
        # Writing to a page shared since fork() copies it: a page fault, but no change in RSS.
        faults = sum(usage.process.stat.page_faults - usage.faults_then for usage in everyone)
        return self._members_changed or faults * procfs.PAGE_BYTES > 0.02 * self.current_bytes

    def _sweep(self) -> None:
        owners = {pid: u for pid, u in self._usage.items() if not self._borrows_memory(u)}
        shares: dict[int, int | None] = dict.fromkeys(self._usage.keys() - owners.keys(), 0)
        if any(usage.rss > sharing.LARGEST_WALK_BYTES for usage in owners.values()):
            shares |= _sampled_shares(owners)
        else:
            shares |= {pid: processes.proportional_bytes(pid) for pid in owners}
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
