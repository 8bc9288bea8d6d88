"""Reading files as people save them."""

from __future__ import annotations

import codecs
import re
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


def wide_encoding(head: bytes) -> str | None:
    """The encoding of a file that Windows saved as "Unicode"; None for any other file."""
    if head.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if re.match(rb"([^\0]\0){4}", head):
        return "utf-16-le"
    return "utf-16-be" if re.match(rb"(\0[^\0]){4}", head) else None


def wide_text(content: bytes) -> str | None:
    encoding = wide_encoding(content)
    return encoding and content.decode(encoding, "replace")
