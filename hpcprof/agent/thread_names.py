"""A process's threads and their CPU times, by name."""

from __future__ import annotations

import re
from collections.abc import Iterable
from functools import lru_cache

from hpcprof.agent.procfs import ThreadStat
from hpcprof.record.node_files import ThreadsRow

_MOST_KEPT, _MOST_LISTED = 64, 8


@lru_cache(maxsize=512)
def _family(name: bytes) -> str:
    """The threads of a pool differ by a number, as in "GC Thread#3" and "worker-12"."""
    return re.sub(r"(?<=[-_#:/ ])\d+", "N", name.decode(errors="replace"))


def _add(rows: dict[str | None, ThreadsRow], row: ThreadsRow, most: int) -> None:
    name = row.name if row.name in rows or len(rows) < most else None
    last = rows.get(name, ThreadsRow(name, 0, 0.0, 0.0))
    rows[name] = ThreadsRow(
        name,
        last.threads + row.threads,
        round(last.cpu_seconds + row.cpu_seconds, 2),
        max(last.busiest_cpu_seconds, row.busiest_cpu_seconds),
    )


def with_threads(rows: Iterable[ThreadsRow], threads: Iterable[ThreadStat]) -> list[ThreadsRow]:
    """The busiest first."""
    by_name = {row.name: row for row in rows}
    seconds: dict[str, list[float]] = {}
    for thread in threads:
        seconds.setdefault(_family(thread.name), []).append(thread.cpu_seconds)
    for name, each in seconds.items():
        _add(by_name, ThreadsRow(name, len(each), sum(each), round(max(each), 2)), _MOST_KEPT)
    return sorted(by_name.values(), key=lambda row: -row.cpu_seconds)


def shortened(rows: Iterable[ThreadsRow]) -> list[ThreadsRow]:
    """Those beyond the first few come to one row with no name."""
    by_name: dict[str | None, ThreadsRow] = {}
    for row in rows:
        _add(by_name, row, _MOST_LISTED)
    return list(by_name.values())
