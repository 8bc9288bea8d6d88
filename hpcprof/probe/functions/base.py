"""What the function profilers share. The reporter's thread drives them, as it does the tracer."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from time import CLOCK_MONOTONIC, CLOCK_THREAD_CPUTIME_ID, clock_gettime

from ..ownership import PROBE_FOLDER
from ..positions import function_name, thread_positions
from ..quietly import Quietly
from ..reporter import Instrument

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Iterable

    from ..message import Function, Message, Path
    from ..ownership import Ownership
    from ..positions import Threads
    from ..reporter import Reporter
    from ..spool import Spool

BUILT_IN = "~"  # pstats' file name for a function that is not written in Python
STANDARD_LIBRARY = os.path.dirname(os.__file__)
_MAX_COLLECTING_COST = 0.05
# It must be a set. The audit hook also runs at the recursion limit, where the comparisons that
# search a tuple raise RecursionError, and that reaches the job as a SystemError.
_ENDING_EVENTS = frozenset(("os.exec", "os.kill"))


class FunctionProfiler(Instrument):
    """A profiler that the interpreter calls as functions begin and end."""

    def __init__(self, reporter: Reporter, spool: Spool, ownership: Ownership) -> None:
        super().__init__(reporter, spool, ownership)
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
        stack = thread_positions().get(get_ident(), [])
        self._inherited = [position[0] for position in reversed(stack)]
        self._restart()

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
        if event in _ENDING_EVENTS:
            with Quietly():
                self._report_before_end(event, args)

    def collect(self, exact: bool) -> Message:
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
    """True for a pool's own threads, which only wait, and would be at the top of the table."""
    files = {function[0] for function in functions if function[0].endswith(".py")}
    return all(file.startswith(library + "/") and "-packages/" not in file for file in files)
