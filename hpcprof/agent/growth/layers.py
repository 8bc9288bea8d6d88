"""One process's memory as layers, each with the line that took it.

Nothing outside a process says whose pages were freed. They are taken to be those of a line that
holds just that much, or else the newest.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Mapping

from hpcprof.agent.growth.holdings import Group, Holdings
from hpcprof.record.memory_files import NOTABLE_SHARE
from hpcprof.record.profile_files import Frame

_MOST_LAYERS = 64
_SAME_SIZE = 0.03


class _Layer:
    __slots__ = ("bytes", "line", "taken_at")

    def __init__(self, line: Frame | None, size: float, taken_at: float) -> None:
        self.line, self.bytes, self.taken_at = line, size, taken_at

    def absorb(self, other: _Layer) -> None:
        self.bytes += other.bytes
        self.taken_at += (other.taken_at - self.taken_at) * other.bytes / self.bytes


class Layers:
    def __init__(self, holdings: Holdings, group: Group) -> None:
        self.bytes = self.most = 0.0
        self.group = group
        self.rising_line: Frame | None = None  # the latest to have taken a notable share
        self._holdings = holdings
        self._layers: list[_Layer] = []

    def rise(self, sizes: Mapping[Frame | None, float], now: float) -> None:
        for line, size in sizes.items():
            if size > 0:
                self._holdings.add(line, self.group, size, now)
                self._push(_Layer(line, size, now))
                self.bytes += size
        self.most = max(self.most, self.bytes)
        self._find_rising_line()

    def fall(self, size: float) -> None:
        alike = {
            line
            for line, whole in _by_line(self._layers).items()
            if abs(whole.bytes - size) <= _SAME_SIZE * size
        }
        newest_first = self._layers[::-1]
        for layer in sorted(newest_first, key=lambda each: each.line not in alike):
            if size <= 0:
                break
            part = min(size, layer.bytes)
            self._holdings.add(layer.line, self.group, -part, layer.taken_at)
            layer.bytes, self.bytes, size = layer.bytes - part, self.bytes - part, size - part
        self._layers = [layer for layer in self._layers if layer.bytes > 0]

    def settle(self, shares_at: Callable[[float], Mapping[Frame, float]]) -> None:
        """Give what is on no line to those that have since been found at work at its time."""
        layers, self._layers = self._layers, []
        for layer in layers:
            shares = {} if layer.line else shares_at(layer.taken_at)
            for line, share in shares.items():
                self._holdings.claim(line, self.group, share * layer.bytes, layer.taken_at)
                self._push(_Layer(line, share * layer.bytes, layer.taken_at))
            if not shares:
                self._push(layer)
        self._find_rising_line()

    def move_to(self, group: Group) -> None:
        for layer in self._layers:
            self._holdings.add(layer.line, self.group, -layer.bytes, layer.taken_at)
            self._holdings.add(layer.line, group, layer.bytes, layer.taken_at)
        self.group = group

    def _push(self, layer: _Layer) -> None:
        layers = self._layers
        # Those on no line stay apart, since their times may yet tell their lines.
        if layer.line and layers and layers[-1].line == layer.line:
            layers[-1].absorb(layer)
        else:
            layers.append(layer)
        if len(layers) > _MOST_LAYERS:
            # The oldest is the interpreter's own, which no later line must be given.
            layers[1 : _MOST_LAYERS // 2] = _by_line(layers[1 : _MOST_LAYERS // 2]).values()

    def _find_rising_line(self) -> None:
        wholes = _by_line(self._layers).values()
        notable = (whole for whole in wholes if whole.bytes >= NOTABLE_SHARE * self.bytes)
        latest = max(notable, key=lambda whole: whole.taken_at, default=None)
        self.rising_line = latest.line if latest else None


def _by_line(layers: list[_Layer]) -> dict[Frame | None, _Layer]:
    wholes: dict[Frame | None, _Layer] = defaultdict(lambda: _Layer(None, 0.0, 0.0))
    for layer in layers:
        wholes[layer.line].line = layer.line
        wholes[layer.line].absorb(layer)
    return wholes
