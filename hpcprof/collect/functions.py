"""Reads each node's functions.json: the table of cProfile, pyinstrument or py-spy."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from pathlib import Path

from hpcprof.collect.files import read_json
from hpcprof.collect.profile_model import CountedFunction
from hpcprof.errors import HpcprofError
from hpcprof.record import layout
from hpcprof.record.profile_files import FunctionsFile


def read_functions(
    run_folder: Path, node_names: Sequence[str], notes: list[str]
) -> tuple[CountedFunction, ...]:
    """Summed over the nodes. What cannot be read is explained in ``notes``."""
    functions: list[CountedFunction] = []
    for node in node_names:
        try:
            table = read_json(FunctionsFile, run_folder, *layout.node_file(node, layout.FUNCTIONS))
        except HpcprofError as error:
            notes.append(f"The functions of node {node} are left out: {error}")
            continue
        functions += (
            CountedFunction(f.file, f.line or 0, f.function, f.calls, f.self_seconds, f.seconds)
            for f in table.functions
        )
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
