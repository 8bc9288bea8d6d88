"""Sets the probe up, before the user's program starts. It loads only what this job needs."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]
import os

from .quietly import Quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import ContextManager


def start(folder: str, cached: ContextManager[None]) -> None:
    """The probe's modules are imported within ``cached``, which saves compiling them."""
    is_on = os.environ["HPCPROF_PROFILER"] != "none" and _in_main_interpreter()
    only_access = os.environ.get("HPCPROF_PROBE") == "access"
    access = os.environ.get("HPCPROF_ACCESS") if is_on else None
    unreadable = access == "NONE"
    if access == "DESCENDANTS" or (access == "OWN" and only_access):
        with Quietly():  # a Python may have been built without ctypes
            with cached:
                from . import ptracer
            unreadable = not ptracer.is_dumpable()
            if access == "DESCENDANTS" and not unreadable:
                ptracer.invite_agent(folder)
    if unreadable or not only_access:
        with cached:
            from .inside import Inside
        inside = Inside(folder, cached)
        if not only_access:
            inside.watch_code(os.environ["HPCPROF_TRACES"] if is_on else "nothing")
        if unreadable:
            inside.sample()


def _in_main_interpreter() -> bool:
    """A subinterpreter cannot end while it has a thread of ours. Only the main one has signals."""
    try:
        _signal.signal(0, _signal.SIG_DFL)
    except ValueError as error:
        return "main thread" not in str(error)
    return True
