"""Invites the agent to point py-spy at this process."""

from __future__ import annotations

from posix import getpid, readlink

from ..entry import read_source
from ..lifecycle import Quietly
from .base import FunctionProfiler

TYPE_CHECKING = False
if TYPE_CHECKING:
    from ..spool import Spool

INVITATION = "spy-"  # then the pid; it links to the name of the pid's namespace
AGENT = "agent"  # links to the agent's pid
_PTRACE_SCOPE = "/proc/sys/kernel/yama/ptrace_scope"
_PR_SET_PTRACER = 0x59616D61


class PySpy(FunctionProfiler):
    def __init__(self, spool: Spool) -> None:
        self._spool = spool
        self._invited = False
        self._libc = None
        if read_source(_PTRACE_SCOPE).strip() == b"1":  # only ancestors, and whom a process names
            import ctypes

            self._libc = ctypes.CDLL(None)

    def attend(self, now: float) -> bool:
        if not self._invited:
            with Quietly():  # until the agent has started
                agent = int(readlink(f"{self._spool.folder}/{AGENT}"))
                if self._libc:
                    self._libc.prctl(_PR_SET_PTRACER, agent, 0, 0, 0)
                self._spool.publish(f"{INVITATION}{getpid()}", pid_namespace())
                self._invited = True
        return False

    def after_fork(self) -> None:
        self._invited = False


def pid_namespace() -> str:
    """In a container with one of its own, a pid means another process than it does outside."""
    try:
        return readlink("/proc/self/ns/pid")
    except OSError:
        return "unknown"
