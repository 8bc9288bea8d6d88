"""The fields of commands.json."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.record.row import Row


class CommandsFile(Row):
    notes: Sequence[str] = ()
