"""Which sleeping threads are workers that are held up, and which have no work to do.

The kernel shows the same futex for a contended lock and for an idle pool, so this goes by what the
thread's neighbours are doing. docs/waits.md states the rules.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from typing import NamedTuple

from hpcprof.agent.waits.look import Wait
from hpcprof.agent.waits.pipes import End, Pipes
from hpcprof.agent.waits.threads import Thread, Watched
from hpcprof.record import wait_files as kinds

# Their tasks are not their children, or are on other nodes.
_LAUNCHERS = frozenset(
    ("srun", "mpirun", "mpiexec", "mpiexec.hydra", "hydra_pmi_proxy", "orterun", "prterun")
)
# A thread with less than this share of the recent CPU time of its process's busiest is a helper.
_HELPER_SHARE = 0.1
# A thread that is awake for this much of the time is not taking turns at a lock.
_ALWAYS_AWAKE = 0.9
_NEVER_WAITING = (kinds.CHILD, kinds.UNKNOWN, kinds.STORAGE)


class HeldUp(NamedTuple):
    """Mean numbers of a process's threads between the last two readings."""

    workers: int
    waits: dict[Wait, float]


def held_up(everyone: Collection[Watched], pipes: Pipes) -> Iterator[tuple[Watched, HeldUp]]:
    workers = {each: _workers(each) for each in everyone}
    empty_queues = {
        queue for threads in workers.values() for wait in threads[0].waits
        for queue in wait.work_queues
    }  # fmt: skip
    idle = {each: _idle_waits(each, workers[each][0], empty_queues, pipes) for each in everyone}
    parents = {
        each.process.parent_pid
        for each in everyone
        if sum(idle[each].values()) < _ALWAYS_AWAKE or workers[each][0].has_run
    }
    for each, threads in workers.items():
        process, waits = each.process, _storage_waits(each)
        if not (process.pid in parents or each.has_reaped or process.stat.name in _LAUNCHERS):
            waits |= _other_waits(each, threads, idle[each])
        elif process.stat.name not in _LAUNCHERS:
            # A full pipe holds up a parent like any other writer.
            waits |= {w: n for w, n in threads[0].waits.items() if w.kind == kinds.PIPE_WRITE}
        yield each, HeldUp(len(threads), waits)


def _workers(watched: Watched) -> list[Thread]:
    """The busiest first."""
    threads = sorted(watched.threads.values(), key=lambda thread: -thread.recent_cpu)
    least = _HELPER_SHARE * threads[0].recent_cpu
    return [threads[0], *(thread for thread in threads[1:] if thread.recent_cpu > least)]


def _idle_waits(
    watched: Watched, busiest: Thread, empty_queues: set[End], pipes: Pipes
) -> dict[Wait, float]:
    """One worker of an idle pool reads the queue, and the others wait for their turn to."""

    def shares_empty_queue() -> bool:
        return bool(empty_queues) and not empty_queues.isdisjoint(pipes.ends_of(watched.process))

    return {
        wait: share
        for wait, share in busiest.waits.items()
        if wait.work_queues or (wait.kind == kinds.LOCK and shares_empty_queue())
    }


def _storage_waits(watched: Watched) -> dict[Wait, float]:
    storage = Wait(kinds.STORAGE)
    threads = sum(thread.waits.get(storage, 0.0) for thread in watched.threads.values())
    return {storage: threads} if threads else {}


def _other_waits(
    watched: Watched, workers: list[Thread], idle: dict[Wait, float]
) -> dict[Wait, float]:
    take_turns = sum(thread.has_run for thread in workers) > 1 and not any(
        thread.awake > _ALWAYS_AWAKE for thread in workers
    )
    waits: dict[Wait, float] = {}
    for thread in workers:
        for wait, share in thread.waits.items():
            is_parked = wait in idle or (wait.kind == kinds.LOCK and not take_turns)
            if not (is_parked or wait.work_queues or wait.kind in _NEVER_WAITING):
                waits[wait] = waits.get(wait, 0.0) + share
    # Whatever its other threads are, a program that is doing nothing else waits on one core.
    lock, threads = Wait(kinds.LOCK), watched.threads.values()
    if not take_turns and lock not in idle and (share := workers[0].waits.get(lock, 0.0)):
        occupied = sum(
            thread.awake + thread.waits.get(Wait(kinds.STORAGE), 0.0) for thread in threads
        )
        if (left := 1 - occupied - sum(waits.values())) > 0:
            waits[lock] = min(share, left)
    return waits
