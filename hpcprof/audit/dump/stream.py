"""A dump's bytes, unpacked and in UTF-8, as pieces of whole lines that end in a line feed."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import itertools
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from typing import Any

import webencodings

from hpcprof.errors import HpcprofError

PIECE_BYTES = 2 << 20
MAX_BYTES = 64 << 30  # once unpacked
MAX_LINE_BYTES = 16 << 20

_UNPACKERS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"BZh": bz2.open,
    b"\xfd7zXZ": lzma.open,
}
_REFUSED = {
    b"PK\x03\x04": "a workbook or a zip file. Save the sheet as CSV, or unzip it",
    b"\xd0\xcf\x11\xe0": "a workbook. Save the sheet as CSV",
    b"\x28\xb5\x2f\xfd": "packed with zstd. Use `zstdcat FILE | hpcprof audit -`",
    b"PAR1": "a Parquet file. Give the dump that it was made from",
}
_NOT_TEXT = "is not text: it holds NUL bytes. Give a file that sacct printed, or save it as UTF-8."
_TERMINAL_CODES = re.compile(rb"\x1b\[[0-9;?]*[A-Za-z]|\x1b\][^\x07\n]*\x07")


class UnreadableDump(HpcprofError):
    """The rest of a source cannot be read. The message is printed after the source's name."""


def damaged(cause: object) -> UnreadableDump:
    return UnreadableDump(f"is damaged or cut short ({cause}). Copy or dump it again.")


def too_large() -> UnreadableDump:
    return UnreadableDump(f"is over the limit of {MAX_BYTES >> 30} GiB. Dump a shorter period.")


def text_pieces(file: io.BufferedReader) -> Iterator[bytes]:
    """The dump as UTF-8, in pieces that may end in the middle of a line.

    A byte that is not UTF-8 is passed on as it is, since sacct's fixed widths count bytes.
    """
    pieces = _unpacked(file)
    head = next(pieces, b"")
    for magic, what in _REFUSED.items():
        if head.startswith(magic):
            raise UnreadableDump(f"is {what}.")
    decode = webencodings.IncrementalDecoder("utf-8", "surrogateescape").decode
    try:
        first = decode(head)
        if first.count("\0", 0, 4096) > 8:
            raise UnreadableDump(_NOT_TEXT)
        for text in itertools.chain([first], map(decode, pieces)):
            yield text.encode(errors="surrogateescape")
        yield decode(b"", final=True).encode(errors="surrogateescape")
    except UnicodeDecodeError:
        raise damaged("broken UTF-16") from None


def whole_lines(pieces: Iterator[bytes]) -> Iterator[bytes]:
    rest = b""
    for piece in pieces:
        content = rest + piece
        # A final carriage return may be half of a Windows line end.
        end = max(content.rfind(b"\n"), content.rfind(b"\r", 0, len(content) - 1)) + 1
        rest = content[end:]
        if len(rest) > MAX_LINE_BYTES:
            raise UnreadableDump(f"has a line over the limit of {MAX_LINE_BYTES >> 20} MiB.")
        if end:
            yield _cleaned(content[:end])
    if rest:
        yield _cleaned(rest + b"\n")


def _cleaned(lines: bytes) -> bytes:
    if b"\r" in lines:
        lines = lines.replace(b"\r\r\n", b"\n").replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\xef" in lines:  # each of several joined files may have brought its byte-order mark
        lines = lines.replace(codecs.BOM_UTF8, b"")
    if b"\xc2" in lines:  # a web page pads its columns with no-break spaces
        lines = lines.replace(b"\xc2\xa0", b" ")
    return _TERMINAL_CODES.sub(b"", lines) if b"\x1b" in lines else lines


def _unpacked(file: io.BufferedReader) -> Iterator[bytes]:
    head = file.peek(8)
    stream: Any = file
    for magic, unpack in _UNPACKERS.items():
        if head.startswith(magic):
            stream = unpack(stream)
    size, parts, held = 0, [], 0
    try:
        # read1 returns the bytes before a fault in a packed file, which read would discard.
        while part := stream.read1(PIECE_BYTES - held):
            parts.append(part)
            size, held = size + len(part), held + len(part)
            if size > MAX_BYTES:
                raise too_large()
            if held >= PIECE_BYTES:
                yield b"".join(parts)
                parts, held = [], 0
    except (EOFError, OSError, zlib.error, lzma.LZMAError) as error:
        yield b"".join(parts)
        raise damaged(error) from None
    yield b"".join(parts)
