"""hpcprof's logger and its peers, each started the way its own manual says, at a 1 s interval."""

from __future__ import annotations

import csv
import json
import shlex
import sys
from collections.abc import Callable
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hpcprof.agent.launch import hpcprof_command
from hpcprof.collect.run import read_run
from hpcprof.units import MIB

TOOLS = Path(sys.executable).parent


class Measured(NamedTuple):
    cpu_seconds: float | None
    peak_bytes: float | None


class Monitor(NamedTuple):
    """``wrap`` gives the command that monitors a job; ``read`` its answer, from its folder."""

    wrap: Callable[[list[str]], list[str]]
    read: Callable[[Path], Measured]


def _hpcprof(profiler: str) -> Monitor:
    def read(folder: Path) -> Measured:
        (node,) = read_run(next((folder / "hpcprof-results").iterdir())).nodes
        return Measured(node.samples and node.samples.cpu_seconds[-1], node.peak_memory_bytes)

    start = [*hpcprof_command(), "supervise", f"--profiler={profiler}", "--"]
    return Monitor(lambda job: [*start, *job], read)


def _psrecord(job: list[str]) -> list[str]:
    options = ["--interval=1", "--include-children", "--log=log.csv", "--log-format=csv"]
    return [str(TOOLS / "psrecord"), *options, shlex.join(job)]


def _read_psrecord(folder: Path) -> Measured:
    with open(folder / "log.csv") as file:
        rows = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    cpu = sum(b["cpu"] / 100 * (b["elapsed_time"] - a["elapsed_time"]) for a, b in pairwise(rows))
    return Measured(cpu, max(row["mem_real"] for row in rows) * MIB)


def _duct(job: list[str]) -> list[str]:
    options = ["-q", "-p", "duct/", "--sample-interval=1", "--report-interval=1"]
    return [str(TOOLS / "con-duct"), "run", *options, *job]


def _read_duct(folder: Path) -> Measured:
    summary = json.loads((folder / "duct/info.json").read_text())["execution_summary"]
    percent = summary["average_pcpu"]
    cpu = None if percent is None else percent / 100 * summary["wall_clock_time"]
    return Measured(cpu, summary["peak_rss"])


MONITORS = {
    "hpcprof": _hpcprof("none"),
    "hpcprof, sampling lines": _hpcprof("auto"),
    "psrecord": Monitor(_psrecord, _read_psrecord),
    "con-duct": Monitor(_duct, _read_duct),
}
