"""A script's words as patterns, and whether a process's command line fits them.

A word is its text without quotes, with a mark wherever the shell would put something else.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence

ANYTHING = "\1"
_VARIABLE = re.compile("\2([^\3]*)\3")
_MOST_SPELLINGS = 64
_MOST_VARIABLES = 32
_LONGEST_VALUE = 4096

Values = Callable[[str], Sequence[str]]  # all that a variable may hold, as words


def variable(name: str) -> str:
    return f"\2{name}\3"


def loosened(word: str) -> str:
    """The pattern that holds whatever the variables do."""
    return _VARIABLE.sub(ANYTHING, word)


def substituted(word: str, value_of: Callable[[str], str | None]) -> str:
    """With the variables replaced for which there is a value."""

    def value(found: re.Match[str]) -> str:
        return found[0] if (text := value_of(found[1])) is None else text

    return _VARIABLE.sub(value, word)


def spellings(word: str, values: Values, spelt: dict[str, list[str]] | None = None) -> list[str]:
    """The patterns that the word can come to. ``spelt`` has those of the variables met so far."""
    found, spelt = [""], {} if spelt is None else spelt
    for at, part in enumerate(_VARIABLE.split(word)):
        options = [part]
        if at % 2:
            if part not in spelt:
                spelt[part] = [ANYTHING]  # what it is within its own value
                known = values(part) if len(spelt) <= _MOST_VARIABLES else ()
                if 0 < len(known) <= _MOST_SPELLINGS:
                    spelt[part] = [one for each in known for one in spellings(each, values, spelt)]
            size = len(spelt[part]) * len(found)
            is_small = size <= _MOST_SPELLINGS and max(map(len, spelt[part])) <= _LONGEST_VALUE
            options = spelt[part] if is_small else [ANYTHING]
        found = [start + option for start in found for option in options]
    return list(dict.fromkeys(found))


def joined(words: Iterable[str]) -> str:
    """Each word between spaces of its own. One that is wholly unknown may come to no word."""
    return "".join(f" {word} " if word.strip(ANYTHING) else ANYTHING for word in words)


def fits(pattern: str, text: str) -> bool:
    """As a glob does, in one pass. A regular expression could take very long on a near miss."""
    first, *others = pattern.split(ANYTHING)
    if not others:
        return text == first
    *middle, last = others
    at, end = len(first), len(text) - len(last)
    if at > end or not (text.startswith(first) and text.endswith(last)):
        return False
    for piece in middle:
        if (at := text.find(piece, at, end)) < 0:
            return False
        at += len(piece)
    return True


def file_name(word: str) -> str:
    return word.rpartition("/")[2]


def word_set(text: str) -> frozenset[str]:
    return frozenset(text.split())
