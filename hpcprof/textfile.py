"""Helpers for reading the small files and words that people type."""

from __future__ import annotations

import codecs
from collections.abc import Mapping
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.units import format_bytes


def read_limited(path: Path, limit: int) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise HpcprofError(f"cannot read {path}: {error.strerror}. Check the path.") from None
    if len(content) > limit:
        raise HpcprofError(f"{path} is over the limit of {format_bytes(limit)}. Check the path.")
    return content


def utf16_text(content: bytes) -> str | None:
    """The text of a file that Windows saved as "Unicode"; None for any other file."""
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return content.decode("utf-16", "replace")
    zeros = [byte == 0 for byte in content[:4]]
    if zeros in ([False, True, False, True], [True, False, True, False]):
        return content.decode("utf-16-be" if zeros[0] else "utf-16-le", "replace")
    return None


def did_you_mean(word: str, spellings: Mapping[str, str]) -> str:
    """A question that offers the nearest spelling's value, or "" when none is near."""
    import difflib

    nearest = difflib.get_close_matches(word, spellings, n=1)
    return f"Did you mean '{spellings[nearest[0]]}'?" if nearest else ""
