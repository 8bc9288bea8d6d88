"""Which processes on this node belong to the job."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Container, Iterator, Mapping

from hpcprof.agent import processes, procfs
from hpcprof.agent.readings import Stat

STEP_DAEMON = "slurmstepd"
_RELIST_SECONDS = 5.0

Claim = Callable[[Mapping[str, str]], bool]


def slurm_claim(environ: Mapping[str, str], run: str | None) -> Claim:
    """Recognises srun's tasks by their environment, since they are nobody's descendants.

    ``run`` narrows it to one `hpcprof run` among the other work in an allocation.
    """
    wanted = {name: environ.get(name) for name in ("SLURM_JOB_ID", "SLURMD_NODENAME")}
    if run:
        wanted["HPCPROF_RUN"] = run
    cluster = environ.get("SLURM_CONF")

    def claim(other: Mapping[str, str]) -> bool:
        return (
            all(other.get(name) == value for name, value in wanted.items())
            and "HPCPROF_AGENT" not in other
            and (cluster is None or other.get("SLURM_CONF", cluster) == cluster)
        )

    return claim


class Discovery:
    """Finds the descendants of ``root``, and whatever ``claim`` accepts with its descendants."""

    def __init__(self, root: int | None, claim: Claim | None = None) -> None:
        self._root, self._claim = root, claim
        # The logger and what it starts are never the job, whatever their environment says.
        self._own = set() if root == os.getpid() else {os.getpid()}
        # Pids passed over: when each was first seen, and when it is worth another look.
        self._others: dict[int, tuple[float, float]] = {}
        self._newest_pid: bytes | None = None
        self._list_at = 0.0

    def find(self, known: Container[int], now: float) -> Iterator[tuple[int, Stat, bool]]:
        """New processes, parents first, each with whether it is the top of a tree of its own.

        The caller adds each to ``known`` before it asks for the next.
        """
        newest = procfs.newest_pid()
        forked = newest is None or newest != self._newest_pid
        if not forked and now < self._list_at:
            return
        self._newest_pid = newest
        # A pid is handed out a moment before it is listed, so look once more after a fork.
        self._list_at = now if forked else now + _RELIST_SECONDS
        for pid, stat in self._candidates(known, now):
            if stat.parent_pid in self._own:
                self._own.add(pid)
            elif stat.parent_pid in known or stat.parent_pid == self._root:
                yield pid, stat, False
            elif (claimed := self._claimed(pid, stat)) is True:
                yield pid, stat, True
            else:
                self._pass_over(pid, now, for_good=claimed is False)

    def _candidates(self, known: Container[int], now: float) -> list[tuple[int, Stat]]:
        listed = set(processes.pids())
        self._own &= listed
        for pid in self._others.keys() - listed:
            del self._others[pid]
        found = []
        for pid in listed - self._own:
            if pid in known or pid == self._root:
                continue
            if (look_at := self._others.get(pid, (now, now))[1]) > now:
                self._list_at = min(self._list_at, look_at)
            elif stat := processes.stat(pid):
                found.append((pid, stat))
            else:
                # Under hidepid a task is unreadable until Slurm hands it to the user.
                self._pass_over(pid, now, for_good=False)
        return sorted(found, key=lambda item: (item[1].started, item[0]))

    def _claimed(self, pid: int, stat: Stat) -> bool | None:
        """None when it is too early to tell."""
        if self._claim is None:
            return False
        if stat.name == STEP_DAEMON:
            return None if stat.forked else False
        if processes.user_id(pid) != os.getuid():
            return False
        environ = processes.environment(pid)
        return self._claim(environ) if environ else None

    def _pass_over(self, pid: int, now: float, *, for_good: bool) -> None:
        first_seen = self._others.get(pid, (now, now))[0]
        look_at = math.inf if for_good else now + (now - first_seen) / 2
        self._others[pid] = (first_seen, look_at)
        self._list_at = min(self._list_at, look_at)
