"""The time on each call path, as the sampling profilers measure it."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping

from hpcprof.agent.profile.functions.base import function_row
from hpcprof.probe.functions.base import all_standard
from hpcprof.probe.message import Function, Path
from hpcprof.record.profile_files import FunctionRow

MAX_PATHS = 10_000
_MAX_DEPTH = 200
_NEGLIGIBLE_SECONDS = 1e-6


class Paths:
    """The functions' totals are kept apart, so that shortening paths leaves them exact."""

    def __init__(self) -> None:
        self._paths: dict[Path, float] = defaultdict(float)
        self._own: dict[Function, float] = defaultdict(float)
        self._total: dict[Function, float] = defaultdict(float)
        self._functions: dict[Function, Function] = {}

    def add(self, times: Mapping[Path, float]) -> None:
        for path, seconds in times.items():
            library, outermost = os.path.split(path[0][0])
            if outermost == "threading.py" and all_standard(path, library):
                continue
            kept = path[:_MAX_DEPTH]
            # One copy of each function, however many records brought it.
            self._paths[tuple(self._functions.setdefault(f, f) for f in kept)] += seconds
            self._own[path[-1]] += seconds
            for function in set(path):
                self._total[function] += seconds
        while len(self._paths) > MAX_PATHS:
            self._shorten_light_paths()

    def _shorten_light_paths(self) -> None:
        ranked = sorted(self._paths, key=lambda path: abs(self._paths[path]))
        for path in ranked[: len(ranked) // 2]:
            seconds = self._paths.pop(path)
            if len(path) > 1:
                self._paths[path[: len(path) // 2]] += seconds

    def rows(self) -> Iterator[FunctionRow]:
        for function, seconds in self._total.items():
            if seconds > _NEGLIGIBLE_SECONDS:
                yield function_row(function, None, self._own.get(function, 0.0), seconds)

    def in_order(self) -> list[tuple[Path, float]]:
        """Paths that begin alike are neighbours."""
        return sorted(item for item in self._paths.items() if item[1] > _NEGLIGIBLE_SECONDS)
