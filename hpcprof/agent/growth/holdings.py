"""What each line and each group of processes holds on a node: now, at most, and at the peak."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

from hpcprof.record.memory_files import OTHER_PROGRAMS
from hpcprof.record.profile_files import Frame

_MOST_GROUPS = 300


class Group(NamedTuple):
    name: str
    workers: bool = False
    script_line: Frame | None = None

    @property
    def command(self) -> Group:
        return Group(self.name, False, self.script_line)


class Holding:
    __slots__ = ("at_peak", "byte_seconds", "bytes", "most", "peaks_seen", "touched")

    def __init__(self) -> None:
        self.bytes = self.most = self.touched = 0.0
        self.byte_seconds = 0.0  # each byte times the time at which it was taken
        self.at_peak = (0.0, 0.0)  # of the bytes and the byte-seconds
        self.peaks_seen = 0


class Holdings:
    def __init__(self) -> None:
        self.total = self.peak = self.peak_seconds = 0.0
        # Memory that is on no line of Python is on the script's line, where there is one.
        self.lines: dict[Frame | None, Holding] = defaultdict(Holding)
        self.script_lines: dict[Frame, Holding] = defaultdict(Holding)  # with their Pythons'
        self.groups: dict[Group, Holding] = defaultdict(Holding)
        self.commands: dict[Group, Holding] = defaultdict(Holding)  # each with its workers
        self._peaks = 0

    def admitted(self, group: Group) -> Group:
        has_room = group in self.groups or len(self.groups) < _MOST_GROUPS
        return group if has_room else Group(OTHER_PROGRAMS)

    def add(self, line: Frame | None, group: Group, size: float, taken_at: float) -> None:
        """A negative ``size`` gives back what was taken at that time."""
        self._change(self.groups[group], size, taken_at)
        self._change(self.commands[group.command], size, taken_at)
        if group.script_line:
            self._change(self.script_lines[group.script_line], size, taken_at)
        self._change(self.lines[line or group.script_line], size, taken_at)
        self.total += size
        if self.total > self.peak:
            self.peak, self.peak_seconds, self._peaks = self.total, taken_at, self._peaks + 1

    def claim(self, line: Frame, group: Group, size: float, taken_at: float) -> None:
        """Give a line what was on none. If that was held at the peak, it was the line's then."""
        for owner, change in ((group.script_line, -size), (line, size)):
            self._change(holding := self.lines[owner], change, taken_at)
            if taken_at <= self.peak_seconds:
                held, byte_seconds = holding.at_peak
                holding.at_peak = held + change, byte_seconds + change * taken_at

    def at_peak(self, holding: Holding) -> tuple[float, float]:
        """Noted only as it next changes, since a job that grows has a new peak at each reading."""
        if holding.peaks_seen != self._peaks:
            holding.peaks_seen, holding.at_peak = self._peaks, (holding.bytes, holding.byte_seconds)
        return holding.at_peak

    def _change(self, holding: Holding, size: float, taken_at: float) -> None:
        self.at_peak(holding)
        holding.bytes += size
        holding.byte_seconds += size * taken_at
        holding.most = max(holding.most, holding.bytes)
