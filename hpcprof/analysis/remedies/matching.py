"""Which entries of the table are about a suspect, and what sets the count of each."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.remedies import counts
from hpcprof.analysis.remedies.counts import Count
from hpcprof.analysis.remedies.model import Suspect
from hpcprof.analysis.remedies.statements import Code, Statement, head
from hpcprof.analysis.remedies.table import Entry

_INTERPRETER = re.compile(r"(lib)?python[\d.]*\w?(\.so.*)?")
_SYSTEM = re.compile(r"\[(?!generated).*|(lib(c|m|pthread|gcc_s|stdc\+\+)|ld-.*)[.-].*")


class Match(NamedTuple):
    entry: Entry
    statement: Statement | None = None  # on the path, which led to the entry
    line: Line | None = None  # where the entry's pattern was found


class Matcher:
    def __init__(self, entries: Iterable[Entry], suspect: Suspect) -> None:
        self.suspect, self.code = suspect, Code(suspect)
        # R writes the spaces of an expression on its command line like this.
        self.command = (suspect.command or "").replace("~+~", " ")
        self.names = _names(suspect)
        self.libraries = list(_libraries(suspect.library_files))
        self._entries = list(entries)
        self.possible = [e for e in self._entries if not e.launcher and self._is_possible(e)]

    def best(self) -> Match | None:
        """The nearer the evidence is to the culprit, the better. The table's order breaks ties."""
        entries = [entry for entry in self.possible if entry.advises]
        path, libraries = self.code.path, self.libraries
        # An import further out led into the user's own code, and that is what is slow.
        callers = [each for each in path[1:] if not re.match(r"\s*(import|from) ", each.text)]
        rounds = [(path[:1], libraries[:1]), *(([each], []) for each in callers)]
        for statements, files in [*rounds, ([], libraries[1:])]:
            for entry in entries:
                if match := self._match(entry, statements, files):
                    return match
        return next((Match(entry) for entry in entries if not entry.is_about_code), None)

    def launcher(self) -> tuple[Match, Count | None] | None:
        """The tool on one of the user's lines that started the suspect, with its own count."""
        names = [*self.names, *(os.path.basename(each.file) for each in self.code.path[:-1])]
        for statement in (each for each in self.code.path if each.shell):
            is_named = any(counts.commands_naming(names, statement))
            for entry in (entry for entry in self._entries if entry.launcher):
                for start, text in counts.commands_naming(entry.programs, statement):
                    starts_it = any(counts.commands_naming(names, statement._replace(text=text)))
                    if _starts_a_command(statement.text[:start]) and (starts_it or not is_named):
                        count = counts.in_command(entry.count, "", entry.programs, self.code)
                        return Match(entry, statement, statement.line_at(start)), count
        return None

    def counts_of(self, match: Match) -> list[Count]:
        entry, code = match.entry, self.code
        if option := counts.in_command(entry.count, self.command, self.names, code):
            return [option]
        near = [match.statement, *code.inputs(match.statement)] if match.statement else []
        found = counts.in_code(entry.count, near, code, self._language)
        # A keyword elsewhere belongs to another object, if this one's definition has been seen.
        is_seen = entry.made_by and any(entry.made_by.search(each.text) for each in near)
        anywhere = [each for each in entry.count if each.endswith("(") or not is_seen]
        return found or self.counts_anywhere(anywhere)

    def counts_anywhere(self, spellings: Sequence[str]) -> list[Count]:
        is_python = self.suspect.is_python
        files = [
            file
            for file in self.code.files
            if (not file.shell if is_python else not file.file.endswith(".py"))
        ]
        if found := counts.in_code(spellings, files, self.code, self._language):
            return found
        command = [Statement("", 1, self.command, False)]
        found = counts.in_code(spellings, command, self.code, self._language)
        return [count._replace(line=None) for count in found]

    def is_done(self, match: Match) -> bool:
        """Whether the code already does what the entry's fix says."""
        near = [match.statement, *self.code.inputs(match.statement)] if match.statement else []
        texts = [self.command, *(each.text for each in near or self.code.path[:1])]
        return bool(match.entry.already and any(map(match.entry.already.search, texts)))

    @property
    def _language(self) -> str:
        return "python" if self.suspect.is_python else "other"

    def _is_possible(self, entry: Entry) -> bool:
        names = [*self.names, *["python"] * self.suspect.is_python]
        texts = [self.command, *(file.text for file in self.code.files)]
        return (
            (not entry.programs or _fits(names, entry.programs))
            and (not entry.command or bool(entry.command.search(self.command)))
            and (not entry.source or any(map(entry.source.search, texts)))
        )

    def _match(self, entry: Entry, path: Sequence[Statement], files: Sequence[str]) -> Match | None:
        for statement in path:
            if statement.shell and self.suspect.is_python:
                continue
            if entry.made_by:
                for each in (statement, *map(head, self.code.makers(statement))):
                    if found := entry.made_by.search(each.text):
                        return Match(entry, statement, each.line_at(found.start()))
            if entry.line and (found := entry.line.search(statement.text)):
                return Match(entry, statement, statement.line_at(found.start()))
        if _fits(files, [f"*{library}*" for library in entry.libraries]):
            return Match(entry, self.code.path[0] if self.code.path else None)
        return None


def _names(suspect: Suspect) -> list[str]:
    """The process's name, which the kernel cuts short, its program's, and that of its script."""
    words = [os.path.basename(word) for word in (suspect.command or "").split()[:3]]
    names = [suspect.program, *words[:1]]
    if words and re.fullmatch(r"(python|perl)[\d.]*", words[0]):
        names += [word for word in words[1:] if word != "-m"][:1]
    return list(dict.fromkeys(name for name in names if name and name[0] != "-"))


def _libraries(files: Sequence[str]) -> Iterator[str]:
    """Those that took more time than Python itself, less those that every program uses."""
    for file in files:
        name = os.path.basename(file)
        if _INTERPRETER.fullmatch(name):
            return
        if not _SYSTEM.fullmatch(name):
            yield file if file.startswith(("/", "[")) else f"/{file}"


def _starts_a_command(before: str) -> bool:
    """Whether a word after this text is a program's name, unlike the one in `./run parallel`."""
    wrappers = r"(\w+=\S*|time|nice|env|exec|do|then|srun( +-\S+( +\d+)?)*)\s+"
    return bool(re.search(rf"(^|[|;&(])[\s\\]*({wrappers})*(\S*/)?\Z", before))


def _fits(names: Iterable[str], patterns: Sequence[str]) -> bool:
    return any(fnmatchcase(name, pattern) for name in names for pattern in patterns)
