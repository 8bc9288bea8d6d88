"""What is written of a node's holdings, which is bounded whatever the job's size."""

from __future__ import annotations

import heapq
from collections.abc import Sequence

from hpcprof.agent.growth.history import History
from hpcprof.agent.growth.holdings import Holdings
from hpcprof.record.layout import FORMAT_VERSION
from hpcprof.record.memory_files import ErrorRow, GroupRow, HolderRow, LineMemoryRow, MemoryFile
from hpcprof.record.profile_files import Frame

_MOST_LINES = 300
_MOST_GROUPS_OVER_TIME = 8


def memory_file(
    holdings: Holdings,
    history: History,
    holders: Sequence[HolderRow],
    kill_seconds: Sequence[float],
    errors: Sequence[ErrorRow],
) -> MemoryFile:
    unplaced, unplaced_at = _at_peak(holdings, None)
    return MemoryFile(
        format_version=FORMAT_VERSION,
        lines=heapq.nlargest(_MOST_LINES, _lines(holdings), key=lambda row: row.most_bytes),
        unplaced_bytes=unplaced,
        unplaced_at_seconds=unplaced_at,
        step_seconds=history.step_seconds,
        highest_bytes=[_whole(step.total) for step in history.steps],
        groups=_groups(holdings, history),
        holders=holders,
        kill_seconds=kill_seconds,
        errors=errors,
        notes=(),
    )


def _lines(holdings: Holdings) -> list[LineMemoryRow]:
    rows = []
    for line in filter(None, holdings.lines.keys() | holdings.script_lines.keys()):
        own, whole = holdings.lines[line], holdings.script_lines.get(line)
        held, taken_at = _at_peak(holdings, line)
        rows.append(
            LineMemoryRow(
                file=line.file,
                line=line.line,
                function=line.function,
                shell=line.shell,
                most_bytes=_whole(max(own.most, whole.most if whole else 0)),
                at_peak_bytes=held,
                taken_at_seconds=taken_at,
                touched_bytes=_whole(own.touched),
            )
        )
    return rows


def _at_peak(holdings: Holdings, line: Frame | None) -> tuple[int, float]:
    """What it held then, and the mean time at which it took that."""
    held, byte_seconds = holdings.at_peak(holdings.lines[line])
    return _whole(held), round(max(byte_seconds / held, 0.0), 3) if held >= 1 else 0.0


def _groups(holdings: Holdings, history: History) -> list[GroupRow]:
    largest = sorted(holdings.groups.items(), key=lambda item: -item[1].most)
    return [
        GroupRow(
            name=group.name,
            workers=group.workers,
            file=group.script_line.file if group.script_line else None,
            line=group.script_line.line if group.script_line else None,
            most_bytes=_whole(holding.most),
            most_with_workers_bytes=_whole(holdings.commands[group.command].most),
            at_peak_bytes=_whole(holdings.at_peak(holding)[0]),
            held_bytes=[_whole(step.groups.get(group, 0)) for step in history.steps]
            if rank < _MOST_GROUPS_OVER_TIME
            else (),
        )
        for rank, (group, holding) in enumerate(largest)
    ]


def _whole(size: float) -> int:
    """Sums of shares can come to a little under zero."""
    return max(round(size), 0)
