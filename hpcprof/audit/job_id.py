"""Job ids as numbers, which sort and compare quickly.

``123``, ``123_4`` and ``123+1`` pack into a positive key. Any other id, such as a waiting array's
``123_[1-9]``, gets the negative of its code in a table of texts.
"""

from __future__ import annotations

import re
from typing import TypeVar

import numpy as np

from hpcprof.audit.table import Ints, Labels, Mask

Number = TypeVar("Number", int, Ints)

PLAIN, ARRAY, HETEROGENEOUS = range(3)
MAX_NUMBER = 1 << 34  # Slurm's own ids end at 2**32, and its array indices at 4,000,000
MAX_INDEX = 1 << 26
_PACKABLE = re.compile(r"(\d{1,11})(?:([_+])(\d{1,8}))?", re.ASCII)


def pack(number: Number, kind: Number, index: Number) -> Number:
    return (number * 4 + kind) * MAX_INDEX + index


def array_of(keys: Ints) -> Ints:
    """The array's job id for each of its tasks, and -1 for other jobs."""
    return np.where(is_task(keys), keys // MAX_INDEX // 4, -1)


def is_task(keys: Ints) -> Mask:
    found: Mask = (keys >= 0) & (keys & 3 * MAX_INDEX == ARRAY * MAX_INDEX)
    return found


def belongs_to(keys: Ints, key: int) -> Mask:
    """Whether each is this job or, given a bare number, one of its tasks or parts."""
    step = 4 * MAX_INDEX if key >= 0 and key % (4 * MAX_INDEX) == 0 else 1
    found: Mask = (keys >= key) & (keys < key + step)
    return found


def is_cut(job_id: str) -> bool:
    """Whether a narrow column lost the part that tells it from other jobs and from its steps."""
    return job_id.endswith("+") and "[" not in job_id


def key_of(job_id: str, others: Labels) -> int:
    match = _PACKABLE.fullmatch(job_id)
    if match and int(match[1]) < MAX_NUMBER and int(match[3] or 0) < MAX_INDEX:
        return pack(int(match[1]), " _+".index(match[2] or " "), int(match[3] or 0))
    return -others.code(job_id)


def id_of(key: int, others: Labels) -> str:
    if key < 0:
        return others.texts[-key] or ""
    rest, index = divmod(key, MAX_INDEX)
    number, kind = divmod(rest, 4)
    return str(number) if kind == PLAIN else f"{number}{' _+'[kind]}{index}"


def ids_of(keys: Ints, others: Labels) -> list[str]:
    ids = list(map(str, (keys // (4 * MAX_INDEX)).tolist()))
    odd = np.flatnonzero((keys < 0) | (keys % (4 * MAX_INDEX) > 0))
    for row, key in zip(odd.tolist(), keys[odd].tolist(), strict=True):
        ids[row] = id_of(key, others)
    return ids
