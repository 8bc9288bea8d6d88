"""Replacing a file whole, or not at all."""

from __future__ import annotations

import os

_PARTIAL = ".tmp"


def reserve(path: str) -> None:
    """Set room aside for a short file, so that a disk that has filled up still takes it."""
    with open(path + _PARTIAL, "wb") as file:
        file.write(b" " * 1000)


def replace_file(path: str, content: bytes, mode: int = 0o666) -> None:
    """Write so that a reader, or a kill, meets the old file or the new one, never half."""
    partial = path + _PARTIAL
    try:
        # Cut to length only afterwards, which keeps any room that was reserved.
        with open(os.open(partial, os.O_WRONLY | os.O_CREAT, mode), "wb") as file:
            file.write(content)
            file.truncate()
        os.replace(partial, path)
    except OSError:
        if os.path.lexists(partial):
            os.unlink(partial)
        raise
