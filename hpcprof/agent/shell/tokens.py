"""Splits a shell script into words and operators. Each byte is one character of the text."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from typing import NamedTuple

from hpcprof.agent.shell.words import ANYTHING, variable

_BLANKS = re.compile(r"(?:[ \t\r]+|\\\n)*(?:#[^\n]*)?")
_OPERATOR = re.compile(r"\n|;;&|;;|;&|&&|\|\||\|&|&[|!]|&(?!>)|[;|()]")
_REDIRECTION = re.compile(r"(?:\d*|\{\w+\})(?:<<<|<<-?|>>|[<>]&|<>|>\||[<>](?!\())|&>>?")
_PLAIN = re.compile(r"""[^ \t\r\n;&|()<>\\'"`$*?\[{~]+""")
_IN_QUOTES = re.compile(r'[^\\"`$]+')
_NAME = re.compile(r"\$(?:([A-Za-z_]\w*|[\d@*#?$!-])|\{(\w+|[@*])(?:\[[@*]\])?\})")
_GENERATOR = re.compile(r"""[*?]|\[[^\s\];&|()<>'"$]+\]|\{[^\s{}]*(?:,|\.\.)[^\s{}]*\}""")
_HOME = re.compile(r"~[\w+-]*")
_ESCAPED_STRING = re.compile(r"(?s)\$'(?:\\.|[^'\\])*'")
_ASSIGNED = re.compile(r"\w+\+?=")


class ShellSyntaxError(Exception):
    """The script is wrong, or uses syntax that is not known here."""


class Token(NamedTuple):
    kind: str  # word, redirection, end, or the operator itself
    text: str  # a word's pattern
    raw: str
    line: int


class Tokens(ABC):
    def __init__(self, text: str, first_line: int = 1) -> None:
        self.text, self.at = text, 0
        self._line, self._counted = first_line, 0
        self._next: Token | None = None
        self._documents: list[tuple[str, bool]] = []  # each one's last line, and if tabs are cut

    @abstractmethod
    def read_substitution(self, *, background: bool) -> None:
        """Read the commands up to the closing bracket, and take that."""

    @abstractmethod
    def read_backquoted(self, text: str, line: int) -> None: ...

    def peek(self) -> Token:
        if self._next is None:
            self._next = self._read()
        return self._next

    def take(self) -> Token:
        token, self._next = self.peek(), None
        if token.kind == "end":
            raise ShellSyntaxError
        return token

    def expect_document(self, last_line: str, cuts_tabs: bool) -> None:
        self._documents.append((last_line, cuts_tabs))

    def skip_brackets(self, opening: str, closing: str, depth: int = 0) -> None:
        """Move past the bracket that closes. The commands within are still read."""
        while True:
            char = self.text[self.at : self.at + 1]
            if not char:
                raise ShellSyntaxError
            if char in '\\"`$':
                self._part()
                continue
            self.at += 1
            depth += (char == opening) - (char == closing)
            if not depth:
                return

    def _current_line(self) -> int:
        self._line += self.text.count("\n", self._counted, self.at)
        self._counted = self.at
        return self._line

    def _match(self, pattern: re.Pattern[str]) -> re.Match[str] | None:
        if found := pattern.match(self.text, self.at):
            self.at = found.end()
        return found

    def _read(self) -> Token:
        self._match(_BLANKS)
        start, line = self.at, self._current_line()
        if start >= len(self.text):
            return Token("end", "", "", line)
        if found := self._match(_REDIRECTION):
            return Token("redirection", found[0], found[0], line)
        if found := self._match(_OPERATOR):
            if found[0] == "\n":
                self._skip_documents()
            return Token(found[0], found[0], found[0], line)
        return Token("word", self._word(), self.text[start : self.at], line)

    def _skip_documents(self) -> None:
        for last_line, cuts_tabs in self._documents:
            pattern = "(?m)^" + "\t*" * cuts_tabs + re.escape(last_line) + "$\n?"
            found = re.compile(pattern).search(self.text, self.at)
            self.at = found.end() if found else len(self.text)
        self._documents.clear()

    def _word(self) -> str:
        start, text = self.at, self.text
        word = ANYTHING if self._match(_HOME) else ""
        while char := text[self.at : self.at + 1]:
            if text.startswith(("<(", ">("), self.at):
                self.at += 2
                self.read_substitution(background=True)
                word += ANYTHING
            elif char == "(" and _ASSIGNED.fullmatch(text, start, self.at):
                word += self._array()
            elif char == "(" and text[self.at - 1] in "?*+@!" and self.at > start:
                self.skip_brackets("(", ")")
                word = word[:-1] + ANYTHING
            elif char in " \t\r\n;&|()<>":
                break
            else:
                word += self._part()
        return word

    def _array(self) -> str:
        self.at += 1
        words = []
        while (token := self.take()).kind != ")":
            words.append(token.text)
        return " ".join(words)

    def _part(self) -> str:
        if found := self._match(_PLAIN):
            return found[0]
        if self._match(_GENERATOR) or self._match(_ESCAPED_STRING):
            return ANYTHING
        char = self.text[self.at]
        if char in "$`":
            return self._expansion()
        self.at += 1
        if char == "\\":
            self.at += 1
            return self.text[self.at - 1 : self.at].strip("\n")
        if char == "'":
            return self._up_to("'")
        return self._double_quoted() if char == '"' else char

    def _up_to(self, quote: str) -> str:
        start, end = self.at, self.text.find(quote, self.at)
        if end < 0:
            raise ShellSyntaxError
        self.at = end + 1
        return self.text[start:end]

    def _double_quoted(self) -> str:
        word = ""
        while (char := self.text[self.at : self.at + 1]) != '"':
            if not char:
                raise ShellSyntaxError
            if found := self._match(_IN_QUOTES):
                word += found[0]
            elif char == "\\":
                escaped = self.text[self.at + 1 : self.at + 2]
                word += escaped.strip("\n") if escaped in '$`"\\\n' else char + escaped
                self.at += 2
            else:
                word += self._expansion()
        self.at += 1
        return word

    def _expansion(self) -> str:
        if found := self._match(_NAME):
            return variable(found[1] or found[2])
        opening = self.text[self.at : self.at + 3]
        self.at += 1
        if opening[0] == "`":
            line = self._current_line()
            self.read_backquoted(self._up_to("`"), line)
        elif opening == "$((":
            self.skip_brackets("(", ")")
        elif opening[:2] == "$(":
            self.at += 1
            self.read_substitution(background=False)
        elif opening[:2] == "${":
            self.skip_brackets("{", "}")
        elif opening[:2] == "$[":
            self.skip_brackets("[", "]")
        else:
            return "$"
        return ANYTHING
