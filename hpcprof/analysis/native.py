"""CPU time by library and by function, over all nodes, from the native samples."""

from __future__ import annotations

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from hpcprof.collect.model import Run
from hpcprof.record.native_files import LibraryRow, NativeFile, SymbolRow

KERNEL, NOT_SAMPLED = "[kernel]", "[not sampled]"
# Spinning is worth a place in the usual report from this share of the CPU time, and this much.
_NOTABLE_SHARE, _NOTABLE_SECONDS = 0.2, 30.0
# What rounding leaves over is no row.
_LEAST_SECONDS = 0.01
_LENGTH = re.compile(r"L?(\d{1,3})")


@dataclass(frozen=True)
class NativeTime:
    """Spinning and overhead are parts of ``cpu_seconds``."""

    path: str | None
    library: str
    cpu_seconds: float
    cpu_fraction: float | None
    spinning_seconds: float | None
    overhead_seconds: float | None
    symbol: str | None = None

    @property
    def function(self) -> str | None:
        return self.symbol and readable(self.symbol)


def libraries(run: Run) -> list[NativeTime]:
    """With rows for the kernel and for what was not sampled, they add up to the nodes' CPU time."""
    files, total = _sampled(run), _cpu_seconds(run)
    rows = _merged((row for file in files for row in file.libraries), total)
    system = sum(file.system_seconds or 0.0 for file in files)
    rest = total - system - sum(row.cpu_seconds for row in rows)
    if system >= _LEAST_SECONDS:
        spinning = min(sum(file.spinning_system_seconds or 0.0 for file in files), system)
        fraction = _fraction(system, total)
        rows.append(NativeTime(None, KERNEL, system, fraction, spinning, system - spinning))
    if rest >= _LEAST_SECONDS:
        rows.append(NativeTime(None, NOT_SAMPLED, rest, _fraction(rest, total), None, None))
    return sorted(rows, key=lambda row: -row.cpu_seconds)


def functions(run: Run) -> list[NativeTime]:
    rows = _merged((row for file in _sampled(run) for row in file.functions), _cpu_seconds(run))
    return sorted(rows, key=lambda row: -row.cpu_seconds)


def sample_count(run: Run) -> int:
    return sum(file.samples for file in _sampled(run))


def spins_notably(rows: Iterable[NativeTime]) -> bool:
    times = [(row.spinning_seconds or 0.0, row.cpu_seconds) for row in rows]
    spinning, total = sum(each[0] for each in times), sum(each[1] for each in times)
    return spinning >= max(_NOTABLE_SHARE * total, _NOTABLE_SECONDS)


def readable(symbol: str) -> str:
    """A C++ or Fortran symbol's scopes and name. One that is more involved stays as it is."""
    if module := re.fullmatch(r"__(\w+?)_MOD_(\w+)", symbol):
        return f"{module[1]}::{module[2]}"
    if not (start := re.match(r"_Z(NK?)?(St)?", symbol)):
        return symbol
    names, at = ["std"] if start[2] else [], start.end()
    while length := _LENGTH.match(symbol, at):
        at = length.end() + int(length[1])
        names.append(symbol[length.end() : at].replace("_GLOBAL__N_1", "(anonymous)"))
        if not start[1]:
            return "::".join(names)
    return "::".join(names) if names and symbol[at : at + 1] == "E" else symbol


def _sampled(run: Run) -> list[NativeFile]:
    return [node.native for node in run.nodes if node.native and node.native.samples]


def _cpu_seconds(run: Run) -> float:
    """Of every node, as long as any was sampled."""
    total = 0.0
    for node in run.nodes if _sampled(run) else ():
        logged = float(node.samples.cpu_seconds[-1]) if node.samples else 0.0
        total += (node.native.cpu_seconds if node.native else None) or logged
    return total


def _fraction(seconds: float, total: float) -> float | None:
    return min(seconds / total, 1.0) if total > 0 else None


def _merged(rows: Iterable[LibraryRow | SymbolRow], total: float) -> list[NativeTime]:
    groups: dict[tuple[str, str | None], list[LibraryRow | SymbolRow]] = defaultdict(list)
    for row in rows:
        groups[row.path, row.name if isinstance(row, SymbolRow) else None].append(row)
    return [
        NativeTime(
            path if os.path.isabs(path) else None,
            os.path.basename(path),
            seconds := sum(row.cpu_seconds for row in group),
            _fraction(seconds, total),
            sum(row.spinning_seconds for row in group),
            sum(row.overhead_seconds for row in group),
            symbol,
        )
        for (path, symbol), group in groups.items()
    ]
