"""Phrases that several messages share."""

from __future__ import annotations

from collections.abc import Sequence


def listed(names: Sequence[object], most: int = 4) -> str:
    """``a``, ``a and b``, or ``a, b, c, d and 7 more``."""
    words = [str(name) for name in names[:most]]
    if len(names) > most:
        words.append(f"{len(names) - most:,} more")
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))
