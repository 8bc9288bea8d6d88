"""A shell script's simple commands, with as much of its structure as tells them apart."""

from __future__ import annotations

import re
from collections import defaultdict
from typing import NamedTuple

from hpcprof.agent.shell.tokens import ShellSyntaxError, Token, Tokens
from hpcprof.agent.shell.words import ANYTHING, variable

_ASSIGNMENT = re.compile(r"(?s)([A-Za-z_]\w*)(\+|\[.*?\]\+?)?=(.*)")
_DECLARES = ("export", "local", "declare", "typeset", "readonly")
_READS = ("read", "mapfile", "readarray", "getopts", "unset", "printf")
# As in ((n++)), let n=1 and ${n:=1}.
_CHANGED = re.compile(
    r"\b(\w+) ?(?:\+\+|--(?!\w)|[-+*/:]=)|(?:\(\(|\blet |\$\{)[ \"+-]*(\w+) ?[=)]"
)
_CASE_ENDS = (";;", ";&", ";;&", "esac")
_STREAMS = {"<": 0, "0<": 0, ">": 1, "1>": 1, ">>": 1, ">|": 1, "&>": 1, "&>>": 1, "2>": 2}


class Command:
    """A simple command. One with no words stands for a loop's own work, at the loop's head."""

    __slots__ = ("background", "in_loop", "in_trap", "line", "streams", "words")

    def __init__(self, line: int, words: list[str], streams: dict[int, str]) -> None:
        self.line, self.words = line, words
        self.streams = streams  # the files that its descriptors are redirected to
        self.background = self.in_loop = self.in_trap = False


class Statement(NamedTuple):
    """What the shell reads at one go: a line, or a whole loop, pipeline or condition."""

    end: int  # the offset of the byte after it
    commands: list[Command]


class Syntax(Tokens):
    def __init__(self, text: str, first_line: int = 1) -> None:
        super().__init__(text, first_line)
        self.statements: list[Statement] = []
        self.functions: dict[str, list[Command]] = defaultdict(list)
        self.values: dict[str, list[str]] = defaultdict(list)  # all that each variable is set to
        self.is_whole = True  # or else the statements stop where the syntax was not understood
        self._commands: list[Command] = []
        for names in _CHANGED.findall(text):
            self.values["".join(names)].append(ANYTHING)
        try:
            while self._list("\n").kind != "end":
                self.take()
                self._end_statement()
            self._end_statement()
        except (ShellSyntaxError, RecursionError):
            self.is_whole = False

    def read_substitution(self, *, background: bool) -> None:
        first = len(self._commands)
        self._block(")")
        if background:
            self._put_in_background(first)

    def read_backquoted(self, text: str, line: int) -> None:
        for statement in Syntax(text, line).statements:
            self._commands += statement.commands

    def _end_statement(self) -> None:
        if self._commands:
            self.statements.append(Statement(self.at, self._commands))
            self._commands = []

    def _put_in_background(self, first: int) -> None:
        for command in self._commands[first:]:
            command.background = True

    def _list(self, *closers: str) -> Token:
        """Read commands up to one of ``closers`` or the end, which is returned and not taken."""
        while True:
            first, token = len(self._commands), self.peek()
            if token.kind == "end" or token.raw in closers:
                return token
            if token.kind in ("\n", ";"):
                self.take()
                continue
            self._command()
            while self.peek().kind in ("|", "|&", "&&", "||"):
                self.take()
                self._skip_newlines()
                self._command()
            if self.peek().kind in ("&", "&|", "&!"):
                self.take()
                self._put_in_background(first)

    def _block(self, *closers: str) -> str:
        self._list(*closers)
        return self.take().raw

    def _skip_newlines(self) -> None:
        while self.peek().kind == "\n":
            self.take()

    def _command(self) -> None:
        first, token = len(self._commands), self.peek()
        if token.raw in ("!", "time", "coproc"):
            self.take()
            while self.peek().raw == "-p":
                self.take()
            self._command()
            if token.raw == "coproc":
                self._put_in_background(first)
        elif token.raw == "function":
            self.take()
            self._function(self.take().text)
        elif token.raw in ("(", "{", "[[", "if", "case", "for", "select", "while", "until"):
            self._compound(self.take())
            while self.peek().kind == "redirection":
                self._redirection({})
        else:
            self._simple(token.line)

    def _compound(self, opening: Token) -> None:
        if opening.raw == "(" and self.text.startswith("(", self.at):
            self.skip_brackets("(", ")", depth=1)
        elif opening.raw in ("(", "{"):
            self._block(")" if opening.raw == "(" else "}")
        elif opening.raw == "[[":
            while self.take().raw != "]]":
                pass
        elif opening.raw == "if":
            while self._block("then", "elif", "else", "fi") != "fi":
                pass
        elif opening.raw == "case":
            self._case()
        else:
            self._loop(opening)

    def _case(self) -> None:
        self.take()
        self._skip_newlines()
        self.take()
        while True:
            self._skip_newlines()
            if self.take().raw == "esac":
                return
            while self.take().kind != ")":
                pass
            if self._block(*_CASE_ENDS) == "esac":
                return

    def _loop(self, opening: Token) -> None:
        if opening.raw in ("for", "select"):
            self._loop_variable()
        first = len(self._commands)
        self._block("do")
        self._block("done")
        body = [command for command in self._commands[first:] if command.words]
        for command in body:
            command.in_loop = True
        self._commands[first:] = [Command(opening.line, [], {}), *body]

    def _loop_variable(self) -> None:
        name = self.take()
        if name.kind == "(":
            self.skip_brackets("(", ")", depth=1)
        elif self.peek().raw == "in":
            self.take()
            while self.peek().kind == "word":
                word = self.take()
                is_split = "$" in word.raw and ("[" in word.raw or '"' not in word.raw)
                is_list = is_split or variable("@") in word.text
                self.values[name.text].append(ANYTHING if is_list else word.text)
        else:
            self.values[name.text].append(ANYTHING)

    def _function(self, name: str) -> None:
        if self.peek().kind == "(":
            self.take()
            self.take()
        first = len(self._commands)
        self._skip_newlines()
        self._command()
        self.functions[name] += self._commands[first:]
        del self._commands[first:]

    def _simple(self, line: int) -> None:
        words: list[str] = []
        streams: dict[int, str] = {}
        if self.peek().kind not in ("word", "redirection"):
            raise ShellSyntaxError
        while (token := self.peek()).kind in ("word", "redirection"):
            if token.kind == "redirection":
                self._redirection(streams)
                continue
            self.take()
            is_declared = not words or words[0] in _DECLARES
            if is_declared and (assigned := _ASSIGNMENT.match(token.raw)):
                value = ANYTHING if assigned[2] else token.text.partition("=")[2]
                self.values[assigned[1]].append(value)
                continue
            if words and words[0] in _READS:
                self.values[token.text].append(ANYTHING)
            line = line if words else token.line
            words.append(token.text)
        if token.kind == "(" and len(words) == 1:
            self._function(words[0])
        elif len(words) > 2 and words[0] == "trap" and not words[1].startswith("-"):
            first = len(self._commands)
            self.read_backquoted(words[1], line)
            for command in self._commands[first:]:
                command.in_trap = True
        elif words:
            self._commands.append(Command(line, words, streams))

    def _redirection(self, streams: dict[int, str]) -> None:
        operator, target = self.take().text, self.take()
        if operator.lstrip("0123456789") in ("<<", "<<-"):
            self.expect_document(re.sub(r"""["'\\]""", "", target.raw), operator.endswith("-"))
        elif operator in _STREAMS:
            streams[_STREAMS[operator]] = target.text
