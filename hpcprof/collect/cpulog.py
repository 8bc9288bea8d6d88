"""Reads a node's cpu.csv, with the newer reading that its state.json may hold."""

from __future__ import annotations

import io
import re
from dataclasses import fields

import numpy as np

from hpcprof.collect.files import Fields
from hpcprof.collect.model import Floats, Samples
from hpcprof.record.layout import PEAK_COLUMNS

_PER_CPU = re.compile(r"cpu([0-9]{1,5})_seconds")
_EMPTY_CELL = re.compile(rb",(?=[,\n])")
_COLUMNS = [field.name for field in fields(Samples) if field.name != "per_cpu_seconds"]
_COUNTERS = (
    "seconds",
    "cpu_seconds",
    "system_seconds",
    "wait_seconds",
    "read_bytes",
    "write_bytes",
)
# A last row this much closer than the one before it would show rounding as a burst of CPU.
_SLIVER = 0.25


def read_samples(content: bytes, latest: Fields) -> tuple[Samples | None, tuple[int, ...], int]:
    """The samples, the CPUs that their columns stand for, and how many rows were damaged."""
    header, _, body = content.removeprefix(b"\xef\xbb\xbf").replace(b"\r", b"").partition(b"\n")
    names = header.decode(errors="replace").split(",")
    lines = body.split(b"\n")[:-1]  # the last is empty, or torn by a kill
    damaged = 0
    if not {"seconds", "cpu_seconds"} <= set(names):
        names, damaged, lines = list(latest.raw), len(lines), []
        if not {"seconds", "cpu_seconds"} <= set(names):
            return None, (), damaged
    column = {name: index for index, name in enumerate(names)}
    table = _parse(lines, len(names))
    table = table[_in_order(table[:, column["seconds"]], table[:, column["cpu_seconds"]])]
    damaged += len(lines) - len(table)
    if (latest.number("seconds") or 0) > table[:, column["seconds"]].max(initial=0) and (
        latest.number("cpu_seconds") is not None
    ):
        table = np.vstack([table, np.array([latest.number(name) for name in names], dtype=float)])
    if not len(table):
        return None, (), damaged
    cpus = {int(match[1]): column[name] for name in names if (match := _PER_CPU.fullmatch(name))}
    unknown = np.full(len(table), np.nan)
    series = {name: table[:, column[name]] if name in column else unknown for name in _COLUMNS}
    series["per_cpu_seconds"] = table[:, list(cpus.values())]
    return Samples(**_from_time_zero(_merge_sliver(series))), tuple(cpus), damaged


def _parse(lines: list[bytes], width: int) -> Floats:
    whole = b"\n".join(line for line in lines if line.count(b",") == width - 1) + b"\n"
    text = _EMPTY_CELL.sub(b",nan", whole)
    try:
        table = np.loadtxt(io.BytesIO(text), delimiter=",", ndmin=2) if text.strip() else None
    except ValueError:
        table = np.array([_parse_row(line, width) for line in text.split(b"\n")[:-1]])
    if table is None or table.shape[1] != width:
        return np.empty((0, width))
    return np.where((table >= 0) & (table < 2.0**63), table, np.nan)


def _parse_row(line: bytes, width: int) -> list[float]:
    try:
        return [float(cell) for cell in line.split(b",")]
    except ValueError:
        return [np.nan] * width


def _in_order(seconds: Floats, cpu_seconds: Floats) -> np.typing.NDArray[np.bool_]:
    known = np.where(np.isnan(cpu_seconds), 0.0, np.nan_to_num(seconds))
    return known > np.maximum.accumulate(np.concatenate([[0.0], known]))[:-1]


def _merge_sliver(series: dict[str, Floats]) -> dict[str, Floats]:
    steps = np.diff(series["seconds"][-3:], prepend=0.0)[-2:]
    if len(steps) < 2 or steps[1] >= _SLIVER * steps[0]:
        return series
    merged = {}
    for name, values in series.items():
        merged[name] = values[:-1].copy()
        if name in _COUNTERS or name == "per_cpu_seconds":
            merged[name][-1] = values[-1]
        elif name in PEAK_COLUMNS:
            merged[name][-1] = np.fmax(values[-2], values[-1])
    return merged


def _from_time_zero(series: dict[str, Floats]) -> dict[str, Floats]:
    padded = {}
    for name, values in series.items():
        if name in _COUNTERS or name == "per_cpu_seconds":
            start = np.where(np.isnan(values[-1:]), np.nan, 0.0)
            values = np.where(np.isnan(values), np.fmax.accumulate(np.fmax(values, start)), values)
        else:
            start = np.array([np.nan if np.isnan(values).all() else 0.0])
        padded[name] = np.concatenate([start, values])
    return padded
