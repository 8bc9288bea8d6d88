"""Changes the trace function of another thread, for which Python before 3.12 has no call."""

from __future__ import annotations

import sys
from _thread import RLock, _local
from posix import getpid

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable

_callbacks: list[object] = []  # C code holds no reference to them


def call_in_main_thread(function: Callable[[], object]) -> None:
    import ctypes

    def call(_: object) -> int:
        function()
        return 0

    _callbacks.append(ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(call))
    ctypes.pythonapi.Py_AddPendingCall(_callbacks[-1], None)


class TracedThreads:
    """The interpreter's states of living threads. To touch that of an ended one is to crash."""

    def __init__(self) -> None:
        self._own = _local()
        self._lock, self._pid = RLock(), getpid()
        self._states: set[int] = set()

    def join(self) -> None:
        if sys.version_info < (3, 12):
            try:
                from ctypes import PYFUNCTYPE, c_void_p, pythonapi
            except ImportError:
                return
            state = PYFUNCTYPE(c_void_p)(("PyThreadState_Get", pythonapi))()
            self._forget_parent()
            # A thread's locals are dropped before its state is freed.
            self._own.farewell = _OnDrop(lambda: self._leave(state))
            self._states.add(state)

    def untrace(self) -> None:
        """Raises AttributeError in Python 3.8, which has no way to."""
        if sys.version_info >= (3, 12):
            sys.modules["threading"].settrace_all_threads(None)
            return
        from ctypes import PYFUNCTYPE, c_int, c_void_p, pythonapi

        set_trace = PYFUNCTYPE(c_int, *[c_void_p] * 3)(("_PyEval_SetTrace", pythonapi))
        self._forget_parent()
        with self._lock:
            while self._states:
                set_trace(self._states.pop(), None, None)

    def _leave(self, state: int) -> None:
        self._forget_parent()
        with self._lock:
            self._states.discard(state)

    def _forget_parent(self, pid: Callable[[], int] = getpid) -> None:
        """A fork leaves the other threads behind, perhaps with the lock."""
        if self._pid != pid():
            self._lock, self._pid, self._states = RLock(), pid(), set()


class _OnDrop:
    def __init__(self, call: Callable[[], None]) -> None:
        self._call = call

    def __del__(self) -> None:
        self._call()
