"""Words for messages, and other people's text made safe to print."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping, Sequence

# Control characters, lone surrogates, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """``text`` on one line, with whatever a terminal would act on shown as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def plural(count: float, noun: str, many: str | None = None) -> str:
    """``1 core``, ``2 cores``; ``many`` is the plural where adding an s is wrong."""
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"


def listed(names: Sequence[object], most: int = 4, last: str = "and") -> str:
    """``a``, ``a and b``, or ``a, b, c, d and 7 more``."""
    words = [str(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return f" {last} ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def did_you_mean(word: str, known: Collection[str]) -> str:
    """A question that offers the nearest, or "" when none is near. A mapping offers its value."""
    import difflib

    for nearest in difflib.get_close_matches(word, known, n=1):
        return f"Did you mean '{known[nearest] if isinstance(known, Mapping) else nearest}'?"
    return ""
