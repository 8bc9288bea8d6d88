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
        """The file that an argument names. The process may have left the folder it started in."""
        pid = self.process.pid
        if os.path.isabs(word):
            return word if os.path.isfile(word) else None
        for folder in (processes.working_folder(pid), self.environment().get("PWD")):
            if folder and os.path.isfile(path := os.path.join(folder, word)):
                return os.path.normpath(path)
        return None

    def environment(self) -> dict[str, str]:
        return processes.environment(self.process.pid) or {}


def read_start(path: str, most_bytes: int) -> bytes:
    """Empty for anything but a plain file, since reading a pipe would take input from the job."""
    try:
        if os.path.isfile(path):
            with open(path, "rb") as file:
                return file.read(most_bytes)
    except (OSError, ValueError):
        pass
    return b""
