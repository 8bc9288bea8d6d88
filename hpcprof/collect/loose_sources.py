"""Finds the source of a bare .lprof, which holds only file names and line numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from importlib.util import decode_source
from pathlib import Path, PureWindowsPath

from hpcprof.collect.profile_model import TracedFunction
from hpcprof.groups import grouped
from hpcprof.units import MIB

_LARGEST_SOURCE_BYTES = 8 * MIB
_LINES_OF_DECORATORS = 40


class SourceFinder:
    """Takes a file only if it holds the profiled functions: a profile can name any path."""

    def __init__(self) -> None:
        self.sources: dict[str, str] = {}
        self._problems: dict[str, str] = {}
        self._conflicts: dict[str, str] = {}

    @property
    def notes(self) -> list[str]:
        missing = [note for file, note in self._problems.items() if file not in self.sources]
        return [*missing, *self._conflicts.values()]

    def look_for(self, functions: Sequence[TracedFunction], profile: Path) -> None:
        for file, its_functions in grouped(functions, lambda function: function.file).items():
            texts = list(filter(None, map(_read, _places(file, profile))))
            text = next((text for text in texts if _matches(text, its_functions, file)), None)
            if text is None:
                self._problems[file] = _explain(file, profile, found=bool(texts))
            elif self.sources.setdefault(file, text) != text:
                self._conflicts[file] = (
                    f"These profiles are of different versions of {file}, so a line's figures may "
                    "mix different code. Report on them one by one, or use `hpcprof compare`."
                )


def _explain(file: str, profile: Path, found: bool) -> str:
    if found:
        return (
            f"{file} has changed since it was profiled, so its source is not shown. "
            f"Put the version that was profiled beside {profile.name}."
        )
    return f"The source of {file} was not found. Put a copy beside {profile.name} to see it."


def _places(file: str, profile: Path) -> Iterator[Path]:
    yield profile.parent / file  # the recorded path itself, if that is absolute
    yield Path(file)
    parts = PureWindowsPath(file).parts  # which splits at either kind of slash
    for count in (3, 2, 1):
        yield profile.parent.joinpath(*parts[-count:])


def _read(path: Path) -> str | None:
    try:
        if path.is_file() and path.stat().st_size <= _LARGEST_SOURCE_BYTES:
            return decode_source(path.read_bytes())
    except (OSError, ValueError, SyntaxError, LookupError):
        pass
    return None


def _matches(text: str, functions: Sequence[TracedFunction], file: str) -> bool:
    lines = text.split("\n")
    named = [function for function in functions if not function.name.endswith(">")]
    if not (named or file.endswith(".py")):
        return False
    ran = {row.line for function in functions for row in function.lines if row.line > 1}
    if any(line > len(lines) or not _is_code(lines[line - 1]) for line in ran):
        return False
    return all(_is_defined(function, lines) for function in named)


def _is_code(line: str) -> bool:
    return line.lstrip()[:1] not in ("", "#")


def _is_defined(function: TracedFunction, lines: list[str]) -> bool:
    """Its first line is its ``def``, or a decorator whose ``def`` is the next one."""
    start = max(0, function.first_line - 1)
    opening = lines[start : start + _LINES_OF_DECORATORS]
    for offset, line in enumerate(opening):
        if match := re.match(r"\s*(?:async\s+def|def|class)\s+(\w+)", line):
            decorated = offset == 0 or opening[0].lstrip().startswith("@")
            return decorated and match[1] == function.name.rpartition(".")[2]
    return False
