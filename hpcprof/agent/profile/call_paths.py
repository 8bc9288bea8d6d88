"""Turns a thread's stack into the user's lines, and the library code that they were in."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.agent.launchers import SNAKEMAKE, Launcher
from hpcprof.agent.profile.origins import Origins, Relocated
from hpcprof.agent.profile.tables import Stack
from hpcprof.agent.stacks.code import Code, Position
from hpcprof.probe.ownership import PROBE_FOLDER, Ownership
from hpcprof.record.profile_files import Frame

_COMPREHENSIONS = ("<listcomp>", "<setcomp>", "<dictcomp>")
_MARKS = PROBE_FOLDER + "marks.py"
_KERNEL_FILES = ("/ipykernel/", "/ipykernel_launcher.py", "/IPython/core/history.py")
_MOST_CACHED = 20_000
_LIBRARY_FRAMES = 6  # kept from each end


class CallPath:
    """Compared by identity, which is what makes adding up a sample cheap."""

    __slots__ = ("library", "own")

    def __init__(self, own: Stack = (), library: Stack = ()) -> None:
        self.own = own  # the user's lines, outermost first, each with the function that it called
        self.library = library  # the last of those lines, if any, and where it was in a library


NOWHERE = CallPath()


class CallPaths(dict[tuple[Position, ...], CallPath]):
    def __init__(self, ownership: Ownership, origins: Origins, launcher: Launcher | None) -> None:
        super().__init__()
        self._ownership, self._origins, self._launcher = ownership, origins, launcher
        self._equal: dict[tuple[Stack, Stack], CallPath] = {((), ()): NOWHERE}

    def __missing__(self, positions: tuple[Position, ...]) -> CallPath:
        if len(self) > _MOST_CACHED:
            self.clear()
            self._equal = {((), ()): NOWHERE}
        may_be_snakefile = self._ownership.__getitem__ if self._launcher is SNAKEMAKE else None
        stacks = self._split(self._origins.relocate(_programs_own(positions), may_be_snakefile))
        if not stacks[0] and (self._launcher or _is_kernels(positions)):
            stacks = (), ()  # a launcher's own work is not a library call of the user's
        path = self[positions] = self._equal.setdefault(stacks, CallPath(*stacks))
        return path

    def _split(self, positions: Sequence[Position]) -> tuple[Stack, Stack]:
        stack: list[Frame] = []
        library: list[Position] = []
        caller: Frame | None = None
        for code, offset in positions:
            if file := code.file if isinstance(code, Relocated) else self._ownership[code.file]:
                frame = Frame(file, code.line_at(offset), code.name, code.first_line, True)
                if caller and not library and code.name.endswith(_COMPREHENSIONS):
                    if code.first_line != caller.line:
                        break  # it ended as it was being read, and its caller has moved on
                    # It counts as its caller, as in Python 3.12, which inlines comprehensions.
                    frame = caller._replace(file=file, line=frame.line)
                if library or not caller or (caller.file, caller.line) != (file, frame.line):
                    stack.append(caller := frame)
                library = []
            elif code.file == _MARKS and code.name.endswith("mark"):
                return (), ()  # the time to load line_profiler is ours, not the user's
            elif not code.file.startswith(PROBE_FOLDER):
                if caller and not library:
                    stack.append(_function(code))
                library.append((code, offset))
        inner = (*([caller] if caller else []), *_outline(library)) if library else ()
        return _without_recursion(stack), inner


def _programs_own(positions: Sequence[Position]) -> Sequence[Position]:
    if not positions or positions[0][0].file.startswith(PROBE_FOLDER):
        return ()
    for at in range(len(positions) - 1, 0, -1):
        code = positions[at][0]
        # A multiprocessing worker begins here. The frames before this are copies of its parent's.
        if code.name.endswith("_bootstrap") and code.file.endswith("/process.py"):
            positions = positions[at:]
            break
    # From 3.13 the interpreter puts a frame of its own, with no line, around a call of __init__.
    return [position for position in positions if position[0].first_line]


def _is_kernels(positions: Sequence[Position]) -> bool:
    """Whether the thread is one that a notebook's kernel runs for itself."""
    return any(name in code.file for code, _ in positions for name in _KERNEL_FILES)


def _function(code: Code) -> Frame:
    return Frame(code.file, code.first_line, code.name, code.first_line, False)


def _outline(positions: Sequence[Position]) -> list[Frame]:
    """The function by which each file was entered, and the innermost line."""
    *callers, (code, offset) = positions
    entered: dict[str, Code] = {}
    for caller, _ in callers:
        entered.setdefault(caller.file, caller)
    entries = [*map(_function, entered.values())]
    del entries[_LIBRARY_FRAMES:-_LIBRARY_FRAMES]
    return [*entries, Frame(code.file, code.line_at(offset), code.name, code.first_line, False)]


def _without_recursion(stack: list[Frame]) -> Stack:
    """Each frame once, where it last occurs, so that the innermost stays innermost."""
    return tuple(dict.fromkeys(reversed(stack)))[::-1]
