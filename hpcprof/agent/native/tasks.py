"""Replays the kernel's records in order: what started, what it loaded, where it ran, its end."""

from __future__ import annotations

import struct
from collections.abc import Iterable
from operator import itemgetter
from typing import Any

from hpcprof.agent import clock
from hpcprof.agent.native.events import Ring
from hpcprof.agent.native.mappings import AddressSpace, Mapping
from hpcprof.agent.observed import Execution

_LOST, _COMM, _EXIT, _FORK, _SAMPLE, _MMAP2 = 2, 3, 4, 7, 9, 10
_BY_EXEC = 1 << 13
_HEADER = struct.Struct("=IHH").unpack_from  # kind, flags and size
_SAMPLED = struct.Struct("=8xQIIQQ").unpack_from  # address, pid, tid, time and event
_TASK = struct.Struct("=8xIIII").unpack_from  # pid, parent's pid, tid and parent's tid
_MAPPED = struct.Struct("=8xI4xQQQ8xQ").unpack_from  # pid, start, length, offset and inode
_NUMBER = struct.Struct("=Q").unpack_from
_PATH_AT, _NAME_AT, _TRAILER_BYTES = 72, 16, 24

# A process, its thread, the mapping where that is known, and the address.
Sample = tuple[int, int, Mapping | None, int]


class Task:
    """A process, as the records tell of it."""

    __slots__ = ("is_stale", "name", "parent_pid", "read_at", "space", "started", "threads")

    def __init__(self, space: AddressSpace, parent_pid: int = 0, started: float = 0.0) -> None:
        self.space, self.parent_pid, self.started = space, parent_pid, started
        self.name: bytes | None = None  # of the last program that it was seen to start
        self.is_stale = False  # records of its mappings may have been lost
        self.read_at = 0  # the replay in which its mappings were last read from /proc
        # Those that are followed, each with whether what it starts is followed too.
        self.threads: dict[int, bool] = {}


class Tasks:
    def __init__(self) -> None:
        self.living: dict[int, Task] = {}
        # What the replays have found, for the caller to empty.
        self.samples: list[Sample] = []
        self.executions: list[Execution] = []
        self.ended_threads: list[int] = []
        self.forks = 0
        self._later: list[tuple[Any, ...]] = []
        self._replays = 0

    def adopt(self, pid: int) -> Task:
        """For a process whose start was not seen."""
        if pid not in self.living:
            self.living[pid] = Task(AddressSpace())
        return self.living[pid]

    def distrust_mappings(self) -> None:
        """After records were lost. Each process's are read again at its next sample."""
        for task in self.living.values():
            task.is_stale = True

    def replay(self, taken: Iterable[tuple[Ring, bytes]], until: int) -> bool:
        """False if the kernel says that it dropped records.

        Those after ``until``, in nanoseconds, wait: another CPU's ring may yet hold an earlier one.
        """
        records, self._later, is_whole = self._later, [], True
        for ring, data in taken:
            _split(ring, data, records)
        records.sort(key=itemgetter(0))
        self._replays += 1
        for record in records:
            if record[0] > until:
                self._later.append(record)
            elif (kind := record[1]) == _SAMPLE:
                _, _, pid, tid, address = record
                task = self.living.get(pid) or self.adopt(pid)
                if task.is_stale or not (mapping := task.space.find(address)):
                    mapping = self._look_again(task, pid, address)
                self.samples.append((pid, tid, mapping, address))
            elif kind == _LOST:
                is_whole = False
            else:
                self._apply(record[0] / 1e9, *record[1:])
        return is_whole

    def _look_again(self, task: Task, pid: int, address: int) -> Mapping | None:
        if task.read_at != self._replays:
            task.is_stale = False
            task.read_at, task.space = self._replays, AddressSpace.read(pid) or task.space
        return task.space.find(address)

    def _apply(self, time: float, kind: int, flags: int, data: bytes) -> None:
        if kind == _MMAP2:
            pid, start, length, offset, inode = _MAPPED(data)
            if task := self.living.get(pid):
                task.space.add(Mapping(start, start + length, offset, inode, data[_PATH_AT:], time))
            return
        pid, parent_pid, tid, parent_tid = _TASK(data)
        if kind == _FORK:
            self._fork(time, pid, parent_pid, tid, parent_tid)
        elif not (task := self.living.get(pid)):
            return
        elif kind == _COMM and flags & _BY_EXEC:
            task.name, task.space = data[_NAME_AT:].partition(b"\0")[0], AddressSpace()
            task.threads = {pid: all(task.threads.values())}
        elif kind == _EXIT and task.threads.pop(tid, None) is not None:
            self.ended_threads.append(tid)
            if not task.threads:
                del self.living[pid]
                if task.name is not None and task.started:
                    times = clock.job_time(task.started), clock.job_time(time)
                    name = task.name.decode(errors="replace")
                    self.executions.append(Execution(pid, task.parent_pid, name, *times))

    def _fork(self, time: float, pid: int, parent_pid: int, tid: int, parent_tid: int) -> None:
        parent = self.living.get(parent_pid)
        if parent and parent.threads.get(parent_tid) is False:
            return
        self.forks += 1
        if pid == tid:
            space = AddressSpace(parent.space if parent else None)
            self.living[pid] = Task(space, parent_pid, time)
        self.adopt(pid).threads[tid] = True


def _split(ring: Ring, data: bytes, records: list[tuple[Any, ...]]) -> None:
    at, length, event_of = 0, len(data), ring.event_of
    while at < length:
        kind, flags, size = _HEADER(data, at)
        if kind == _SAMPLE:
            address, pid, tid, time, event = _SAMPLED(data, at)
            if event_of.setdefault(tid, event) == event:
                records.append((time, kind, pid, tid, address))
        elif kind in (_MMAP2, _FORK, _COMM, _EXIT, _LOST):
            (time,) = _NUMBER(data, at + size - 16)
            records.append((time, kind, flags, data[at : at + size - _TRAILER_BYTES]))
        elif not size:
            return
        at += size
