"""Runs pyinstrument's C sampler in every thread.

Its Profiler class is of no use here: it keeps every sample in memory, and gives none up until it
is stopped.
"""

from __future__ import annotations

import sys
import threading
from _thread import get_ident
from importlib.machinery import PathFinder
from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, clock_gettime

from ..positions import thread_positions
from .base import BUILT_IN, FunctionProfiler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import FrameType
    from typing import Any

    from ..message import Message, Path

_INTERVAL_SECONDS = 0.001
_REST_SECONDS_A_FRAME = 2e-5
_MAX_SAMPLES = 100_000  # reached only when nothing is taking them


class Profiler(FunctionProfiler):
    def _prepare(self) -> None:
        self._core, self._package = _load_core()
        threading.setprofile(self._profile_this_thread)

    def _begin(self) -> None:
        self._samples: list[tuple[Path, float]] = []
        self._sampled_at: dict[int, float] = {}
        self._advanced: dict[int, tuple[Path, float, float]] = {}  # with its start and end
        self._rest = 0.0
        self._count, self._cpu = 0, clock_gettime(CLOCK_PROCESS_CPUTIME_ID)
        self._profile_this_thread()

    def _profile_this_thread(self, *_: object) -> None:
        self._sampled_at[get_ident()] = clock_gettime(CLOCK_MONOTONIC)
        self._core.setstatprofile(self._sample, _INTERVAL_SECONDS)

    def _sample(self, frame: FrameType, event: str, callee: Any) -> None:
        """The time since the last sample belongs to what ran before ``event``."""
        now, ident = clock_gettime(CLOCK_MONOTONIC), get_ident()
        seconds = now - self._sampled_at.get(ident, now)
        if seconds < self._rest:
            return
        self._sampled_at[ident] = now
        codes, caller = [], frame.f_back if event == "call" else frame
        while caller is not None:
            codes.append(caller.f_code)
            caller = caller.f_back
        path = self._path(codes, ident)
        # A deep stack takes longer to read than the interval, and would be read at every call.
        self._rest = len(path) * _REST_SECONDS_A_FRAME
        if path and len(self._samples) < _MAX_SAMPLES:
            if event in ("c_return", "c_exception"):
                path += ((BUILT_IN, 0, getattr(callee, "__qualname__", "<built-in>")),)
            self._samples.append((path, seconds))

    def collect(self, exact: bool) -> Message:
        record = super().collect(exact)
        if record:
            cpu = clock_gettime(CLOCK_PROCESS_CPUTIME_ID)
            record["pyinstrument"] = (sys.executable, self._package, self._count, cpu - self._cpu)
            self._count, self._cpu = 0, cpu
        return record

    def _changes(self) -> dict[Path, float]:
        samples = self._samples[:]
        del self._samples[: len(samples)]
        self._count += len(samples)
        changes: dict[Path, float] = {}
        for path, seconds in samples + self._advance():
            changes[path] = changes.get(path, 0.0) + seconds
        return {tuple(map(self._absolute, path)): time for path, time in changes.items() if path}

    def _advance(self) -> list[tuple[Path, float]]:
        """A sample is taken only as a call begins or ends, which a killed job's last never does.

        So its time so far is sent in advance, and taken back the next time.
        """
        now, paths = clock_gettime(CLOCK_MONOTONIC), self._paths(thread_positions())
        times = []
        for ident, start in list(self._sampled_at.items()):
            path = paths.get(ident, ())
            earlier, earlier_start, earlier_end = self._advanced.get(ident, ((), 0.0, 0.0))
            if start == earlier_start and path != earlier:
                # The thread moved on with no sample, as it does once the profiler is stopped.
                start = self._sampled_at[ident] = earlier_end
            else:
                times.append((earlier, earlier_start - earlier_end))
            times.append((path, now - start))
            self._advanced[ident] = (path, start, now)
        return times


def _load_core() -> tuple[Any, str]:
    """Importing the package would load dozens of modules, and hide the user's of the same name."""
    package = PathFinder.find_spec("pyinstrument")
    if package is None or package.origin is None:
        raise ModuleNotFoundError(name="pyinstrument")
    folder = package.origin.rpartition("/")[0]
    spec: Any = PathFinder.find_spec("pyinstrument.low_level.stat_profile", [folder + "/low_level"])
    if spec is None:
        raise ImportError(f"{folder} is older than pyinstrument 4, or is for another Python")
    core = spec.loader.create_module(spec)
    spec.loader.exec_module(core)
    sys.modules.pop(spec.name, None)
    return core, folder
