"""Carries the reporter through fork, and has it report before its process ends."""

from __future__ import annotations

import _warnings
import atexit
import os
import sys
from posix import listdir

from .quietly import Quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, NoReturn

    from .reporter import Reporter


def attach(reporter: Reporter) -> None:
    """Have the reporter follow forks, and report at exit.

    No signal handler is installed: it is better to lose the last second's figures than to change
    how the job dies.
    """
    lock, fork_warning = reporter.lock, _ForkWarning()
    real_exit = os._exit

    def before_fork() -> None:
        lock.acquire()
        if sys.version_info >= (3, 12):
            fork_warning.expect()

    def in_child() -> None:
        lock.release()
        frame = sys._getframe().f_back
        with Quietly():
            fork_warning.withdraw()
            reporter.after_fork()
            # A preexec_fn runs for an instant, and may well need to be the only thread.
            if frame is None or frame.f_code.co_name != "_execute_child":
                reporter.resume()

    def at_exit() -> None:
        with Quietly():
            reporter.pause()  # so that no thread is left for the interpreter to kill
            reporter.finish()

    def _exit(status: int) -> NoReturn:
        try:
            reporter.finish()
        finally:
            real_exit(status)

    os.register_at_fork(before=before_fork, after_in_parent=lock.release, after_in_child=in_child)
    atexit.register(at_exit)
    _replace("_exit", _exit)
    for name in ("unshare", "setns"):
        if hasattr(os, name):
            _replace(name, _call_alone(getattr(os, name), reporter))


class _ForkWarning:
    """From Python 3.12, a fork warns if the process has another thread.

    For the length of a fork this is the pattern of a warning filter. It matches only where the
    other thread is ours, so a warning that is due is still given.
    """

    def __init__(self) -> None:
        self._filter = ("ignore", self, DeprecationWarning, None, 0)

    def expect(self) -> None:
        with Quietly():
            self.withdraw()
            if len(listdir("/proc/self/task")) == 2:
                _filters().insert(0, self._filter)

    def withdraw(self) -> None:
        if self._filter in _filters():
            _filters().remove(self._filter)

    def match(self, message: str) -> bool:
        if "is multi-threaded, use of fork" not in message:
            return False
        self.withdraw()
        return True


def _filters() -> list[Any]:
    filters: list[Any] = sys.modules.get("warnings", _warnings).filters
    return filters


def _replace(name: str, function: Callable[..., Any]) -> None:
    """Under the original's name, so that it can still be pickled."""
    function.__module__, function.__doc__ = "os", getattr(os, name).__doc__
    function.__name__ = function.__qualname__ = name
    setattr(os, name, function)


def _call_alone(function: Callable[..., object], reporter: Reporter) -> Callable[..., object]:
    """The kernel lets only a process with one thread change some namespaces."""

    def call(*args: object, **options: object) -> object:
        reporter.pause()
        try:
            return function(*args, **options)
        except BaseException as error:
            error.__traceback__ = None  # as from the built-in function
            raise
        finally:
            reporter.resume()

    return call
