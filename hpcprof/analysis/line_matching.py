"""Pairs the lines of two profiles, although an edit may have moved or changed them."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import chain
from typing import Literal, TypeVar

from hpcprof.analysis.code_model import Line
from hpcprof.groups import grouped

T = TypeVar("T")
LineStatus = Literal["same", "moved", "edited", "added", "removed"]

_SIMILAR = 0.6
# Edits are found by comparing every pair, so only among the lines that take the most time.
_MOST_EDITED = 60


@dataclass(frozen=True)
class Match:
    """One line in both runs. Where it exists but took no time, it has a number and no Line."""

    before: Line | None
    after: Line | None
    before_number: int | None
    after_number: int | None
    edited: bool = False

    @property
    def status(self) -> LineStatus:
        if self.before_number is None or self.after_number is None:
            return "added" if self.before_number is None else "removed"
        if self.edited:
            return "edited"
        return "same" if self.before_number == self.after_number else "moved"


def match_lines(
    before: Sequence[Line],
    before_sources: Mapping[str, str],
    after: Sequence[Line],
    after_sources: Mapping[str, str],
) -> Iterator[Match]:
    """Give the slowest lines first, since only those are checked for edits."""
    old, new = (grouped(lines, lambda line: line.file) for lines in (before, after))
    for old_file, new_file in _pair_files(list(old), list(new)):
        numbers = _unchanged(before_sources.get(old_file, ""), after_sources.get(new_file, ""))
        yield from _match_file(old.pop(old_file), new.pop(new_file), numbers)
    # What is left may have moved to another file.
    yield from _match_file([*chain(*old.values())], [*chain(*new.values())], {})


def _pair_files(old: list[str], new: list[str]) -> list[tuple[str, str]]:
    """By path, then by name; one file left on each side is taken to be a renamed copy."""
    pairs = _take_pairs(old, new, lambda path: path) + _take_pairs(old, new, os.path.basename)
    return [*pairs, (old[0], new[0])] if len(old) == len(new) == 1 else pairs


def _unchanged(old: str, new: str) -> dict[int, int]:
    """Old line numbers to new ones, whatever has happened to their indentation."""
    texts = [[line.strip() for line in text.split("\n")] if text else [] for text in (old, new)]
    blocks = SequenceMatcher(None, texts[0], texts[1]).get_matching_blocks()
    return {a + n + 1: b + n + 1 for a, b, size in blocks for n in range(size)}


def _match_file(old: list[Line], new: list[Line], numbers: dict[int, int]) -> Iterator[Match]:
    backwards = {after: before for before, after in numbers.items()}
    kept = {(line.line, line.function): line for line in new if line.line in backwards}
    for line in old:
        if (number := numbers.get(line.line)) is not None:
            renamed = next((key for key in kept if key[0] == number), None)
            key = (number, line.function) if (number, line.function) in kept else renamed
            # A line that took no time in the second run is still shown under its file's new name.
            moved = replace(line, file=new[0].file)
            yield Match(moved, kept.pop(key) if key else None, line.line, number)
    yield from (Match(None, line, backwards[line.line], line.line) for line in kept.values())
    old = [line for line in old if line.line not in numbers]
    new = [line for line in new if line.line not in backwards]
    same = _take_pairs(old, new, lambda line: _text(line) and (line.function, _text(line)))
    same += _take_pairs(old, new, _text)
    same += _take_sourceless(old, new)
    yield from (Match(a, b, a.line, b.line) for a, b in same)
    yield from (Match(a, b, a.line, b.line, edited=True) for a, b in _take_edited(old, new))
    yield from (Match(line, None, line.line, None) for line in old)
    yield from (Match(None, line, None, line.line) for line in new)


def _text(line: Line) -> str:
    return (line.source or "").strip()


def _take_pairs(old: list[T], new: list[T], key: Callable[[T], Hashable]) -> list[tuple[T, T]]:
    """Removes from both lists the items whose keys are equal and not empty."""
    waiting: dict[Hashable, list[T]] = defaultdict(list)
    for item in reversed(new):
        waiting[key(item)].append(item)
    pairs = [(item, waiting[key(item)].pop()) for item in old if key(item) and waiting[key(item)]]
    taken = {id(item) for pair in pairs for item in pair}
    for items in (old, new):
        items[:] = [item for item in items if id(item) not in taken]
    return pairs


def _take_sourceless(old: list[Line], new: list[Line]) -> list[tuple[Line, Line]]:
    """With no text on one side, a line is known by its place in its function."""
    if any(map(_text, old)) and any(map(_text, new)):
        return []
    places: dict[int, Hashable] = {}
    for lines in (old, new):
        first: dict[str, int] = {}
        for line in sorted(lines, key=lambda line: line.line):
            places[id(line)] = line.function, line.line - first.setdefault(line.function, line.line)
    return _take_pairs(old, new, lambda line: places[id(line)])


def _take_edited(old: list[Line], new: list[Line]) -> list[tuple[Line, Line]]:
    scored = [
        (_likeness(a, b), a, b)
        for a in old[:_MOST_EDITED]
        for b in new[:_MOST_EDITED]
        if a.function == b.function and _text(a) and _text(b)
    ]
    pairs = []
    for likeness, a, b in sorted(scored, key=lambda entry: -entry[0]):
        if likeness >= _SIMILAR and a in old and b in new:
            old.remove(a)
            new.remove(b)
            pairs.append((a, b))
    return pairs


def _likeness(a: Line, b: Line) -> float:
    """Two lines that assign to the same name are one step of the program, however rewritten."""
    ratio = SequenceMatcher(None, _text(a), _text(b)).ratio()
    (target, equals, _), other = _text(a).partition(" = "), _text(b).partition(" = ")
    return max(ratio, _SIMILAR) if equals and (target, equals) == other[:2] else ratio
