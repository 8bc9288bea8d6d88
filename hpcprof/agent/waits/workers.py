"""Which sleeping threads are workers that are held up, and which have no work to do.

The kernel shows the same futex for a contended lock and for an idle pool, so this goes by what the
thread's neighbours are doing. docs/waits.md states the rules.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from operator import attrgetter
from typing import NamedTuple

from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.waits.look import Wait
from hpcprof.agent.waits.pipes import Pipes
from hpcprof.agent.waits.threads import Thread, Watched
from hpcprof.record import wait_files as kinds

# Their tasks are not their children, or are on other nodes.
_LAUNCHERS = frozenset(
    ("srun", "mpirun", "mpiexec", "mpiexec.hydra", "hydra_pmi_proxy", "orterun", "prterun")
)
# A thread with less than this share of the recent CPU time of its process's busiest is a helper.
_HELPER_SHARE = 0.1
# The main thread also starts the program and hands out work, so it takes more to make it a worker.
_MAIN_THREAD_SHARE = 0.5
# A thread that is awake for this much of the time is not taking turns at a lock.
_ALWAYS_AWAKE = 0.9
# A process that has used less of a core than this has no real work, as with tee after a program.
_IDLE_READER_CORES = 0.005
_FOR_INPUT = (kinds.PIPE_READ, kinds.LOCAL_SOCKET, kinds.POLL)
_NEVER_WAITING = (kinds.CHILD, kinds.UNKNOWN, kinds.STORAGE)
_STORAGE, _LOCK, _NETWORK = Wait(kinds.STORAGE), Wait(kinds.LOCK), Wait(kinds.NETWORK)

_Threads = dict[Wait, float]  # the mean number in each wait between the last two readings


class HeldUp(NamedTuple):
    working: float  # the mean number of a process's threads that were awake
    waits: _Threads


def held_up(
    everyone: Collection[Watched], pipes: Pipes, now: float
) -> Iterator[tuple[Watched, HeldUp]]:
    workers = {each: _workers(each) for each in everyone}
    idle = _idle_waits(workers, pipes, now)
    # One whose children have all been given nothing to do is the job's worker itself.
    parents = {
        each.process.parent_pid
        for each in everyone
        if sum(idle[each].values()) < _ALWAYS_AWAKE or workers[each][0].has_run
    }
    for each, threads in workers.items():
        process, everything = each.process, each.threads.values()
        working = sum(thread.awake for thread in everything)
        waits: _Threads = {}
        if on_storage := sum(t.waits.get(_STORAGE, 0.0) for t in everything if t.waits):
            waits[_STORAGE] = on_storage
        may_be_held = process.stat.name not in _LAUNCHERS and any(t.waits for t in everything)
        if may_be_held and (process.pid in parents or each.has_reaped):
            # A full pipe holds up a parent like any other writer.
            waits |= {w: n for w, n in threads[0].waits.items() if w.kind == kinds.PIPE_WRITE}
        elif may_be_held:
            waits |= _other_waits(each, threads, idle[each], working + on_storage)
        yield each, HeldUp(working, waits)


def _workers(watched: Watched) -> list[Thread]:
    """The busiest first."""
    threads = list(watched.threads.values())
    if len(threads) == 1:
        return threads
    threads.sort(key=attrgetter("recent_cpu"), reverse=True)
    main, most = watched.threads.get(watched.process.pid), threads[0].recent_cpu
    return threads[:1] + [
        thread
        for thread in threads[1:]
        if thread.recent_cpu > most * (_MAIN_THREAD_SHARE if thread is main else _HELPER_SHARE)
    ]


def _idle_waits(
    workers: dict[Watched, list[Thread]], pipes: Pipes, now: float
) -> dict[Watched, _Threads]:
    """The waits of each process's busiest thread that mean that it was given nothing to do."""
    busiest = [threads[0] for threads in workers.values()]
    empty_queues = {end for thread in busiest for wait in thread.waits for end in wait.work_queues}
    idle_pools = {
        each.process.parent_pid
        for each, thread in zip(workers, busiest, strict=True)
        if each.process.stat.forked and any(wait.work_queues for wait in thread.waits)
    }
    job_is_working = any(thread.awake > 0.5 for thread in busiest)

    def is_idle(process: TrackedProcess, wait: Wait) -> bool:
        if wait.kind == kinds.LOCK:
            # One worker of an idle pool reads the queue, and the others wait for their turn to.
            if process.stat.forked:
                return process.parent_pid in idle_pools
            return bool(empty_queues) and not empty_queues.isdisjoint(pipes.ends_of(process))
        has_no_work = process.cpu_seconds < _IDLE_READER_CORES * (now - process.started)
        return bool(wait.work_queues) or (
            wait.kind in _FOR_INPUT and has_no_work and job_is_working
        )

    return {
        each: {wait: share for wait, share in thread.waits.items() if is_idle(each.process, wait)}
        for each, thread in zip(workers, busiest, strict=True)
    }


def _other_waits(
    watched: Watched, workers: list[Thread], idle: _Threads, occupied: float
) -> _Threads:
    take_turns = sum(thread.has_run for thread in workers) > 1 and not any(
        thread.awake > _ALWAYS_AWAKE for thread in workers
    )
    waits: _Threads = {}
    for thread in workers:
        for wait, share in thread.waits.items():
            is_parked = wait in idle or (wait.kind == kinds.LOCK and not take_turns)
            if not (is_parked or wait.work_queues or wait.kind in _NEVER_WAITING):
                waits[wait] = waits.get(wait, 0.0) + share
    # A thread that is fetching something is a worker, however little CPU that takes.
    for thread in watched.threads.values():
        if thread.has_run and _NETWORK in thread.waits and thread not in workers:
            waits[_NETWORK] = waits.get(_NETWORK, 0.0) + thread.waits[_NETWORK]
    # Whatever its other threads are, a program that is doing nothing else waits on one core.
    left = min(workers[0].waits.get(_LOCK, 0.0), 1 - occupied - sum(waits.values()))
    if left > 0 and not take_turns and _LOCK not in idle:
        waits[_LOCK] = left
    return waits
