"""Drives line_profiler's C core on code objects, with none of its function wrappers."""

from __future__ import annotations

import os
import sys

from .other_threads import TracedThreads, call_in_main_thread
from .positions import file_of, function_name, line_of, thread_positions

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .message import Counts

_MONITORING_TOOL = 4  # not the profilers' own, which the user's cProfile may want


def import_line_profiler() -> Any:
    """Import line_profiler so that the user's modules and its own cannot hide each other."""
    path, before = sys.path[:], set(sys.modules)
    folder = path[0] or "."
    if not (folder.endswith(".zip") or os.path.exists(os.path.join(folder, "line_profiler"))):
        del sys.path[0]
    try:
        import line_profiler._line_profiler as core
    finally:
        sys.path[:] = path
        for name in set(sys.modules) - before:
            own = os.path.join(folder, name.partition(".")[0])
            hidden = os.path.exists(own + ".py") or os.path.exists(own + "/__init__.py")
            if hidden and not name.startswith("line_profiler"):
                del sys.modules[name]
    return core


class _CodeHolder:
    """All that line_profiler needs of a function. It may replace the code with a padded copy."""

    def __init__(self, code: CodeType) -> None:
        self.__code__ = code


class Engine:
    def __init__(self, will_stop: bool) -> None:
        core = import_line_profiler()
        # With sys.monitoring, a tool and state of its own keep it apart from the user's profilers.
        monitors = sys.version_info >= (3, 12) and not getattr(core, "USE_LEGACY_TRACE", True)
        own = {"tool_id": _MONITORING_TOOL, "_managers": {}} if monitors else {}
        self.profiler: Any = type("LineProfiler", (core.LineProfiler,), own)()
        self.slows_other_code = not monitors
        self._watched: list[CodeType] = []
        self._added: dict[tuple[str, CodeType], CodeType] = {}
        self._stopped = False
        self._threads = TracedThreads() if will_stop else None

    def add(self, code: CodeType) -> CodeType:
        """Returns the code to run, since line_profiler pads identical bytecode to tell it apart."""
        key = (code.co_filename, code)
        if key not in self._added:
            function = _CodeHolder(code)
            self.profiler.add_function(function)
            self._added[key] = self._added[key[0], function.__code__] = function.__code__
        self._watch(self._added[key])
        return self._added[key]

    def add_in_place(self, code: CodeType, file: str) -> None:
        """Trace code that is about to run, and so cannot be replaced with a padded copy."""
        if (file, code) not in self._added:
            self._add_unpadded(_CodeHolder(code.replace(co_filename=file)))
            self._added[file, code] = code
        self._watch(code)

    def _add_unpadded(self, function: _CodeHolder) -> None:
        bytecode = function.__code__.co_code
        twins = getattr(self.profiler, "dupes_map", {})  # how version 4 decides to pad
        paddings = getattr(self.profiler, "_all_paddings", {})  # and version 5
        earlier, padding = twins.pop(bytecode, []), paddings.get(bytecode, 1)
        paddings[bytecode] = 0
        self.profiler.add_function(function)
        twins.setdefault(bytecode, []).extend(earlier)
        paddings[bytecode] = padding

    def _watch(self, code: CodeType) -> None:
        if sys.version_info >= (3, 12) and not self.slows_other_code:
            monitoring, events = sys.monitoring, sys.monitoring.events
            wanted = 0 if self._stopped else events.LINE | events.PY_RETURN | events.PY_YIELD
            if monitoring.get_local_events(_MONITORING_TOOL, code) != wanted:
                monitoring.set_local_events(_MONITORING_TOOL, code, wanted)
                self._watched.append(code)

    def start(self) -> None:
        self.profiler.enable()
        if sys.version_info >= (3, 12) and not self.slows_other_code:
            # Lines are reported for the added code alone, so that the rest runs at full speed.
            monitoring, unwind = sys.monitoring, sys.monitoring.events.PY_UNWIND
            on_exit = monitoring.register_callback(_MONITORING_TOOL, monitoring.events.RAISE, None)
            monitoring.register_callback(_MONITORING_TOOL, unwind, on_exit)
            monitoring.set_events(_MONITORING_TOOL, unwind)
            return
        import threading

        threading.settrace(self._enable_thread)
        if threading.current_thread() is not threading.main_thread():
            self._enable_thread()
            call_in_main_thread(self._enable_thread)

    def _enable_thread(self, *_: object) -> None:
        sys.settrace(None)
        if not self._stopped:
            # A thread's id can be that of an ended one, which line_profiler takes to be enabled.
            self.profiler.disable()
            self.profiler.enable()
            if self._threads:
                self._threads.join()

    def stop(self, from_reporter: bool) -> None:
        self._stopped = True
        if sys.version_info >= (3, 12) and not self.slows_other_code:
            for code in self._watched[:]:
                self._watch(code)
            sys.monitoring.set_events(_MONITORING_TOOL, 0)
            sys.monitoring.free_tool_id(_MONITORING_TOOL)
            return
        sys.modules["threading"].settrace(None)
        if from_reporter:
            call_in_main_thread(self.profiler.disable)
            if self._threads:
                self._threads.untrace()
        else:
            self.profiler.disable()


def read_counts(profiler: Any) -> tuple[Counts, set[tuple[str, int]]]:
    """Also the lines that are running. Each gets the hit that line_profiler counts as it ends."""
    stats = profiler.get_stats()
    scale = stats.unit * 1e9
    counts: Counts = {}
    for (file, first_line, name), rows in stats.timings.items():
        counts[file, first_line, name, 0] = (0, 0)
        for line, hits, ticks in rows:
            counts[file, first_line, name, line] = (hits, round(ticks * scale))
    running = set()
    for stack in thread_positions().values():
        for position in stack:
            code = position[0]
            file = file_of(code, position[3])
            for name in {function_name(code), code.co_name}:
                if (file, code.co_firstlineno, name) in stats.timings:
                    key = (file, code.co_firstlineno, name, line_of(position))
                    hits, nanoseconds = counts.get(key, (0, 0))
                    counts[key] = (hits + 1, nanoseconds)
                    running.add((file, key[3]))
    return counts, running
