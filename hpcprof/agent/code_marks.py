"""Searches a task's program, libraries and scripts for signs that it can share out its work."""

from __future__ import annotations

import os
import re
import stat
from bisect import insort
from collections.abc import Iterable
from typing import Literal

from hpcprof.record.node_files import LOCKS, NAMES_RANK, NOT_ALL_READ, STARTS_MPI, TASK_VARIABLE

Kind = Literal["program", "library", "script", "argument"]

# Each pattern starts with plain letters, which are found many times faster than a choice.
_RANK = [(NAMES_RANK, pattern.encode()) for pattern in TASK_VARIABLE]
_MPI = [(STARTS_MPI, rb"MPI_Init(_thread)?\0"), (STARTS_MPI, rb"mpi_init(_thread)?(_f08)?_\0")]
_PATTERNS: dict[Kind, list[tuple[str, bytes]]] = {
    "library": _RANK + _MPI,
    "program": [*_RANK, *_MPI, (LOCKS, rb"lock(?<=\0flock)\0"), (LOCKS, rb"lockf(64)?\0")],
    "argument": _RANK,
    "script": [
        *_RANK,
        (LOCKS, rb"\b(flock|lockf|O_EXCL|mkdir|rename)\b"),
        # A script that loads other code.
        (
            NOT_ALL_READ,
            rb"(?m)\b(use (?!strict|warnings|v?\d)|require|library\(|source\b|import\b|include\b"
            rb"|using |load\b|dofile)|\w::\w|^\s*\. ",
        ),
    ],
}
_COMMENT = re.compile(rb"(?m)^\s*#.*")
_CHUNK_BYTES, _OVERLAP_BYTES = 1 << 18, 64
# A script is searched in one piece, and a larger argument is data.
_LARGEST_TEXT_BYTES = _CHUNK_BYTES
# For all of a node's tasks together, since each file is read once.
_MOST_BYTES, _MOST_FILES = 64 << 20, 1000


def marks_in(content: bytes, kind: Kind) -> set[str]:
    content = _COMMENT.sub(b"", content) if kind == "script" else content
    return {mark for mark, pattern in _PATTERNS[kind] if re.search(pattern, content)}


class Search:
    """One file's, which goes on a piece at a time."""

    def __init__(self, path: str, kind: Kind, size: int) -> None:
        self.path, self.kind, self.size = path, kind, size
        self.is_done = False
        self._found: set[str] = set()
        self._at = 0

    @property
    def marks(self) -> set[str]:
        return self._found if self.is_done else {*self._found, NOT_ALL_READ}

    def advance(self) -> bool:
        """False once there is no more to do."""
        try:
            with open(self.path, "rb", buffering=0) as file:
                content = os.pread(file.fileno(), _CHUNK_BYTES + _OVERLAP_BYTES, self._at)
        except OSError:
            return False
        self._found |= marks_in(content, self.kind)
        self._at += _CHUNK_BYTES
        self.is_done = self._at >= self.size
        return not self.is_done


class Searches:
    def __init__(self) -> None:
        self.waiting: list[Search] = []
        self._known: dict[tuple[object, ...], Search] = {}
        self._room = _MOST_BYTES

    def of(self, path: str, kind: Kind) -> Search | None:
        """None for an argument that names no small file."""
        try:
            status = os.stat(path)
        except (OSError, ValueError):
            status = None
        if not (status and stat.S_ISREG(status.st_mode)):
            return None if kind in ("script", "argument") else Search(path, kind, 0)
        if kind in ("script", "argument") and status.st_size > _LARGEST_TEXT_BYTES:
            return Search(path, kind, 0) if kind == "script" and _is_code(path) else None
        key = status.st_dev, status.st_ino, status.st_mtime_ns, kind
        if not (search := self._known.get(key)):
            search = Search(path, kind, status.st_size)
            if search.size <= self._room and len(self._known) < _MOST_FILES:
                self._known[key], self._room = search, self._room - search.size
        # The path leads through a process, and an earlier one may have ended in mid-search.
        search.path = path
        if key in self._known and not search.is_done and search not in self.waiting:
            insort(self.waiting, search, key=lambda each: (each.kind == "library", each.size))
        return search

    def advance(self) -> None:
        if not self.waiting[0].advance():
            del self.waiting[0]


def all_marks(searches: Iterable[Search]) -> set[str]:
    return {mark for search in searches for mark in search.marks}


def _is_code(path: str) -> bool:
    return path.lower().endswith((".sh", ".pl", ".r", ".rb", ".js", ".jl", ".lua", ".php", ".tcl"))
