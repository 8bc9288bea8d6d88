"""What cannot be done from outside: marks, tracing, function profilers and the fallback sampler."""

from __future__ import annotations

import os
import sys
from _thread import RLock

from .invocation import is_embedded, own_invocation, read_source
from .marks import Marks
from .ownership import Ownership
from .quietly import Quietly
from .spool import MARKED, Spool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ContextManager

    from .reporter import Reporter
    from .tracer import Tracer

_PACKAGE_PREFIX = "package-"


class Inside:
    def __init__(self, folder: str, cached: ContextManager[None]) -> None:
        self._cached = cached
        self._spool = Spool(folder)
        self._starting = RLock()
        self._reporter: Reporter | None = None

    def watch_code(self, traces: str) -> None:
        """``traces`` is the profiler's property of that name in record/profilers.py."""
        invocation = own_invocation()
        published = self._spool.published() if invocation.worker else []
        # An installed program's package is the user's code, in its workers too.
        packages = [n[len(_PACKAGE_PREFIX) :] for n in published if n.startswith(_PACKAGE_PREFIX)]
        if invocation.package:
            packages.append(invocation.package)
            self._spool.publish(_PACKAGE_PREFIX + invocation.package)
        included = os.environ.get("HPCPROF_INCLUDE", "").split()
        self._ownership = Ownership(invocation, included, packages, sys.path)
        if invocation.program == "kernprof" and traces.endswith("-lines"):
            if self._has_gil():
                self._tracer().follow_kernprof()
            return
        traces_lines = traces in ("marked-lines", "all-lines") and self._has_gil()
        marks = Marks(self._ownership, self._tracer if traces_lines else None)
        marks.scan(invocation.source)
        marks.watch_imports()
        if traces == "calls" and self._has_gil():
            self._profile_functions()
        elif traces_lines and MARKED in published:
            self._tracer()  # marked functions may arrive pickled, with no source to look at
        elif traces_lines and traces == "all-lines":
            marks.trace_imports = self._tracer().traces_everything = True

    def sample(self) -> None:
        if is_embedded("self"):
            self._note("An embedded Python has no lines, since the kernel forbids reading it.")
        elif _is_short_of_threads():
            self._note(
                "A Python has no lines, since the kernel forbids reading it and `ulimit -u` leaves "
                "no room for a sampling thread. Raise that limit to see them."
            )
        elif self._has_gil():
            with self._cached:
                from .sampler import InsideSampler
            self._start_reporter().sampler = InsideSampler()

    def _has_gil(self) -> bool:
        if getattr(sys, "_is_gil_enabled", lambda: True)():
            return True
        self._note(
            "A free-threaded Python can be sampled only from outside, and cannot be traced. "
            "Set PYTHON_GIL=1 for a run with hit counts or a function profiler."
        )
        return False

    def _note(self, sentence: str) -> None:
        self._spool.queue({"notes": [sentence]})
        self._spool.send()

    def _start_reporter(self) -> Reporter:
        with self._starting:
            if self._reporter is None:
                with self._cached:
                    from . import lifecycle
                    from .reporter import Reporter
                self._reporter = Reporter(self._spool)
                lifecycle.attach(self._reporter)
                self._reporter.resume()
            return self._reporter

    def _tracer(self) -> Tracer:
        reporter = self._start_reporter()
        with reporter.lock:
            from .tracer import Tracer

            if not isinstance(reporter.tracer, Tracer):
                reporter.tracer = Tracer(reporter, self._spool, self._ownership)
            return reporter.tracer

    def _profile_functions(self) -> None:
        if b".resource_tracker import main" in read_source("/proc/self/cmdline"):
            return  # a pool's helper only waits, and would be at the top of the table
        reporter, name = self._start_reporter(), os.environ["HPCPROF_PROFILER"]
        try:
            module = __import__(f"{__package__}.functions.{name}", fromlist=["Profiler"])
            reporter.tracer = module.Profiler(reporter, self._spool, self._ownership)
        except Exception as error:
            self._note(_why_not_started(name, error))


def _is_short_of_threads() -> bool:
    """Whether a thread in each process could exceed `ulimit -u`.

    That could double the user's number of threads, which is at most the number on the node.
    """
    with Quietly(), open("/proc/loadavg", "rb") as file:
        import resource

        limit = resource.getrlimit(resource.RLIMIT_NPROC)[0]
        return 0 <= limit < 2 * int(file.read().split()[3].partition(b"/")[2])
    return False


def _why_not_started(name: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == name:
        return f"{sys.executable} has no {name}. Add it to that Python with `pip install {name}`."
    return f"{name} could not start in {sys.executable}: {error}."
