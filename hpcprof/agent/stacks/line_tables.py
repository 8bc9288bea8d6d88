"""Decodes CPython's three formats for the line of each instruction."""

from __future__ import annotations

import re
from collections.abc import Iterator

# From 3.11 an entry is one byte with its top bit set, and those without that follow it.
_ENTRY = re.compile(rb"[\x80-\xff][\x00-\x7f]*")
_ONE_LINE_FORMS = {10: 0, 11: 1, 12: 2}
_VARINT_FORMS = (13, 14)
_NO_LINE = -128


def decode(minor: int, table: bytes, first_line: int) -> tuple[list[int], list[int]]:
    """The byte offsets at which the line changes, and the line from each on.

    An instruction with no line, such as a loop's closing jump, keeps that of the one before.
    """
    steps = _locations(table) if minor >= 11 else _pairs(table, minor)
    starts, lines, line = [0], [first_line], first_line
    for offset, change in steps:
        line += change
        if line != lines[-1] and line > 0:
            starts.append(offset)
            lines.append(line)
    return starts, lines


def _pairs(table: bytes, minor: int) -> Iterator[tuple[int, int]]:
    """In 3.10 a pair's line begins before its bytes. Until then it began after them."""
    offset = 0
    for length, change in zip(table[::2], memoryview(table).cast("b")[1::2], strict=False):
        if minor < 10:
            yield offset + length, change
        elif change != _NO_LINE:
            yield offset, change
        offset += length


def _locations(table: bytes) -> Iterator[tuple[int, int]]:
    offset = 0
    for entry in _ENTRY.findall(table):
        form = entry[0] >> 3 & 15
        if change := _signed(entry[1:7]) if form in _VARINT_FORMS else _ONE_LINE_FORMS.get(form):
            yield offset, change
        offset += 2 * ((entry[0] & 7) + 1)


def _signed(varint: bytes) -> int:
    value = 0
    for place, byte in enumerate(varint):
        value |= (byte & 63) << 6 * place
        if not byte & 64:
            break
    return -(value >> 1) if value & 1 else value >> 1
