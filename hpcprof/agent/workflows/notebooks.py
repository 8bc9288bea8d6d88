"""Finds the notebook cell behind a frame. ipykernel names a cell's file by a hash of its source."""

from __future__ import annotations

import json
import os
import re
import struct
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from hpcprof.agent.workflows.excerpt import Excerpt
from hpcprof.agent.workflows.snakemake import COPY_PREFIX

_LARGEST_BYTES = 128 << 20
_MOST_KEPT_BYTES = 2 << 20
_PIECE_BYTES = 1 << 16
_OPENS_DATA = re.compile(rb'( +)"(?:outputs|attachments|widgets)": [\[{]\r?\n')
_HASH_SEED, _HASH_FACTOR, _WORD = 0xC70F6907, 0x5BD1E995, 0xFFFFFFFF
_SNAKEMAKES_CELL = "snakemake-job-properties"
_MAGIC = re.compile(r"\s*([\w, ]+=\s*)?[%!]")
_MOST_TWINS_NAMED = 3


class Cell(NamedTuple):
    name: str
    source: str

    def excerpt(self) -> Excerpt:
        return Excerpt(self.name, list(_compiled_lines(self.source.split("\n"), 1)))

    def timed_excerpt(self) -> Excerpt | None:
        """What follows ``%%time``, which is compiled by itself."""
        lines, first = self.source.split("\n"), self.excerpt().line(1)
        if lines[first - 1].split() != ["%%time"]:
            return None
        return Excerpt(self.name, list(_compiled_lines(lines[first:], first + 1)))


GENERATED = Cell("", "")  # one that Snakemake put before the user's
Cells = dict[int, Cell]  # by the hash of their source


def read_cells(path: str) -> Cells:
    """Cells are numbered from 1, text cells included. Those with the same source share a name."""
    try:
        book = json.loads(_without_outputs(path))
        cells, found = book["cells"], {}
        if cells and _SNAKEMAKES_CELL in cells[0]["metadata"].get("tags", ()):
            found[_murmur2("".join(cells.pop(0)["source"]).encode())] = GENERATED
        numbers: dict[str, list[str]] = {}
        for number, cell in enumerate(cells, 1):
            if cell["cell_type"] == "code":
                numbers.setdefault("".join(cell["source"]), []).append(str(number))
        name = COPY_PREFIX.sub("", path)
        return found | {
            _murmur2(source.encode()): Cell(f"{name} cell {_either(twins)}", source)
            for source, twins in numbers.items()
        }
    except (OSError, ValueError, LookupError, TypeError, AttributeError, RecursionError):
        return {}


def named_in(argv: Sequence[str]) -> list[str]:
    words = (word.partition("=")[2] if word.startswith("--") else word for word in argv[1:])
    return [word for word in words if os.path.splitext(word)[1] == ".ipynb"]


def _without_outputs(path: str) -> bytearray:
    """Outputs are the user's data, and too large to hold within the job's memory limit.

    Jupyter indents its JSON, so they can be passed over line by line.
    """
    kept, closers = bytearray(), None
    if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_BYTES:
        with open(path, "rb") as file:
            while len(kept) < _MOST_KEPT_BYTES and (line := file.readline(_PIECE_BYTES)):
                if closers is None or line.startswith(closers):
                    kept += line
                    opened = _OPENS_DATA.fullmatch(line)
                    closers = (opened[1] + b"]", opened[1] + b"}") if opened else None
    return kept


def _either(numbers: Sequence[str]) -> str:
    more = ["later"] if len(numbers) > _MOST_TWINS_NAMED else []
    return " or ".join([*numbers[:_MOST_TWINS_NAMED], *more])


def _compiled_lines(lines: Iterable[str], first: int) -> Iterator[int]:
    """IPython drops blank lines at the top, and joins the lines of a magic or a ``!`` command."""
    has_begun = continues_magic = continues_python = False
    for number, line in enumerate(lines, first):
        has_begun |= bool(line.strip())
        if has_begun and not continues_magic:
            yield number
        is_magic = continues_magic or (not continues_python and bool(_MAGIC.match(line)))
        continues_magic = is_magic and line.endswith("\\")
        continues_python = not is_magic and line.endswith("\\")


def _murmur2(data: bytes) -> int:
    """The 32-bit MurmurHash2, with ipykernel's seed."""
    result, whole = _HASH_SEED ^ len(data), len(data) & ~3
    for (word,) in struct.iter_unpack("<I", data[:whole]):
        mixed = word * _HASH_FACTOR & _WORD
        result = (result * _HASH_FACTOR ^ (mixed ^ mixed >> 24) * _HASH_FACTOR) & _WORD
    if data[whole:]:
        result = (result ^ int.from_bytes(data[whole:], "little")) * _HASH_FACTOR & _WORD
    result = (result ^ result >> 13) * _HASH_FACTOR & _WORD
    return result ^ result >> 15
