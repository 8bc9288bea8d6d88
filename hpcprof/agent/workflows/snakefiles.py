"""The user's own lines behind the Python that Snakemake generates."""

from __future__ import annotations

import ast
import contextlib
import io
import keyword
import re
import tokenize
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from hpcprof.agent.stacks.code import Code
from hpcprof.agent.workflows.excerpt import Excerpt
from hpcprof.agent.workflows.snakemake import RULE_PREFIX

HAS_RULES = re.compile(rb"(?m)^\s*(rule|checkpoint) +\w+:")
_RULES = ("rule", "checkpoint")
_NAMED_DIRECTIVES = (*_RULES, "module", "storage", "use")
_LINE_ENDS = (tokenize.NEWLINE, tokenize.NL)
_NOT_WORDS = (tokenize.NL, tokenize.COMMENT, tokenize.INDENT, tokenize.DEDENT, tokenize.ENCODING)
_CLOSERS = (")", "]", "}", ",", ":")
_NO_INSTRUCTIONS = re.compile(r"""global$|[rRuU]?["']""")  # a declaration or a docstring
_PREAMBLE_END = re.compile(rb"(?m)^#+ snakemake preamble end #+\n")
_REAL_FILE = re.compile(rb"""__real_file__ = __file__; __file__ = ('.*?'|".*?");""")


class _Statement(NamedTuple):
    column: int
    words: list[str]  # the first few
    lines: list[int]  # those that can have instructions, counted as Snakemake leaves them


class Snakefile:
    """Directives expand to any number of lines, but a block of Python keeps its shape."""

    def __init__(self, path: str, source: bytes) -> None:
        self._path = path
        self._lines = [1]  # Snakemake joins a line that follows a backslash to the one before
        # By function. Two may have one name, and then neither can be placed.
        self._starts: dict[str, list[int]] = {}
        self._run_blocks: dict[str, list[list[_Statement]]] = {}
        self._first_directive = 0
        with contextlib.suppress(SyntaxError, ValueError, tokenize.TokenError):
            self._index(list(self._statements(source)))

    def excerpt(self, code: Code, offset: int) -> Excerpt | None:
        """None for generated code, such as that of a ``shell:`` rule, and wherever unsure."""
        shifts: list[int] = []
        if code.line_at(offset) < self._first_directive:
            shifts = [0]
        elif len(blocks := self._run_blocks.get(code.name, [])) == 1:
            shifts = _fitting_shifts(code.lines() - {code.first_line}, blocks[0])
        elif starts := self._starts.get(code.name.rpartition(".")[2]):
            shifts = [start - code.first_line for start in starts]
        return Excerpt(self._path, self._lines, shifts[0]) if len(shifts) == 1 else None

    def _statements(self, source: bytes) -> Iterator[_Statement]:
        statement = None
        for token in tokenize.tokenize(io.BytesIO(source).readline):
            if token.type in _LINE_ENDS:
                self._lines.append(token.start[0] + 1)
                if statement and token.type == tokenize.NEWLINE:
                    yield statement
                    statement = None
            elif token.type not in _NOT_WORDS:
                statement = statement or _Statement(token.start[1], [], [])
                if len(statement.words) < 2 and token.string != "async":
                    statement.words.append(token.string)
                if token.string not in _CLOSERS and len(self._lines) not in statement.lines[-1:]:
                    statement.lines.append(len(self._lines))
                self._lines += range(token.start[0] + 1, token.end[0] + 1)

    def _index(self, statements: Sequence[_Statement]) -> None:
        rule, decorated_at, first_directive = "", 0, len(self._lines) + 1
        block: list[_Statement] = []
        block_column = None
        for statement in statements:
            first, second = [*statement.words, "", ""][:2]
            line = min(statement.lines, default=0)
            if block_column is not None and statement.column <= block_column:
                block_column = None
            if block_column is not None and (block or not _NO_INSTRUCTIONS.match(first)):
                block.append(statement)
            if first == "def":
                self._starts.setdefault(second, []).append(decorated_at or line)
            elif block_column is None and _is_directive(first, second):
                first_directive = min(first_directive, line)
                if first in _RULES:
                    rule = second
                elif first == "run":
                    block, block_column = [], statement.column
                    self._run_blocks.setdefault(RULE_PREFIX + rule, []).append(block)
            decorated_at = (decorated_at or line) if first == "@" else 0
        self._first_directive = first_directive


def _is_directive(first: str, second: str) -> bool:
    return first in _NAMED_DIRECTIVES or (second == ":" and not keyword.iskeyword(first))


def _fitting_shifts(compiled: set[int], block: Sequence[_Statement]) -> list[int]:
    """The ways to lay a function's lines on a block, from its first statement to its last.

    A rule's function starts at its generated decorators, so its first line says nothing.
    """
    if not (compiled and block):
        return []
    written = {line for statement in block for line in statement.lines}
    return [
        shift
        for shift in (line - min(compiled) for line in block[0].lines)
        if max(compiled) + shift in block[-1].lines
        and all(line + shift in written for line in compiled)
    ]


def script_behind(copy: bytes) -> tuple[Excerpt, bytes] | None:
    """The file and text of a ``script:``, from the copy that has Snakemake's preamble."""
    if (end := _PREAMBLE_END.search(copy)) and (real := _REAL_FILE.search(copy, 0, end.start())):
        with contextlib.suppress(SyntaxError, ValueError):
            path = ast.literal_eval(real[1].decode())
            return Excerpt(path, shift=-copy.count(b"\n", 0, end.end())), copy[end.end() :]
    return None
