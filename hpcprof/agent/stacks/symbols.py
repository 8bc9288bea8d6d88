"""Looks up a loaded program's or library's exported symbols, as the dynamic linker does.

The tables are read from the process's memory, so a file that is in a container, or that has been
replaced since, needs no opening.
"""

from __future__ import annotations

import struct

from hpcprof.agent.stacks.memory import Memory, StructFields, Torn

_ELF_64 = b"\x7fELF\x02"
_HEADER = StructFields((32, "Q"), (56, "H"))  # where the segments' headers are, and how many
_SEGMENT = struct.Struct("=I12xQ16xQ8x")  # type, address and size
_SYMBOL = StructFields((0, "I"), (6, "H"), (8, "Q"))  # name, section and address
_SYMBOL_BYTES = 24
_LOAD, _DYNAMIC = 1, 2
_HASH, _NAMES, _SYMBOLS, _GNU_HASH = 4, 5, 6, 0x6FFFFEF5
_LONGEST_CHAIN = 256
_MOST_DYNAMIC_BYTES = 1 << 14


class Symbols:
    def __init__(self, memory: Memory, start: int) -> None:
        """``start`` is where the file's first byte is mapped. Raises Torn if it exports nothing."""
        self._memory = memory
        if memory.read(start, len(_ELF_64)) != _ELF_64:
            raise Torn
        offset, count = _HEADER.read(memory, start)
        segments = list(_SEGMENT.iter_unpack(memory.read(start + offset, count * _SEGMENT.size)))
        loaded = [address for kind, address, _ in segments if kind == _LOAD]
        dynamic = [(address, size) for kind, address, size in segments if kind == _DYNAMIC]
        if not (loaded and dynamic):
            raise Torn
        self._bias: int = start - (min(loaded) & ~0xFFF)
        address, size = dynamic[0]
        entries = memory.read(self._bias + address, min(size, _MOST_DYNAMIC_BYTES) // 16 * 16)
        # glibc turns these offsets into addresses as it loads the file; musl does not.
        self._tables: dict[int, int] = {
            tag: value if value >= start else value + self._bias
            for tag, value in struct.iter_unpack("QQ", entries)
        }
        if not {_NAMES, _SYMBOLS} <= self._tables.keys():
            raise Torn

    def address(self, name: str) -> int | None:
        wanted = name.encode()
        chain = self._gnu_chain if _GNU_HASH in self._tables else self._sysv_chain
        for index in chain(wanted):
            entry = self._tables[_SYMBOLS] + index * _SYMBOL_BYTES
            text, section, address = _SYMBOL.read(self._memory, entry)
            found = self._memory.read(self._tables[_NAMES] + text, len(wanted) + 1)
            if section and found == wanted + b"\0":
                return self._bias + address
        return None

    def _numbers(self, address: int, count: int) -> tuple[int, ...]:
        return struct.unpack(f"{count}I", self._memory.read(address, 4 * count))

    def _gnu_chain(self, name: bytes) -> list[int]:
        code = 5381
        for byte in name:
            code = (code * 33 + byte) & 0xFFFFFFFF
        count, first, filter_words = self._numbers(self._tables[_GNU_HASH], 3)
        buckets = self._tables[_GNU_HASH] + 16 + 8 * filter_words
        (start,) = self._numbers(buckets + 4 * (code % count), 1) if count else (0,)
        chain = []
        for index in range(start, start + _LONGEST_CHAIN) if start else ():
            (other,) = self._numbers(buckets + 4 * (count + index - first), 1)
            if other | 1 == code | 1:
                chain.append(index)
            if other & 1:
                break
        return chain

    def _sysv_chain(self, name: bytes) -> list[int]:
        table, code = self._tables.get(_HASH), 0
        if table is None or not (count := self._numbers(table, 1)[0]):
            return []
        for byte in name:
            code = (code << 4) + byte
            code = (code ^ (code & 0xF0000000) >> 24) & 0x0FFFFFFF
        chain: list[int] = []
        (index,) = self._numbers(table + 8 + 4 * (code % count), 1)
        while index and len(chain) < _LONGEST_CHAIN:
            chain.append(index)
            (index,) = self._numbers(table + 8 + 4 * (count + index), 1)
        return chain
