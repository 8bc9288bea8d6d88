"""Job ids as numbers, which sort and compare quickly.

``123``, ``123_4`` and ``123+1`` pack into a positive key. Any other id, such as a waiting array's
``123_[1-9]``, gets the negative of its code in a table of texts.
"""

from __future__ import annotations

import re
from typing import TypeVar

import numpy as np

from hpcprof.audit.table import Ints, Labels

Number = TypeVar("Number", int, Ints)

PLAIN, ARRAY, HETEROGENEOUS = range(3)
MAX_NUMBER = 1 << 34  # Slurm's own ids end at 2**32, and its array indices at 4,000,000
MAX_INDEX = 1 << 26
_PACKABLE = re.compile(r"(\d{1,11})(?:([_+])(\d{1,8}))?", re.ASCII)


def pack(number: Number, kind: Number, index: Number) -> Number:
    return (number * 4 + kind) * MAX_INDEX + index


def array_of(keys: Ints) -> Ints:
    """The array's job id for each of its tasks, and -1 for other jobs."""
    is_task = (keys >= 0) & (keys // MAX_INDEX % 4 == ARRAY)
    return np.where(is_task, keys // MAX_INDEX // 4, -1)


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
