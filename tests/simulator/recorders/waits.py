"""waits.json, and who is held up by the rules in docs/waits.md.

Arrays are by row of the log, process and thread.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from hpcprof.record import wait_files as kinds
from hpcprof.record.wait_files import WaiterRow, WaitRow, WaitsFile
from tests.simulator.recorders.watch import over

_LEAST_SLEEP, _ALWAYS_AWAKE = 0.03, 0.9
_HELPER_SHARE, _MAIN_THREAD_SHARE, _RECENT_SECONDS = 0.1, 0.5, 10.0
_IDLE_READER_CORES = 0.005
_FOR_INPUT = (kinds.PIPE_READ, kinds.LOCAL_SOCKET, kinds.POLL)


class _Wait(NamedTuple):
    kind: str
    peer: str | None = None
    from_parent: bool = False


class HeldUp(NamedTuple):
    storage: np.ndarray  # seconds in each row
    waiting: np.ndarray
    file: WaitsFile


class _Threads:
    """A program's threads, as the logger reads them. Times are shares of each row."""

    def __init__(self, watch, each):
        self.each = each
        self.seconds = (watch.rows @ each.alive) * (watch.alive[each] | each.program.brief)
        rows = watch.rows * (self.seconds > 0)[:, None] / np.maximum(self.seconds, 1e-9)[:, None]
        self.awake, cores = over(rows, each.awake), over(rows, each.cpu)
        self.has_run = cores > 0
        sleeps = self.awake < 1 - _LEAST_SLEEP
        rates = defaultdict(float)
        for act, part in each.spent.items():
            if not act.on_cpu:
                rates[_Wait(act.kind, act.peer, act.from_parent)] += part
        self.waits = {wait: over(rows, part) * sleeps for wait, part in rates.items()}
        used = cores * self.seconds[:, None, None]
        age = np.cumsum(self.seconds)[:, None]
        self.has_no_work = np.cumsum(used.sum(axis=2), axis=0) < _IDLE_READER_CORES * age
        recent = _recent(used, self.seconds)
        self._busiest = recent.argmax(axis=2)[..., None]
        least = np.full(recent.shape[2], _HELPER_SHARE)
        least[0] = _MAIN_THREAD_SHARE
        self.is_worker = recent > least * recent.max(axis=2, keepdims=True)
        np.put_along_axis(self.is_worker, self._busiest, True, axis=2)

    def busiest(self, values):
        return np.take_along_axis(values, self._busiest, axis=2)[..., 0]

    def idle_waits(self, job_is_working):
        """Where each wait of the busiest thread means that it was given nothing to do."""
        reading = sum(self.busiest(part) for wait, part in self.waits.items() if wait.from_parent)
        # A look has to meet the read, which it will not if that is rare.
        pool_is_idle = np.sum(reading + 0.0 * self.has_no_work, axis=1, keepdims=True) > 0.03
        return {
            wait: pool_is_idle & np.ones_like(self.has_no_work)
            if wait.kind == kinds.LOCK
            else wait.from_parent | (wait.kind in _FOR_INPUT) & self.has_no_work & job_is_working
            for wait in self.waits
        }


def _recent(used, seconds):
    """CPU time that counts for less as the process goes on working."""
    if used.shape[2] == 1:
        return used
    worked = np.minimum(used.sum(axis=2, keepdims=True), seconds[:, None, None])
    kept, recent = np.exp(-worked / _RECENT_SECONDS), used.copy()
    for row in range(1, len(used)):
        recent[row] += recent[row - 1] * kept[row]
    return recent


def held_up(watch):
    history = watch.history
    everyone = {each: _Threads(watch, each) for each in history.programs}
    busy = [(t.busiest(t.awake) > 0.5).any(axis=1) for t in everyone.values()]
    job_is_working = np.any([np.zeros(len(watch.times), bool), *busy], axis=0)[:, None]
    idle = {each: threads.idle_waits(job_is_working) for each, threads in everyone.items()}
    storage, waiting = np.zeros((2, len(watch.times)))
    rows = {}
    for each, threads in everyone.items():
        is_parent = np.zeros(len(watch.times), bool)
        for child in history.children(each):
            is_parent |= _is_occupied(everyone[child], idle[child])
            is_parent |= np.diff(np.searchsorted(child.lives[:, 1], watch.times), prepend=0) > 0
        held = _held(threads, idle[each], is_parent[:, None])
        for wait, count in held.items():
            column = storage if wait.kind == kinds.STORAGE else waiting
            column += count.sum(axis=1) * threads.seconds
        _tally(rows, watch, threads, held)
    waiters = [
        WaiterRow(
            name=name,
            subprocess=is_subprocess,
            file=line and line.file,
            line=line and line.line,
            processes=int(sums.pop("processes")),
            thread_seconds=round(float(sums.pop("threads")), 2),
            worker_seconds=round(float(sums.pop("workers")), 2),
            waits=[
                WaitRow(kind=kind, peer=peer, seconds=round(all_, 2), held_up_seconds=round(own, 2))
                for (kind, peer), (all_, own) in sums.items()
                if all_ >= 0.01
            ],
        )
        for (name, is_subprocess, line), sums in rows.items()
    ]
    waiters.sort(key=lambda row: -sum(wait.held_up_seconds for wait in row.waits))
    return HeldUp(storage, waiting, WaitsFile(waiters=waiters, omitted_waiters=0))


def _is_occupied(threads, idle):
    """Whether any of the processes had something to do, in each row."""
    unoccupied = sum(threads.busiest(part) * idle[wait] for wait, part in threads.waits.items())
    occupied = (unoccupied < _ALWAYS_AWAKE) | threads.busiest(threads.has_run)
    return occupied.any(axis=1) & (threads.seconds > 0)


def _held(threads, idle, is_parent):
    """The mean number of each process's threads that each wait held up."""
    workers = threads.is_worker
    take_turns = ((threads.has_run & workers).sum(axis=2) > 1) & ~(
        (threads.awake > _ALWAYS_AWAKE) & workers
    ).any(axis=2)
    held = {}
    for wait, part in threads.waits.items():
        if wait.kind == kinds.STORAGE:
            held[wait] = part.sum(axis=2)
        elif threads.each.program.name != "srun" and wait.kind != kinds.CHILD:
            counts = workers | (threads.has_run & (wait.kind == kinds.NETWORK))
            is_parked = idle[wait] | ((wait.kind == kinds.LOCK) & ~take_turns)
            as_parent = threads.busiest(part) * (wait.kind == kinds.PIPE_WRITE)
            held[wait] = np.where(is_parent, as_parent, (part * counts).sum(axis=2) * ~is_parked)
    if (lock := _Wait(kinds.LOCK)) in held:
        # A program that does nothing else waits on one core.
        left = 1 - threads.awake.sum(axis=2) - sum(held.values())
        left = np.clip(left, 0, threads.busiest(threads.waits[lock]))
        held[lock] = held[lock] + left * ~(take_turns | idle[lock] | is_parent)
    return held


def _tally(rows, watch, threads, held):
    each, program, seconds = threads.each, threads.each.program, threads.seconds
    seen = np.unique(np.searchsorted(each.lives[:, 1], watch.times[watch.alive[each]]))
    if not len(seen):
        return
    is_subprocess = bool(program.parent and program.parent.name == program.name)
    key = program.name, is_subprocess, watch.history.line_of(each)
    sums = rows.setdefault(key, defaultdict(float))
    sums["processes"] += program.count * len(seen)
    sums["threads"] += (watch.rows @ each.threads) @ (seconds > 0) * program.count
    occupied = threads.awake.sum(axis=2) + sum(held.values())
    sums["workers"] += seconds @ np.maximum(occupied, 1).sum(axis=1)
    for wait, part in threads.waits.items():
        own = seconds @ held[wait].sum(axis=1) if wait in held else 0.0
        sums[wait.kind, wait.peer] += np.array([seconds @ part.sum(axis=(1, 2)), own])
