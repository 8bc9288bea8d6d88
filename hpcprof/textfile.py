"""Reads the small files that people write by hand."""

from __future__ import annotations

import logging
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.units import MIB, format_bytes


def read_limited(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise HpcprofError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > limit:
        raise HpcprofError(f"{path} is over the limit of {format_bytes(limit)}. Check the path.")
    return content


def read_text(path: Path) -> str:
    """In the encoding of its byte order mark, or else UTF-8, or else Windows-1252."""
    from bs4.dammit import UnicodeDammit  # slow to import, and most commands read no such file

    logging.getLogger("bs4.dammit").disabled = True  # it warns of every empty file
    decoded = UnicodeDammit(read_limited(path, MIB), user_encodings=["utf-8", "windows-1252"])
    text = (decoded.unicode_markup or "").rstrip("\x1a\0")
    if "\0" in text:
        raise HpcprofError(f"{path} holds NUL bytes, so it is not plain text. Save it as UTF-8.")
    return text
