"""Figures and names as a report writes them. Those of every message are in hpcprof.units."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable
from typing import Literal, NamedTuple

from hpcprof.analysis.code_model import FEWEST_SURE_SAMPLES
from hpcprof.units import UNKNOWN, format_core_time, format_duration, format_percent

Tone = Literal["plain", "faint", "strong", "good", "info", "warning", "critical"]

ROUGH_NOTE = f"A ~ marks a figure from fewer than {FEWEST_SURE_SAMPLES} samples."
_NO_FILE = "~"  # cProfile's word for a built-in
_BUILT_IN = re.compile(r"<built-in method (?:builtins\.)?([^>]+)>")
_METHOD = re.compile(r"<method '([^']+)' of '([^']+)' objects>")


class Span(NamedTuple):
    text: str
    tone: Tone = "plain"


def state(word: str) -> Span:
    return Span(word, "plain" if word in ("COMPLETED", "RUNNING", "PENDING") else "critical")


def core_time_unit(core_seconds: float) -> tuple[str, int]:
    """The unit that this amount is written in, and its size in core-seconds."""
    unit = format_core_time(core_seconds).split()[-1]
    return unit, {"core-seconds": 1, "core-minutes": 60, "core-hours": 3600}[unit]


def tenths(figure: float) -> str:
    """To a tenth, until that is more precision than anybody reads."""
    return f"{figure:,.0f}" if figure >= 999.95 else f"{round(figure, 1) + 0:.1f}"


def number(count: float) -> str:
    return f"{count:,.0f}"


def amount(figure: float) -> str:
    return number(figure) if figure >= 100 else f"{figure:.1f}" if figure >= 1 else f"{figure:.2g}"


def times(factor: float) -> str:
    return f"{factor:,.1f}x"


def cost(figure: float | None, currency: str, largest: float = 0) -> str:
    """Beside a large figure, a small one loses its decimals too."""
    if figure is None:
        return ""
    return f"{figure:,.{0 if max(figure, largest) >= 1000 else 2}f} {currency}".strip()


def signed_duration(seconds: float) -> str:
    return ("+" if seconds > 0 else "-" if seconds else "") + format_duration(abs(seconds))


def time_and_share(seconds: float | None, fraction: float | None) -> str | None:
    share = "" if fraction is None else f" ({format_percent(fraction)})"
    return None if seconds is None else format_duration(seconds) + share


def growth(factor: float | None) -> str:
    """The change in an amount, from its ratio to what it was."""
    if factor is None:
        return ""
    return times(factor) if factor >= 2 else f"{round(factor * 100) - 100:+}%"


def ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part is not None and whole else None


def known(show: Callable[[float], str], figure: float | None) -> str:
    return UNKNOWN if figure is None else show(figure)


def function_name(function: str) -> str:
    """``sum`` and ``list.append``, where cProfile takes half a line for each, alone or in text."""
    return _METHOD.sub(r"\2.\1", _BUILT_IN.sub(r"\1", function)).replace(".<locals>", "")


class Places:
    """Names each file with as many of its folders as it takes to tell it from the others."""

    def __init__(self, files: Iterable[str]) -> None:
        parts = {file: file.split(os.sep) for file in files}
        self._names: dict[str, str] = {}
        depth = 1
        while parts:
            tails = {file: os.sep.join(words[-depth:]) for file, words in parts.items()}
            uses = Counter(tails.values())
            for file, tail in tails.items():
                if tail == file or (uses[tail] == 1 and tail not in ("__init__.py", "__main__.py")):
                    self._names[file] = tail
                    del parts[file]
            depth += 1

    def of(self, file: str, line: int | None = None) -> str:
        name = "" if file == _NO_FILE else self._names.get(file, os.path.basename(file))
        return f"{name}:{line}" if name and line else name
