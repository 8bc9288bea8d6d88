"""One cell of a dump, as sacct writes it or as a spreadsheet leaves it.

A figure is NaN where the cell says "none", and UNREADABLE where it makes no sense.
"""

from __future__ import annotations

import math
import re
import unicodedata
from functools import lru_cache
from typing import NamedTuple

from hpcprof.slurm import states

UNREADABLE = -1.0
UNITS = "KMGTP"
LARGEST = 1e18  # past any real count or size

_NONE = {"", "unknown", "none", "invalid", "unlimited", "infinite", "partition_limit", "partition+"}
_DURATION = re.compile(
    r"(?:(\d{1,9})-)?(?:(\d{1,9}):)?(\d{1,9}):(\d{1,2}(?:[.,]\d{1,9})?)(?: ?([AP])M)?", re.I
)
_CUT_DURATION = re.compile(r"(\d{1,9}-)([\d:]{2,7})\+")
_AMOUNT = re.compile(r"(\d{1,18}(?:\.\d{1,9})?(?:E[+-]?\d\d?)?) ?(?:([KMGTP])(?:i?B)?)?", re.I)
_GROUPED = re.compile(r"^\d{1,3}(?:[, ']\d{3})+(?![\d,])")
_JOB_ID = re.compile(r"(\d{1,18}(?:[_+]\d{1,18}|_\[[\w,%:. -]*\]?)?)(?:([.,])([\w+]*)|([_+]?\+))?")
_MIG_SLICE = re.compile(r"\dg\.\d+gb")
_RANGES = re.compile(r"\[(\d{1,9}(?:-\d{1,9})?(?:,\d{1,9}(?:-\d{1,9})?)*)\]")


class JobId(NamedTuple):
    job: str
    step: str | None


def text(cell: bytes) -> str:
    return unicodedata.normalize("NFC", cell.decode(errors="replace").strip().strip("\0"))


def _plain(cell: bytes) -> str:
    return unicodedata.normalize("NFKC", text(cell))


def duration(cell: bytes) -> float:
    """Seconds in ``[D-]HH:MM:SS`` or ``MM:SS.mmm``."""
    word = _plain(cell)
    if word.lower() in _NONE:
        return math.nan
    if cut := _CUT_DURATION.fullmatch(word):
        word = cut[1] + cut[2] + "00:00:00"[len(cut[2]) :]
    match = _DURATION.fullmatch(word)
    if not match or (match[1] and not match[2]):
        return 0.0 if word == "0" else UNREADABLE
    days, hours, minutes = (int(part or 0) for part in match.group(1, 2, 3))
    if match[5]:  # a spreadsheet took it for a time of day
        if not match[2]:
            return UNREADABLE
        hours = hours % 12 + 12 * (match[5].upper() == "P")
    whole, _, fraction = match[4].replace(",", ".").partition(".")
    seconds = ((days * 24 + hours) * 60 + minutes) * 60 + int(whole)
    return seconds + int(fraction or 0) / 10.0 ** len(fraction)


def amount(cell: bytes) -> float:
    """A count, or a size in bytes. sacct shortens both alike: 2K nodes are 2,048."""
    word = _plain(cell)
    if word.lower() in _NONE or word in ("0?", "16?"):  # the last two are Slurm's unset sizes
        return math.nan
    word = _GROUPED.sub(lambda match: re.sub(r"\D", "", match[0]), word)
    match = _AMOUNT.fullmatch(word.replace(",", "."))
    if not match:
        return UNREADABLE
    return float(match[1]) * 1024.0 ** (UNITS.index(match[2].upper()) + 1 if match[2] else 0)


def requested_memory(cell: bytes) -> tuple[float, bool, bool]:
    """Bytes, and whether that is for each CPU or for each node, as it was before Slurm 21.08."""
    word = cell.strip()
    per_cpu, per_node = word.endswith(b"c"), word.endswith(b"n") and word[:1].isdigit()
    word = word[:-1] if per_cpu or per_node else word
    size = amount(word)
    # sacct always gives a unit. A bare number may be in megabytes or in bytes.
    return UNREADABLE if size > 0 and word[-1:].isdigit() else size, per_cpu, per_node


def allocation(cell: bytes) -> tuple[float, float, float, float, float, bool]:
    """CPUs, nodes, memory, GPUs, billing, and whether the GPUs are MIG slices.

    They are read from a list such as ``billing=9,cpu=4,gres/gpu=1,mem=8G,node=1``.
    """
    items = _plain(cell).split(",")
    whole = bool(items[-1]) and not items[-1].endswith("+")
    pairs = [item.strip().partition("=") for item in (items if whole else items[:-1])]
    counts = {
        name: value for name, _, word in pairs if 0 <= (value := _listed_amount(word)) < LARGEST
    }
    typed = {name: count for name, count in counts.items() if name.startswith("gres/gpu:")}
    gpus = counts.get("gres/gpu", sum(typed.values()) or (0 if whole else math.nan))
    cpus, nodes, memory, billing = (
        counts.get(name, math.nan) for name in ("cpu", "node", "mem", "billing")
    )
    return cpus, nodes, memory, gpus, billing, any(map(_MIG_SLICE.search, typed))


@lru_cache(1 << 14)  # there are many more different lists than figures in them
def _listed_amount(word: str) -> float:
    return amount(word.encode())


def resources(cell: bytes) -> tuple[float, float, float, float]:
    """CPUs, nodes, memory and GPUs."""
    return allocation(cell)[:4]


def generic_gpus(cell: bytes) -> float:
    """From the AllocGRES of Slurm before 20.11, such as ``gpu:v100:2``."""
    return sum(map(int, re.findall(rb"gpu(?::[\w.-]+?)?:(\d{1,6})(?![\w:])", cell)))


def state(cell: bytes) -> str:
    """Slurm's word, without the "by 1000" of a cancelled job and whole where it was cut."""
    word = _plain(cell).upper().rstrip(".")
    matches = [name for name in states.ALL if word.replace(" ", "_").startswith(name)]
    if not matches and word.endswith("+"):
        matches = [name for name in states.ALL if name.startswith(word[:-1])]
    return matches[0] if len(matches) == 1 else word


def job_id(cell: bytes) -> JobId | None:
    word = _plain(cell)
    match = _JOB_ID.fullmatch(word)
    if not match:
        return None
    return JobId(word if match[4] else match[1], match[3] if match[2] else None)


def node_count(cell: bytes) -> float:
    """How many nodes a list such as ``a[1-4,7],b2`` names, without spelling them out."""
    word = _plain(cell)
    if not word or word.endswith("+") or word.lower().startswith("none"):
        return math.nan
    total = 0.0
    for name in _RANGES.sub(lambda match: f"<{_range_size(match[1])}>", word).split(","):
        if not re.fullmatch(r"(?:[\w.-]|<\d+>){1,256}", name):
            return UNREADABLE
        total += math.prod(map(float, re.findall(r"<(\d+)>", name)))
    return total if total < 1e9 else UNREADABLE


def _range_size(ranges: str) -> int:
    ends = [part.split("-") for part in ranges.split(",")]
    return sum(abs(int(pair[-1]) - int(pair[0])) + 1 for pair in ends)
