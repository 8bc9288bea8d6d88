"""The fields of waits.json. See docs/waits.md."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.record.row import Row

STORAGE, CHILD, TIMER, LOCK, FILE_LOCK = "storage", "child", "timer", "lock", "file-lock"
PIPE_READ, PIPE_WRITE, PIPE_OPEN = "pipe-read", "pipe-write", "pipe-open"
PIPE = "pipe"  # old kernels have one name for all three
NETWORK, LOCAL_SOCKET = "network", "local-socket"
POLL = "poll"  # any of several descriptors, or some that could not be told
SIGNAL, STOPPED, UNKNOWN = "signal", "stopped", "unknown"


class WaitRow(Row):
    """Seconds are summed over threads."""

    kind: str = UNKNOWN
    peer: str | None = None  # the program at a pipe's other end
    seconds: float = 0.0
    held_up_seconds: float = 0.0  # the part in which the thread was a worker with work to do


class WaiterRow(Row):
    """The processes of one name that one line of a script started."""

    name: str = ""
    subprocess: bool = False  # their parent has the same name, as with a pool's workers
    file: str | None = None
    line: int | None = None
    processes: int = 1
    thread_seconds: float = 0.0  # for which their threads were watched, running or not
    worker_seconds: float = 0.0  # in which they worked or were held up, or else one thread's
    waits: Sequence[WaitRow] = ()


class WaitsFile(Row):
    waiters: Sequence[WaiterRow] = ()
    omitted_waiters: int = 0  # dropped from a full table for being held up the least
    notes: Sequence[str] = ()
