"""What the operating system says of a process, whichever way it was read."""

from __future__ import annotations

from typing import NamedTuple


class Stat(NamedTuple):
    name: str
    state: str  # R runnable, D uninterruptible, Z ended; anything else is asleep
    parent_pid: int
    started: float  # on time.monotonic()'s scale
    cpu_seconds: float
    system_seconds: float
    # Of the children that it has waited for, and theirs.
    reaped_cpu_seconds: float
    reaped_system_seconds: float
    threads: int
    rss_bytes: int
    page_faults: int = 0
    cpu_id: int | None = None  # where it last ran
    forked: bool = False  # has started no other program since fork()
    in_kernel: bool = False  # a thread of the kernel's own


class ThreadStat(NamedTuple):
    name: bytes
    state: str
    cpu_id: int
    cpu_seconds: float
    wait_seconds: float | None
    affinity: frozenset[int]


class ProcessCounters(NamedTuple):
    peak_rss_bytes: int | None
    read_bytes: int | None
    write_bytes: int | None
    main_thread_switches: int | None = None
