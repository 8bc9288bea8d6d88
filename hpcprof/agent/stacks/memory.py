"""Another process's memory, which may change or go between any two reads."""

from __future__ import annotations

import os
from operator import itemgetter
from struct import Struct

WORD = Struct("Q")


class Torn(Exception):
    """What was read makes no sense, most often because the program changed it meanwhile."""


class Gone(Exception):
    """The process has ended, or has started another program."""


class Memory:
    def __init__(self, descriptor: int) -> None:
        """Takes over a descriptor of /proc/PID/mem, which never follows a reused pid."""
        self._descriptor = descriptor

    def read(self, address: int, size: int) -> bytes:
        try:
            content = os.pread(self._descriptor, size, address)
        except (OSError, OverflowError):
            raise Torn from None
        if len(content) != size:
            raise Torn if content else Gone
        return content

    def word(self, address: int) -> int:
        value: int = WORD.unpack(self.read(address, 8))[0]
        return value

    def close(self) -> None:
        os.close(self._descriptor)


class StructFields:
    """Some fields of a C struct, unpacked by one call in the order in which they were named."""

    def __init__(self, *fields: tuple[int, str]) -> None:
        """Each field is an offset and a code of the struct module."""
        ordered, layout = sorted(set(fields)), "="
        for offset, code in ordered:
            gap = offset - Struct(layout).size
            if gap < 0:
                raise ValueError("fields overlap")
            layout += f"{gap}x{code}"
        packed = Struct(layout)
        self.size = packed.size
        self._unpack = packed.unpack_from
        self._as_named = itemgetter(*map(ordered.index, fields))

    def unpack(self, content: bytes, at: int = 0) -> tuple[int, ...]:
        values: tuple[int, ...] = self._as_named(self._unpack(content, at))
        return values

    def read(self, memory: Memory, address: int) -> tuple[int, ...]:
        values: tuple[int, ...] = self._as_named(self._unpack(memory.read(address, self.size)))
        return values
