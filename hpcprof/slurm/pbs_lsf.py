"""#PBS and #BSUB lines, which sbatch also obeys: the options of theirs that hpcprof needs."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence

_IN_BOTH = {"q": "partition", "o": "output", "e": "error"}
_LETTERS = {
    "PBS": {**_IN_BOTH, "N": "job-name", "J": "array", "t": "array"},
    "BSUB": {**_IN_BOTH, "J": "job-name", "W": "time", "n": "ntasks"},
}


def pbs_lsf_options(lines: Sequence[str]) -> Iterator[tuple[str, str, int]]:
    """Names, values and line numbers. sbatch reads the whole script, but only the first kind."""
    kind = None
    for number, line in enumerate(lines, start=1):
        match = re.match("#(PBS|BSUB)([^#]*)", line)
        if not match or kind not in (None, match[1]):
            continue
        kind = match[1]
        for letter, quoted in re.findall(r"""(?<!\S)-(\w)\s*("[^"]*"|[^\s-]\S*)""", match[2]):
            value = quoted.strip("\"'")
            if letter in _LETTERS[kind]:
                yield _LETTERS[kind][letter], value, number
            elif (kind, letter) == ("PBS", "l"):
                yield from ((name, amount, number) for name, amount in _resources(value))


def _resources(text: str) -> Iterator[tuple[str, str]]:
    for pattern, name in ((r"walltime=([\d:]+)", "time"), (r"\bmem=(\d+[kmgt])b?", "mem")):
        if match := re.search(pattern, text, re.IGNORECASE):
            yield name, match[1]
    if match := re.search(r"\b(?:nodes|select)=(\d{1,9})(?::ppn=(\d{1,9}))?", text):
        yield "nodes", match[1]
        if match[2]:
            yield "ntasks", str(int(match[1]) * int(match[2]))
