"""What each program's threads waited for, over all nodes, and which waits matter."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from hpcprof.analysis.model import Summary
from hpcprof.collect.model import Run
from hpcprof.record import wait_files as kinds
from hpcprof.record.wait_files import WaiterRow, WaitRow

# A wait matters if it held its program up for this share of its time, and this share of the job.
_NOTABLE_SHARE, _NOTABLE_SHARE_OF_JOB = 0.25, 0.1
_NOTABLE_IDLE_SHARE = 0.25
# Less idle time than this costs nothing worth a section.
_NOTABLE_IDLE_CORE_SECONDS = 30.0
_WITH_PEER = {
    kinds.PIPE_READ: "{} to write to the pipe",
    kinds.PIPE_WRITE: "{} to empty the pipe",
}
_WORDS = {
    kinds.STORAGE: "a disk or a file server",
    kinds.PIPE_READ: "input from a pipe",
    kinds.PIPE_WRITE: "a full pipe to be emptied",
    kinds.PIPE_OPEN: "the other end of a named pipe to be opened",
    kinds.PIPE: "a pipe",
    kinds.LOCK: "a lock or another thread",
    kinds.FILE_LOCK: "a lock on a file",
    kinds.CHILD: "a child process",
    kinds.NETWORK: "the network",
    kinds.LOCAL_SOCKET: "a local socket",
    kinds.TIMER: "a timer",
    kinds.POLL: "a pipe, a socket or a timeout",
    kinds.SIGNAL: "a signal",
    kinds.STOPPED: "a signal to continue",
}


class Waiter(NamedTuple):
    """Like processes."""

    name: str
    subprocess: bool
    file: str | None
    line: int | None


@dataclass(frozen=True)
class Wait:
    waiter: Waiter
    processes: int
    kind: str
    peer: str | None
    seconds: float
    share: float | None  # of all its threads' time
    held_up_seconds: float
    held_up_share: float | None  # of its workers' time


def waits(run: Run) -> list[Wait]:
    """Those that held workers up for longest come first."""
    groups: dict[Waiter, list[WaiterRow]] = defaultdict(list)
    for node in run.nodes:
        for row in node.waits.waiters if node.waits else ():
            groups[Waiter(row.name, row.subprocess, row.file, row.line)].append(row)
    found = [wait for waiter, rows in groups.items() for wait in _waits_of(waiter, rows)]
    return sorted(found, key=lambda wait: (-wait.held_up_seconds, -wait.seconds))


def waited_for(wait: Wait) -> str:
    if wait.peer and wait.kind in _WITH_PEER:
        return _WITH_PEER[wait.kind].format(wait.peer)
    return _WORDS.get(wait.kind, "something unknown")


def omitted(summary: Summary) -> int:
    return sum(node.waits.omitted_waiters for node in summary.run.nodes if node.waits)


def notable(summary: Summary, ranked: Sequence[Wait]) -> list[Wait]:
    """None for a job that kept its cores busy, since a wait then costs nothing."""
    cpu, elapsed = summary.cpu, summary.run.job.elapsed_seconds
    if summary.healthy or not elapsed or cpu.efficiency is None:
        return []
    is_wasteful = 1 - cpu.efficiency >= _NOTABLE_IDLE_SHARE
    # A line of Python shows by itself what it waits for, and a command does not.
    is_small = (cpu.idle_core_seconds or 0) < _NOTABLE_IDLE_CORE_SECONDS
    if not is_wasteful or (is_small and summary.is_mostly_python):
        return []
    return [
        wait
        for wait in ranked
        if (wait.held_up_share or 0) >= _NOTABLE_SHARE
        and wait.held_up_seconds >= _NOTABLE_SHARE_OF_JOB * elapsed
    ]


def _waits_of(waiter: Waiter, rows: Sequence[WaiterRow]) -> list[Wait]:
    alike: dict[tuple[str, str | None], list[WaitRow]] = defaultdict(list)
    for row in rows:
        for wait in row.waits:
            alike[wait.kind, wait.peer].append(wait)
    processes = sum(row.processes for row in rows)
    thread_seconds = sum(row.thread_seconds for row in rows)
    worker_seconds = sum(row.worker_seconds for row in rows)
    found = []
    for (kind, peer), parts in alike.items():
        seconds = sum(part.seconds for part in parts)
        held = sum(part.held_up_seconds for part in parts)
        share, held_share = _share(seconds, thread_seconds), _share(held, worker_seconds)
        found.append(Wait(waiter, processes, kind, peer, seconds, share, held, held_share))
    return found


def _share(part: float, whole: float) -> float | None:
    return min(part / whole, 1.0) if whole else None
