"""Runs cProfile's C core in every thread, and reads it while it runs."""

from __future__ import annotations

import _lsprof
import gc
import sys
from _operator import methodcaller
from _thread import _local, get_ident
from itertools import chain, compress, starmap, tee
from time import CLOCK_MONOTONIC, clock_gettime

from ..ownership import PROBE_FOLDER
from .base import BUILT_IN, STANDARD_LIBRARY, FunctionProfiler, all_standard, function_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable

    from ..message import Calls, Function, Path
    from ..positions import Threads

_MONITORING_TOOL = 4  # the line tracer's, which never runs beside this
_NOTHING = (0, 0, 0.0, 0.0)


class Profiler(FunctionProfiler):
    def _prepare(self) -> None:
        self._threads: dict[int, _ProfiledThread] = {}
        # Freeing a profiler stops whichever one the calling thread has, so they are kept until
        # the reporter's thread can do it.
        self._ended: list[_ProfiledThread] = []
        self._of_parent: list[_ProfiledThread] = []
        self._profile_this_thread: Callable[..., None]
        if sys.version_info >= (3, 12):
            self._profile_this_thread = _monitor_each_thread(self._new_profiler)
        else:
            import threading

            self._profile_this_thread = lambda *_: self._new_profiler().enable()
            threading.setprofile(self._profile_this_thread)

    def _begin(self) -> None:
        self._of_parent += [*self._threads.values(), *self._ended]
        self._threads, self._ended = {}, []
        self._of_freed: Calls = {}
        self._sent: Calls = {}
        self._profile_this_thread()

    def _new_profiler(self) -> Any:
        earlier = self._threads.get(get_ident())
        if earlier:  # it has ended, since this thread has its id
            earlier.observe(())
            self._ended.append(earlier)
        thread = self._threads[get_ident()] = _ProfiledThread(first=not self._threads)
        return thread.profiler

    def observe(self, cpu: float, interpreting: bool, threads: Threads) -> None:
        paths = self._paths(threads)
        for ident, thread in list(self._threads.items()):
            thread.observe(paths.get(ident, ()))

    def _changes(self) -> Calls:
        while self._ended and sys.getprofile() is None:
            self._ended.pop().add_to(self._of_freed)
        table = dict(self._of_freed)
        for thread in {*self._threads.values(), *self._ended}:
            thread.add_to(table)
        changes: Calls = {}
        for key in table.keys() | self._sent.keys():
            now, before = table.get(key, _NOTHING), self._sent.get(key, _NOTHING)
            if now != before:
                absolute = (key[0] and self._absolute(key[0]), self._absolute(key[1]))
                _add(changes, absolute, *(new - old for new, old in zip(now, before)))
        self._sent = table
        return changes


class _ProfiledThread:
    def __init__(self, first: bool) -> None:
        self.profiler = _lsprof.Profiler()
        self._first = first
        self._open: Path = ()
        self._sampled: dict[Function, list[float]] = {}  # seconds as the innermost, and in all
        self._observed = clock_gettime(CLOCK_MONOTONIC)

    def observe(self, path: Path) -> None:
        now = clock_gettime(CLOCK_MONOTONIC)
        seconds, self._observed = now - self._observed, now
        for function in set(path):
            self._sampled.setdefault(function, [0.0, 0.0])[1] += seconds
        if path:
            self._sampled[path[-1]][0] += seconds
        self._open = path

    def add_to(self, total: Calls) -> None:
        table: Calls = {}
        _read(self.profiler, table)
        self._add_open_calls(table)
        if self._first or not all_standard((function for _, function in table), STANDARD_LIBRARY):
            for key, row in table.items():
                _add(total, key, *row)

    def _add_open_calls(self, table: Calls) -> None:
        """cProfile counts a call as it ends, and would show a killed job without its main().

        Samples stand in for such a call, until a later reading takes them back.
        """
        path, missing = self._open, {}
        for function in path:
            row = table.get((None, function), _NOTHING)
            own, total = self._sampled[function]
            missing[function] = (max(0.0, own - row[2]), max(0.0, total - row[3]))
        # A sample cannot tell a function's own time from that of the built-ins that it called.
        counted = sum(row[2] for (caller, _), row in table.items() if caller is None)
        uncounted = max(0.0, sum(own for own, _ in self._sampled.values()) - counted)
        share = min(1.0, uncounted / (sum(own for own, _ in missing.values()) or 1.0))
        for caller, function in zip((None, *path), path):
            outermost = function in missing
            own, total = missing.pop(function, (0.0, 0.0))
            for each in {None, caller}:
                _add(table, (each, function), 1, int(outermost), own * share, total)


def _read(profiler: Any, table: Calls) -> None:
    for entry in _entries(profiler):
        function = _function(entry.code)
        if not function[0].startswith(PROBE_FOLDER):
            _add(table, (None, function), *_figures(entry))
            for call in entry.calls or ():
                callee = _function(call.code)
                if not callee[0].startswith(PROBE_FOLDER):
                    _add(table, (function, callee), *_figures(call))


def _entries(profiler: Any) -> Any:
    """A finalizer that ran meanwhile would reshape the profiler's tree, and double some entries.

    Iterators switch the collector off and on within one call, so the program never sees it off.
    """
    enabled = tee(starmap(gc.isenabled, [()]))
    reading = compress([gc.disable], enabled[0]), [profiler.getstats]
    steps = map(methodcaller("__call__"), chain(*reading, compress([gc.enable], enabled[1])))
    return next(filter(None, list(steps)), [])


def _function(code: Any) -> Function:
    return (BUILT_IN, 0, code) if isinstance(code, str) else function_of(code)


def _figures(entry: Any) -> tuple[int, int, float, float]:
    return entry.callcount, entry.callcount - entry.reccallcount, entry.inlinetime, entry.totaltime


def _add(table: Calls, key: tuple[Function | None, Function], *figures: float) -> None:
    row = table.get(key)
    table[key] = tuple(map(sum, zip(row, figures))) if row else figures


def _monitor_each_thread(new_profiler: Callable[[], Any]) -> Callable[[], None]:
    """Returns a function that gives the calling thread a new profiler.

    From Python 3.12, cProfile mixes the calls of all threads into one stack, and refuses to start
    while another runs, which would fail a job that uses it. So its callbacks are moved to another
    tool id, and looked up in the calling thread's own profiler.
    """
    from functools import partial

    monitoring = sys.monitoring  # type: ignore[attr-defined, unused-ignore]
    model: Any = _lsprof.Profiler()
    model.enable()
    wanted = monitoring.get_events(monitoring.PROFILER_ID)
    monitoring.set_events(monitoring.PROFILER_ID, 0)
    names = {}
    for event in filter(None, vars(monitoring.events).values()):
        callback = monitoring.register_callback(monitoring.PROFILER_ID, event, None)
        if callback:
            names[event] = callback.__name__
    model.disable()

    def renew(callbacks: _local) -> None:
        profiler = new_profiler()
        for name in names.values():
            setattr(callbacks, name, getattr(profiler, name))

    callbacks = type("Callbacks", (_local,), {"__init__": renew})()
    monitoring.use_tool_id(_MONITORING_TOOL, "hpcprof")
    for event, name in names.items():
        # Made of C functions alone: a Python function here would triple the cost of a call.
        relay = type("Relay", (), {"__call__": property(partial(getattr, callbacks, name))})
        monitoring.register_callback(_MONITORING_TOOL, event, relay())
    monitoring.set_events(_MONITORING_TOOL, wanted)
    return lambda: renew(callbacks)
