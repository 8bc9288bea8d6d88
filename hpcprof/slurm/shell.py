"""Just enough of a script's syntax to tell its commands from the text that it holds."""

from __future__ import annotations

import re
from collections.abc import Sequence

_TOKEN = re.compile(
    r"""
      (?<![^\s;])\#[^\n]*                                       # a comment
    | \\. | <<<                                                 # what starts no string
    | \"{3}.*?\"{3} | '{3}.*?'{3}                               # Python's strings
    | '[^']*' | "(?:\\.|[^"\\])*"
    | <<-?[ \t]*['"\\]?([^\s'";&|<>()]+).*?\n[ \t]*\1[ \t]*$    # a here-document
    """,
    re.VERBOSE | re.DOTALL | re.MULTILINE,
)


def without_comments(text: str) -> str:
    return re.sub(r"(?m)(^|[ \t])#.*", "", text)


def quoted_lines(lines: Sequence[str]) -> set[int]:
    """The lines that start inside a string or a here-document, which may be another job's."""
    text = "\n".join(lines)
    inside: set[int] = set()
    number, counted = 1, 0
    for token in _TOKEN.finditer(text):
        if not token[0].startswith("\\"):
            first = number + text.count("\n", counted, token.start())
            number, counted = first + token[0].count("\n"), token.end()
            inside.update(range(first + 1, number + 1))
    return inside
