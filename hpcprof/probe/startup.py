"""Sets the probe up, before the user's program starts."""

from __future__ import annotations

import os
import sys

from . import lifecycle, spool
from .entry import Entry, read_source
from .marks import Marks
from .ownership import Ownership
from .sampler import Sampler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .functions.base import FunctionProfiler
    from .tracer import Tracer

_FUNCTION_PROFILERS = ("cprofile", "pyinstrument", "py-spy")
_PACKAGE_PREFIX = "package-"


def start(folder: str) -> None:
    profiler = os.environ["HPCPROF_PROFILER"]
    entry, channel = Entry(), spool.Spool(folder)
    published = channel.published() if entry.worker else []
    ownership = _find_ownership(entry, channel, published)
    if profiler == "none" or _runs_without_gil(channel):
        _watch_marks(Marks(ownership, None), entry)
        return
    sampler = Sampler(channel, ownership, entry.worker)

    def get_tracer() -> Tracer:
        with sampler.lock:
            from .tracer import Tracer

            if not isinstance(sampler.tracer, Tracer):
                sampler.tracer = Tracer(sampler, channel, ownership)
            return sampler.tracer

    if profiler in _FUNCTION_PROFILERS:
        _watch_marks(Marks(ownership, None), entry)
        try:
            sampler.tracer = _start_function_profiler(profiler, sampler, channel, ownership)
        except Exception as error:
            sampler.note(_why_not_started(profiler, error))
    elif entry.program == "kernprof":
        get_tracer().follow_kernprof()
    else:
        marks = Marks(ownership, None if profiler == "sample" else get_tracer)
        _watch_marks(marks, entry)
        if spool.MARKED in published:
            get_tracer()  # marked functions may arrive pickled, with no source to look at
        elif profiler == "kernprof":
            marks.trace_imports = get_tracer().traces_everything = True
    lifecycle.attach(sampler)
    sampler.resume()


def _start_function_profiler(
    name: str, sampler: Sampler, channel: spool.Spool, ownership: Ownership
) -> FunctionProfiler | None:
    if b".resource_tracker import main" in read_source("/proc/self/cmdline"):
        return None  # a pool's helper, whose waiting would head the table
    if name == "cprofile":
        from .functions.cprofile import CProfile

        return CProfile(sampler, channel, ownership)
    if name == "pyinstrument":
        from .functions.pyinstrument import Pyinstrument

        return Pyinstrument(sampler, channel, ownership)
    from .functions.py_spy import PySpy

    return PySpy(channel)


def _why_not_started(name: str, error: Exception) -> str:
    if isinstance(error, ModuleNotFoundError) and error.name == name:
        return f"{sys.executable} has no {name}. Add it to that Python with `pip install {name}`."
    return f"{name} could not start in {sys.executable}: {error}."


def _find_ownership(entry: Entry, channel: spool.Spool, published: list[str]) -> Ownership:
    """An installed program's package is the user's code, in its workers too."""
    packages = [n[len(_PACKAGE_PREFIX) :] for n in published if n.startswith(_PACKAGE_PREFIX)]
    if entry.package:
        packages.append(entry.package)
        channel.publish(_PACKAGE_PREFIX + entry.package)
    return Ownership(entry.script, os.environ.get("HPCPROF_INCLUDE", "").split(), packages)


def _watch_marks(marks: Marks, entry: Entry) -> None:
    marks.scan(entry.source)
    marks.watch_imports()


def _runs_without_gil(channel: spool.Spool) -> bool:
    if getattr(sys, "_is_gil_enabled", lambda: True)():
        return False
    note = (
        "A free-threaded Python was not profiled, since reading a running thread's stack could "
        "crash it. Set PYTHON_GIL=1 for a run with line data."
    )
    channel.queue({"notes": [note]})
    channel.send()
    return True
