"""A node's running totals, in tables whose size does not depend on the job's length."""

from __future__ import annotations

import heapq
from collections.abc import Sequence
from typing import Any, cast

from hpcprof.record.layout import FORMAT_VERSION
from hpcprof.record.profile_files import (
    Frame,
    LibraryStackRow,
    ProcessLinesRow,
    ProfileFile,
    SampleColumns,
    StackColumns,
    StackRow,
    TimeOn,
    WindowRow,
)

Stack = tuple[Frame, ...]

# Thousands of rows are kept, so each is a plain list of these columns until it is written.
SAMPLE_COLUMNS = tuple(SampleColumns.__annotations__)
_STACK_COLUMNS = tuple(StackColumns.__annotations__)
MAX_STACKS = 4000
MAX_LIBRARY_STACKS = 1000
MAX_WINDOWS = 256
MAX_PROCESSES = 256
_STACKS_A_WINDOW = 16
_LINES_A_PROCESS = 12
_FIRST_WINDOW_SECONDS = 0.125


class ProfileTables:
    def __init__(self, origin: float) -> None:
        self.changed = False
        self.files: set[str] = set()
        self._origin = origin
        self._stacks: dict[Stack, list[float]] = {}
        self._frames: dict[Frame, Frame] = {}
        self._width = _FIRST_WINDOW_SECONDS
        self._windows: dict[int, dict[Stack, list[float]]] = {}
        self._processes: dict[tuple[int, int | None], dict[Frame, list[float]]] = {}
        self._library: dict[tuple[str, Stack], list[float]] = {}
        self._notes: dict[str, None] = {}

    def add_samples(
        self, process: tuple[int, int | None], stack: Stack, totals: Sequence[float]
    ) -> None:
        """``process`` is a pid and a rank, and ``totals`` follow SAMPLE_COLUMNS."""
        if stack:
            self._add_to_stack(stack, "seconds", *totals)
            seconds, cpu_seconds, *_ = totals
            _add(self._processes.setdefault(process, {}), _innermost(stack), seconds, cpu_seconds)

    def add_line(self, frame: Frame, totals: Sequence[float]) -> None:
        """For a script's line, which is no one process's."""
        self._add_to_stack((frame,), "seconds", *totals)

    def add_library(self, role: str, stack: Stack, totals: Sequence[float]) -> None:
        if stack:
            _add(self._library, (role, stack), *totals)
            self.changed = True

    def window_end(self, time: float) -> float:
        return time + self._width - (time - self._origin) % self._width

    def add_lead(self, stack: Stack, start: float, end: float, wall: float, cpu: float) -> None:
        self._add_to_stack(stack, "wall_seconds", wall, cpu)
        start, end = max(0.0, start - self._origin), end - self._origin
        while end > self._width * MAX_WINDOWS:
            self._widen_windows()
        for index in range(int(start / self._width), int(end / self._width) + 1):
            overlap = min(end, (index + 1) * self._width) - max(start, index * self._width)
            if overlap > 0:
                part = overlap / (end - start)
                _add(self._windows.setdefault(index, {}), stack, part * wall, part * cpu)

    def add_waiting(self, stack: Stack, wall: float, cpu: float) -> None:
        self._add_to_stack(stack, "waiting_seconds", wall, cpu)

    def add_note(self, note: str) -> None:
        if note not in self._notes and len(self._notes) < 20:
            self._notes[note] = None
            self.changed = True

    def _add_to_stack(self, stack: Stack, first_column: str, *values: float) -> None:
        row = self._stacks.get(stack)
        if row is None:
            # One copy of each frame, however many records brought it.
            shared = tuple(self._frames.setdefault(frame, frame) for frame in stack)
            row = self._stacks[shared] = [0] * len(_STACK_COLUMNS)
            self.files.update(frame.file for frame in stack if frame.own)
        for column, value in enumerate(values, _STACK_COLUMNS.index(first_column)):
            row[column] += value
        self.changed = True

    def widen_windows_to(self, seconds: float) -> None:
        """Windows that are narrower than the time between samples only cost more to write."""
        while 2 * self._width <= seconds:
            self._widen_windows()

    def _widen_windows(self) -> None:
        narrow, self._windows = self._windows, {}
        self._width *= 2
        for index, window in narrow.items():
            for stack, times in window.items():
                _add(self._windows.setdefault(index // 2, {}), stack, *times)

    def prune(self) -> None:
        if len(self._stacks) > MAX_STACKS:
            self._shorten_light_stacks()
        if len(self._library) > MAX_LIBRARY_STACKS:
            self._merge_light_library_stacks()
        for index, window in self._windows.items():
            self._windows[index] = _longest(window, _STACKS_A_WINDOW, slack=2)
        for key, lines in self._processes.items():
            self._processes[key] = _longest(lines, 4 * _LINES_A_PROCESS, slack=2)
        if len(self._processes) > MAX_PROCESSES:
            busiest = heapq.nlargest(
                MAX_PROCESSES,
                self._processes.items(),
                key=lambda item: sum(cpu for _, cpu in item[1].values()),
            )
            self._processes = dict(busiest)

    def _shorten_light_stacks(self) -> None:
        """Cut the stacks with the least time to their innermost line. Only their callers lose."""
        deep = sorted((s for s in self._stacks if len(s) > 1), key=lambda s: self._stacks[s][0])
        for stack in deep[: len(self._stacks) - MAX_STACKS * 3 // 4]:
            _add(self._stacks, (_innermost(stack),), *self._stacks.pop(stack))

    def _merge_light_library_stacks(self) -> None:
        """Merge the library stacks with the least time into one row a role, with no frames."""
        kept = _longest(self._library, MAX_LIBRARY_STACKS * 3 // 4)
        for (role, stack), totals in self._library.items():
            if (role, stack) not in kept:
                _add(kept, (role, ()), *totals)
        self._library = kept

    def to_file(self) -> ProfileFile:
        frames = {frame: position for position, frame in enumerate(self._all_frames())}
        stacks = {stack: position for position, stack in enumerate(self._stacks)}
        return ProfileFile(
            format_version=FORMAT_VERSION,
            frames=[cast(Frame, frame._asdict()) for frame in frames],  # as objects, not lists
            stacks=[
                StackRow(frames=[frames[frame] for frame in stack], **_named(_STACK_COLUMNS, row))
                for stack, row in self._stacks.items()
            ],
            windows=[
                WindowRow(
                    start_seconds=index * self._width,
                    end_seconds=(index + 1) * self._width,
                    stacks=[
                        TimeOn(stacks[s if s in stacks else (_innermost(s),)], *_rounded(times))
                        for s, times in _longest(window, _STACKS_A_WINDOW).items()
                    ],
                )
                for index, window in sorted(self._windows.items())
            ],
            processes=[
                ProcessLinesRow(
                    pid=pid,
                    rank=rank,
                    lines=[
                        TimeOn(frames[frame], *_rounded(times))
                        for frame, times in _longest(lines, _LINES_A_PROCESS).items()
                    ],
                )
                for (pid, rank), lines in self._processes.items()
            ],
            library_stacks=[
                LibraryStackRow(
                    role=role, frames=[frames[f] for f in stack], **_named(SAMPLE_COLUMNS, row)
                )
                for (role, stack), row in self._library.items()
            ],
            notes=list(self._notes),
        )

    def _all_frames(self) -> dict[Frame, object]:
        in_libraries = (frame for _, stack in self._library for frame in stack)
        return {**self._frames, **dict.fromkeys(in_libraries)}


def _innermost(stack: Stack) -> Frame:
    return next(frame for frame in reversed(stack) if frame.own)


def _add(table: dict[Any, list[float]], key: object, *values: float) -> None:
    row = table.setdefault(key, [0] * len(values))
    for column, value in enumerate(values):
        row[column] += value


def _longest(table: dict[Any, list[float]], count: int, slack: int = 1) -> dict[Any, list[float]]:
    if len(table) <= count * slack:
        return table
    return dict(heapq.nlargest(count, table.items(), key=lambda item: item[1][0]))


def _named(columns: Sequence[str], values: Sequence[float]) -> dict[str, Any]:
    return dict(zip(columns, _rounded(values), strict=True))


def _rounded(values: Sequence[float]) -> list[float]:
    """An idle line's CPU time can come to a little under zero."""
    return [round(max(0, value), 6) for value in values]
