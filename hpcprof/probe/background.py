"""A thread that the program does not notice: it is unknown to ``threading``, and blocks signals."""

from __future__ import annotations

import sys
from _signal import SIG_BLOCK, SIG_SETMASK, pthread_sigmask, valid_signals  # type: ignore[import-not-found]
from _thread import allocate_lock, get_native_id, start_new_thread
from itertools import chain, starmap
from posix import F_OK, access, getpid
from time import sleep

from .quietly import Quietly
from .spool import THREAD_NAME

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, Iterable

_PR_SET_NAME = 15
_PATIENCE_SECONDS = 1.0
_EXIT_POLL_SECONDS = 0.0001


class Background:
    """Calls ``step`` over and over. It returns how long to rest, or None to end the thread."""

    def __init__(self, step: Callable[[], float | None]) -> None:
        self._step = step
        self._pid, self._native_id = getpid(), 0
        self._unwanted = allocate_lock()
        self._unwanted.acquire()
        # A loop of iterators has no frame, so a program that dumps its threads does not meet it.
        rests = starmap(self._unwanted.acquire, iter(self._next_rest, None))
        # A new thread inherits the mask. Unblocked, it would take signals meant for the program.
        mask = pthread_sigmask(SIG_BLOCK, valid_signals())
        try:
            start_new_thread(any, (chain(_hide_from_profilers(), rests),))
        finally:
            pthread_sigmask(SIG_SETMASK, mask)

    def stop(self) -> None:
        """Returns once the kernel no longer counts the thread."""
        if self._pid != getpid():
            return  # it was the parent's
        self._unwanted.release()
        for _ in range(int(_PATIENCE_SECONDS / _EXIT_POLL_SECONDS)):
            if self._native_id and not access(f"/proc/self/task/{self._native_id}", F_OK):
                break
            sleep(_EXIT_POLL_SECONDS)

    def _next_rest(self) -> tuple[bool, float] | None:
        if not self._native_id:
            self._native_id = get_native_id()
            with Quietly():
                from .libc import function

                function("prctl")(_PR_SET_NAME, THREAD_NAME, 0, 0, 0)
        seconds = self._step()
        return None if seconds is None else (True, seconds)


def _hide_from_profilers() -> Iterable[Any]:
    """From Python 3.12 the user's cProfile sees every thread but one that is itself tracing."""
    if sys.version_info >= (3, 12):
        with Quietly():
            from .libc import Pointer, function

            enter = function("PyThreadState_EnterTracing", _argtypes_=[Pointer], _restype_=None)
            return map(enter, starmap(function("PyThreadState_Get", _restype_=Pointer), [()]))
    return ()
