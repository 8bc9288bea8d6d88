"""The user's code around a suspect's lines: whole statements, definitions and loops.

It is read as text, since it may be Python of any version, a shell script, or R inside one.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.remedies.model import Suspect

_MOST_LINES = 60  # of one statement
_LONGEST_LINE = 2000  # what is longer is data, and slow to search
_STRING = r"""(?:"[^"\n]*"|'[^'\n]*')"""
_NAME = r"(?<![\w.])((?:self\.)?[A-Za-z_]\w*)"
_POOL = r"Pool(Executor)?\(|\bParallel\(|\.(i?map|imap_unordered|starmap|apply_async|submit)\("
# A name that does the work, unlike one that is only passed along: called, or looped over.
_ACTING = rf"{_NAME}(?:\.\w+)?\(|(?:\bin |\bnext\()(?:[\w.]+\()*([\w.]+)(?![\w.(])"


class Statement(NamedTuple):
    file: str
    line: int  # its first
    text: str  # without comments
    shell: bool

    def line_at(self, offset: int) -> Line:
        index = self.text.count("\n", 0, offset)
        source = self.text.split("\n")[index].strip()
        return Line(self.file, self.line + index, "", source, None, 0.0, None, shell=self.shell)


class Code:
    def __init__(self, suspect: Suspect) -> None:
        self._suspect = suspect
        self._lines = {
            file: [_uncommented(line) for line in text.split("\n")]
            for file, text in suspect.sources.items()
        }
        self.path = [self._statement(line) for line in reversed(suspect.path)]  # innermost first

    @cached_property
    def files(self) -> list[Statement]:
        """Each file as one statement, those on the path first."""
        kinds = {each.file: each.shell for each in self.path}
        whole = [
            Statement(file, 1, "\n".join(self._lines[file]), kinds.get(file, self._is_shell(file)))
            for file in dict.fromkeys([*kinds, *self._lines])
            if file in self._lines
        ]
        return whole + [each for each in self.path if each.file not in self._lines]

    def makers(self, statement: Statement) -> list[Statement]:
        """The definitions of what a statement calls or loops over."""
        return self._definitions(statement, _ACTING)

    def inputs(self, statement: Statement) -> list[Statement]:
        """The assignments to all the names that it uses, and to those that they use."""
        first = [each for each in self._definitions(statement, _NAME) if not _is_function(each)]
        second = [each for one in first for each in self._definitions(one, _NAME)]
        return [each for each in dict.fromkeys(first + second) if not _is_function(each)]

    def assignment(self, name: str, user: Statement, line: int) -> Statement | None:
        """The last one to a name above a line, or else the first below it."""
        word, lines = re.escape(name), self._lines.get(user.file, [])
        pattern = re.compile(
            rf"^\s*(?:(?:export|local|readonly) +)?{word}\s*(?::[^=]+)?(?:=(?!=)|<-)"
            rf"|^\s*with .*\bas {word}\b|^\s*def {word}\("
        )
        found = [n for n, text in enumerate(lines, 1) if name in text and pattern.match(text)]
        # A keyword argument on a line of its own looks like an assignment.
        found = [n for n in found if n != line and not lines[n - 1].endswith(",")]
        if not found:
            return None
        number = max((n for n in found if n < line), default=found[0])
        if lines[number - 1].lstrip().startswith("def "):
            return self._function(user.file, number)
        return self._from(user.file, number, user.shell)

    @cached_property
    def loop(self) -> Line | None:
        """The loop whose rounds could run at once: a caller's by preference, as its are longer."""
        path = self._suspect.path
        own = [line for line in path if line.shell == path[-1].shell]
        callers = [line for line in reversed(own[:-1]) if line.function != own[-1].function]
        loops = filter(None, map(self._loop_around, callers + own[-1:]))
        return next((loop for loop in loops if not self._uses_a_pool(loop)), None)

    def _uses_a_pool(self, loop: Line) -> bool:
        first, *rest = self._lines.get(loop.file, [])[loop.line - 1 :] or [""]
        body = takewhile(lambda text: not text or _indent(text) > _indent(first), rest)
        return any(re.search(_POOL, text) for text in body)

    def _loop_around(self, line: Line) -> Line | None:
        pattern = r"^\s*for |; do " if line.shell else r"(^|\s)for |\bmap\("
        if re.search(pattern, re.sub(_STRING, "", line.source or "")):
            return line
        for number, text in self._blocks_around(line):
            if re.match(r"\s*(def |class )", text):
                break
            if re.match(r"\s*for |.*\bwhile .*\bread " if line.shell else r"\s*for ", text):
                return Statement(line.file, number, text, line.shell).line_at(0)
        return None

    def _blocks_around(self, line: Line) -> Iterator[tuple[int, str]]:
        lines = self._lines.get(line.file, [])[: line.line]
        depth = _indent(lines[-1]) if len(lines) == line.line > 0 else 0
        for number, text in reversed(list(enumerate(lines, 1))):
            if text and _indent(text) < depth:
                depth = _indent(text)
                yield number, text

    def _definitions(self, statement: Statement, pattern: str) -> list[Statement]:
        if statement.shell:
            return []
        matches = re.finditer(pattern, re.sub(_STRING, "", statement.text))
        names = dict.fromkeys(match[match.lastindex or 0] for match in matches)
        found = (self.assignment(name, statement, statement.line) for name in names)
        return [each for each in found if each]

    def _statement(self, line: Line) -> Statement:
        lines, number = self._lines.get(line.file, []), line.line
        if not 0 < number <= len(lines):
            return Statement(line.file, number, _uncommented(line.source or ""), line.shell)
        while number > 1 and lines[number - 2].endswith(("\\", ",", "(")):
            number -= 1
        found = self._from(line.file, number, line.shell)
        reaches = number + found.text.count("\n") >= line.line
        return found if reaches else self._from(line.file, line.line, line.shell)

    def _from(self, file: str, number: int, shell: bool) -> Statement:
        kept, depth = [], 0
        for text in self._lines[file][number - 1 : number - 1 + _MOST_LINES]:
            kept.append(text)
            bare = re.sub(_STRING, "", text)
            depth += 0 if shell else sum(map(bare.count, "([{")) - sum(map(bare.count, ")]}"))
            if depth <= 0 and not text.endswith(("\\", "|")):
                break
        return Statement(file, number, "\n".join(kept), shell)

    def _function(self, file: str, number: int) -> Statement:
        """With its decorators and its body."""
        lines = self._lines[file]
        first, last, depth = number - 1, number, _indent(lines[number - 1])
        while first and lines[first - 1].lstrip().startswith("@"):
            first -= 1
        while last < len(lines) and (
            _indent(lines[last]) > depth or lines[last].lstrip()[:1] in ("", ")")
        ):
            last += 1
        return Statement(file, first + 1, "\n".join(lines[first:last]), False)

    def _is_shell(self, file: str) -> bool:
        has_shebang = re.match(r"#!.*sh\b", self._suspect.sources[file])
        return bool(has_shebang) or file.endswith((".sh", ".sbatch", ".slurm", ".bash"))


def head(statement: Statement) -> Statement:
    """A function's body says what it does in turn, which is not what the function is."""
    if not _is_function(statement) or statement.text.lstrip().startswith("@"):
        return statement
    return statement._replace(text=statement.text.split("\n")[0])


def _is_function(statement: Statement) -> bool:
    return statement.text.lstrip().startswith(("def ", "@"))


def _uncommented(line: str) -> str:
    line = line[:_LONGEST_LINE]
    if "#" in line:
        line = re.sub(rf"({_STRING})|(?<!\S)#.*", lambda match: match[1] or "", line)
    return line.rstrip()


def _indent(line: str) -> int:
    return len(line) - len(line.lstrip())
