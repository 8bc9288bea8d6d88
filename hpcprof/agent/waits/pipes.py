"""Who holds each end of the job's pipes, by the links in /proc/PID/fd. None is ever opened."""

from __future__ import annotations

import os
import stat
from collections.abc import Mapping
from typing import NamedTuple

from hpcprof.agent.ledger import TrackedProcess

_MOST_DESCRIPTORS = 2048
_MANY_ENDS = 32


class End(NamedTuple):
    target: str  # the link's text: "pipe:[123]", or the path of what may be a named pipe
    writes: bool


class _Listing(NamedTuple):
    process: TrackedProcess
    name: str
    cpu_seconds: float
    read_at: float
    ends: frozenset[End]


def target_of(pid: int, descriptor: int | str) -> str:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}")
    except OSError:
        return ""


def _read_ends(pid: int) -> frozenset[End]:
    """Empty where there are too many. A path is not followed, since a file server may hang."""
    ends: set[End] = set()
    try:
        names = os.listdir(f"/proc/{pid}/fd")
    except OSError:
        names = []
    for name in names if len(names) <= _MOST_DESCRIPTORS else ():
        target = target_of(pid, name)
        if target.startswith(("pipe:", "/")) and not target.startswith("/dev/"):
            try:
                mode = os.lstat(f"/proc/{pid}/fd/{name}").st_mode
            except OSError:
                continue
            # The link's own permissions tell how the descriptor was opened.
            ends.update(
                End(target, bit == stat.S_IWUSR)
                for bit in (stat.S_IRUSR, stat.S_IWUSR)
                if mode & bit
            )
    return frozenset(ends)


class Pipes:
    def __init__(self, living: Mapping[int, TrackedProcess]) -> None:
        self._living = living
        self._listings: dict[int, _Listing] = {}
        self._holders: dict[End, list[TrackedProcess]] | None = None
        self._now = 0.0

    def begin(self, now: float) -> None:
        """Call it before each set of looks."""
        self._now, self._holders = now, None
        for pid in self._listings.keys() - self._living.keys():
            del self._listings[pid]

    def ends_of(self, process: TrackedProcess, *, fresh: bool = False) -> frozenset[End]:
        """A program opens most of its pipes early, so an old one's are listed less often."""
        last, now = self._listings.get(process.pid), self._now
        if last and last.process is process and last.name == process.stat.name:
            is_recent = now - last.read_at <= (0 if fresh else (now - process.started) / 2)
            if is_recent or (last.cpu_seconds == process.cpu_seconds and not fresh):
                return last.ends
        ends = _read_ends(process.pid)
        self._listings[process.pid] = _Listing(
            process, process.stat.name, process.cpu_seconds, now, ends
        )
        return ends

    def is_in_large_pool(self, process: TrackedProcess) -> bool:
        """Each such worker has copies of the pipes of all before it, which are too many to list."""
        parent = self._living.get(process.parent_pid) if process.stat.forked else None
        return bool(parent and len(self.ends_of(parent)) > _MANY_ENDS)

    def possible_ends(self, process: TrackedProcess, *, writes: bool) -> list[End]:
        """All that it may be waiting on, for when the call's descriptor cannot be read."""
        ends = self.ends_of(process)
        is_few = len(ends) <= _MANY_ENDS
        return [
            end
            for end in (self.ends_of(process, fresh=True) if is_few else ends)
            if end.writes == writes
            and (end.target.startswith("pipe:") or (is_few and self.peers(process, end)))
        ]

    def is_fed_by_parent(self, process: TrackedProcess, end: End) -> bool:
        """Or by its grandparent, since a fork server may stand between a pool and its workers."""
        parent = self._living.get(process.parent_pid)
        grandparent = parent and process.stat.forked and self._living.get(parent.parent_pid)
        return not end.writes and any(
            elder and End(end.target, True) in self.ends_of(elder)
            for elder in (parent, grandparent)
        )

    def peers(self, process: TrackedProcess, end: End) -> list[TrackedProcess]:
        """The processes of the job at the other end, without those that only inherited it."""
        holders = self._holders_of(End(end.target, not end.writes))
        holders = [each for each in holders if each is not process]
        if parent := next((p for p in holders if p.pid == process.parent_pid), None):
            # The workers of a pool all have copies of their parent's descriptors.
            holders = [
                each
                for each in holders
                if (each.parent_pid, each.stat.name) != (parent.pid, process.stat.name)
            ]
        # A shell keeps the descriptors of the command that it is waiting for.
        parents = {each.parent_pid for each in holders if not each.stat.forked}
        return [each for each in holders if each.pid not in parents] or holders

    def _holders_of(self, end: End) -> list[TrackedProcess]:
        if self._holders is None:
            self._holders, pools = {}, set()
            for process in self._living.values():
                if self.is_in_large_pool(process):
                    if process.parent_pid in pools:
                        continue  # its first worker stands for all
                    pools.add(process.parent_pid)
                for held in self.ends_of(process):
                    self._holders.setdefault(held, []).append(process)
        return self._holders.get(end, [])
