"""Sets options in the #SBATCH lines of a script's first part, and changes nothing else."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.slurm.directives import Script, directive_line, parse_script


def with_option(script: Script, name: str, value: str) -> Script:
    """Each way to edit it is read back as sbatch would, and the first with that one effect wins."""
    wanted = _values(script)
    wanted[0][name] = value
    edited = (parse_script("\n".join(lines)) for lines in _edits(script, name, value))
    return next(each for each in edited if _values(each) == wanted)


def _values(script: Script) -> list[dict[str, str | None]]:
    return [{name: each.value for name, each in part.items()} for part in script.components]


def _edits(script: Script, name: str, value: str) -> Iterator[list[str]]:
    lines = script.lines
    if (old := script.components[0].get(name)) and old.value:
        # Its value may stand on a later line.
        for at in range(old.line - 1, script.last_directive_line):
            for found in re.finditer(f"(?=({re.escape(old.value)}))", lines[at]):
                yield [*lines[:at], _replaced(lines[at], *found.span(1), value), *lines[at + 1 :]]
    end = script.dividers[0] - 1 if script.dividers else script.last_directive_line
    # In a script with no directives, a Python encoding line must stay the second.
    end = end or (2 if script.header_length > 1 and "coding" in lines[1] else 1)
    yield [*lines[:end], directive_line(name, value), *lines[end:]]


def _replaced(line: str, start: int, end: int, value: str) -> str:
    """A comment that was lined up with others stays in its column."""
    rest = line[end:]
    if gap := re.search(r"  +(?=#)", rest):
        width = max(len(gap[0]) + end - start - len(value), 1)
        rest = rest[: gap.start()] + " " * width + rest[gap.end() :]
    return line[:start] + value + rest
