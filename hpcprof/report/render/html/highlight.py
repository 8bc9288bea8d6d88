"""Python and shell source as lines of highlighted HTML."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from markupsafe import Markup
from pygments.lexers.python import PythonLexer
from pygments.lexers.shell import BashLexer
from pygments.token import (
    Comment,
    Keyword,
    Name,
    Number,
    Operator,
    String,
    _TokenType,
    is_token_subtype,
)

from hpcprof.text import printable

_STYLES = (
    (Comment, "comment"),
    (String, "string"),
    (Number, "constant"),
    (Keyword.Constant, "constant"),
    (Keyword, "keyword"),
    (Operator.Word, "keyword"),
    (Name.Decorator, "definition"),
    (Name.Function, "definition"),
    (Name.Class, "definition"),
    (Name.Builtin, "constant"),
)
_LONGEST_LINE = 240
# Pygments is slow, so a longer file is highlighted a line at a time.
_MOST_CHARACTERS = 60_000


def split_lines(text: str) -> list[str]:
    """Numbered as Python numbers them: to str.splitlines, a form feed ends a line too."""
    return re.split("\r\n|\r|\n", text.removeprefix("\ufeff").rstrip("\r\n"))


def highlight(
    lines: Sequence[str], wanted: Collection[int], shell: bool = False
) -> dict[int, Markup]:
    """The ``wanted`` lines by their numbers, which start at 1."""
    # Only a reading from the top knows which lines lie inside a long string.
    from_top = lines[: max(wanted, default=0)]
    if sum(map(len, from_top)) <= _MOST_CHARACTERS:
        tokens = _tokens_by_line("\n".join(from_top), shell)
        return {number: _markup(tokens[number - 1]) for number in wanted}
    return {number: highlight_line(lines[number - 1], shell) for number in wanted}


def highlight_line(line: str, shell: bool = False) -> Markup:
    return _markup(_tokens_by_line(line[: 2 * _LONGEST_LINE], shell)[0])


def _tokens_by_line(text: str, shell: bool) -> list[list[tuple[_TokenType, str]]]:
    lines: list[list[tuple[_TokenType, str]]] = [[]]
    lexer = BashLexer() if shell else PythonLexer()
    for _, kind, value in lexer.get_tokens_unprocessed(text.expandtabs(4) + "\n"):
        first, *others = value.split("\n")
        lines[-1].append((kind, first))
        lines += [[(kind, other)] for other in others]
    return lines


def _markup(tokens: Sequence[tuple[_TokenType, str]]) -> Markup:
    parts: list[str] = []
    room = _LONGEST_LINE
    for kind, value in tokens:
        text = printable(value[:room])
        style = next((name for family, name in _STYLES if is_token_subtype(kind, family)), None)
        span = Markup('<span class="{}">{}</span>')
        parts.append(span.format(style, text) if style and text else text)
        room -= len(value)
        if room < 0:
            parts.append("…")
            break
    return Markup().join(parts)
