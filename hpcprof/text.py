"""Other people's text, made safe to print."""

from __future__ import annotations

import re

# Control characters, lone surrogates, and the marks that reorder or break a line.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """``text`` on one line, with whatever a terminal would act on shown as an escape."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text)


def plural(count: float, noun: str, many: str | None = None) -> str:
    """``1 core``, ``2 cores``; ``many`` is the plural where adding an s is wrong."""
    return f"{count:,} {noun if count == 1 else many or noun + 's'}"
