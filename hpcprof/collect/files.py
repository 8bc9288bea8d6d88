"""Reading from a run folder, which may be someone else's, damaged, or still being written."""

from __future__ import annotations

import json
import os
import stat
from pathlib import Path
from typing import TypeVar

from hpcprof.collect.rows import reader_of
from hpcprof.errors import HpcprofError
from hpcprof.record.row import Row
from hpcprof.units import MIB, format_bytes

LARGEST_FILE_BYTES = 256 * MIB
AnyRow = TypeVar("AnyRow", bound=Row)


def read_bytes(folder: Path, *parts: str, limit: int = LARGEST_FILE_BYTES) -> bytes | None:
    """A plain file below ``folder``, or None when there is none."""
    path = folder
    try:
        for part in parts:
            if part in ("", ".", "..") or "/" in part or "\0" in part:
                raise HpcprofError(f"{folder} names a file outside itself ({part!r}).")
            path = path / part
            if path.is_symlink():
                raise HpcprofError(f"{path} is a link, and a run folder holds only its own files.")
        # Non-blocking, or a named pipe in its place would hang the report.
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOFOLLOW)
        try:
            status = os.fstat(descriptor)
            if not stat.S_ISREG(status.st_mode):
                raise HpcprofError(f"{path} is not a plain file.")
            if status.st_size > limit:
                size = f"{format_bytes(status.st_size)}, over the limit of {format_bytes(limit)}"
                raise HpcprofError(f"{path} is {size}, so hpcprof did not write it.")
            with open(descriptor, "rb", closefd=False) as file:
                return file.read(status.st_size)
        finally:
            os.close(descriptor)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise HpcprofError(f"cannot read {path}: {error.strerror}.") from None


def read_json(
    kind: type[AnyRow], folder: Path, *parts: str, limit: int = LARGEST_FILE_BYTES
) -> AnyRow:
    """An empty row, which is false, when there is no such file."""
    content = read_bytes(folder, *parts, limit=limit)
    if content is None:
        return kind()
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        problem = "damaged" if content.strip() else "empty"
        raise HpcprofError(f"{folder.joinpath(*parts)} is {problem}; was it copied whole?")
    row: AnyRow = reader_of(kind)(value)
    return row
