"""Reads files, standard input and Slurm's accounting. A bad source does not stop the others."""

from __future__ import annotations

import io
import shutil
import sys
from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, cast

import numpy as np

from hpcprof.audit.dump import stream
from hpcprof.audit.dump.reader import read_dump
from hpcprof.audit.model import Skipped
from hpcprof.audit.selection import Selection
from hpcprof.audit.table import Ints, JobTable
from hpcprof.errors import HpcprofError
from hpcprof.slurm import sacct

# Takes items and a label, and yields the items while it shows how many are done.
Progress = Callable[[Sequence[Any], str], Iterable[Any]]

STDIN = Path("-")


def no_progress(items: Sequence[Any], _label: str) -> Iterable[Any]:
    return items


def read_file(path: Path, table: JobTable, fields: Sequence[str]) -> None:
    table.source = "standard input" if path == STDIN else str(path)
    try:
        if path == STDIN:
            read_dump(cast(io.BufferedReader, sys.stdin.buffer), table, fields)
            return
        if path.stat().st_size > stream.MAX_BYTES:
            raise stream.too_large()
        with path.open("rb") as file:
            read_dump(file, table, fields)
    except stream.UnreadableDump as error:
        table.unreadable.append(Skipped(table.source, str(error), None))
    except OSError as error:
        table.unreadable.append(Skipped(table.source, f"cannot be read: {error.strerror}.", None))


def read_period(selection: Selection, table: JobTable, progress: Progress) -> Ints:
    """Returns the positions of jobs outside the period, which sacct gave for a reused id."""
    if selection.jobs:
        read_jobs(selection.jobs, table, selection.sacct_clusters)
        return np.zeros(0, np.int64)
    since, until = selection.period(datetime.now())
    first, clusters = len(table), selection.sacct_clusters
    previous: set[int] = set()
    for start, end in progress(sacct.time_slices(since, until), "Asking sacct"):
        ids = sacct.job_ids(start, end, [*selection.sacct_filters, *clusters])
        read_jobs(sorted(ids - previous), table, clusters)
        previous = ids
    return first + np.flatnonzero(~Selection(since, until).in_period(table)[first:])


def read_jobs(ids: Sequence[int | str], table: JobTable, clusters: Sequence[str] = ()) -> None:
    table.source = "sacct"
    for dump in sacct.dumps(ids, clusters):
        read_dump(io.BufferedReader(io.BytesIO(dump)), table)


def look_up(ids: Sequence[int], table: JobTable, clusters: Sequence[str] = ()) -> None:
    """Adds Slurm's records of some profiled jobs. The audit goes on if sacct fails."""
    if ids and shutil.which("sacct"):
        try:
            read_jobs(ids, table, clusters)
        except HpcprofError:
            table.note("sacct gave no answer, so Slurm's figures are not beside the measured ones.")
