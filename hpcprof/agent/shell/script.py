"""A user's script as the ways in which it can start a program, through functions and `source`."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from hpcprof.agent.shell.syntax import Command, Syntax
from hpcprof.agent.shell.words import ANYTHING, loosened, spellings, substituted, word_set
from hpcprof.record.profile_files import Frame

Stack = tuple[Frame, ...]

TOP_LEVEL = "<script>"
_DEEPEST_CALL = 8
_MOST_ROUTES = 10_000
_BUILTINS = word_set("""
    : [ alias bg break cd continue declare dirs disown echo exit export false getopts hash jobs
    kill let local mapfile popd print printf pushd pwd read readarray readonly return set setopt
    shift shopt test times trap true type typeset ulimit umask unalias unset wait
""")


class Source:
    """One file. ``added`` are the numbers of the lines that hpcprof put into it."""

    def __init__(self, path: str, text: str, added: set[int]) -> None:
        self.path, self.size, self.syntax = path, len(text), Syntax(text)
        self._added = added

    def frame(self, command: Command, function: str) -> Frame | None:
        if command.line in self._added:
            return None
        line = command.line - sum(number < command.line for number in self._added)
        return Frame(self.path, line, function, shell=True)


class Route(NamedTuple):
    """One command, as reached from one of the script's statements."""

    statement: int
    stack: Stack  # the calls that lead to it, and its own line
    command: Command
    words: Sequence[str]  # with a function's arguments put in
    background: bool
    runs_once: bool
    in_trap: bool = False  # and so may run at any time


class Script:
    def __init__(
        self, source: Source, folder: str, open_sourced: Callable[[str], Source | None]
    ) -> None:
        """``folder`` is where its shell is, from which the files that it sources are sought."""
        self.source = source
        self.values = {name: list(words) for name, words in source.syntax.values.items()}
        self.ends = {each.end: index for index, each in enumerate(source.syntax.statements)}
        self.is_whole = source.syntax.is_whole
        self._folders = [folder, os.path.dirname(source.path)]
        self._open_sourced = open_sourced
        self._functions = {name: [source] for name in source.syntax.functions}
        self._sourced: set[Source] = set()
        self._visited = 0
        self.routes: list[Route] = []  # to programs
        self.loops: list[Route] = []
        for index, statement in enumerate(source.syntax.statements):
            top = Route(index, (), statement.commands[0], (), background=False, runs_once=True)
            self._follow(source, statement.commands, TOP_LEVEL, top)
        if self._visited > _MOST_ROUTES:
            self.routes, self.loops = [], []

    def _follow(
        self, source: Source, commands: Sequence[Command], function: str, call: Route
    ) -> None:
        arguments = call.words[1:] if function != TOP_LEVEL else None
        if any(command.words[:1] == ["shift"] for command in commands):
            arguments = None
        for command in commands:
            self._visited += 1
            frame = source.frame(command, function)
            if not frame or frame in call.stack[:-1] or self._visited > _MOST_ROUTES:
                continue
            words = [_with_arguments(word, arguments) for word in command.words]
            route = Route(
                call.statement,
                call.stack if frame in call.stack else (*call.stack, frame),
                command,
                words if call.stack else command.words,
                call.background or command.background,
                call.runs_once and not (command.in_loop or command.in_trap),
                call.in_trap or command.in_trap,
            )
            self._add(route, source)

    def _add(self, route: Route, caller: Source) -> None:
        program, may_call = (
            route.words[0] if route.words else None,
            len(route.stack) < _DEEPEST_CALL,
        )
        if program is None:
            self.loops.append(route)
        elif program in self._functions and may_call and route.stack[-1].function != program:
            for source in self._functions[program]:
                self._follow(source, source.syntax.functions[program], program, route)
        elif program in (".", "source") and may_call and (found := self._find(route, caller)):
            commands = [each for part in found.syntax.statements for each in part.commands]
            self._follow(found, commands, TOP_LEVEL, route)
        elif program == "eval":  # whose text may well end in an ampersand
            self.routes.append(route._replace(background=True, runs_once=False))
        elif program not in _BUILTINS and list(route.words) != ["exec"]:
            self.routes.append(route)

    def _find(self, route: Route, caller: Source) -> Source | None:
        for path in self._paths(route.words[1] if len(route.words) > 1 else "", caller):
            if os.path.isfile(path):
                source = self._open_sourced(os.path.realpath(path))
                if not (source and source.syntax.is_whole) or source is caller:
                    return None
                self._take_in(source)
                return source
        return None

    def _paths(self, word: str, caller: Source) -> Iterator[str]:
        found = spellings(word, lambda name: self.values.get(name) or _inherited(name))
        if len(found) == 1:
            # What is unknown at the start is most often $(dirname "$0").
            name, folders = found[0], self._folders
            if name.startswith(ANYTHING + "/"):
                name, folders = name[2:], [os.path.dirname(caller.path), *folders]
            if ANYTHING not in name and "\0" not in name:
                name = os.fsdecode(name.encode("latin-1"))
                yield from (os.path.join(folder, name) for folder in folders)

    def _take_in(self, source: Source) -> None:
        if source not in self._sourced:
            self._sourced.add(source)
            for name in source.syntax.functions:
                self._functions.setdefault(name, []).append(source)
            for name, words in source.syntax.values.items():
                self.values.setdefault(name, []).extend(words)


def _inherited(name: str) -> list[str]:
    value = None if name == "PWD" else os.environb.get(name.encode())
    return [] if value is None else [value.decode("latin-1")]


def _with_arguments(word: str, arguments: Sequence[str] | None) -> str:
    """``arguments`` is None outside a function, and where they are shifted."""

    def argument(name: str) -> str | None:
        if not (name in ("@", "*") or name.isdecimal()):
            return None
        if arguments is None or name == "0":
            return ANYTHING
        if not name.isdecimal():
            return " ".join(arguments)
        # An earlier one that is not plain text may come to any number of words.
        is_sure = all(ANYTHING not in loosened(each) for each in arguments[: int(name) - 1])
        return arguments[int(name) - 1] if is_sure and int(name) <= len(arguments) else ANYTHING

    return substituted(word, argument)
