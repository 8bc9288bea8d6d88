"""Where each thread is, seen from inside the process."""

from __future__ import annotations

import sys
from _operator import attrgetter
from itertools import accumulate, chain, islice, repeat, starmap, takewhile
from sys import _current_frames

from .quietly import Quietly

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType
    from typing import Any, Dict, List, Optional, Tuple

    Position = Tuple[CodeType, int, Optional[int], Dict[str, object]]
    Threads = Dict[int, List[Position]]

NAMELESS = "<dynamic-code>"  # the file of a function that cloudpickle sent, as joblib and Dask do
_NAME = "co_qualname" if sys.version_info >= (3, 11) else "co_name"
_POSITION = attrgetter("f_code", "f_lasti", "f_lineno", "f_globals")


def thread_positions(depth: int | None = None) -> Threads:
    """By thread, innermost first.

    A frame that is held while its function returns keeps its variables alive, and with them open
    files. So iterators do all the work within one call, during which no other thread can run.
    """
    if _has_subinterpreters():
        return {}
    held: dict[int, Any] = {}
    idents: list[int] = []
    found: Threads = {}
    innermost: Any = map(map, repeat(held.pop), zip(idents))
    links: Any = map(chain, innermost, repeat(repeat("f_back")))
    frames: Any = map(takewhile, repeat(bool), map(accumulate, links, repeat(getattr)))
    stacks: Any = map(map, repeat(_POSITION), map(islice, frames, repeat(depth)))
    steps = chain(
        map(held.update, starmap(_current_frames, [()])),
        map(idents.extend, [held]),
        map(found.__setitem__, idents, map(list, stacks)),
    )
    any(steps)
    return found


def _has_subinterpreters() -> bool:
    """From 3.12 each has its own allocator, and a look at its frames would corrupt that."""
    if sys.version_info >= (3, 12):
        with Quietly():
            from .libc import Pointer, function

            newest, main = (
                function(f"PyInterpreterState_{which}", _restype_=Pointer)()
                for which in ("Head", "Main")
            )
            return bool(newest != main)
    return False


def function_name(code: CodeType) -> str:
    name: str = getattr(code, _NAME)
    return name


def file_of(code: CodeType, namespace: dict[str, object]) -> str:
    """``namespace`` is the globals that the code runs with."""
    file = namespace.get("__file__") if code.co_filename == NAMELESS else None
    return file if isinstance(file, str) else code.co_filename


def line_of(position: Position) -> int:
    """From Python 3.10 a loop's closing jump may have no line, and threads switch just there."""
    code, instruction, line, _ = position
    if not line:
        line = code.co_firstlineno
        if sys.version_info >= (3, 10):
            for start, _, known in code.co_lines():
                if start > instruction:
                    break
                line = known or line
    return line
