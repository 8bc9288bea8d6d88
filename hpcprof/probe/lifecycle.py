"""Carries the sampler through fork, and has it report before its process ends."""

from __future__ import annotations

import atexit
import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Callable, NoReturn

    from .sampler import Sampler


def attach(sampler: Sampler) -> None:
    """No signal handler: losing the last second to a kill is better than changing the kill."""
    lock = sampler.lock
    real_exit = os._exit

    def in_child() -> None:
        lock.release()
        frame = sys._getframe().f_back
        with Quietly():
            sampler.after_fork(frame)
            # A preexec_fn runs for an instant, and may well need to be the only thread.
            if frame is None or frame.f_code.co_name != "_execute_child":
                sampler.resume()

    def at_exit() -> None:
        with Quietly():
            sampler.pause()  # so that no thread is left for the interpreter to kill
            sampler.finish()

    def _exit(status: int) -> NoReturn:
        try:
            sampler.finish()
        finally:
            real_exit(status)

    os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=in_child)
    atexit.register(at_exit)  # the first to be registered is the last to run
    _replace("_exit", _exit)
    if sys.version_info >= (3, 12):
        for name in ("fork", "forkpty"):
            setattr(os, name, _fork_alone(getattr(os, name), sampler))
        for name in ("unshare", "setns"):
            if hasattr(os, name):
                _replace(name, _call_alone(getattr(os, name), sampler))


class Quietly:
    """A fault in the probe must not reach the program."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> bool:
        return kind is not None and issubclass(kind, Exception)


def _replace(name: str, function: Callable[..., Any]) -> None:
    """Under the original's name, so that it can still be pickled."""
    function.__module__, function.__doc__ = "os", getattr(os, name).__doc__
    function.__name__ = function.__qualname__ = name
    setattr(os, name, function)


def _fork_alone(fork: Callable[[], object], sampler: Sampler) -> Callable[[], object]:
    """From Python 3.12, a fork warns if the process has another thread.

    The fork hooks are no use, since some releases count threads after them. Iterators make the
    three calls with no Python frame between, so a warning that is due still names the user's line.
    """
    from itertools import starmap

    def before() -> tuple[()]:
        sampler.pause()
        return ()

    def after(result: object) -> object:
        sampler.resume()
        return result

    return map(after, starmap(fork, iter(before, None))).__next__


def _call_alone(function: Callable[..., object], sampler: Sampler) -> Callable[..., object]:
    """The kernel lets only a process with one thread change some namespaces."""

    def call(*args: object, **options: object) -> object:
        sampler.pause()
        try:
            return function(*args, **options)
        except BaseException as error:
            error.__traceback__ = None  # as from the built-in function
            raise
        finally:
            sampler.resume()

    return call
