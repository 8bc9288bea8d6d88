"""Finds the CPython in a process: in its program, or in a library that it has loaded."""

from __future__ import annotations

import contextlib
import os
import re
from typing import NamedTuple

from hpcprof.agent import procfs
from hpcprof.agent.stacks.code import Types
from hpcprof.agent.stacks.layouts import NEWEST, OLDEST, Layout, UnknownBuild, find_layout
from hpcprof.agent.stacks.memory import Memory, Torn
from hpcprof.agent.stacks.symbols import Symbols

_FILE_START = re.compile(rb"^([0-9a-f]+)-\S+ r\S+ 0+ \S+ \d+ +(/.*)$", re.MULTILINE)
_PYTHON_FILE = re.compile(r"/((lib|platform-)?python|(lib)?pypy)[^/]*$")
# Before 3.11 no symbol holds the version, so it is told by a function that came with each.
_FIRST_EXPORTED_IN = {10: "PyIter_Send", 9: "PyFrame_GetBack", 8: "PyCode_NewWithPosOnlyArgs"}
_TYPES = ("PyCode_Type", "PyUnicode_Type", "PyBytes_Type", "PyDict_Type")
_RELEASE_CANDIDATE = 0xC


class PythonRuntime(NamedTuple):
    address: int
    layout: Layout
    types: Types


class LoadedFiles(NamedTuple):
    """Where the files that may hold an interpreter begin. Knowing this takes no permission."""

    starts: list[int]  # the program's first, since it may hold copies of a library's variables
    named_python: bool
    embedded: bool  # the program is not called python


def loaded_files(pid: int) -> LoadedFiles:
    try:
        program = os.readlink(f"/proc/{pid}/exe")
    except OSError:
        program = ""
    starts: dict[str, int] = {}
    for start, path in _FILE_START.findall(procfs.read(f"/proc/{pid}/maps") or b""):
        starts.setdefault(os.fsdecode(path), int(start, 16))
    named = [path for path in starts if _PYTHON_FILE.search(path)]
    paths = dict.fromkeys(path for path in (program, *named) if path in starts)
    return LoadedFiles([starts[path] for path in paths], bool(named), program not in named)


def find_runtime(memory: Memory, files: LoadedFiles) -> PythonRuntime | None:
    """None where there is no Python yet. Raises UnknownBuild for one that cannot be read."""
    tables = []
    for start in files.starts:
        with contextlib.suppress(Torn):  # the dynamic linker may still be at work
            tables.append(Symbols(memory, start))

    def address(name: str) -> int:
        return next(filter(None, (table.address(name) for table in tables)), 0)

    try:
        if not address("Py_GetVersion"):
            return None
        if version_at := address("Py_Version"):
            minor = _released_minor(memory.word(version_at))
        else:
            minor = next((n for n, name in _FIRST_EXPORTED_IN.items() if address(name)), 0)
        if minor < OLDEST:
            raise UnknownBuild(f"it is older than Python 3.{OLDEST}")
        runtime, types = address("_PyRuntime"), Types(*map(address, _TYPES))
        if not (runtime and all(types)):
            raise UnknownBuild("its program does not export the interpreter's symbols")
        layout = find_layout(memory, minor, runtime, types.code)
    except Torn:
        return None
    return PythonRuntime(runtime, layout, types)


def _released_minor(version: int) -> int:
    """A layout can change up to the first release candidate."""
    major, minor, level = version >> 24, version >> 16 & 255, version >> 4 & 15
    if major != 3 or minor > NEWEST:
        raise UnknownBuild(f"Python {major}.{minor} is newer than this hpcprof")
    if level < _RELEASE_CANDIDATE:
        raise UnknownBuild(f"it is an alpha or beta of Python 3.{minor}")
    return minor
