"""What ran, from which line, and how many cores it left idle."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.analysis.model import Command
from hpcprof.collect.model import Node, Run
from hpcprof.masking import masked_text
from hpcprof.record.command_files import ANY_VARIANT, UNSEEN_VARIANT, CommandRow
from hpcprof.record.spans import joined

# Kernels count CPU time in ticks of 10 ms, so a ratio over less than this is mostly rounding.
_SHORTEST_SECONDS = 0.2
_KERNEL_NAME_LENGTH = 15


class _OnNode(NamedTuple):
    node: Node
    row: CommandRow


def build_commands(run: Run) -> tuple[Command, ...]:
    """Over all nodes, with the one that left the most cores idle first."""
    rows = [
        _OnNode(node, row)
        for node in run.nodes
        for row in (node.commands.commands if node.commands else ())
        if row.spans
    ]
    too_varied = {_program(row) for _, row in rows if row.variant == ANY_VARIANT}
    groups: dict[tuple[object, ...], list[_OnNode]] = defaultdict(list)
    # A row with no line, or with unread arguments, joins the one surer row that it may be part of.
    # Such are a task on a node that cannot see the script, and a run that was too brief to read.
    for doubt in range(3):
        surer = [(group[0].row, group) for group in groups.values()]
        for each in (each for each in rows if _doubt(each.row) == doubt):
            alike = [group for row, group in surer if _may_be_the_same(each.row, row)]
            (alike[0] if len(alike) == 1 else groups[_key(each.row, too_varied)]).append(each)
    commands = map(_command, groups.values())
    return tuple(sorted(commands, key=lambda each: (-each.idle_core_seconds, -each.cpu_seconds)))


def _doubt(row: CommandRow) -> int:
    return 2 if row.variant == UNSEEN_VARIANT else 0 if row.file else 1


def _program(row: CommandRow) -> tuple[object, ...]:
    return row.name, row.file, row.line, row.rule


def _key(row: CommandRow, too_varied: set[tuple[object, ...]]) -> tuple[object, ...]:
    return *_program(row), ANY_VARIANT if _program(row) in too_varied else row.variant


def _may_be_the_same(vague: CommandRow, known: CommandRow) -> bool:
    # A loop's brief runs follow one another, and the one that was seen may be its first or last.
    is_brief = sum(span.seconds for span in known.spans) < _SHORTEST_SECONDS * known.runs
    slack = _SHORTEST_SECONDS if is_brief else 0.0
    return (
        vague.name[:_KERNEL_NAME_LENGTH] == known.name[:_KERNEL_NAME_LENGTH]
        and vague.rule in (None, known.rule)
        and vague.variant in (UNSEEN_VARIANT, known.variant)
        and vague.spans[0].start_seconds <= known.spans[-1].end_seconds + slack
        and known.spans[0].start_seconds <= vague.spans[-1].end_seconds + slack
    )


def _memory_growth(group: Sequence[_OnNode]) -> int | None:
    """With its workers', summed over the nodes. None if it was over before it was read."""
    programs = {
        (node.name, row.name[:_KERNEL_NAME_LENGTH], row.file, row.line) for node, row in group
    }
    sizes = [
        row.most_with_workers_bytes
        for node in {node.name: node for node, _ in group}.values()
        for row in (node.memory.groups if node.memory else ())
        if not row.workers and (node.name, row.name, row.file, row.line) in programs
    ]
    return sum(sizes) or None


def _command(group: Sequence[_OnNode]) -> Command:
    rows = [row for _, row in group]
    first, spans = rows[0], joined(span for row in rows for span in row.spans)
    seconds = sum(span.seconds for span in spans)
    cpu_seconds = sum(row.cpu_seconds for row in rows)
    variants = {row.variant for row in rows} - {UNSEEN_VARIANT}
    idle = (n.allocated_cpus * row.leading_seconds - row.leading_cpu_seconds for n, row in group)
    return Command(
        name=first.name,
        variant=first.variant if variants == {first.variant} - {ANY_VARIANT} else "",
        command=first.command and masked_text(first.command),
        file=first.file,
        line=first.line,
        rule=first.rule,
        count=sum(row.runs for row in rows) if all(row.all_runs_seen for row in rows) else None,
        start_seconds=spans[0].start_seconds,
        seconds=seconds,
        cpu_seconds=cpu_seconds,
        cores_busy=cpu_seconds / seconds if seconds >= _SHORTEST_SECONDS else None,
        idle_core_seconds=max(sum(idle), 0.0),
        peak_memory_bytes=max(row.peak_memory_bytes or 0 for row in rows) or None,
        memory_growth_bytes=_memory_growth(group),
        spans=tuple((span.start_seconds, span.end_seconds) for span in spans),
    )
