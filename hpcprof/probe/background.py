"""A thread that the program does not notice: unknown to ``threading``, and deaf to signals."""

from __future__ import annotations

import sys
from _signal import SIG_BLOCK, SIG_SETMASK, pthread_sigmask, valid_signals  # type: ignore[import-not-found]
from _thread import allocate_lock, get_native_id, start_new_thread
from posix import F_OK, O_WRONLY, access, close, write
from posix import open as open_fd
from time import sleep

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

_PATIENCE_SECONDS = 1.0
_EXIT_POLL_SECONDS = 0.0001


class Background:
    """Calls ``work`` in a new thread. It must return soon after ``rest`` returns False."""

    def __init__(self, work: Callable[[Background], None]) -> None:
        self._work = work
        self._native_id = 0
        self._wanted, self._running = allocate_lock(), allocate_lock()
        self._named = allocate_lock()
        for lock in (self._wanted, self._running, self._named):
            lock.acquire()
        # A new thread inherits the mask. Unblocked, it would take signals meant for the program.
        mask = pthread_sigmask(SIG_BLOCK, valid_signals())
        try:
            start_new_thread(self._run, ())
            # Naming takes a descriptor, and a program that has just forked may close them all.
            self._named.acquire(True, _PATIENCE_SECONDS)
        finally:
            pthread_sigmask(SIG_SETMASK, mask)

    def rest(self, seconds: float) -> bool:
        return not self._wanted.acquire(True, seconds)

    def stop(self) -> None:
        """Returns once the kernel no longer counts the thread."""
        self._wanted.release()
        if self._running.acquire(True, _PATIENCE_SECONDS):
            for _ in range(int(_PATIENCE_SECONDS / _EXIT_POLL_SECONDS)):
                if not access(f"/proc/self/task/{self._native_id}", F_OK):
                    break
                sleep(_EXIT_POLL_SECONDS)

    def _run(self) -> None:
        self._native_id = get_native_id()
        _name_this_thread()
        self._named.release()
        try:
            _call_unobserved(lambda: self._work(self))
        finally:
            self._running.release()


def _name_this_thread() -> None:
    """The agent leaves a thread of this name out of its evidence."""
    try:
        fd = open_fd("/proc/thread-self/comm", O_WRONLY)
        try:
            write(fd, b"hpcprof")
        finally:
            close(fd)
    except OSError:
        pass


def _call_unobserved(work: Callable[[], None]) -> None:
    """From Python 3.12 the user's cProfile sees all threads, but not what a callback runs."""
    if sys.version_info >= (3, 12):
        monitoring, tool = sys.monitoring, 3

        def trigger() -> None:
            pass

        def callback(*_: object) -> None:
            monitoring.set_local_events(tool, trigger.__code__, 0)
            monitoring.register_callback(tool, monitoring.events.PY_START, None)
            monitoring.free_tool_id(tool)
            work()

        if monitoring.get_tool(tool) is None:
            monitoring.use_tool_id(tool, "hpcprof")
            monitoring.register_callback(tool, monitoring.events.PY_START, callback)
            monitoring.set_local_events(tool, trigger.__code__, monitoring.events.PY_START)
            trigger()
            return
    work()
