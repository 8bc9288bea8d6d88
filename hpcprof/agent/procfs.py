"""Linux's /proc, read directly: psutil costs far more for the same figures.

A process can end or be hidden at any moment, so each reader returns None rather than raising.
"""

from __future__ import annotations

import os
import time

from hpcprof.agent.readings import Stat, ThreadStat, Totals

AVAILABLE = os.path.exists("/proc/self/stat")
PAGE_BYTES = os.sysconf("SC_PAGE_SIZE")
_TICKS = os.sysconf("SC_CLK_TCK")
_FORKED_WITHOUT_EXEC = 0x40
# Start times count from boot, suspensions included. Taken once, so that they stay comparable.
_BOOT = time.monotonic() - time.clock_gettime(time.CLOCK_BOOTTIME) if AVAILABLE else 0.0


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
    content = read(f"/proc/{pid}/stat")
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
        cpu_clock(pid) or int(fields[11]) / _TICKS + system,
        system,
        int(fields[13]) / _TICKS + reaped_system,
        reaped_system,
        int(fields[17]),
        int(fields[21]) * PAGE_BYTES,
        int(fields[7]) + int(fields[9]),
        int(fields[36]),
        bool(int(fields[6]) & _FORKED_WITHOUT_EXEC),
    )


def thread_ids(pid: int) -> list[int]:
    try:
        return [int(name) for name in os.listdir(f"/proc/{pid}/task")]
    except OSError:
        return []


def thread(pid: int, tid: int) -> ThreadStat | None:
    content = read(f"/proc/{pid}/task/{tid}/stat")
    if not content:
        return None
    try:
        affinity = frozenset(os.sched_getaffinity(tid))
    except OSError:
        return None
    head, _, tail = content.rpartition(b") ")
    name, fields = head.partition(b"(")[2], tail.split(b" ", 37)
    schedule = (read(f"/proc/{pid}/task/{tid}/schedstat") or b"").split()
    # A kernel without scheduler statistics has no such file, or only zeros in it.
    wait = int(schedule[1]) / 1e9 if schedule and int(schedule[2]) else None
    cpu = (int(fields[11]) + int(fields[12])) / _TICKS
    return ThreadStat(name, fields[0].decode(), int(fields[36]), cpu, wait, affinity)


def voluntary_switches(pid: int, tid: int) -> int | None:
    return number_after(read(f"/proc/{pid}/task/{tid}/status"), b"voluntary_ctxt_switches:")


def totals(pid: int) -> Totals:
    """The I/O figures include those of the children that it has waited for."""
    peak_kib = number_after(read(f"/proc/{pid}/status"), b"VmHWM:")
    io = read(f"/proc/{pid}/io")
    peak = None if peak_kib is None else peak_kib << 10
    return Totals(peak, number_after(io, b"rchar:"), number_after(io, b"wchar:"))


def resident(pid: int) -> tuple[int, int] | None:
    """Resident bytes: anonymous ones, and those of mapped files and shared memory."""
    fields = (read(f"/proc/{pid}/statm") or b"").split()
    if not fields:
        return None
    mapped = int(fields[2]) * PAGE_BYTES
    return int(fields[1]) * PAGE_BYTES - mapped, mapped


def has_mpi(pid: int) -> bool | None:
    maps = read(f"/proc/{pid}/maps")
    return b"/libmpi" in maps if maps else None


def newest_pid() -> bytes | None:
    """Changes whenever anything on the node forks."""
    content = read("/proc/loadavg")
    return content.split()[-1] if content else None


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
