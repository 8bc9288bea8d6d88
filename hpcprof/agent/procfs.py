"""Linux's /proc, read directly: psutil costs far more for the same figures.

A process can end or be hidden at any moment, so each reader returns None rather than raising.
"""

from __future__ import annotations

import os
import time
from collections.abc import Callable
from typing import NamedTuple

AVAILABLE = os.path.exists("/proc/self/stat")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")
_SWITCHES = b"voluntary_ctxt_switches:"
_COARSE_CLOCK = 6
# How often the kernel brings a running thread's CPU time up to date.
TICK_SECONDS = time.clock_getres(_COARSE_CLOCK) if AVAILABLE else 0.01
_FORKED_WITHOUT_EXEC, _KERNEL_THREAD = 0x40, 0x200000
# Start times count from boot, suspensions included. Taken once, so that they stay comparable.
_BOOT = time.monotonic() - time.clock_gettime(time.CLOCK_BOOTTIME) if AVAILABLE else 0.0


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


class ThreadState(NamedTuple):
    running: bool = False
    page_faults: int = 0
    rss_bytes: int = 0  # of its process


class MemoryStatus(NamedTuple):
    """In bytes."""

    anonymous: int
    files: int
    shared: int  # shared memory, and files in memory
    high_water: int  # of all three together
    most_address_space: int
    data: int


class ProcessCounters(NamedTuple):
    peak_rss_bytes: int | None
    read_bytes: int | None
    write_bytes: int | None
    main_thread_switches: int | None = None


def read(path: str) -> bytes | None:
    try:
        descriptor = os.open(path, os.O_RDONLY)
        try:
            content = os.read(descriptor, 4096)
            # Files of many records come a page at a time, cut short at a record's end.
            while len(content) >= 2048 and (more := os.read(descriptor, 65536)):
                content += more
            return content
        finally:
            os.close(descriptor)
    except OSError:
        return None


def read_all(path: str) -> bytes:
    """For a long listing, which is empty where it cannot be read."""
    try:
        with open(path, "rb") as file:
            return file.read()
    except OSError:
        return b""


class KeptFile:
    """A short file that is read often. Opening one costs several times as much as reading it."""

    room = 0  # how many more may be kept open; only the logger's own process has any

    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor: int | None = None

    def read(self) -> bytes | None:
        try:
            if self._descriptor is None:
                if KeptFile.room <= 0:
                    return read(self._path)
                self._descriptor = os.open(self._path, os.O_RDONLY)
                KeptFile.room -= 1
            return os.pread(self._descriptor, 4096, 0)
        except OSError:
            return None

    def __del__(self, close: Callable[[int], None] = os.close) -> None:
        if self._descriptor is not None:
            close(self._descriptor)
            type(self).room += 1


def number_after(content: bytes | None, label: bytes) -> int | None:
    """The figure in a ``label 123`` line."""
    start = (b"\n" + content).find(b"\n" + label) if content else -1
    if content is None or start < 0:
        return None
    return int(content[start + len(label) : start + len(label) + 40].split()[0])


def cpu_clock(pid: int) -> float | None:
    """A process's CPU seconds to the nanosecond; the id is what clock_getcpuclockid() builds."""
    try:
        return time.clock_gettime((~pid << 3) | 2) if AVAILABLE else None
    except OSError:
        return None


def stat(pid: int) -> Stat | None:
    return parse_stat(read(f"/proc/{pid}/stat"), cpu_clock(pid))


def parse_stat(content: bytes | None, cpu_seconds: float | None) -> Stat | None:
    if not content:
        return None
    # The name may itself hold spaces and brackets.
    head, _, tail = content.rpartition(b") ")
    fields = tail.split(b" ", 37)
    system, reaped_system = int(fields[12]) / _TICKS, int(fields[14]) / _TICKS
    return Stat(
        head.partition(b"(")[2].decode(errors="replace"),
        fields[0].decode(),
        int(fields[1]),
        _BOOT + int(fields[19]) / _TICKS,
        cpu_seconds or int(fields[11]) / _TICKS + system,
        system,
        int(fields[13]) / _TICKS + reaped_system,
        reaped_system,
        int(fields[17]),
        int(fields[21]) * PAGE_BYTES,
        int(fields[7]) + int(fields[9]),
        int(fields[36]),
        bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
        bool(int(fields[6]) & _KERNEL_THREAD),
    )


def thread_ids(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def affinity(tid: int) -> frozenset[int]:
    """Empty once the thread has gone."""
    try:
        return frozenset(os.sched_getaffinity(tid)) if AVAILABLE else frozenset()
    except OSError:
        return frozenset()


def thread(pid: int, tid: int) -> ThreadStat | None:
    content = read(f"/proc/{pid}/task/{tid}/stat")
    if not (content and (cpus := affinity(tid))):
        return None
    head, _, tail = content.rpartition(b") ")
    name, fields = head.partition(b"(")[2], tail.split(b" ", 37)
    schedule = (read(f"/proc/{pid}/task/{tid}/schedstat") or b"").split()
    # A kernel without scheduler statistics has no such file, or only zeros in it.
    wait = int(schedule[1]) / 1e9 if schedule and int(schedule[2]) else None
    cpu = (int(fields[11]) + int(fields[12])) / _TICKS
    return ThreadStat(name, fields[0].decode(), int(fields[36]), cpu, wait, cpus)


class ThreadFiles:
    """What is asked of one thread at every sample."""

    def __init__(self, pid: int, tid: int) -> None:
        self._stat = KeptFile(f"/proc/{pid}/task/{tid}/stat")
        self._schedule = KeptFile(f"/proc/{pid}/task/{tid}/schedstat")

    def is_running(self) -> bool:
        content = self._stat.read() or b""
        return content.startswith(b") R", content.rfind(b") "))

    def state(self) -> ThreadState:
        return parse_thread_state(self._stat.read())

    def cpu_seconds(self) -> float | None:
        """To the nanosecond, where the kernel keeps scheduler statistics."""
        return int((self._schedule.read() or b"0").partition(b" ")[0]) / 1e9 or None


def parse_thread_state(content: bytes | None) -> ThreadState:
    if not content:
        return ThreadState()
    fields = content[content.rfind(b") ") + 2 :].split(b" ", 22)
    return ThreadState(fields[0] == b"R", int(fields[7]), int(fields[21]) * PAGE_BYTES)


def nested_ids(folder: str) -> list[int]:
    """A thread's id as seen from here, and then in each container that it is in."""
    line = (read(folder + "/status") or b"").partition(b"\nNSpid:")[2].partition(b"\n")[0]
    return [int(word) for word in line.split()]


def voluntary_switches(pid: int, tid: int) -> int | None:
    return number_after(read(f"/proc/{pid}/task/{tid}/status"), _SWITCHES)


def totals(pid: int) -> ProcessCounters:
    """The I/O figures include those of the children that it has waited for."""
    status = read(f"/proc/{pid}/status")
    peak_kib = number_after(status, b"VmHWM:")
    io = read(f"/proc/{pid}/io")
    peak = None if peak_kib is None else peak_kib << 10
    return ProcessCounters(
        peak,
        number_after(io, b"rchar:"),
        number_after(io, b"wchar:"),
        number_after(status, _SWITCHES),
    )


def resident(pid: int) -> tuple[int, int] | None:
    """Resident bytes: anonymous ones, and those of mapped files and shared memory."""
    fields = (read(f"/proc/{pid}/statm") or b"").split()
    if not fields:
        return None
    mapped = int(fields[2]) * PAGE_BYTES
    return int(fields[1]) * PAGE_BYTES - mapped, mapped


def memory_status(pid: int) -> MemoryStatus | None:
    """None once it has let go of its memory, and before Linux 4.5."""
    status = read(f"/proc/{pid}/status") or b""
    if b"RssAnon:" not in status:
        return None
    labels = (b"RssAnon:", b"RssFile:", b"RssShmem:", b"VmHWM:", b"VmPeak:", b"VmData:")
    return MemoryStatus(*((number_after(status, label) or 0) << 10 for label in labels))


def anonymous_share(pid: int) -> int:
    """Its part of the pages that no file backs. Before Linux 5.3, all that it maps of them."""
    rollup = read(f"/proc/{pid}/smaps_rollup")
    return (number_after(rollup, b"Pss_Anon:") or number_after(rollup, b"Anonymous:") or 0) << 10


def user_id(pid: int) -> int | None:
    return number_after(read(f"/proc/{pid}/status"), b"Uid:")


_LOAD = KeptFile("/proc/loadavg")


def newest_pid() -> int | None:
    """Changes whenever anything on the node forks, or starts a thread."""
    content = _LOAD.read()
    return int(content.rpartition(b" ")[2]) if content else None


def busy_seconds_by_cpu() -> dict[int, float]:
    """Everybody's CPU time on each CPU, this job's or not."""
    busy = {}
    for line in (read("/proc/stat") or b"").split(b"\n")[1:]:
        if not line.startswith(b"cpu"):
            break
        name, user, nice, system, _ = line.split(b" ", 4)
        busy[int(name[3:])] = (int(user) + int(nice) + int(system)) / _TICKS
    return busy


def node_oom_kills() -> int | None:
    return number_after(read("/proc/vmstat"), b"oom_kill ")
