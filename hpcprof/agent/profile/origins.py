"""Puts the user's own files and lines in place of those that a launcher made up."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, TypeVar

from hpcprof.agent import launchers
from hpcprof.agent.budget import Budget
from hpcprof.agent.stacks.code import Code, Position
from hpcprof.agent.workflows.excerpt import Excerpt
from hpcprof.agent.workflows.running import Running, read_start
from hpcprof.agent.workflows.snakemake import RULE_PREFIX

if TYPE_CHECKING:
    from hpcprof.agent.workflows.notebooks import Cell, Cells
    from hpcprof.agent.workflows.snakefiles import Snakefile

_K = TypeVar("_K")
_V = TypeVar("_V")
_CELL_FILE = re.compile(r"/ipykernel_(\d+)/(\d+)\.py$")
_TIMED_FILES = ("<timed exec>", "<timed eval>")
_LARGEST_SOURCE_BYTES = 1 << 20
_MOST_TEXT_BYTES = 4 << 20
_MOST_REMEMBERED = 256
_MOST_NOTEBOOKS = 16
_READING_COST = 0.002  # of one core


class Relocated(Code):
    """The user's code, under the name and line numbers that they know."""

    __slots__ = ("_compiled", "excerpt")

    def __init__(self, code: Code, excerpt: Excerpt, name: str | None = None) -> None:
        super().__init__(excerpt.file, name or code.name, excerpt.line(code.first_line), b"", 0)
        self._compiled, self.excerpt = code, excerpt

    def line_at(self, offset: int) -> int:
        return self.excerpt.line(self._compiled.line_at(offset))


class Origins:
    """One serves all of a node's Pythons, since a worker runs code that its parent compiled.

    The readers of notebooks and Snakefiles are imported only by a job that has one.
    """

    def __init__(self, texts: dict[str, bytes]) -> None:
        self._texts, self._room = texts, _MOST_TEXT_BYTES
        self._reading = Budget(_READING_COST, burst_seconds=1.0)
        self._kernels: dict[int, list[Cells]] = {}  # by pid, the notebooks that each may be running
        self._notebooks: dict[tuple[str, int], Cells] = {}
        self._scripts: dict[str, Excerpt | None] = {}
        self._snakefiles: dict[str, Snakefile | None] = {}

    def add_kernel(self, pid: int, ancestors: Iterable[Running], session: str | None) -> None:
        """Read the notebooks of the nearest ancestor to name any, or of Jupyter's ``session``."""
        from hpcprof.agent.workflows import notebooks

        paths = [session] if session else []
        for ancestor in ancestors:
            if words := notebooks.named_in(ancestor.argv):
                if launchers.launcher_of(ancestor.argv) is launchers.PAPERMILL:
                    words = words[:1]  # its output is a copy, with other cell numbers
                paths = [*filter(None, map(ancestor.file_at_start, words[:_MOST_NOTEBOOKS]))]
                break
        books = []
        for path in paths:
            with contextlib.suppress(OSError):
                key = path, os.stat(path).st_mtime_ns
                books.append(self._once(self._notebooks, key, lambda k: notebooks.read_cells(k[0])))
        _remember(self._kernels, pid, [*filter(None, books)])

    def relocate(
        self, positions: Sequence[Position], may_be_snakefile: Callable[[str], object] | None
    ) -> list[Position]:
        """Frames of generated code that cannot be placed are left out."""
        stack: list[Position] = []
        cell: Cell | None = None
        for code, offset in positions:
            placed: Code | None = code
            if found := _CELL_FILE.search(code.file):
                cell = self._cell(int(found[1]), int(found[2]))
                if cell and not cell.name:
                    continue
                unknown = Excerpt(f"<notebook cell #{int(found[2]):08x}>")
                placed = Relocated(code, cell.excerpt() if cell else unknown)
            elif code.file in _TIMED_FILES and code.name == "<module>":
                timed = cell and cell.timed_excerpt()
                placed, cell = Relocated(code, timed) if timed else code, None
            elif launchers.is_temporary_script(code.file):
                placed = self._in_script(code, offset)
            elif may_be_snakefile and may_be_snakefile(code.file):
                placed = self._in_snakefile(code, offset, stack[-1][0] if stack else None)
            if placed:
                stack.append((placed, offset))
        return stack

    def add_script(self, path: str) -> Excerpt | None:
        """Read a launcher's copy of a script, which will be gone when the script ends."""
        return self._once(self._scripts, path, self._read_script)

    def _cell(self, kernel: int, source_hash: int) -> Cell | None:
        books = [cells for cells in self._kernels.get(kernel, ()) if source_hash in cells]
        if len(books) != 1:
            return None
        self._kernels[kernel] = books  # a kernel runs one notebook
        cell = books[0][source_hash]
        self._keep_text(cell.name, cell.source.encode())
        return cell

    def _in_script(self, code: Code, offset: int) -> Code | None:
        excerpt = self.add_script(code.file)
        is_past_preamble = excerpt and code.line_at(offset) + excerpt.shift > 0
        return Relocated(code, excerpt) if excerpt and is_past_preamble else None

    def _read_script(self, path: str) -> Excerpt | None:
        from hpcprof.agent.workflows.snakefiles import script_behind

        if not (found := script_behind(read_start(path, _LARGEST_SOURCE_BYTES))):
            return None
        excerpt, text = found
        if not os.path.isabs(excerpt.file):  # a wrapper's address
            self._keep_text(excerpt.file, text)
        return excerpt

    def _in_snakefile(self, code: Code, offset: int, caller: Code | None) -> Code | None:
        snakefile = self._once(self._snakefiles, code.file, _read_snakefile)
        if snakefile is None:
            return code if code.file.endswith(".py") else None
        name = code.name.replace(RULE_PREFIX, "rule ", 1)
        excerpt = snakefile.excerpt(code, offset)
        if not excerpt and isinstance(caller, Relocated) and caller.file == code.file:
            is_part_of_caller = name.startswith(caller.name + ".<locals>.")
            excerpt = caller.excerpt if is_part_of_caller else None
        return Relocated(code, excerpt, name) if excerpt else None

    def _once(self, known: dict[_K, _V], key: _K, read: Callable[[_K], _V]) -> _V | None:
        if key not in known and self._reading.available():
            with self._reading:
                _remember(known, key, read(key))
        return known.get(key)

    def _keep_text(self, name: str, text: bytes) -> None:
        if name not in self._texts and 0 < len(text) <= self._room:
            self._texts[name] = text
            self._room -= len(text)


def _read_snakefile(path: str) -> Snakefile | None:
    from hpcprof.agent.workflows.snakefiles import HAS_RULES, Snakefile

    source = read_start(path, _LARGEST_SOURCE_BYTES)
    is_one = source and (not path.endswith(".py") or HAS_RULES.search(source))
    return Snakefile(path, source) if is_one else None


def _remember(known: dict[_K, _V], key: _K, value: _V) -> None:
    if len(known) >= _MOST_REMEMBERED:
        del known[next(iter(known))]
    known[key] = value
