"""What one part of the logger finds out for another."""

from __future__ import annotations

from typing import NamedTuple


class Execution(NamedTuple):
    """One start of a program, as the kernel reported it once the process had ended."""

    pid: int
    parent_pid: int
    name: str  # the kernel's name for it, of at most 15 characters
    started: float  # by clock.now()
    ended: float


class Observed:
    def __init__(self) -> None:
        self.own_cpu_seconds = 0.0  # what the observers have cost
        # Counters for the log's columns of these names, which stay None while they are unknown.
        self.spinning_seconds: float | None = None
        self.overhead_seconds: float | None = None
        self.storage_seconds: float | None = None
        self.waiting_seconds: float | None = None
        # Sources that are in no file, or not as the user wrote them, by the name in their frames.
        self.texts: dict[str, bytes] = {}
        self.earlier_error_bytes = 0  # in the job's error file before it began
        self.files: set[str] = set()  # sources to keep, besides those of the sampled lines
        # Native sampling appends to it, and the table of commands empties it.
        self.executions: list[Execution] = []
        # The last time up to which some may be missing from it. None where none are reported.
        self.executions_whole_since: float | None = None
