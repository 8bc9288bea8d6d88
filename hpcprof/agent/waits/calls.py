"""The system call that a thread sleeps in. Reading it needs the permission to trace."""

from __future__ import annotations

import os
import struct
from typing import NamedTuple

from hpcprof.agent import procfs

# Calls that are alike for our purpose share a name. Arm and RISC-V use the kernel's generic table.
_GENERIC = {
    "read": (63, 65, 207, 212, 243, 202, 242),
    "write": (64, 66, 206, 211, 269, 203),
    "file": (67, 68, 69, 70, 79, 80, 291, 61, 34, 35, 38, 276, 46, 47, 81, 82, 83, 84, 227, 267),
    "open": (56, 57, 437),
    "poll": (73,),
    "select": (72,),
    "epoll": (22, 441),
    "lock": (98, 192, 193, 449),
    "flock": (32,),
    "child": (260, 95),
    "timer": (101, 115),
    "signal": (133, 137),
}
_X86_64 = {
    "read": (0, 19, 45, 47, 299, 43, 288),
    "write": (1, 20, 44, 46, 307, 42),
    "file": (17, 18, 295, 296, 4, 5, 6, 262, 332, 217, 82, 83, 84, 87, 263, 77, 285, 74, 75, 162),
    "open": (2, 3, 257, 437),
    "poll": (7, 271),
    "select": (23, 270),
    "epoll": (232, 281, 441),
    "lock": (202, 65, 220, 449),
    "flock": (73,),
    "child": (61, 247, 58),
    "timer": (35, 230),
    "signal": (34, 128, 130),
}
_TABLES = {"x86_64": _X86_64, "aarch64": _GENERIC, "riscv64": _GENERIC}
_NAMES = {n: name for name, numbers in _TABLES.get(os.uname().machine, {}).items() for n in numbers}
_MOST_POLLED = 1024
_POLLOUT = 4


class Call(NamedTuple):
    name: str
    arguments: list[int]


def current(folder: str) -> Call | None:
    """None if it is refused or not in the table, or if the thread is in no call."""
    words = (procfs.read(folder + "/syscall") or b"").split()
    if len(words) < 9 or (name := _NAMES.get(int(words[0]))) is None:
        return None
    # A 32-bit program's calls have other numbers. Its stack lies below 4 GiB.
    if int(words[7], 16) < 1 << 32:
        return None
    return Call(name, [int(word, 16) for word in words[1:4]])


def descriptors(folder: str, call: Call) -> list[tuple[int, bool]] | None:
    """Those that it waits on, each with whether it waits to write. None if they cannot be told."""
    first, second, third = call.arguments
    if call.name in ("read", "write"):
        return [(first, call.name == "write")]
    try:
        if call.name == "poll":
            entries = struct.iter_unpack("ihh", _memory(folder, first, 8 * second))
            return [(fd, bool(events & _POLLOUT)) for fd, events, _ in entries if fd >= 0]
        if call.name == "select":
            return [
                (fd, writes)
                for writes, address in ((False, second), (True, third))
                for fd in _set_bits(folder, address, first)
            ]
        if call.name == "epoll" and (listing := procfs.read(f"{folder}/fdinfo/{first}")):
            rows = [line.split() for line in listing.split(b"\n") if line.startswith(b"tfd:")]
            return [(int(row[1]), bool(int(row[3], 16) & _POLLOUT)) for row in rows]
    except (OSError, OverflowError):
        pass
    return None


def _set_bits(folder: str, address: int, count: int) -> list[int]:
    bits = int.from_bytes(_memory(folder, address, (count + 7) // 8), "little") if address else 0
    return [fd for fd in range(min(count, bits.bit_length())) if bits >> fd & 1]


def _memory(folder: str, address: int, size: int) -> bytes:
    if size > 8 * _MOST_POLLED:
        raise OverflowError
    if not size:
        return b""
    descriptor = os.open(folder + "/mem", os.O_RDONLY)
    try:
        content = os.pread(descriptor, size, address)
    finally:
        os.close(descriptor)
    if len(content) < size:
        raise OSError
    return content
