"""Commands."""

from __future__ import annotations

from hpcprof.agent.observer import Observer
from hpcprof.record import layout
from hpcprof.record.command_files import CommandsFile


class CommandObserver(Observer):
    subject, file = "Commands", layout.COMMANDS

    def tick(self, now: float) -> None:
        pass

    def to_file(self, *, final: bool) -> CommandsFile | None:
        return None
