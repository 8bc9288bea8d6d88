"""Which of a job's processes and threads did its work."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from hpcprof.collect.model import Floats, Node, Process, Run
from hpcprof.groups import grouped

# A thread this much less busy than the job's busiest is a helper: a queue feeder, a progress bar.
_HELPER_SHARE = 0.05
START_UP_CPU_SECONDS = 0.15
# A thread gives up the GIL every 5 ms when another wants it. Threads that truly run side by side,
# or one after another, hardly ever give up their CPU.
_GIL_SWITCHES_PER_CPU_SECOND = 60
# A thread with this share of the work of its process's busiest is that one's peer.
_PEER_SHARE = 0.25
OPENMP = frozenset(("libgomp", "libomp", "libiomp5", "libnvomp", "libcraymp"))
BLAS = frozenset(("libopenblas", "libmkl", "libblis", "libflexiblas", "libarmpl", "libsci"))


@dataclass(frozen=True)
class Worker:
    process: Process
    threads: int  # that did real work
    is_gil_bound: bool  # they queue for the GIL, so together they want one core

    @property
    def peers(self) -> int:
        """Its threads that shared the work, without a main one that did little but start them."""
        seconds = self.process.thread_cpu_seconds
        if len(seconds) < self.threads:
            return self.threads
        return max(sum(each >= _PEER_SHARE * seconds[0] for each in seconds), 1)

    @property
    def cores_wanted(self) -> int:
        return 1 if self.is_gil_bound else self.threads

    @property
    def gil_queue(self) -> float:
        """The mean count of threads that waited for a CPU only to ask for the GIL."""
        if not self.is_gil_bound:
            return 0.0
        return max(ready_seconds(self.process) / lifetime(self.process) - 1, 0.0)


@dataclass(frozen=True)
class Task:
    """What srun or mpirun started as one rank, with its children."""

    step: str | None
    rank: int
    processes: tuple[Process, ...]  # the busiest first

    @property
    def cpu_seconds(self) -> float:
        return sum(process.cpu_seconds for process in self.processes)

    @property
    def span(self) -> tuple[float, float]:
        return (
            min(process.start_seconds for process in self.processes),
            max(process.end_seconds for process in self.processes),
        )


def processes_of(run: Run) -> list[Process]:
    """The processes of all nodes, the busiest first."""
    everyone = (process for node in run.nodes for process in node.processes)
    return sorted(everyone, key=lambda process: -process.cpu_seconds)


def find_workers(run: Run, processes: Sequence[Process]) -> list[Worker]:
    interpreted = {node.name: interpreter_share(node) for node in run.nodes}

    def life(process: Process) -> float:
        return max(lifetime(process), 0.2)

    def threads(process: Process) -> tuple[float, ...]:
        return process.thread_cpu_seconds or (process.cpu_seconds,)

    top_rate = min(max((threads(p)[0] / life(p) for p in processes), default=0.0), 1.0)
    parents = {(process.node, process.parent_pid) for process in processes}
    workers = []
    for process in processes:
        floor = max(_HELPER_SHARE * top_rate * life(process), 0.02)
        is_parent = (process.node, process.pid) in parents
        if process.cpu_seconds < max(floor, START_UP_CPU_SECONDS * is_parent):
            continue
        count = sum(seconds >= floor for seconds in threads(process))
        inspected = process.inspected_cpu_seconds or process.cpu_seconds
        if inspected - sum(process.thread_cpu_seconds) > max(0.3 * inspected, 0.5):
            # The work was done by threads too many or too short-lived to be listed.
            count = process.max_threads
        count = max(1, min(count, process.max_threads))
        is_gil_bound = count > 1 and _is_gil_bound(process, interpreted[process.node])
        workers.append(Worker(process, count, is_gil_bound))
    return workers


def _is_gil_bound(process: Process, interpreted: float | None) -> bool:
    threads, life = process.thread_cpu_seconds, lifetime(process)
    if not is_python(process) or not threads or threads[0] > 0.7 * sum(threads):
        return False
    # Waiting for the GIL is sleep, whereas threads that are merely short of CPUs stay runnable.
    # But on a crowded node a thread also queues each time it is woken to ask for the GIL.
    most_runnable = 1 + 0.6 * len(threads)
    if interpreted is not None and interpreted < 0.5:
        most_runnable = 1.5
    elif is_pool_worker(process) or process.rank is not None:  # its peers occupy the other cores
        most_runnable = min(most_runnable, 2.5)
    return (
        (process.voluntary_switches or 0) >= _GIL_SWITCHES_PER_CPU_SECOND * sum(threads)
        and process.cpu_seconds < 1.25 * life
        and ready_seconds(process) < most_runnable * life
    )


def interpreter_share(node: Node) -> float | None:
    """The part of a node's sampled work that was in CPython itself, where the GIL is held."""
    rows = node.native.libraries if node.native else ()
    work = [(row.path, row.cpu_seconds - row.spinning_seconds) for row in rows]
    total = sum(seconds for _, seconds in work)
    inside = sum(s for path, s in work if re.search(r"/(lib)?python[\d.]*t?(\.so[^/]*)?$", path))
    return inside / total if total > 0 else None


def find_tasks(processes: Sequence[Process]) -> list[Task]:
    members = grouped(processes, lambda process: (process.step, process.rank))
    return [
        Task(step, rank, tuple(group))
        for (step, rank), group in members.items()
        if rank is not None
    ]


def most_at_once(spans: Iterable[tuple[float, float]], weights: Iterable[int] | None = None) -> int:
    """The greatest total weight of spans that overlap."""
    spans = list(spans)
    weighted = list(zip(spans, weights or [1] * len(spans), strict=True))
    starts = [(start, 0, weight) for (start, _), weight in weighted]
    ends = [(end, 1, -weight) for (_, end), weight in weighted]
    return int(np.cumsum([0, *(change for _, _, change in sorted(starts + ends))]).max())


def over_time(workers: Sequence[Worker], counts: Sequence[float], edges: Floats) -> Floats:
    """The sum of a figure for each worker, over those that existed at some time in each bin."""
    starts = np.searchsorted(edges[1:], [w.process.start_seconds for w in workers], side="left")
    # A process may have run for up to one more bin after it was last seen.
    ends = np.searchsorted(edges[:-1], [w.process.end_seconds for w in workers], side="right")
    size = len(edges) + 1
    changes = np.bincount(starts, counts, size) - np.bincount(ends + 1, counts, size)
    return np.cumsum(changes, dtype=np.float64)[: len(edges) - 1]


def span(process: Process) -> tuple[float, float]:
    return process.start_seconds, process.end_seconds


def lifetime(process: Process) -> float:
    return process.end_seconds - process.start_seconds


def ready_seconds(process: Process) -> float:
    """On a CPU or waiting for one."""
    return process.cpu_seconds + (process.wait_seconds or 0.0)


def has_spinning_threads(process: Process) -> bool:
    """Whether it has threads of a library that waits on the CPU."""
    loaded = process.loaded_libraries or ()
    return process.max_threads > 1 and not (OPENMP | BLAS).isdisjoint(loaded)


def is_python(process: Process) -> bool:
    program = process.command.split(" ", 1)[0].rsplit("/", 1)[-1]
    return program.startswith(("python", "ipython")) or process.name.startswith("python")


def is_pool_worker(process: Process) -> bool:
    marks = ("multiprocessing", "loky")
    return is_python(process) and (process.forked or any(m in process.command for m in marks))


def is_service(process: Process) -> bool:
    """A pool starts these beside its workers."""
    return "resource_tracker" in process.command or "semaphore_tracker" in process.command


def label(process: Process) -> str:
    if process.rank is not None:
        return f"rank {process.rank} ({process.name}, pid {process.pid} on {process.node})"
    return f"{process.name} (pid {process.pid})"
