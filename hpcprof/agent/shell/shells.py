"""A running shell: how far into its script it can be, and so what it can have started."""

from __future__ import annotations

import os
from collections.abc import Sequence

from hpcprof.agent import procfs
from hpcprof.agent.shell.script import Route, Script

_BASH_DESCRIPTOR = 255
_OTHER_DESCRIPTORS = (10, 11, 12, 3, 4)


def open_script(pid: int, name: str) -> tuple[str, int] | None:
    """The path of the script that a shell has open, and its descriptor."""
    for descriptor in (_BASH_DESCRIPTOR, *_OTHER_DESCRIPTORS):
        try:
            path = os.readlink(f"/proc/{pid}/fd/{descriptor}")
        except OSError:
            continue
        if descriptor == _BASH_DESCRIPTOR or os.path.basename(path) == os.path.basename(name):
            return path, descriptor
    return None


class Shell:
    def __init__(self, script: Script, pid: int, descriptor: int | None) -> None:
        self.script = script
        self.reached = 0  # the statements before this one are over, and start nothing more
        self.taken: set[int] = set()  # by id, the routes that run once and have been seen to
        is_bash = descriptor == _BASH_DESCRIPTOR  # the others read ahead, and never move back
        self._place = procfs.KeptFile(f"/proc/{pid}/fdinfo/{descriptor}") if is_bash else None

    def choices(self) -> tuple[Sequence[Route], Sequence[Route]]:
        """The commands and the loops that a living child of it can have come from.

        Before bash forks, it moves back in the script to the end of the statement that it runs.
        Until then it has read ahead, and its children are all in the background.
        """
        script, position = self.script, self._position()
        if position is None:
            return self.remaining(script.routes), self.remaining(script.loops)
        current = script.ends.get(position, -1)
        if current < 0 and not script.is_whole:
            return (), ()
        statements = script.source.syntax.statements

        def may_run(route: Route) -> bool:
            if route.background:
                return (
                    route.statement >= self.reached and statements[route.statement].end <= position
                )
            return route.statement == current

        return [*filter(may_run, script.routes)], [*filter(may_run, script.loops)]

    def own_loops(self) -> Sequence[Route]:
        """The loops that it can be in when it has no child, and so may have read ahead."""
        position = self._position()
        if position in self.script.ends and position != self.script.source.size:
            self.reached = max(self.reached, self.script.ends[position])
            loops = [
                each for each in self.script.loops if each.statement == self.script.ends[position]
            ]
        else:
            loops = self.remaining(self.script.loops)
        return [loop for loop in loops if not loop.background]

    def remaining(self, routes: Sequence[Route]) -> list[Route]:
        is_whole = self.script.is_whole
        return [route for route in routes if is_whole and route.statement >= self.reached]

    def _position(self) -> int | None:
        return procfs.number_after(self._place.read(), b"pos:") if self._place else None
