"""Lets a traced process report before another process of the job kills it.

A pool ends its workers with SIGTERM, which would take their last hits with them. A handler would
change how a worker dies, so it is the killer that waits a moment instead.
"""

from __future__ import annotations

from posix import F_OK, access, getpid, rename, unlink
from time import CLOCK_MONOTONIC, clock_gettime, sleep

from .quietly import Quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .spool import Spool

_PATIENCE_SECONDS = 1.0


class Handshake:
    """A process publishes ``traced-PID``. The killer renames that, and waits for it to go."""

    def __init__(self, spool: Spool) -> None:
        self._spool = spool

    def offer(self) -> None:
        # Access() follows the link, so it must lead to something.
        self._spool.publish(f"traced-{getpid()}", ".")

    def is_asked(self) -> bool:
        return access(self._path("asked", getpid()), F_OK)

    def answer(self) -> None:
        with Quietly():
            rename(self._path("asked", getpid()), self._path("traced", getpid()))

    def withdraw(self) -> None:
        for state in ("traced", "asked"):
            with Quietly():
                unlink(self._path(state, getpid()))

    def ask(self, pid: int) -> None:
        asked = self._path("asked", pid)
        with Quietly():
            rename(self._path("traced", pid), asked)
            deadline = clock_gettime(CLOCK_MONOTONIC) + _PATIENCE_SECONDS
            while access(asked, F_OK) and clock_gettime(CLOCK_MONOTONIC) < deadline:
                sleep(0.001)

    def _path(self, state: str, pid: int) -> str:
        return f"{self._spool.folder}/{state}-{pid}"
