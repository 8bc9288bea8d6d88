"""Finds a program's last words on memory in the files that its errors went to.

Only the kind of error, the size and a traceback's places are kept, and none of the output itself.
"""

from __future__ import annotations

import contextlib
import os
import re
import stat

from hpcprof.agent import procfs
from hpcprof.record import memory_files as kinds
from hpcprof.record.memory_files import ErrorRow

_OWN = "/proc/self/fd/2"
_MOST_FILES = 16
_TAIL_BYTES = 1 << 16
_MOST_FRAMES = 40
# srun --label, torchrun and others put a rank before each line.
_RANK = r"(?:\s*\d+: |\[\w+\]: ?)?"
_MESSAGES = {
    kinds.PYTHON_ERROR: rf"^{_RANK}(?:[\w.]+\.)?_?(?:Array|Arrow)?(MemoryError)(?::.*)?\r?$",
    kinds.JAVA_HEAP: r"java\.lang\.(OutOfMemoryError): (?:Java heap space|GC overhead limit).*",
    kinds.JAVA_OTHER: r"java\.lang\.(OutOfMemoryError)(?!: Java heap space|: GC overhead limit).*",
    kinds.REFUSED: r"(std::bad_alloc|cannot allocate vector|[Cc]an(?:not|'t) allocate memory"
    r"|memory exhausted|^Out of memory!|insufficient memory for the Java).*",
}
_FRAME = rf'(?m)^{_RANK} +File "(.+)", line (\d+)'
_SIZE = r"(?:allocate|size) (\d+(?:\.\d*)?) ?([KMGTPE]?)(?:i?B|b|bytes)\b"


class ErrorOutput:
    def __init__(self, earlier_bytes: int = 0) -> None:
        """``earlier_bytes`` is how long the job's own error file was when the job began."""
        # By device and inode: the path, and where this job's part of it starts.
        self._files: dict[tuple[int, int], tuple[str, int]] = {}
        if status := self._if_new(_OWN):
            self._files[status.st_dev, status.st_ino] = _OWN, earlier_bytes

    def follow(self, pid: int) -> None:
        """Note where this process's errors go. A file that it appends to may hold earlier jobs'."""
        if status := self._if_new(link := f"/proc/{pid}/fd/2"):
            flags = procfs.number_after(procfs.read(f"/proc/{pid}/fdinfo/2"), b"flags:")
            start = status.st_size if int(str(flags or 0), 8) & os.O_APPEND else 0
            with contextlib.suppress(OSError):
                self._files[status.st_dev, status.st_ino] = os.readlink(link), start

    def _if_new(self, link: str) -> os.stat_result | None:
        try:
            status = os.stat(link)
        except OSError:
            return None
        is_new = (status.st_dev, status.st_ino) not in self._files
        has_room = len(self._files) < _MOST_FILES
        return status if is_new and has_room and stat.S_ISREG(status.st_mode) else None

    def errors(self) -> list[ErrorRow]:
        found = (last_error(_tail(*each)) for each in self._files.values())
        return [error for error in found if error]


def _tail(path: str, start: int) -> str:
    try:
        # A named pipe that has taken the file's place must not hold the logger up.
        with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            size = file.seek(0, os.SEEK_END)
            file.seek(max(size - _TAIL_BYTES, start if start <= size else 0))
            return file.read(_TAIL_BYTES).decode(errors="replace")
    except OSError:
        return ""


def last_error(output: str) -> ErrorRow | None:
    # Most output has none of these, and then the patterns need not even be compiled.
    if not any(word in output for word in ("emory", "alloc")):
        return None
    output = re.sub(r"\x1b\[[\d;]*m", "", output)
    for kind, pattern in _MESSAGES.items():
        if not (matches := list(re.finditer(pattern, output, re.MULTILINE))):
            continue
        match = matches[-1]
        # A pool prints its worker's traceback, and then its own for the same error.
        if len(matches) > 1 and "direct cause" in output[matches[-2].end() : match.start()]:
            match = matches[-2]
        before = output[: match.start()]
        traceback = before[before.rfind("Traceback") :] if kind == kinds.PYTHON_ERROR else ""
        frames = re.findall(_FRAME, traceback)[-_MOST_FRAMES:]
        size = re.search(_SIZE, match[0])
        return ErrorRow(
            kind=kind,
            name=match[1],
            wanted_bytes=size and round(float(size[1]) * 1024 ** " KMGTPE".find(size[2] or " ")),
            files=[file for file, _ in frames],
            lines=[int(line) for _, line in frames],
        )
    return None
