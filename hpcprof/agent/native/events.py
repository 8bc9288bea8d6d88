"""The kernel's perf events and the rings that they write to. See perf_event_open(2)."""

from __future__ import annotations

import errno
import fcntl
import mmap
import os
import resource
import struct
import sys
import time
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from hpcprof.agent import procfs

# For each machine, the system call and the first of the PERF_EVENT_IOC requests.
_NUMBERS = {"x86_64": (298, 0x2400), "aarch64": (241, 0x2400), "ppc64le": (319, 0x20002400)}
_REFRESH, _SET_OUTPUT = 2, 5
_SOFTWARE, _CPU_CLOCK, _PAGE_FAULTS, _DUMMY = 1, 0, 2, 9
_IP_THREAD_TIME_AND_ID = 0x1 | 0x2 | 0x4 | 0x40
_DISABLED, _INHERIT, _EXCLUDE_KERNEL = 1 << 0, 1 << 1, 1 << 5
# exclude_hv, watermark, sample_id_all and use_clockid.
_ALWAYS = 1 << 6 | 1 << 14 | 1 << 18 | 1 << 25
# mmap, comm, task, mmap2 and comm_exec.
_TASK_RECORDS = 1 << 8 | 1 << 9 | 1 << 13 | 1 << 23 | 1 << 24
_CLOSE_ON_EXEC = 8
_HEAD, _TAIL = 128, 129  # among the 8-byte words of a ring's first page
_LARGEST_RING_BYTES, _USUAL_TOTAL_BYTES = 64 << 10, 2 << 20
# A record that names a file may be this long, so a ring with less room may have dropped one.
_LONG_RECORD_BYTES = 512
ANY_CPU = -1
SMALLEST_RING_BYTES = 2 * mmap.PAGESIZE


class Refusal(NamedTuple):
    reason: str
    fix: str | None = None


def open_sampler(tid: int, cpu: int, period: float) -> int:
    """An event on one CPU also follows what the thread starts. The kernel allows no more."""
    inherit = 0 if cpu == ANY_CPU else _INHERIT
    return _open(
        _CPU_CLOCK, round(period * 1e9), _TASK_RECORDS | _EXCLUDE_KERNEL | inherit, tid, cpu
    )


def open_holder(cpu: int) -> int:
    """An event that records nothing. It keeps a CPU's ring while the job's threads come and go."""
    return _open(_DUMMY, 0, _EXCLUDE_KERNEL, 0, cpu)


def open_tripwire(tid: int, faults: int) -> int:
    """An event that wakes its reader after that many page faults, once its ring allows a record.

    Most sites do not allow counting those within the kernel, as when it reads a file into a buffer.
    """
    try:
        return _open(_PAGE_FAULTS, faults, _DISABLED, tid, ANY_CPU, wake_at_bytes=1)
    except PermissionError:
        flags = _DISABLED | _EXCLUDE_KERNEL
        return _open(_PAGE_FAULTS, faults, flags, tid, ANY_CPU, wake_at_bytes=1)


def _open(kind: int, period: int, flags: int, tid: int, cpu: int, wake_at_bytes: int = 0) -> int:
    # With a watermark of 0, the reader is woken when the ring is half full.
    fields = _SOFTWARE, 96, kind, period, _IP_THREAD_TIME_AND_ID, 0, flags | _ALWAYS
    attributes = struct.pack("=IIQQQQQI40xi", *fields, wake_at_bytes, time.CLOCK_MONOTONIC)
    return _system_call()(attributes, tid, cpu)


@cache
def _system_call() -> Callable[[bytes, int, int], int]:
    import ctypes

    call, long = ctypes.CDLL(None, use_errno=True).syscall, ctypes.c_long
    call.argtypes = [long, ctypes.c_char_p, long, long, long, long]
    number = _NUMBERS[os.uname().machine][0]

    def perf_event_open(attributes: bytes, tid: int, cpu: int) -> int:
        descriptor: int = call(number, attributes, tid, cpu, -1, _CLOSE_ON_EXEC)
        if descriptor < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return descriptor

    return perf_event_open


class Ring:
    def __init__(self, descriptor: int, pages: int) -> None:
        """It takes the descriptor over, even if it fails."""
        self.descriptor, self.locked_bytes = descriptor, (1 + pages) * mmap.PAGESIZE
        self.overflowed = False
        # The event that counts for each thread, since a thread may be followed by two.
        self.event_of: dict[int, int] = {}
        self._size, self._tail = pages * mmap.PAGESIZE, 0
        try:
            self._map = mmap.mmap(descriptor, self.locked_bytes)
        except OSError:
            os.close(descriptor)
            raise
        self._words = memoryview(self._map).cast("Q")

    def receive_from(self, event: int) -> None:
        fcntl.ioctl(event, _NUMBERS[os.uname().machine][1] + _SET_OUTPUT, self.descriptor)

    def allow_one_record(self) -> None:
        fcntl.ioctl(self.descriptor, _NUMBERS[os.uname().machine][1] + _REFRESH, 1)

    def take(self) -> bytes:
        """The records that are new since the last call."""
        head = self._words[_HEAD]
        if not (length := head - self._tail):
            return b""
        start = mmap.PAGESIZE + self._tail % self._size
        records = self._map[start : start + length]
        records += self._map[mmap.PAGESIZE : mmap.PAGESIZE + length - len(records)]
        self._tail = self._words[_TAIL] = head
        # The kernel tells of a loss only with its next record, which may never come.
        self.overflowed |= length > self._size - _LONG_RECORD_BYTES
        return records

    def close(self) -> None:
        self._words.release()
        self._map.close()
        os.close(self.descriptor)


def lockable_bytes() -> int:
    """How much the rings may lock in all.

    They come out of an allowance for each user, all of which `perf record` expects to have. It
    makes up what is missing from its `ulimit -l`, so the rings must fit well within that.
    """
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return sys.maxsize if limit == resource.RLIM_INFINITY else limit // 2


def ring_pages(cpus: int) -> int:
    """The size of each CPU's ring. The user's other jobs on the node need their part too."""
    room = min(lockable_bytes() // max(os.cpu_count() or 1, cpus), _USUAL_TOTAL_BYTES // cpus)
    pages = min(room - mmap.PAGESIZE, _LARGEST_RING_BYTES) // mmap.PAGESIZE
    return 1 << (max(pages, 1).bit_length() - 1)


def find_refusal(cpus: int) -> Refusal | None:
    """Why a job with that many CPUs cannot be sampled here, found by trying on this process."""
    if sys.platform != "linux" or os.uname().machine not in _NUMBERS or sys.maxsize < 2**32:
        return Refusal("native sampling needs Linux on x86-64, aarch64 or ppc64le")
    try:
        event = open_sampler(0, ANY_CPU, 1.0)
    except ImportError:
        return Refusal("this Python has no ctypes", "Install hpcprof with another Python.")
    except OSError as error:
        level = int(procfs.read("/proc/sys/kernel/perf_event_paranoid") or 0)
        if level > 2 and error.errno in (errno.EACCES, errno.EPERM):
            fix = "Ask the staff for kernel.perf_event_paranoid=2."
            return Refusal(f"kernel.perf_event_paranoid is {level}", fix)
        fix = "In a container, allow that system call. Otherwise ask the staff."
        return Refusal(f"the kernel refuses perf_event_open ({error.strerror})", fix)
    try:
        Ring(event, 1).close()
        if cpus * SMALLEST_RING_BYTES <= lockable_bytes():
            return None
    except OSError:
        pass
    fix = f"Raise `ulimit -l` to {2 * cpus * SMALLEST_RING_BYTES >> 10} or more before you submit."
    return Refusal("too little memory may be locked", fix)
