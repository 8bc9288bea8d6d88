"""Follows the tables that ``hpcprof.region`` keeps, and joins the job's cores to them."""

from __future__ import annotations

import contextlib
import os
import time
from collections import Counter, defaultdict
from collections.abc import Iterator

from hpcprof.agent import clock
from hpcprof.agent.profile.sampler import SeenPython, Sweep
from hpcprof.probe.regions import HEADER, MOST_NAMES, PREFIX, ROW, TABLE_BYTES
from hpcprof.record.profile_files import RegionRow

_LOOK_SECONDS = 0.05


class _RegionTotals:
    def __init__(self) -> None:
        self.count = 0
        self.seconds = self.cpu_seconds = 0.0  # exact, as means over the processes that use it
        # The cores of the job's other processes: weighted sums from the samples in which it was
        # open, and for a region too brief for that, from those between which it ran.
        self.sampled, self.nearby = [0.0, 0.0], [0.0, 0.0]


class _RegionFile:
    """The file in which one process keeps its regions' totals."""

    def __init__(self, path: str) -> None:
        self.path = path
        self.identity = os.path.basename(path).split("-")[1]
        self.names: list[str] = []
        self.totals: dict[str, tuple[int, float, float]] = {}
        self.overflowed = False

    def read(self) -> Iterator[tuple[str, tuple[int, float, float, float, float]]]:
        with contextlib.suppress(OSError), open(self.path, "rb", buffering=0) as file:
            head = file.read(HEADER.size)
            used = HEADER.unpack(head)[0] if len(head) == HEADER.size else 0
            self.overflowed = used > MOST_NAMES
            rows = file.read(min(used, MOST_NAMES) * ROW.size)
            if min(used, MOST_NAMES) > len(self.names):
                file.seek(TABLE_BYTES)
                self.names = [
                    name.decode("unicode_escape") for name in file.read().split(b"\n")[:-1]
                ]
            yield from zip(self.names, ROW.iter_unpack(rows), strict=False)


class RegionReader:
    def __init__(self, spool_folder: str) -> None:
        self.changed = self.overflowed = False
        self._folder = spool_folder
        self._tables: dict[str, _RegionFile] = {}
        self._regions: dict[str, _RegionTotals] = {}
        self._look_at = self._suspended = 0.0

    def add(self, sweep: Sweep, *, final: bool = False) -> None:
        if final or sweep.end >= self._look_at:
            self._look_at = sweep.end + _LOOK_SECONDS
            self._find_tables()
        if not self._tables:
            return
        living = {seen.python.identity: seen for seen in sweep.seen}
        suspended, self._suspended = (
            clock.suspended_seconds() - self._suspended,
            clock.suspended_seconds(),
        )
        changes: dict[str, list[tuple[float, float, float, bool]]] = defaultdict(list)
        users: Counter[str] = Counter()
        for file, table in list(self._tables.items()):
            seen = living.get(table.identity)
            for name, change in self._changes(table, seen, sweep, max(suspended, 0.0)):
                changes[name].append(change)
            users.update(table.names)
            self.overflowed |= table.overflowed
            if seen is None and not _exists(table.identity):
                del self._tables[file]
                with contextlib.suppress(OSError):
                    os.unlink(table.path)
        for name, each in changes.items():
            region, self.changed = self._regions[name], True
            for seconds, cpu, others, is_open in each:
                region.seconds += seconds / users[name]
                region.cpu_seconds += cpu / users[name]
                sums = region.sampled if is_open else region.nearby
                weight = sweep.end - sweep.start if is_open else seconds
                sums[0] += weight
                sums[1] += weight * others

    def _changes(
        self, table: _RegionFile, seen: SeenPython | None, sweep: Sweep, suspended: float
    ) -> Iterator[tuple[str, tuple[float, float, float, bool]]]:
        now = time.monotonic()  # the job's own clock, which runs on while it is suspended
        for name, (count, seconds, cpu, since, cpu_since) in table.read():
            if name not in self._regions and len(self._regions) >= MOST_NAMES:
                self.overflowed = True
                continue
            before = table.totals.get(name, (0, 0.0, 0.0))
            if since and seen:
                seconds += max(now - since, 0.0)
                cpu += max(seen.python.process.cpu_seconds - cpu_since, 0.0)
            elif since:  # it ended inside the region
                seconds, cpu = max(seconds, before[1]), max(cpu, before[2])
            table.totals[name] = count, seconds, cpu
            if table.totals[name] != before:
                self._regions.setdefault(name, _RegionTotals()).count += count - before[0]
                gained = seconds - before[1]
                gained -= min(suspended, max(gained, 0.0))
                others = sweep.cores - seen.cores if seen else 0.0
                yield name, (gained, cpu - before[2], others, bool(since and seen))

    def _find_tables(self) -> None:
        with contextlib.suppress(OSError):
            for name in os.listdir(self._folder):
                if name.startswith(PREFIX) and name not in self._tables:
                    self._tables[name] = _RegionFile(os.path.join(self._folder, name))

    def rows(self) -> list[RegionRow]:
        rows = []
        for name, region in self._regions.items():
            weight, cores = region.sampled if region.sampled[0] else region.nearby
            others = cores / weight * region.seconds if weight > 0 else 0.0
            wall, cpu = (
                round(max(x, 0.0), 6) for x in (region.seconds, region.cpu_seconds + others)
            )
            rows.append(
                RegionRow(name=name, count=region.count, wall_seconds=wall, node_cpu_seconds=cpu)
            )
        return rows


def _exists(identity: str) -> bool:
    """For a process that has not been found yet, or is not known for a Python."""
    return os.path.exists(f"/proc/{identity.partition('.')[0]}")
