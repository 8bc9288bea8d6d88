"""Which of a script's commands a process can be.

Each test only narrows the choice. Where several lines remain, the answer is what they share.
"""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

from hpcprof.agent import procfs
from hpcprof.agent.shell.script import Route, Stack
from hpcprof.agent.shell.words import (
    ANYTHING,
    file_name,
    fits,
    joined,
    loosened,
    spellings,
    word_set,
)

# These become the program that they are given, so the start of their line is gone from its own.
_WRAPPERS = word_set("""
    builtin chrt command env eval exec ionice nice nocache noglob nohup numactl prlimit setsid
    stdbuf taskset time
""")
_INTERPRETER = re.compile(r"(\w*sh|env|python|perl|ruby|node|\w?awk|julia|lua|php)[\d.]*")
_PARTS = re.compile(r"\w+")
_BECOMES = {"Rscript": "R"}
_NAME_LENGTH = 15  # the kernel keeps no more


def command_line(pid: int) -> list[str]:
    """One character a byte, like a script's text. It is empty once the process has ended."""
    content = procfs.read(f"/proc/{pid}/cmdline") or b""
    return content.decode("latin-1").removesuffix("\0").split("\0") if content else []


class Started:
    """What a process shows of the command that started it."""

    def __init__(self, pid: int, name: str, argv: Sequence[str]) -> None:
        self.pid, self.name, self.argv = pid, name, argv
        # The kernel puts the interpreter of a #! line, and one option, before the program.
        is_interpreted = bool(argv and _INTERPRETER.fullmatch(file_name(argv[0])))
        starts = [at for at in (1, 2, 3) if is_interpreted and "/" in "".join(argv[at : at + 1])]
        self._forms = [
            (file_name(argv[at]), joined(" ".join(argv[at + 1 :]).split()))
            for at in ([0, *starts[:1]] if argv else [])
        ]

    @cached_property
    def environment(self) -> dict[str, str]:
        entries = (procfs.read(f"/proc/{self.pid}/environ") or b"").decode("latin-1").split("\0")
        return dict(entry.partition("=")[::2] for entry in entries)

    def fits(self, pattern: str, *, by_name: bool) -> bool:
        """``by_name`` asks that the pattern name the program, and not merely allow it."""
        for program, *arguments in _commands(pattern):
            name = file_name(program)
            if ANYTHING in name:
                text = joined([ANYTHING, *arguments])
                if not by_name and any(fits(text, given) for _, given in self._forms):
                    return True
            elif not self.argv:
                if name[:_NAME_LENGTH] == self.name:
                    return True
            elif any(name == own and fits(joined(arguments), rest) for own, rest in self._forms):
                return True
        return False

    def may_have_been(self, pattern: str) -> bool:
        """Whether the pattern names a wrapper that has become this, as `picard` becomes java."""
        parts = {part for word in self.argv for part in _PARTS.findall(word)}
        names = {part for word in self.argv for part in (file_name(word), *re.split("[/.]", word))}
        called = file_name(self.environment.get("_", ""))  # bash says there what it started
        for program, *arguments in _commands(pattern):
            name = file_name(program)
            is_related = name == called or _BECOMES.get(name, name) in names
            plain = " ".join(word for word in arguments if word[0] != "-" and ANYTHING not in word)
            if name and is_related and parts.issuperset(_PARTS.findall(plain)):
                return True
        return False

    def has_open(self, descriptor: int, patterns: Sequence[str]) -> bool:
        try:
            path = os.readlink(f"/proc/{self.pid}/fd/{descriptor}".encode()).decode("latin-1")
        except OSError:
            return False
        is_file = path.startswith("/")
        return is_file and any(fits(file_name(each), file_name(path)) for each in patterns)


def _commands(pattern: str) -> Iterator[list[str]]:
    words = pattern.split()
    for start in range(len(words) if words and file_name(words[0]) in _WRAPPERS else 1):
        if words[start:]:
            yield words[start:]


def narrow(
    routes: Sequence[Route], process: Started, assigned: Mapping[str, Sequence[str]]
) -> Sequence[Route]:
    """The routes that remain. ``assigned`` has all that the script sets its variables to."""
    if len({route.stack for route in routes}) < 2:
        return routes

    def values(name: str) -> Sequence[str]:
        exported = process.environment.get(name)
        if exported is not None:
            return [exported]
        return [*assigned[name], ""] if name in assigned else ()  # it may not have been set yet

    def spelt(route: Route) -> list[str]:
        return spellings(" ".join(route.words), values)

    def has_its_files(route: Route) -> bool:
        streams = route.command.streams.items()
        return all(process.has_open(number, spellings(word, values)) for number, word in streams)

    possible = _those(routes, lambda r: process.fits(loosened(" ".join(r.words)), by_name=False))
    named = _those(possible, lambda r: any(process.fits(each, by_name=True) for each in spelt(r)))
    named = named or _those(
        possible, lambda r: process.fits(loosened(" ".join(r.words)), by_name=True)
    )
    # These take the program's name from a variable whose value is not known.
    unnamed = _those(
        possible, lambda r: any(process.fits(each, by_name=False) for each in spelt(r))
    )
    if named:
        statements = {route.statement for route in named}
        found = _those(
            possible, lambda r: r in named or (r in unnamed and r.statement in statements)
        )
    else:
        found = _those(routes, lambda r: any(map(process.may_have_been, spelt(r))))
        has_words = any(loosened("".join(r.words[1:])).strip(ANYTHING) for r in unnamed)
        found += [each for each in unnamed if (found or has_words) and each not in found]
    if len(found) > 1:
        # A program may close or move its files, so only their presence says anything.
        with_files = _those(found, has_its_files)
        if with_files and all(route.command.streams for route in with_files):
            return with_files
    return found or routes


def _those(routes: Sequence[Route], test: Callable[[Route], bool]) -> list[Route]:
    return [route for route in routes if test(route)]


def shared_stack(stacks: Sequence[Stack]) -> Stack:
    """The callers and the innermost lines that all of them have."""
    if not stacks:
        return ()
    first, *others = dict.fromkeys(stacks)
    return tuple(frame for frame in first if all(frame in stack for stack in others))
