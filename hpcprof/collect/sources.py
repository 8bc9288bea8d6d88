"""Reads the bundle of source files."""

from __future__ import annotations

import io
import json
import zipfile
import zlib
from collections.abc import Iterable, Mapping
from importlib.util import decode_source
from pathlib import Path

from hpcprof.collect.files import read_bytes
from hpcprof.collect.rows import reader_of
from hpcprof.errors import HpcprofError
from hpcprof.record import layout
from hpcprof.record.profile_files import is_python_source
from hpcprof.units import MIB

_LARGEST_UNPACKED_BYTES = 64 * MIB


def read_sources(folder: Path, notes: list[str], nodes: Iterable[str] = ()) -> dict[str, str]:
    """The text of each file, by its path in the job, decoded as its interpreter would."""
    sources, contents = {}, _read_archive(folder, layout.SOURCES)
    for node in nodes:
        if sum(map(len, contents.values())) < _LARGEST_UNPACKED_BYTES:
            contents = _read_archive(folder, *layout.node_file(node, layout.SOURCES)) | contents
    for path, content in contents.items():
        if not is_python_source(path, content):
            # A shell ends a line only at a line feed, and does not mind a stray byte.
            text = content.decode("utf-8-sig", errors="replace")
            sources[path] = text.replace("\r\n", "\n").replace("\r", " ")
            continue
        try:
            sources[path] = decode_source(content)
        except (SyntaxError, LookupError, ValueError):
            notes.append(
                f"The source of {path} cannot be shown: it is not UTF-8, and has no coding line "
                "that fits it."
            )
    return sources


def _read_archive(folder: Path, *parts: str) -> dict[str, bytes]:
    content = read_bytes(folder, *parts, limit=_LARGEST_UNPACKED_BYTES)
    file = folder.joinpath(*parts)
    if content is None:
        return {}
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST_UNPACKED_BYTES:
                raise HpcprofError(f"{file} unpacks to more than 64 MiB.")
            index = json.loads(_unpack(archive, layout.SOURCE_INDEX))
            # By member, so that an index that names one many times cannot fill the memory.
            paths = {
                name: path for path, name in (reader_of(Mapping[str, str])(index) or {}).items()
            }
            return {path: _unpack(archive, name) for name, path in paths.items()}
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ValueError, RuntimeError, OSError):
        raise HpcprofError(f"{file} is damaged; was it copied whole?") from None


def _unpack(archive: zipfile.ZipFile, name: str) -> bytes:
    with archive.open(name) as member:
        return member.read(archive.getinfo(name).file_size)
