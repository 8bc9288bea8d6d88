"""Decodes the pickle of an .lprof and the marshal data of a .prof, which may be anyone's.

Neither of Python's own loaders is safe for that. Even with its classes restricted, each can be
made to crash or to fill the memory. These accept only the plain data that profilers write.
"""

from __future__ import annotations

import pickletools
import struct
from typing import Any

_LINE_STATS = {
    "line_profiler._line_profiler LineStats",  # up to 5.0.0
    "line_profiler.line_profiler LineStats",
    "_line_profiler LineStats",
}
_SCALARS = {
    *("BININT", "BININT1", "BININT2", "LONG1", "BINFLOAT"),
    *("SHORT_BINUNICODE", "BINUNICODE", "SHORT_BINSTRING", "BINSTRING"),
}
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False, "EMPTY_TUPLE": ()}
_TUPLES = {"TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_MAX_MARSHAL_DEPTH = 6


class Truncated(Exception):
    """The data ends too soon."""


class Unexpected(Exception):
    """The data holds something that a profile does not. The message says what."""


def load_line_stats(content: bytes) -> dict[Any, Any]:
    """The attributes of a pickled LineStats. No class is looked up and nothing is called."""
    machine = _PickleMachine()
    position = 0
    try:
        for opcode, argument, at in pickletools.genops(content):
            position = at or 0
            machine.run(opcode.name, argument)
        (stats,) = machine.stack
    except ValueError as error:
        if any(sign in str(error) for sign in ("exhausted", "not enough", "remain", "no newline")):
            raise Truncated from None
        raise Unexpected(f"damaged data near byte {position}") from None
    except (IndexError, KeyError, TypeError, AttributeError):
        raise Unexpected(f"damaged data near byte {position}") from None
    if not isinstance(stats, _Instance):
        raise Unexpected("no line_profiler statistics")
    return stats.state


class _Instance:
    def __init__(self) -> None:
        self.state: dict[Any, Any] = {}


class _PickleMachine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[int, Any] = {}

    def run(self, name: str, argument: Any) -> None:
        stack = self.stack
        if name in _SCALARS:
            stack.append(argument)
        elif name in ("MEMOIZE", "BINPUT", "LONG_BINPUT"):
            self._memo[len(self._memo) if argument is None else argument] = stack[-1]
        elif name in ("BINGET", "LONG_BINGET"):
            stack.append(self._memo[argument])
        elif name in _CONSTANTS:
            stack.append(_CONSTANTS[name])
        elif name in ("EMPTY_LIST", "EMPTY_DICT"):
            stack.append([] if name == "EMPTY_LIST" else {})
        elif name == "MARK":
            self._marks.append(len(stack))
        elif name in _TUPLES or name == "TUPLE":
            stack.append(_flat(tuple(self._take(_TUPLES.get(name)))))
        elif name in ("APPEND", "APPENDS"):
            items = self._take(1 if name == "APPEND" else None)
            stack[-1].extend(items)
        elif name in ("SETITEM", "SETITEMS"):
            items = self._take(2 if name == "SETITEM" else None)
            stack[-1].update(zip(items[::2], items[1::2], strict=True))
        elif name not in ("PROTO", "FRAME", "STOP"):
            self._build(name, argument)

    def _build(self, name: str, argument: Any) -> None:
        if name in ("GLOBAL", "STACK_GLOBAL"):
            label = argument or " ".join(self._take(2))
            if label not in _LINE_STATS:
                raise Unexpected(f"a reference to {label.replace(' ', '.')[:80]}")
            self.stack.append(_Instance)
        elif name == "NEWOBJ" and self._take(2) == [_Instance, ()]:
            self.stack.append(_Instance())
        elif name == "BUILD" and isinstance(self.stack[-1], dict):
            state = self.stack.pop()
            if not isinstance(self.stack[-1], _Instance):
                raise TypeError
            self.stack[-1].state = state
        else:
            raise Unexpected(f"the pickle instruction {name}")

    def _take(self, count: int | None) -> list[Any]:
        """The top ``count`` items, or all since the last mark."""
        start = self._marks.pop() if count is None else len(self.stack) - count
        if start < 0:
            raise IndexError
        items = self.stack[start:]
        del self.stack[start:]
        return items


def _flat(items: tuple[Any, ...]) -> tuple[Any, ...]:
    """Hashing a deeply nested tuple overflows the C stack."""
    if len(items) > 16 or any(isinstance(item, tuple) for item in items):
        raise Unexpected("nested data")
    return items


def load_marshal(content: bytes) -> object:
    return _MarshalReader(content).read(0)


class _MarshalReader:
    _END = object()

    def __init__(self, content: bytes) -> None:
        self._content = content
        self._at = 0
        self._references: list[object] = []

    def _bytes(self, count: int) -> bytes:
        if not 0 <= count <= len(self._content) - self._at:
            raise Truncated
        self._at += count
        return self._content[self._at - count : self._at]

    def _integer(self, size: int = 4) -> int:
        return int.from_bytes(self._bytes(size), "little", signed=size == 4)

    def read(self, depth: int) -> object:
        code = self._integer(1)
        if depth > _MAX_MARSHAL_DEPTH:
            raise Unexpected("nested data")
        slot = len(self._references)
        if code & 0x80:
            self._references.append(None)
        value = self._value(chr(code & 0x7F), depth + 1)
        if code & 0x80:
            self._references[slot] = value
        return value

    def _value(self, kind: str, depth: int) -> object:
        if kind == "i":
            return self._integer()
        if kind == "g":
            return struct.unpack("<d", self._bytes(8))[0]
        if kind in "zZaAuts":
            text = self._bytes(self._integer(1 if kind in "zZ" else 4))
            return text.decode(errors="replace")
        if kind == "r" and 0 <= (index := self._integer()) < len(self._references):
            return self._references[index]
        if kind == "l" and 0 <= (digits := self._integer()) <= 5:  # of 15 bits each
            return sum(self._integer(2) << 15 * place for place in range(digits))
        if kind in "()":
            return tuple(self.read(depth) for _ in range(self._integer(1 if kind == ")" else 4)))
        if kind == "{":
            table = {}
            while (key := self.read(depth)) is not self._END:
                if not isinstance(key, tuple) or any(isinstance(part, dict) for part in key):
                    raise Unexpected("a table whose keys are not functions")
                table[_flat(key)] = self.read(depth)
            return table
        if kind == "0":
            return self._END
        raise Unexpected(f"damaged data near byte {self._at}")
