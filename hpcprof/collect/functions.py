"""Reads each node's functions.json: the table of cProfile, pyinstrument or py-spy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from hpcprof.collect.files import Fields, read_json
from hpcprof.collect.profile_model import CountedFunction
from hpcprof.errors import HpcprofError
from hpcprof.record import layout


def read_functions(
    run_folder: Path, node_names: Sequence[str], notes: list[str]
) -> tuple[CountedFunction, ...]:
    """Summed over the nodes. What cannot be read is explained in ``notes``."""
    functions = []
    for node in node_names:
        try:
            data = Fields(read_json(run_folder, layout.NODES, node, layout.FUNCTIONS))
        except HpcprofError as error:
            notes.append(f"The functions of node {node} are left out: {error}")
            continue
        for row in data.children("functions"):
            file, name, calls = row.text("file"), row.text("function"), row.integer("calls")
            own, total = row.number("self_seconds"), row.number("seconds")
            if file is None or name is None or own is None or total is None:
                continue
            line = row.integer("line") or 0
            functions.append(CountedFunction(file, line, name, calls, own, total))
    return merge_counted(functions)


def merge_counted(functions: Iterable[CountedFunction]) -> tuple[CountedFunction, ...]:
    merged: dict[tuple[str, int, str], CountedFunction] = {}
    for each in functions:
        key = (each.file, each.first_line, each.name)
        calls, own, total = each.calls, each.self_seconds, each.seconds
        if earlier := merged.get(key):
            own, total = own + earlier.self_seconds, total + earlier.seconds
            calls = None if calls is None or earlier.calls is None else calls + earlier.calls
        merged[key] = CountedFunction(*key, calls, own, total)
    return tuple(merged.values())
