"""What Jobstats leaves in a job's AdminComment: ``JS1:``, then gzipped JSON in base64."""

from __future__ import annotations

import binascii
import math
import zlib
from typing import Any, NamedTuple

import numpy as np
import orjson

from hpcprof.audit.dump.cells import Cells
from hpcprof.audit.dump.values import LARGEST
from hpcprof.audit.table import JobTable, Records

MAX_BYTES = 4 << 20  # once unpacked; a node takes about 500
_MARK = b"JS1:"
_NO_FIGURES = (b"Short", b"None")
_GZIP = 16 + zlib.MAX_WBITS
_FAULTS = (
    *(ArithmeticError, AttributeError, LookupError, TypeError, ValueError),
    zlib.error,
)


class _Figures(NamedTuple):
    """Over all nodes. One that some node lacks is NaN."""

    seconds: float
    nodes: float
    cpu_seconds: float
    memory: float
    memory_limit: float
    gpus: float
    gpus_read: float
    gpu_percent: float  # the sum over the GPUs
    gpu_memory: float


def add_figures(jobs: Records, comments: Cells, table: JobTable) -> None:
    """``comments`` has a cell for each of ``jobs``."""
    filled = np.flatnonzero(comments.filled)
    content, rows = comments.data.tobytes(), []
    found: list[float] = []
    spans = (column.tolist() for column in (filled, comments.starts[filled], comments.ends[filled]))
    for row, start, end in zip(*spans, strict=True):
        _, mark, packed = content[start:end].partition(_MARK)
        if mark and not packed.startswith(_NO_FIGURES):
            try:
                found += _figures(_unpacked(packed.partition(b" ")[0]))
                rows.append(row)
            except _FAULTS:
                table.note(
                    "Some Jobstats comments are cut short, damaged or over "
                    f"{MAX_BYTES >> 20} MiB when unpacked. Those jobs have Slurm's figures."
                )
    if rows:
        columns = np.full((len(_Figures._fields), len(jobs)), np.nan)
        columns[:, rows] = np.array(found).reshape(len(rows), -1).T
        columns[~((columns >= 0) & (columns < LARGEST))] = np.nan
        _write_figures(jobs, _Figures(*columns))


def _unpacked(packed: bytes) -> Any:
    unpacker = zlib.decompressobj(_GZIP)
    text = unpacker.decompress(binascii.a2b_base64(packed), MAX_BYTES)
    if not unpacker.eof:
        raise ValueError("cut short or too large")
    return orjson.loads(text)


def _figures(stats: Any) -> tuple[float, ...]:
    """In the order of _Figures."""
    nodes = stats["nodes"].values()
    cpu_seconds = memory = limit = gpus_read = percent = gpu_memory = 0.0
    for node in nodes:
        cpu_seconds += node.get("total_time", math.nan)
        memory += node.get("used_memory", math.nan)
        limit += node.get("total_memory", math.nan)
        if use := node.get("gpu_utilization"):
            gpus_read += len(use)
            percent += sum(use.values())
            used = node.get("gpu_used_memory")
            gpu_memory += sum(used.values()) if used else math.nan
    seconds, gpus = float(stats.get("total_time", math.nan)), float(stats.get("gpus") or 0)
    return seconds, len(nodes), cpu_seconds, memory, limit, gpus, gpus_read, percent, gpu_memory


def _write_figures(jobs: Records, stats: _Figures) -> None:
    # A requeued job keeps the comment of its last attempt, and a node's exporter may be down.
    elapsed = jobs["elapsed"]
    whole = ~(np.abs(stats.seconds - elapsed) > 0.1 * elapsed + 60)
    whole &= stats.nodes >= np.fmax(jobs["nodes"], 1)
    np.copyto(jobs["nodes"], stats.nodes, where=whole & np.isnan(jobs["nodes"]))
    jobs["jobstats_cpu_seconds"] = np.where(whole, stats.cpu_seconds, np.nan)
    jobs["jobstats_memory"] = np.where(whole & (stats.memory > 0), stats.memory, np.nan)
    unasked = np.isnan(jobs["requested_memory"]) & whole & (stats.memory_limit > 0)
    np.copyto(jobs["requested_memory"], stats.memory_limit, where=unasked)
    counted = np.fmax(stats.gpus, stats.gpus_read)
    gpus = np.where(jobs["gpus"] > 0, jobs["gpus"], np.fmax(jobs["gpus"], counted))
    use = stats.gpu_percent / 100 / np.fmax(stats.gpus_read, 1)
    read = whole & (gpus > 0) & (stats.gpus_read >= gpus) & (use <= 1)
    jobs["gpus"], jobs["mean_gpu_use"] = gpus, np.where(read, use, np.nan)
    np.copyto(jobs["gpu_memory"], np.nan_to_num(stats.gpu_memory), where=read)
