"""A living process with its command line, and the files that this names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.agent import processes
from hpcprof.agent.ledger import TrackedProcess


class Running(NamedTuple):
    process: TrackedProcess
    argv: Sequence[str]

    def file(self, word: str) -> str | None:
        """The file that an argument names, from the folder that the process is in."""
        return _file_in(processes.working_folder(self.process.pid), word)

    def file_at_start(self, word: str) -> str | None:
        """The same for a process that may have left the folder that it started in."""
        return (
            self.file(word)
            or _file_in(self.environment().get("PWD"), word)
            or _file_in(processes.working_folder(self.process.parent_pid), word)
        )

    def environment(self) -> dict[str, str]:
        return processes.environment(self.process.pid) or {}


def _file_in(folder: str | None, word: str) -> str | None:
    path = os.path.normpath(os.path.join(folder or "", word))
    return path if os.path.isabs(path) and os.path.isfile(path) else None


def read_start(path: str, most_bytes: int) -> bytes:
    """Empty for anything but a plain file, since reading a pipe would take input from the job."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(most_bytes)
    except (OSError, ValueError):
        pass
    return b""
