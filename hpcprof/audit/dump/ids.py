"""Tells a dump's jobs from their steps, and gives every row its job's key."""

from __future__ import annotations

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.dump import columns, values
from hpcprof.audit.dump.cells import Cells, Scanner
from hpcprof.audit.table import Ints, Labels, Mask

_ON_JOBS_ONLY = ("user", "partition", "timelimit", "timelimitraw")


class Ids(NamedTuple):
    keys: Ints
    readable: Mask
    step: Mask
    srun: Mask  # a numbered step, as opposed to "batch" and "extern"
    extern: Mask
    cut: Mask  # the id was cut short by a narrow column


def read_ids(cells: Mapping[str, Cells], others: Labels, previous_key: int) -> Ids:
    """``previous_key`` is that of the row before these."""
    ids = parse(cells[columns.id_column(cells) or ""], others)
    if ids.cut.any() and "jobid" in cells and "jobidraw" in cells:
        raw = parse(cells["jobidraw"], others)
        whole = ids.cut & raw.readable & ~raw.cut & ~raw.step
        ids.keys[whole] = raw.keys[whole]
    # A narrow column cuts off a step's suffix, and a spreadsheet turns 13.0 into 13.
    repeated = ids.keys == np.append(previous_key, ids.keys[:-1])
    doubtful = np.flatnonzero(~ids.step & (ids.cut | repeated))
    if len(doubtful):
        hidden = doubtful[_look_like_steps(cells, doubtful)]
        ids.step[hidden] = ids.srun[hidden] = True
        sure = np.arange(1, len(ids.keys) + 1)
        sure[hidden] = 0
        ids.keys[:] = np.append(previous_key, ids.keys)[np.maximum.accumulate(sure)]
    return ids


def parse(cells: Cells, others: Labels) -> Ids:
    scan = Scanner(cells)
    number, digits = scan.number(10)
    kind = np.select([scan.take("_"), scan.take("+")], [job_id.ARRAY, job_id.HETEROGENEOUS])
    index, index_digits = scan.number(7)
    step = scan.take(".")
    srun = step & (scan.peek() - np.uint8(48) < 10)
    usual = (digits > 0) & ((kind > 0) == (index_digits > 0)) & (step | scan.at_end())
    extern, cut = step & (scan.peek() == ord("e")), np.zeros(len(cells), bool)
    ids = Ids(job_id.pack(number, kind, index), usual, step, srun, extern, cut)
    odd = np.flatnonzero(~usual)
    if len(odd):
        parsed, places = cells[odd].distinct(lambda cell: _parse_one(cell, others))
        for column, odd_values in zip(ids, zip(*parsed, strict=True), strict=True):
            column[odd] = np.array(odd_values)[places]
    return ids


def _parse_one(cell: bytes, others: Labels) -> tuple[int, bool, bool, bool, bool, bool]:
    parts = values.job_id(cell)
    if parts is None:
        return 0, False, False, False, False, False
    initial = (parts.step or "")[:1]
    key = job_id.key_of(parts.job, others)
    return (
        key,
        True,
        parts.step is not None,
        initial.isdigit(),
        initial == "e",
        job_id.is_cut(parts.job),
    )


def _look_like_steps(cells: Mapping[str, Cells], rows: Ints) -> Mask:
    def filled(*names: str) -> Mask:
        found = np.zeros(len(rows), bool)
        for name in cells.keys() & names:
            found |= cells[name][rows].each(lambda cell: bool(cell.strip()), bool)
        return found

    if cells.keys() & _ON_JOBS_ONLY:
        return ~filled(*_ON_JOBS_ONLY)
    signs = filled("maxrss", "ntasks", "tresusageintot")
    if "reqmem" in cells:
        signs |= ~filled("reqmem")
    if "jobname" in cells:
        signs |= cells["jobname"][rows].each(lambda name: name in (b"batch", b"extern"), bool)
    return signs
