"""Reads the small files that people write by hand."""

from __future__ import annotations

from pathlib import Path

import webencodings

from hpcprof.errors import HpcprofError
from hpcprof.units import MIB, format_bytes

NOT_UTF8 = "a character here is not UTF-8. Retype it, or save the file as UTF-8."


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
    """The file as UTF-8, or as UTF-16 if its byte order mark says so.

    No other encoding is guessed, since a wrong guess would silently change a path or a name.
    A byte that does not fit becomes U+FFFD.
    """
    text = webencodings.decode(read_limited(path, MIB), "utf-8")[0].rstrip("\x1a\0")
    if "\0" in text:
        raise HpcprofError(f"{path} holds NUL bytes, so it is not plain text. Save it as UTF-8.")
    return text
