"""How functions are named, on a page as in text."""

from __future__ import annotations

import re

from hpcprof.collect.model import Run
from hpcprof.record import layout

NO_FILE = "~"  # cProfile's word for a built-in
_BUILT_IN = re.compile(r"<built-in method (?:builtins\.)?(.+)>")
_METHOD = re.compile(r"<method '(.+)' of '(.+)' objects>")
_OWN_FILES = {
    "cprofile": layout.PROF,
    "pyinstrument": layout.PYINSTRUMENT_PAGE,
    "py-spy": layout.FLAME_GRAPH,
}


def short_name(function: str) -> str:
    """``sum`` and ``list.append``, where cProfile takes half a line for each."""
    if match := _BUILT_IN.fullmatch(function):
        return match[1]
    if match := _METHOD.fullmatch(function):
        return f"{match[2]}.{match[1]}"
    return function.replace(".<locals>", "")


def has_function_profiler(run: Run) -> bool:
    return run.profiler in _OWN_FILES


def own_file_note(run: Run) -> str:
    """Where the function profiler left a file of its own, if it did."""
    if run.path is None or run.profiler not in _OWN_FILES:
        return ""
    found = min(run.path.glob(f"{layout.NODES}/*/{_OWN_FILES[run.profiler]}"), default=None)
    return f"The profiler's own file is `{found}`." if found else ""
