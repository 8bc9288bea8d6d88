"""The names and line tables of a process's code objects. Nothing else is followed from a frame."""

from __future__ import annotations

from bisect import bisect_right
from functools import lru_cache
from struct import Struct
from typing import NamedTuple

from hpcprof.agent.stacks import line_tables
from hpcprof.agent.stacks.layouts import Layout
from hpcprof.agent.stacks.memory import WORD, Memory, StructFields, Torn
from hpcprof.probe.positions import NAMELESS

_LONGEST_NAME = 4096
_LARGEST_LINE_TABLE = 4 << 20
_MOST_CACHED = 4096
_MOST_GLOBALS = 4096
_ENCODINGS = {1: "latin-1", 2: "utf-16", 4: "utf-32"}
_COMPACT, _ASCII = 8, 16  # the bits above a string's kind
_OLD_KEYS, _KEYS = Struct("8xq16xq"), Struct("9xBB13xq")


class Code:
    """One is shared by all the processes that run the same code, so identity compares them."""

    __slots__ = ("_decoded", "_minor", "_table", "file", "first_line", "name")

    def __init__(self, file: str, name: str, first_line: int, table: bytes, minor: int) -> None:
        self.file, self.name, self.first_line = file, name, first_line
        self._table, self._minor = table, minor
        self._decoded: tuple[list[int], list[int]] | None = None

    def line_at(self, offset: int) -> int:
        starts, lines = self._decode()
        return lines[bisect_right(starts, max(offset, 0)) - 1]

    def lines(self) -> set[int]:
        """Those that have instructions."""
        return set(self._decode()[1])

    def _decode(self) -> tuple[list[int], list[int]]:
        self._decoded = self._decoded or line_tables.decode(
            self._minor, self._table, self.first_line
        )
        return self._decoded


shared_code = lru_cache(_MOST_CACHED)(Code)

Position = tuple[Code, int]  # and the byte offset of the instruction that is running


class Types(NamedTuple):
    """The addresses of the type objects, which every object must point to before it is read."""

    code: int
    text: int
    bytes: int
    dict: int


class CodeReader:
    def __init__(self, memory: Memory, layout: Layout, types: Types) -> None:
        self._memory, self._layout, self._types = memory, layout, types
        self._sized = StructFields((layout.object_type, "Q"), (layout.header, "q"))
        self._text = StructFields(
            (layout.object_type, "Q"), (layout.header, "q"), (layout.header + 16, "I")
        )
        self._code = StructFields(
            *((offset, "Q") for offset in (layout.object_type, layout.code_file)),
            *((offset, "Q") for offset in (layout.code_name, layout.code_lines)),
            (layout.header, "q"),
            # From 3.11 the first line lies between the sizes of a frame's stack and variables.
            *((layout.code_first_line + step, "i") for step in (0, -4, 4)),
        )
        self._known: dict[tuple[int, ...], Code] = {}

    def forget(self) -> None:
        """A freed code object's addresses can all be reused, so a cached entry is checked again."""
        self._known.clear()

    def read(self, address: int, namespace: int) -> tuple[Code, int, int]:
        """The code, and from 3.11 the bytes of its instructions and of its frame's values."""
        header = self._code.read(self._memory, address)
        code = self._known.get(header) or self._read(header, namespace)
        return code, 2 * header[4], 8 * (header[6] + header[7])

    def _read(self, header: tuple[int, ...], namespace: int) -> Code:
        kind, file_at, name_at, table_at, _, first_line, _, _ = header
        if kind != self._types.code:
            raise Torn
        file, name = self._string(file_at), self._string(name_at)
        if file == NAMELESS:
            file = self._module_file(namespace) or file
        code = shared_code(file, name, first_line, self._bytes(table_at), self._layout.minor)
        # A module's code is freed once it has run, and the next one's takes its addresses.
        if name != "<module>" and len(self._known) < _MOST_CACHED:
            self._known[header] = code
        return code

    def _bytes(self, address: int) -> bytes:
        kind, size = self._sized.read(self._memory, address)
        if kind != self._types.bytes or not 0 <= size <= _LARGEST_LINE_TABLE:
            raise Torn
        return self._memory.read(address + self._layout.header + 16, size)

    def _string(self, address: int) -> str:
        layout = self._layout
        kind, length, state = self._text.read(self._memory, address)
        state >>= layout.text_kind_bit
        width = state & 7
        if kind != self._types.text or not state & _COMPACT or width not in _ENCODINGS:
            raise Torn
        start = layout.text_bytes + (0 if state & _ASCII else 16 if layout.minor >= 12 else 24)
        content = self._memory.read(address + start, min(max(length, 0), _LONGEST_NAME) * width)
        try:
            return content.decode(_ENCODINGS[width], "surrogatepass")
        except UnicodeError:
            raise Torn from None

    def _module_file(self, namespace: int) -> str | None:
        """The ``__file__`` among a frame's globals. No other value is followed."""
        memory, layout = self._memory, self._layout
        if memory.word(namespace + layout.object_type) != self._types.dict:
            return None
        keys = memory.word(namespace + layout.header + 16)
        if layout.minor >= 11:
            index_log, kind, count = _KEYS.unpack(memory.read(keys, _KEYS.size))
            entries, words = keys + _KEYS.size + (1 << index_log), 2 if kind else 3
        else:
            slots, count = _OLD_KEYS.unpack(memory.read(keys, _OLD_KEYS.size))
            entries, words = keys + _OLD_KEYS.size + slots * (1 if slots < 256 else 2), 3
        table = memory.read(entries, 8 * words * min(max(count, 0), _MOST_GLOBALS))
        items = [word for (word,) in WORD.iter_unpack(table)]
        for key, value in zip(items[words - 2 :: words], items[words - 1 :: words], strict=True):
            if self._is_string(key) and self._string(key) == "__file__":
                return self._string(value) if self._is_string(value) else None
        return None

    def _is_string(self, address: int) -> bool:
        kind = address and self._memory.word(address + self._layout.object_type)
        return kind == self._types.text
