"""A column of a dump, parsed all at once and without making a string of each cell.

The parsers here know only the spellings that sacct writes. Any other cell goes to values.py.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from hpcprof.audit.dump import values
from hpcprof.audit.table import Floats, Ints, Mask

Value = TypeVar("Value")

_WIDEST = 512  # a longer cell is read by itself
_LONGEST = 24  # of a figure in a list
_FIRST_BYTES = np.array([(1 << 8 * count) - 1 for count in range(9)], np.uint64)
_HASH_FACTORS = np.cumprod(np.full(_WIDEST // 8, 0x9E3779B97F4A7C15, np.uint64))
_UNIT_SIZES = np.ones(256)
_UNIT_SIZES[list(values.UNITS.encode())] = 1024.0 ** np.arange(1, len(values.UNITS) + 1)


def padded(content: bytes) -> NDArray[np.uint8]:
    """The buffer that Cells point into, with room to read past the last of them."""
    return np.frombuffer(content + bytes(_WIDEST + 64), np.uint8)


@dataclass(frozen=True)
class Cells:
    data: NDArray[np.uint8]
    starts: Ints
    ends: Ints

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, rows: Ints | Mask) -> Cells:
        return Cells(self.data, self.starts[rows], self.ends[rows])

    @property
    def filled(self) -> Mask:
        return self.ends > self.starts

    def strings(self) -> NDArray[np.bytes_]:
        """Each cell as bytes, cut at _WIDEST."""
        return _as_strings(self._words())

    def _words(self) -> NDArray[np.uint64]:
        """Each cell's bytes as a row of 64-bit numbers, padded with zeros."""
        lengths = (self.ends - self.starts).clip(max=_WIDEST)
        count = (int(lengths.max(initial=1)) + 7) // 8
        anywhere = _anywhere(self.data)
        words = np.empty((len(self), count), "<u8")
        for i in range(count):
            keep = _FIRST_BYTES.take(lengths - 8 * i, mode="clip")
            words[:, i] = anywhere[self.starts + 8 * i] & keep
        return words

    def distinct(self, parse: Callable[[bytes], Value]) -> tuple[list[Value], Ints]:
        """Parses each distinct cell once. Returns the results, and each row's index into them."""
        words = self._words()
        # np.unique sorts, and it sorts hashes much faster than texts.
        hashes = words @ _HASH_FACTORS[: words.shape[1]]
        unique, places = np.unique(hashes, return_inverse=True)
        examples = np.zeros(len(unique), np.int64)
        examples[places] = np.arange(len(places))
        collided = not np.array_equal(words, words.take(examples[places], axis=0))
        if collided or (self.ends - self.starts > _WIDEST).any():
            content, spans = (
                self.data.data,
                zip(self.starts.tolist(), self.ends.tolist(), strict=True),
            )
            return [parse(bytes(content[start:end])) for start, end in spans], np.arange(len(self))
        return list(map(parse, _as_strings(words[examples]).tolist())), places

    def each(self, parse: Callable[[bytes], Any], dtype: type = float) -> NDArray[Any]:
        parsed, rows = self.distinct(parse)
        return np.array(parsed, dtype)[rows]

    def ends_with(self, text: bytes) -> Mask:
        """``text`` has at most 8 bytes."""
        return (self.ends - self.starts >= len(text)) & _is_at(
            self.data, self.ends - len(text), text
        )


def _as_strings(words: NDArray[np.uint64]) -> NDArray[np.bytes_]:
    return words.view(f"S{8 * words.shape[1]}")[:, 0]


def _anywhere(data: NDArray[np.uint8]) -> NDArray[np.uint64]:
    """The 8 bytes from each offset, as a number."""
    return np.ndarray(len(data) - 7, "<u8", data, strides=(1,))


def _is_at(data: NDArray[np.uint8], offsets: Ints, text: bytes) -> Mask:
    found: Mask = _anywhere(data)[offsets] & _FIRST_BYTES[len(text)] == _as_number(text)
    return found


def _as_number(text: bytes) -> np.uint64:
    return np.uint64(int.from_bytes(text, "little"))


class Lists:
    """Cells such as ``cpu=1,gres/gpumem=2G``, searched once for all the items that are wanted."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        signs = np.flatnonzero(cells.data == ord("="))
        # Other columns have signs too. Those of a cell lie between its start and its end.
        firsts, lasts = np.searchsorted(signs, cells.starts), np.searchsorted(signs, cells.ends)
        counts = lasts - firsts
        self._rows = np.repeat(np.arange(len(cells)), counts)
        offsets = np.repeat(firsts - (np.cumsum(counts) - counts), counts)
        self._signs = signs[np.arange(len(offsets)) + offsets]
        self._before = _anywhere(cells.data)[self._signs - 8]

    def figures(
        self, name: bytes, parse: Callable[[Cells], Floats], only: Mask | None = None
    ) -> Floats:
        """Of the item with this name, less any ``gres/``, of at most 7 bytes. NaN where none is."""
        items = np.flatnonzero(self._before >> np.uint64(64 - 8 * len(name)) == _as_number(name))
        rows, signs = self._rows[items], self._signs[items]
        ahead = self.cells.data.take(signs - len(name) - 1)
        whole = (ahead == ord(",")) | (ahead == ord("/"))
        whole |= signs - len(name) == self.cells.starts[rows]
        if only is not None:
            whole &= only[rows]
        rows, starts = rows[whole], signs[whole] + 1
        rest = Cells(self.cells.data, starts, np.minimum(self.cells.ends[rows], starts + _LONGEST))
        commas = np.char.find(rest.strings(), b",")
        figures = np.full(len(self.cells), np.nan)
        figures[rows] = parse(
            Cells(rest.data, starts, np.where(commas < 0, rest.ends, starts + commas))
        )
        return figures


class Scanner:
    """Steps through all cells at once. The separator after each cell keeps it inside the cell."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.at = cells.starts.copy()

    def peek(self) -> NDArray[np.uint8]:
        return self._cells.data.take(self.at)

    def take(self, character: str) -> Mask:
        found: Mask = self.peek() == ord(character)
        self.at += found
        return found

    def number(self, most_digits: int = 15) -> tuple[Ints, Ints]:
        """The digits here as a number, and how many there were."""
        value, start = np.zeros(len(self.at), np.int64), self.at.copy()
        for _ in range(most_digits):
            digit = self.peek() - np.uint8(48)  # anything below "0" wraps round
            more = digit < 10
            if not more.any():
                break
            value *= more * np.uint8(9) + np.uint8(1)
            value += digit * more
            self.at += more
        return value, self.at - start

    def at_end(self) -> Mask:
        finished: Mask = self.at == self._cells.ends
        return finished

    def result(self, figures: Floats, usual: Mask, parse: Callable[[bytes], float]) -> Floats:
        """``figures`` for the usual cells that were read to the end, and ``parse`` for others."""
        filled = self._cells.filled
        figures[~filled] = np.nan
        odd = np.flatnonzero(filled & ~(usual & self.at_end()))
        if len(odd):
            figures[odd] = self._cells[odd].each(parse)
        return figures


def durations(cells: Cells) -> Floats:
    scan = Scanner(cells)
    first, first_digits = scan.number(9)
    has_days = scan.take("-")
    second, second_digits = scan.number(9)
    days, lead = first * has_days, np.where(has_days, second, first)
    usual = (first_digits > 0) & (has_days == (second_digits > 0)) & scan.take(":")
    middle, digits = scan.number(2)
    has_hours = scan.take(":")
    last, last_digits = scan.number(2)
    usual &= (digits == 2) & (last_digits == 2 * has_hours) & (has_hours | ~has_days)
    has_fraction = scan.take(".")
    thousandths, digits = scan.number(3)
    usual &= digits == 3 * has_fraction
    clock = lead * 60 + middle
    seconds = days * 86400 + np.where(has_hours, clock * 60 + last, clock)
    return scan.result(seconds + thousandths / 1000, usual, values.duration)


def amounts(cells: Cells) -> Floats:
    scan = Scanner(cells)
    whole, whole_digits = scan.number(13)
    has_fraction = scan.take(".")
    hundredths, digits = scan.number(2)
    usual = (whole_digits > 0) & (digits == 2 * has_fraction)
    units = _UNIT_SIZES.take(scan.peek())
    scan.at += units > 1
    return scan.result((whole * 100 + hundredths) / 100 * units, usual, values.amount)
