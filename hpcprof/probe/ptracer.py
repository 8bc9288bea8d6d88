"""Lets the agent read this process where Yama allows only ancestors, and whom a process names."""

from __future__ import annotations

import os
from posix import readlink
from time import monotonic

from .libc import function
from .quietly import Quietly
from .spool import AGENT, pid_namespace

_PR_GET_DUMPABLE, _PR_SET_PTRACER = 3, 0x59616D61
_PATIENCE_SECONDS = 120.0
_RETRY_SECONDS = 0.02


def is_dumpable() -> bool:
    """Nobody may read a program that is set-uid, has capabilities, or is itself unreadable."""
    return bool(function("prctl")(_PR_GET_DUMPABLE, 0, 0, 0, 0) == 1)


def invite_agent(folder: str) -> None:
    """Now, and again in every forked child, which does not inherit the permission."""
    prctl = function("prctl")
    deadline = monotonic() + _PATIENCE_SECONDS

    def name_agent() -> float | None:
        try:
            pid, _, namespace = readlink(f"{folder}/{AGENT}").partition(" ")
        except OSError:
            return _RETRY_SECONDS if monotonic() < deadline else None
        if namespace == pid_namespace():
            prctl(_PR_SET_PTRACER, int(pid), 0, 0, 0)
        return None

    def invite() -> None:
        with Quietly():
            # On a job's other nodes a task can start before the logger. It must not wait for that.
            if name_agent():
                import atexit

                from .background import Background

                atexit.register(Background(name_agent).stop)

    invite()
    os.register_at_fork(after_in_child=invite)
