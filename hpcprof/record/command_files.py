"""The fields of commands.json. See docs/commands-table.md."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.record.row import Row

# Values of CommandRow.variant that stand for no one variant.
ANY_VARIANT = "*"  # there were too many to keep apart
UNSEEN_VARIANT = "?"  # the runs were over before their arguments could be read


class SpanRow(NamedTuple):
    start_seconds: float
    end_seconds: float
    seconds: float  # for which it ran: less than the span's length where gaps were closed


class CommandRow(Row):
    """All the runs on one node of one program, started by one line for one purpose."""

    name: str = ""
    variant: str = ""  # its subcommand or script, such as "sort" of samtools
    command: str | None = None  # the first run's command line
    file: str | None = None
    line: int | None = None
    rule: str | None = None  # its name in a workflow
    runs: int = 0
    all_runs_seen: bool = False
    cpu_seconds: float = 0.0
    # Its share of the node's time among the commands that ran at once, and of their CPU time.
    leading_seconds: float = 0.0
    leading_cpu_seconds: float = 0.0
    peak_memory_bytes: int | None = None  # of its largest run
    spans: Sequence[SpanRow] = ()


class CommandsFile(Row):
    commands: Sequence[CommandRow] = ()
    notes: Sequence[str] = ()
