"""Shares the work on many items among a few processes.

Not a pool: these workers cannot outlive their work, and one that dies cannot hang the rest.
"""

from __future__ import annotations

import os
import pickle
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from typing import IO, Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def shared_map(
    function: Callable[[Item], Result], items: Sequence[Item], processes: int
) -> list[Result]:
    """In order. This process takes the first share, and any that another fails to deliver."""
    count = len(items)
    shares = [
        items[count * n // processes : count * (n + 1) // processes] for n in range(processes)
    ]
    with ExitStack() as stack:
        pipes = [_start(function, share, stack) for share in shares[1:]]
        results = list(map(function, shares[0]))
        for share, pipe in zip(shares[1:], pipes, strict=True):
            results += _receive(pipe) or map(function, share)
    return results


def _start(
    function: Callable[[Item], object], share: Sequence[Item], stack: ExitStack
) -> IO[bytes] | None:
    """None where there is no room for another process, as on a login node at its limit."""
    with suppress(OSError):
        reading, writing = os.pipe()
        pipe = stack.enter_context(os.fdopen(reading, "rb"))
        with open(writing, "wb") as answer:
            if not (pid := os.fork()):
                try:
                    pipe.close()
                    pickle.dump(list(map(function, share)), answer)
                    answer.flush()
                finally:
                    os._exit(0)
        stack.callback(_stop, pid)
        return pipe
    return None


def _receive(pipe: IO[bytes] | None) -> list[Any] | None:
    with suppress(EOFError, pickle.UnpicklingError):
        return pickle.load(pipe) if pipe else None
    return None


def _stop(pid: int) -> None:
    with suppress(OSError):
        if os.waitpid(pid, os.WNOHANG) == (0, 0):
            os.kill(pid, signal.SIGKILL)
            os.waitpid(pid, 0)
