"""One run of a program: the process that started it, with its forks and its workers."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence

from hpcprof.agent.ledger import TrackedProcess
from hpcprof.masking import masked_line
from hpcprof.record.command_files import UNSEEN_VARIANT

_KERNEL_NAME_LENGTH = 15
_SUBCOMMAND = re.compile(r"[a-z][a-z_-]{1,23}")
_SCRIPT = re.compile(r"(?:--file=)?(?:\S*/)?([\w.+-]{1,60}\.(?:py|R|r|pl|jl|rb|js|jar|sh|m))")


class CommandRun:
    def __init__(self, name: str, start: float, parent: CommandRun | None) -> None:
        self.name, self.start, self.parent = name, start, parent
        self.variant = UNSEEN_VARIANT
        self.command: str | None = None
        self.is_launcher = False
        self.process: TrackedProcess | None = None  # None for one that was never seen alive
        self.pids: set[int] = set()
        self.seen_at = start
        self.end: float | None = None
        self.gained = 0.0  # CPU seconds since the last tick
        self.cores = 0.0  # in the last interval
        self.cpu_seconds = self.leading_seconds = self.leading_cpu_seconds = 0.0
        self.peak_memory_bytes: int | None = None

    def describe(self, process: TrackedProcess, argv: Sequence[str]) -> None:
        self.process = process
        if not argv:
            return
        program = os.path.basename(argv[0])
        if len(self.name) == _KERNEL_NAME_LENGTH and program.startswith(self.name):
            self.name = program[:60]
        self.command = masked_line([program, *argv[1:]], 200)
        scripts = (match[1] for word in argv[1:12] if (match := _SCRIPT.fullmatch(word)))
        first = argv[1] if len(argv) > 1 and _SUBCOMMAND.fullmatch(argv[1]) else ""
        self.variant = first or next(scripts, "")

    @property
    def source(self) -> TrackedProcess | None:
        """The process that tells its line and its rule. An unread run has its parent's."""
        if self.command is None and self.parent:
            return self.parent.source
        return self.process
