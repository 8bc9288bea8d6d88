"""Slurm's short way to list nodes: ``gpu[01-03,07],login``."""

from __future__ import annotations

import re

MOST_NODES = 100_000


def expand_hostlist(text: str) -> list[str]:
    """The names in order. Raises ValueError for what is no node list."""
    entries = re.findall(r"(?:[^,\[\]]|\[[^\[\]]*\])+", text)
    if ",".join(entries) != text:
        raise ValueError(f"{text!r} is not a node list")
    names: list[str] = []
    for entry in entries:
        expanded = [""]
        for index, part in enumerate(re.split(r"[\[\]]", entry)):
            room = (MOST_NODES - len(names)) // len(expanded)
            endings = _numbers(part, room) if index % 2 else [part]
            expanded = [start + ending for start in expanded for ending in endings]
        names += expanded
    return names


def _numbers(ranges: str, room: int) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        match = re.fullmatch(r"([0-9]+)(?:-([0-9]+))?", part)
        if not match or (high := int(match[2] or match[1])) < (low := int(match[1])):
            raise ValueError(f"[{ranges}] is not a range of nodes")
        if len(numbers) + high - low >= room:
            raise ValueError(f"a node list may name at most {MOST_NODES:,} nodes")
        numbers += [str(number).zfill(len(match[1])) for number in range(low, high + 1)]
    return numbers
