"""Reads the bundle of source files."""

from __future__ import annotations

import io
import json
import tokenize
import zipfile
import zlib
from pathlib import Path

from hpcprof.collect.files import Fields, read_bytes
from hpcprof.errors import HpcprofError
from hpcprof.record import layout
from hpcprof.units import MIB

_LARGEST_UNPACKED_BYTES = 64 * MIB


def read_sources(folder: Path) -> dict[str, str]:
    content = read_bytes(folder, layout.SOURCES, limit=_LARGEST_UNPACKED_BYTES)
    if content is None:
        return {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED_BYTES:
                raise HpcprofError(f"{folder / layout.SOURCES} unpacks to more than 64 MiB.")
            index = Fields(json.loads(_unpack(archive, layout.SOURCE_INDEX))).raw
            members = {path: name for path, name in index.items() if isinstance(name, str)}
            texts = {name: decode_source(_unpack(archive, name)) for name in set(members.values())}
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError):
        raise HpcprofError(f"{folder / layout.SOURCES} is damaged; was it copied whole?") from None
    return {path: texts[name] for path, name in members.items()}


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)


def decode_source(content: bytes) -> str:
    """Text as Python would read it: by its coding line, with any line ending as a newline."""
    try:
        text = content.decode(tokenize.detect_encoding(io.BytesIO(content).readline)[0], "replace")
    except (SyntaxError, LookupError, ValueError):
        text = content.decode("utf-8-sig", "replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")
