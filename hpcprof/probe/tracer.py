"""Counts the hits on the user's lines: those of marked functions, or else all of them."""

from __future__ import annotations

import builtins
import os
import sys
from time import CLOCK_MONOTONIC, CLOCK_PROCESS_CPUTIME_ID, clock_gettime

from .engine import Engine, import_line_profiler, read_counts
from .positions import NAMELESS, file_of
from .quietly import Quietly
from .reporter import Instrument
from .spool import MARKED

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any

    from .message import Counts, Message
    from .ownership import Ownership
    from .positions import Threads
    from .reporter import Reporter
    from .spool import Spool

# A constant added to marked code, so that a worker knows it when it arrives pickled by value.
_MARK = "marked for hpcprof"
_EVENTS = frozenset(("exec", "function.__new__", "os.exec", "os.kill"))
_SECONDS_PER_HIT = 1.5e-7
_MAX_COLLECTING_COST = 0.02


class Tracer(Instrument):
    depth = 1

    def __init__(self, reporter: Reporter, spool: Spool, ownership: Ownership) -> None:
        super().__init__(reporter, spool, ownership)
        self.traces_everything = False  # until a mark is met
        self._engine: Engine | None = None
        self._follows_kernprof = self._over = self._loading = False
        self._deadline = float("inf")
        self._sent: Counts = {}
        self._last_counts: Counts | None = None
        self._inherited: set[tuple[str, int]] = set()
        self._collect_at = self._interpreting = 0.0
        self._cpu = clock_gettime(CLOCK_PROCESS_CPUTIME_ID)
        self._ran: set[str] = set()
        sys.addaudithook(self._on_audit)

    def follow_kernprof(self) -> None:
        """The job calls kernprof itself: leave it to trace, and read its counts."""
        self._follows_kernprof = True
        self._handshake.offer()
        if sys.version_info >= (3, 12) and "LINE_PROFILER_CORE" not in os.environ:
            os.environ["LINE_PROFILER_CORE"] = "legacy"  # the other loses the hits of threads
            with Quietly():
                import_line_profiler()
            del os.environ["LINE_PROFILER_CORE"]

    def mark(self, target: object) -> None:
        engine = self._start(marks=True)
        if engine is None:
            return
        with self._reporter.lock:
            for function in _functions_in(target):
                code = function.__code__
                if _MARK not in code.co_consts:
                    code = code.replace(co_consts=(*code.co_consts, _MARK))
                function.__code__ = engine.add(code)

    def on_import(self, code: CodeType) -> CodeType:
        engine = self._start(marks=False) if self.traces_everything else None
        with self._reporter.lock:
            return _with_inner_code_added(engine, code) if engine else code

    def _on_audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event in _EVENTS and not self._loading:
            with Quietly():
                if event.startswith("os."):
                    self._report_before_end(event, args)
                else:
                    self._on_code(args[0], executed=event == "exec")

    def _on_code(self, code: CodeType, executed: bool) -> None:
        """Trace a script that is about to run, or a function that is being unpickled."""
        name = code.co_filename
        if name == NAMELESS:  # the caller of the audit hook is then cloudpickle's _make_function
            name = file_of(code, sys._getframe(2).f_locals["globals"])
        marked = not executed and _MARK in code.co_consts
        if not (marked or (self.traces_everything and self._ownership[name])):
            return
        if name.startswith("<") and executed:  # later code of this name is not the program's
            if name in self._ran:
                return
            self._ran.add(name)
        engine = self._start(marks=marked)
        with self._reporter.lock:
            waiting = [code]
            while engine and waiting:
                engine.add_in_place(each := waiting.pop(), name)
                waiting += () if marked else filter(_is_traceable, each.co_consts)

    def _start(self, marks: bool) -> Engine | None:
        if marks and (self.traces_everything or not self._engine):
            self._spool.publish(MARKED)
        if marks and self.traces_everything:
            with self._reporter.lock:
                if self._engine and not self._over:
                    self._engine.stop(from_reporter=False)
                self.traces_everything, self._engine, self._sent = False, None, {}
        if not (self._engine or self._over or self._loading or self._follows_kernprof):
            self._loading = True
            try:
                self._engine = self._start_engine()
            finally:
                self._loading, self._over = False, self._engine is None
        return None if self._over else self._engine

    def _start_engine(self) -> Engine | None:
        now = clock_gettime(CLOCK_MONOTONIC)
        if os.environ.get("HPCPROF_TRACE_FOR"):
            began = float(self._spool.publish("tracing-began", repr(now)))
            self._deadline = began + float(os.environ["HPCPROF_TRACE_FOR"])
            if now >= self._deadline:
                self._note_deadline()
                return None
        try:
            if sys.gettrace() is not None:
                raise RuntimeError("a debugger or coverage tool is tracing already")
            engine = Engine(will_stop=self._deadline < float("inf"))
            engine.start()
        except Exception as error:
            self._reporter.note(_why_not_traced(error))
            return None
        self._handshake.offer()
        return engine

    def _note_deadline(self) -> None:
        self._spool.queue({"tracing_stopped": True})
        self._reporter.note(
            f"Tracing stopped after {float(os.environ['HPCPROF_TRACE_FOR']):g} s, as --trace-for "
            "asked. Hits cover only that time; seconds and cores cover the whole job."
        )

    def _profiler(self) -> Any:
        if self._follows_kernprof:
            profiler = getattr(builtins, "profile", None)
            return profiler if hasattr(profiler, "get_stats") else None
        return self._engine.profiler if self._engine and not self._over else None

    def attend(self, now: float) -> bool:
        if self._engine and not self._over and now >= self._deadline:
            self._last_counts, self._over = read_counts(self._engine.profiler)[0], True
            self._note_deadline()
            with Quietly():
                self._engine.stop(from_reporter=True)
            self._handshake.withdraw()
        return self._profiler() is not None and self._handshake.is_asked()

    def observe(self, cpu: float, interpreting: bool, threads: Threads) -> None:
        """Before sys.monitoring, tracing slows all Python code, whether its hits count or not."""
        if interpreting and self._engine and self._engine.slows_other_code and not self._over:
            self._interpreting += cpu - self._cpu
        self._cpu = cpu

    def after_fork(self) -> None:
        self._cpu, self._interpreting, self._last_counts = 0.0, 0.0, None
        if self._profiler() is not None:
            self._sent, self._inherited = read_counts(self._profiler())  # the parent's to report
            self._handshake.offer()

    def collect(self, exact: bool) -> Message:
        began = clock_gettime(CLOCK_MONOTONIC)
        counts, self._last_counts = self._last_counts, None
        running: set[tuple[str, int]] = set()
        if counts is None:
            if self._profiler() is None or not (exact or began >= self._collect_at):
                return {}
            counts, running = read_counts(self._profiler())
        changes = self._changes(counts)
        self._sent = counts
        self._collect_at = began + (clock_gettime(CLOCK_MONOTONIC) - began) / _MAX_COLLECTING_COST
        hits = sum(change[0] for change in changes.values())
        cost, self._interpreting = max(hits * _SECONDS_PER_HIT, self._interpreting / 2), 0.0
        if not (changes or cost):
            return {}
        running -= self._inherited
        return {
            "hits": changes,
            "marked": not self.traces_everything,
            "tracing": cost,
            "running": [(self._ownership.absolute(file), line) for file, line in running],
        }

    def _changes(self, counts: Counts) -> Counts:
        changes = {}
        for key in counts.keys() | self._sent.keys():
            now, before = counts.get(key, (0, 0)), self._sent.get(key, (0, 0))
            if now != before or key not in self._sent:
                path = self._ownership.absolute(key[0])
                changes[(path, *key[1:])] = (now[0] - before[0], now[1] - before[1])
        return changes


def _with_inner_code_added(engine: Engine, code: CodeType) -> CodeType:
    constants = tuple(
        _with_inner_code_added(engine, value) if _is_traceable(value) else value
        for value in code.co_consts
    )
    return engine.add(code.replace(co_consts=constants))


def _is_traceable(constant: Any) -> bool:
    """Lambdas and comprehensions are left out: their hits would be added to their line's own."""
    is_code = isinstance(constant, type(_is_traceable.__code__))
    return is_code and not constant.co_name.startswith(("<", "__annotate"))


def _functions_in(target: Any, depth: int = 0) -> list[Any]:
    """The plain functions behind decorators, properties, partials and classes."""
    if depth > 8:
        return []
    if isinstance(target, type):
        inner = list(vars(target).values()) if depth == 0 else []
    elif isinstance(target, property):
        inner = [target.fget, target.fset, target.fdel]
    else:
        names = ("__wrapped__", "__func__", "func")
        inner = [getattr(target, name) for name in names if hasattr(target, name)][:1]
    if not inner and isinstance(target, type(_functions_in)):
        return [target]
    return [function for each in inner for function in _functions_in(each, depth + 1)]


def _why_not_traced(error: Exception) -> str:
    if not (isinstance(error, ModuleNotFoundError) and error.name == "line_profiler"):
        return f"Lines were sampled, not traced, so there are no hit counts: {error}."
    python = sys.executable
    if not python.replace("/", "").replace(".", "").replace("-", "").replace("_", "").isalnum():
        python = "'" + python.replace("'", "'\\''") + "'"
    return (
        "The job's Python has no line_profiler, so its lines were sampled and have no hit counts. "
        f"To get them, run: {python} -m pip install line_profiler"
    )
