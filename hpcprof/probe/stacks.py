"""Turns a thread's frames into a stack of the user's lines."""

from __future__ import annotations

import sys

from .ownership import PROBE_FOLDER, Ownership

TYPE_CHECKING = False
if TYPE_CHECKING:
    from types import CodeType, FrameType
    from typing import Tuple

    # File, line, function, the function's first line, and whether it is the user's own.
    Frame = Tuple[str, int, str, int, bool]
    Stack = Tuple[Frame, ...]

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
NAMELESS = "<dynamic-code>"  # the file of a function that cloudpickle sent, as joblib and Dask do
_MARKS = PROBE_FOLDER + "marks.py"
_NAME = "co_qualname" if sys.version_info >= (3, 11) else "co_name"


def function_name(code: CodeType) -> str:
    name: str = getattr(code, _NAME)
    return name


def file_of(code: CodeType, namespace: dict[str, object]) -> str:
    """``namespace`` is the globals that the code runs with."""
    file = namespace.get("__file__") if code.co_filename == NAMELESS else None
    return file if isinstance(file, str) else code.co_filename


def line_of(frame: FrameType) -> int:
    """From Python 3.10 a loop's closing jump may have no line, and threads switch just there."""
    line = frame.f_lineno
    if not line:
        line = frame.f_code.co_firstlineno
        if sys.version_info >= (3, 10):
            for start, _, known in frame.f_code.co_lines():
                if start > frame.f_lasti:
                    break
                line = known or line
    return line


class StackReader:
    def __init__(self, ownership: Ownership) -> None:
        self._ownership = ownership
        self._inherited: list[tuple[CodeType, int]] = []

    def cut_at(self, frame: FrameType | None) -> None:
        """After a fork: leave these frames, which are the parent's, out until they move on."""
        self._inherited = [(each.f_code, each.f_lasti) for each in _outermost_first(frame)]

    def read(self, innermost: FrameType, main: bool) -> Stack:
        """The user's lines, outermost first, each with the library function that it called."""
        frames = _outermost_first(innermost)
        if main and self._inherited:
            frames = frames[self._count_inherited(frames) :]
        ownership = self._ownership
        stack: list[Frame] = []
        caller = None
        for frame in frames:
            code = frame.f_code
            name = code.co_filename
            path = ownership[file_of(code, frame.f_globals) if name == NAMELESS else name]
            if path:
                line = line_of(frame)
                if caller and caller[0] == path:
                    if caller[1] == line:
                        continue
                    if code.co_name in _COMPREHENSIONS:  # as Python 3.12, which inlines them
                        caller = (path, line, caller[2], caller[3], True)
                        stack.append(caller)
                        continue
                caller = (path, line, function_name(code), code.co_firstlineno, True)
                stack.append(caller)
            elif caller:
                caller = None
                if name == _MARKS and code.co_name == "mark":
                    return ()  # loading line_profiler is none of the user's doing
                if not name.startswith(PROBE_FOLDER):
                    first = code.co_firstlineno
                    stack.append((name, first, function_name(code), first, False))
        return _without_recursion(stack)

    def _count_inherited(self, frames: list[FrameType]) -> int:
        count = 0
        for frame, (code, instruction) in zip(frames, self._inherited):
            if frame.f_code is not code or frame.f_lasti != instruction:
                break
            count += 1
        del self._inherited[count:]
        return count


def _outermost_first(frame: FrameType | None) -> list[FrameType]:
    frames = []
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    frames.reverse()
    return frames


def _without_recursion(stack: list[Frame]) -> Stack:
    """Each frame once, where it last occurs, so that the innermost stays innermost."""
    if len(set(stack)) == len(stack):
        return tuple(stack)
    return tuple(dict.fromkeys(reversed(stack)))[::-1]
