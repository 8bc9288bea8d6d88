"""Reading from a run folder, which may be someone else's, damaged, or still being written."""

from __future__ import annotations

import json
import os
import stat
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from hpcprof.errors import HpcprofError
from hpcprof.units import MIB, format_bytes

LARGEST_FILE_BYTES = 256 * MIB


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


def read_json(folder: Path, *parts: str, limit: int = LARGEST_FILE_BYTES) -> dict[str, Any] | None:
    content = read_bytes(folder, *parts, limit=limit)
    if content is None:
        return None
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        problem = "damaged" if content.strip() else "empty"
        raise HpcprofError(f"{folder.joinpath(*parts)} is {problem}; was it copied whole?")
    return value


class Fields:
    """A JSON object whose missing or ill-typed values read as unknown."""

    def __init__(self, value: object) -> None:
        self.raw: Mapping[str, object] = value if isinstance(value, dict) else {}

    def number(self, key: str) -> float | None:
        return as_number(self.raw.get(key))

    def integer(self, key: str) -> int | None:
        number = self.number(key)
        return None if number is None else int(number)

    def text(self, key: str) -> str | None:
        value = self.raw.get(key)
        return value if isinstance(value, str) else None

    def flag(self, key: str) -> bool | None:
        value = self.raw.get(key)
        return value if isinstance(value, bool) else None

    def items(self, key: str) -> list[object]:
        value = self.raw.get(key)
        return value if isinstance(value, list) else []

    def texts(self, key: str) -> tuple[str, ...]:
        return tuple(item for item in self.items(key) if isinstance(item, str))

    def child(self, key: str) -> Fields:
        return Fields(self.raw.get(key))

    def children(self, key: str) -> Iterator[Fields]:
        return (Fields(item) for item in self.items(key) if isinstance(item, dict))


def as_number(value: object) -> float | None:
    """Every figure in a run folder is finite and not negative."""
    if type(value) is float or type(value) is int:
        return value if 0 <= value < 2**63 else None  # NaN fails the comparison too
    return None
