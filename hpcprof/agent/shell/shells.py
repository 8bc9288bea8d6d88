"""A running shell: how far into its script it can be, and so what it can have started."""

from __future__ import annotations

import os
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.agent import procfs
from hpcprof.agent.shell.script import Route, Script

_BASH_DESCRIPTOR = 255
_OTHER_DESCRIPTORS = (10, 11, 12, 3, 4)


class OpenScript(NamedTuple):
    path: str
    descriptor: int


def open_script(pid: int, name: str) -> OpenScript | None:
    """The script that a shell has open. ``name`` is what its command line calls it."""
    for descriptor in (_BASH_DESCRIPTOR, *_OTHER_DESCRIPTORS):
        if (path := _path_of(pid, descriptor)) and (
            descriptor == _BASH_DESCRIPTOR
            or os.path.basename(path) == os.path.basename(name)
            or path == os.path.realpath(os.path.join(f"/proc/{pid}/cwd", name))
        ):
            return OpenScript(path, descriptor)
    return None


def _path_of(pid: int, descriptor: int) -> str | None:
    try:
        return os.readlink(f"/proc/{pid}/fd/{descriptor}").removesuffix(" (deleted)")
    except OSError:
        return None


class Shell:
    def __init__(self, script: Script, pid: int, opened: OpenScript | None) -> None:
        """``opened`` is None while it reads start-up files, and once it has become a program."""
        self.script, self._pid, self._opened = script, pid, opened
        self.reached = 0  # the statements before this one are over, and start nothing more
        self.taken: set[int] = set()  # by id, the routes that run once and have been seen to
        self._place = None
        if opened and opened.descriptor == _BASH_DESCRIPTOR:  # the others never move back
            self._place = procfs.KeptFile(f"/proc/{pid}/fdinfo/{_BASH_DESCRIPTOR}")

    def is_in_script(self) -> bool:
        opened = self._opened
        return opened is not None and _path_of(self._pid, opened.descriptor) == opened.path

    def choices(self) -> tuple[Sequence[Route], Sequence[Route]]:
        """The commands and the loops that a living child of it can have come from.

        Before bash forks, it moves back in the script to the end of the statement that it runs.
        Until then it has read ahead, and its children are all in the background.
        """
        script, position = self.script, self._position()
        if not self._opened or (self._place and position is None):
            return (), ()
        if position is None:
            return self.remaining(script.routes), self.remaining(script.loops)
        current = script.ends.get(position, -1)
        if current < 0 and not script.is_whole:
            return (), ()
        statements = script.source.syntax.statements

        def may_run(route: Route) -> bool:
            is_read = statements[route.statement].end <= position
            if route.in_trap or route.background:
                return is_read and (route.in_trap or route.statement >= self.reached)
            return route.statement == current

        return [*filter(may_run, script.routes)], [*filter(may_run, script.loops)]

    def own_loops(self) -> Sequence[Route]:
        """The loops that it can be in when it has no child, and so may have read ahead."""
        script, position = self.script, self._position()
        loops = self.remaining(script.loops) if self._opened else []
        if position in script.ends and position != script.source.size:
            self.reached = max(self.reached, current := script.ends[position])
            loops = [loop for loop in script.loops if loop.statement == current]
        return [loop for loop in loops if not loop.background]

    def remaining(self, routes: Sequence[Route]) -> list[Route]:
        if not self.script.is_whole:
            return []
        return [route for route in routes if route.in_trap or route.statement >= self.reached]

    def _position(self) -> int | None:
        return procfs.number_after(self._place.read(), b"pos:") if self._place else None
