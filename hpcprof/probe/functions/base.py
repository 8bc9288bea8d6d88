"""What the function profilers share. The reporter's thread drives them, as it does the tracer."""

from __future__ import annotations

import os
import sys
from _signal import SIGKILL, SIGTERM  # type: ignore[import-not-found]
from _thread import get_ident
from posix import getpid
from time import CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID, clock_gettime

from ..handshake import Handshake
from ..ownership import PROBE_FOLDER
from ..positions import function_name, thread_positions
from ..quietly import Quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Iterable, Tuple

    from ..ownership import Ownership
    from ..positions import Threads
    from ..reporter import Reporter
    from ..spool import Spool

    Function = Tuple[str, int, str]  # file, first line and name, as in pstats
    Path = Tuple[Function, ...]  # outermost first

BUILT_IN = "~"  # pstats' file name for a function that is not written in Python
STANDARD_LIBRARY = os.path.dirname(os.__file__)
_MAX_COLLECTING_COST = 0.05


class FunctionProfiler:
    """One that the interpreter calls as functions begin and end. It stands in for the tracer."""

    depth: int | None = None  # how much of each stack `observe` needs

    def __init__(self, reporter: Reporter, spool: Spool, ownership: Ownership) -> None:
        self._reporter, self._ownership = reporter, ownership
        self._handshake = Handshake(spool)
        self._inherited: list[CodeType] = []
        self._prepare()
        self._restart()
        sys.addaudithook(self._on_audit)

    def _prepare(self) -> None:
        """Load the profiler, and have it follow new threads."""
        raise NotImplementedError

    def _begin(self) -> None:
        """Forget all figures, and profile this thread."""
        raise NotImplementedError

    def _changes(self) -> dict[Any, Any]:
        """What to add to the figures that were sent before."""
        raise NotImplementedError

    def _restart(self) -> None:
        self._handshake.offer()
        self._collect_at = 0.0
        self._main = get_ident()
        self._begin()
        self._hook = sys.getprofile()

    def after_fork(self) -> None:
        """The calls that are open now are the parent's to report."""
        self._inherited = [position[0] for position in thread_positions().get(get_ident(), ())][
            ::-1
        ]
        self._restart()

    def observe(self, cpu: float, interpreting: bool, threads: Threads) -> None:
        """Called with each tick."""

    def _paths(self, threads: Threads) -> dict[int, Path]:
        return {
            ident: self._path([position[0] for position in stack], ident)
            for ident, stack in threads.items()
        }

    def _path(self, innermost_first: list[CodeType], ident: int) -> Path:
        codes = innermost_first[::-1]
        for inherited in self._inherited if ident == self._main else ():
            if not codes or codes[0] is not inherited:
                break
            del codes[0]
        shown = (code for code in codes if not code.co_filename.startswith(PROBE_FOLDER))
        return tuple(map(function_of, shown))

    def _absolute(self, function: Function) -> Function:
        file = function[0]
        if file == BUILT_IN or (file.startswith("/") and "/." not in file):
            return function
        return (self._ownership.absolute(file), function[1], function[2])

    def _on_audit(self, event: str, args: tuple[Any, ...]) -> None:
        if event == "os.exec" or (event == "os.kill" and args[1] in (SIGTERM, SIGKILL)):
            with Quietly():
                if event == "os.exec" or args[0] == getpid():
                    self._reporter.flush()
                else:
                    self._handshake.ask(args[0])

    def attend(self, now: float) -> bool:
        return self._handshake.is_asked()

    def answer(self) -> None:
        self._handshake.answer()

    def finish(self) -> None:
        self._handshake.withdraw()

    def collect(self, exact: bool) -> dict[str, object]:
        now, cpu = clock_gettime(CLOCK_MONOTONIC), clock_gettime(CLOCK_THREAD_CPUTIME_ID)
        if not exact and now < self._collect_at:
            return {}
        if self._hook and get_ident() == self._main and sys.getprofile() is not self._hook:
            self._reporter.note(
                "Function profiling stopped early in a process, so the functions are incomplete. "
                "The job started a profiler of its own, or met a RecursionError or an exception "
                "from a signal handler. --profiler sample is not affected by those."
            )
        changes = self._changes()
        cost = clock_gettime(CLOCK_THREAD_CPUTIME_ID) - cpu
        self._collect_at = now + cost / _MAX_COLLECTING_COST
        return {"functions": changes} if changes else {}


def function_of(code: CodeType) -> Function:
    return (code.co_filename, code.co_firstlineno, function_name(code))


def all_standard(functions: Iterable[Function], library: str) -> bool:
    """True for the threads that a pool keeps for itself, whose waiting would head the table."""
    files = {function[0] for function in functions if function[0].endswith(".py")}
    return all(file.startswith(library + "/") and "-packages/" not in file for file in files)
