"""Which processes on this node belong to the job."""

from __future__ import annotations

import math
import os
from collections.abc import Container, Iterator

from hpcprof.agent import processes, procfs
from hpcprof.agent.membership import STEP_DAEMON, Membership
from hpcprof.agent.procfs import Stat

_RELIST_SECONDS = 5.0
_MOST_PIDS_TRIED = 64  # beyond that, listing them all is cheaper


class Discovery:
    """Finds the descendants of ``root``, and whatever ``members`` claims with its descendants."""

    def __init__(self, root: int | None, members: Membership | None = None) -> None:
        self._root, self._members = root, members
        self.new_step_daemons: list[int] = []
        # The logger and what it starts are never the job, whatever their environment says.
        self.own = set() if root == os.getpid() else {os.getpid()}
        # Pids passed over: when each was first seen, and when it is worth another look.
        self._others: dict[int, tuple[float, float]] = {}
        self._undecided: set[int] = set()
        self._newest_pid: int | None = None
        self._recent: range = range(0)
        self._look_at = self._list_at = 0.0

    def may_have_new_processes(self, now: float) -> bool:
        newest = procfs.newest_pid()
        return newest is None or newest != self._newest_pid or now >= self._look_at

    def find(self, known: Container[int], now: float) -> Iterator[tuple[int, Stat, bool]]:
        """New processes, parents first, each with whether it is the top of a tree of its own.

        The caller adds each to ``known`` before it asks for the next.
        """
        if not self.may_have_new_processes(now):
            return
        for pid, stat in self._candidates(self._new_pids(now), known, now):
            if stat.parent_pid in self.own:
                self.own.add(pid)
            elif stat.parent_pid in known or stat.parent_pid == self._root:
                yield pid, stat, False
            elif (claimed := self._claimed(pid, stat)) is True:
                yield pid, stat, True
            else:
                self._pass_over(pid, now, for_good=claimed is False)

    def _new_pids(self, now: float) -> set[int]:
        """The pids that may be new processes of the job.

        On a shared node something is always forking, and listing every process each time is costly.
        So between listings, only the pids that the kernel has handed out since are tried.
        """
        before, self._newest_pid = self._newest_pid, procfs.newest_pid()
        newest, earlier = self._newest_pid, self._recent
        is_known = before is not None and newest is not None and before <= newest
        self._recent = range((before or 0) + 1, (newest or 0) + 1) if is_known else range(0)
        if (
            is_known
            and now < self._list_at
            and len(earlier) + len(self._recent) <= _MOST_PIDS_TRIED
        ):
            for pid in self._recent:
                self._others.pop(pid, None)
                self.own.discard(pid)
            # Only a process has a CPU clock under its id, so this leaves threads out.
            pids = {pid for pid in (*earlier, *self._recent) if procfs.cpu_clock(pid) is not None}
            pids |= self._undecided
        else:
            pids = set(processes.pids())
            self.own &= pids
            self._others = {pid: each for pid, each in self._others.items() if pid in pids}
            self._list_at = now + _RELIST_SECONDS if is_known else now
        self._undecided = set()
        # A pid is handed out a moment before it can be seen, so look once more after a fork.
        self._look_at = now if newest != before else self._list_at
        return pids

    def _candidates(
        self, pids: set[int], known: Container[int], now: float
    ) -> list[tuple[int, Stat]]:
        found = []
        for pid in pids - self.own:
            if pid in known or pid == self._root:
                continue
            if (look_at := self._others.get(pid, (now, now))[1]) > now:
                self._look_again(pid, look_at)
            elif stat := processes.stat(pid):
                found.append((pid, stat))
            else:
                # Under hidepid a task is unreadable until Slurm hands it to the user.
                self._pass_over(pid, now, for_good=False)
        return sorted(found, key=lambda item: (item[1].started, item[0]))

    def _claimed(self, pid: int, stat: Stat) -> bool | None:
        """Whether a process that is no descendant is the job's. None if too early to tell."""
        if self._members is None:
            return False
        if stat.name != STEP_DAEMON or _is_daemon(stat.parent_pid):
            return self._members.claims(pid, stat)
        if is_ours := self._members.runs_a_step(pid):
            self.new_step_daemons.append(pid)
        return None if is_ours is None else False

    def _pass_over(self, pid: int, now: float, *, for_good: bool) -> None:
        first_seen = self._others.get(pid, (now, now))[0]
        look_at = math.inf if for_good else now + (now - first_seen) / 2
        self._others[pid] = (first_seen, look_at)
        self._look_again(pid, look_at)

    def _look_again(self, pid: int, time: float) -> None:
        if time < math.inf:
            self._undecided.add(pid)
            self._look_at = min(self._look_at, time)


def _is_daemon(pid: int) -> bool:
    return (stat := processes.stat(pid)) is not None and stat.name == STEP_DAEMON
