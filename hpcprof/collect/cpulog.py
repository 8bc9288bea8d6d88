"""Reads a node's cpu.csv, with the newer reading that its state.json may hold."""

from __future__ import annotations

import io
import re
from collections.abc import Mapping

import numpy as np

from hpcprof.collect.model import Floats, Samples
from hpcprof.record.node_files import GAUGES, PER_CPU_COLUMN, LogColumns

_PER_CPU = re.compile(PER_CPU_COLUMN.format("([0-9]{1,5})"))
_EMPTY_CELL = re.compile(r",(?=[,\n])")
_NEEDED = {"seconds", "cpu_seconds"}
# A last row that follows the one before it by less than this share of the usual step is merged
# into it. Over so short a time, rounding would show as a burst of CPU.
_SHORTEST_LAST_STEP = 0.25


def read_samples(
    content: bytes, latest: Mapping[str, float | None]
) -> tuple[Samples | None, tuple[int, ...], int]:
    """The samples, the CPUs that their columns stand for, and how many rows were damaged."""
    header, *lines = (
        io.TextIOWrapper(io.BytesIO(content), "utf-8-sig", "replace").read().split("\n")
    )
    names, damaged = header.split(","), 0
    del lines[-1:]  # the last is empty, or torn by a kill
    if not _NEEDED.issubset(names):
        names, damaged, lines = list(latest), len(lines), []
        if not _NEEDED.issubset(names):
            return None, (), damaged
    column = {name: index for index, name in enumerate(names)}
    table = _parse(lines, len(names))
    # A reading that is under way as the job ends has the same time as the final one.
    is_repeated = len(table) > 1 and table[-1, column["seconds"]] == table[-2, column["seconds"]]
    table = np.delete(table, -2, axis=0) if is_repeated else table
    table = table[_in_order(table[:, column["seconds"]], table[:, column["cpu_seconds"]])]
    damaged += len(lines) - len(table) - is_repeated
    is_newer = (latest.get("seconds") or 0) > table[:, column["seconds"]].max(initial=0)
    if is_newer and latest.get("cpu_seconds") is not None:
        table = np.vstack([table, np.array([latest.get(name) for name in names], dtype=float)])
    if not len(table):
        return None, (), damaged
    cpus = {int(match[1]): column[name] for name in names if (match := _PER_CPU.fullmatch(name))}
    unknown = np.full(len(table), np.nan)
    series = {
        name: table[:, column[name]] if name in column else unknown
        for name in LogColumns.__annotations__
    }
    series["per_cpu_seconds"] = table[:, list(cpus.values())]
    return Samples(**_from_time_zero(_merge_short_last_step(series))), tuple(cpus), damaged


def _parse(lines: list[str], width: int) -> Floats:
    whole = "".join(f"{line}\n" for line in lines if line.count(",") == width - 1)
    rows = _EMPTY_CELL.sub(",nan", whole).split("\n")[:-1]
    try:
        table = np.loadtxt(rows, delimiter=",", ndmin=2) if rows else None
    except ValueError:
        table = np.array([_parse_row(row, width) for row in rows])
    if table is None or table.shape[1] != width:
        return np.empty((0, width))
    return np.where((table >= 0) & (table < 2.0**63), table, np.nan)


def _parse_row(line: str, width: int) -> list[float]:
    try:
        return [float(cell) for cell in line.split(",")]
    except ValueError:
        return [np.nan] * width


def _in_order(seconds: Floats, cpu_seconds: Floats) -> np.typing.NDArray[np.bool_]:
    known = np.where(np.isnan(cpu_seconds), 0.0, np.nan_to_num(seconds))
    return known > np.maximum.accumulate(np.concatenate([[0.0], known]))[:-1]


def _merge_short_last_step(series: dict[str, Floats]) -> dict[str, Floats]:
    steps = np.diff(series["seconds"][-3:], prepend=0.0)[-2:]
    if len(steps) < 2 or steps[1] >= _SHORTEST_LAST_STEP * steps[0]:
        return series
    merged = {}
    for name, values in series.items():
        merged[name] = values[:-1].copy()
        if name not in GAUGES:
            merged[name][-1] = values[-1]
        elif GAUGES[name] == "max":
            merged[name][-1] = np.fmax(values[-2], values[-1])
    return merged


def _from_time_zero(series: dict[str, Floats]) -> dict[str, Floats]:
    padded = {}
    for name, values in series.items():
        if name not in GAUGES:
            start = np.where(np.isnan(values[-1:]), np.nan, 0.0)
            values = np.where(np.isnan(values), np.fmax.accumulate(np.fmax(values, start)), values)
        else:
            start = np.array([np.nan if np.isnan(values).all() else 0.0])
        padded[name] = np.concatenate([start, values])
    return padded
