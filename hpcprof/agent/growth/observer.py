"""When to read each process's memory, within a budget."""

from __future__ import annotations

import heapq
import math
import select
import time
from collections.abc import Iterable, Sequence
from operator import attrgetter

from hpcprof.agent import procfs
from hpcprof.agent.budget import Budget
from hpcprof.agent.growth import rows
from hpcprof.agent.growth.errors import ErrorOutput
from hpcprof.agent.growth.history import History
from hpcprof.agent.growth.holdings import Holdings
from hpcprof.agent.growth.shared_files import SharedFiles
from hpcprof.agent.growth.tripwires import Tripwires
from hpcprof.agent.growth.watched import Watched
from hpcprof.agent.node import NodeRecord
from hpcprof.agent.observer import Observer
from hpcprof.agent.profile.sampler import Sweep
from hpcprof.record import layout
from hpcprof.record.memory_files import HolderRow, MemoryFile
from hpcprof.record.node_files import NEAR_MEMORY_LIMIT

# The time between looks is this part of the job's age, within these limits. The longest still puts
# two looks in a tenth of a second.
_GAP_OF_AGE, _GAPS = 1 / 1000, (0.012, 0.045)
# While a line takes memory, it is this part of the time for which it has, so that little of the
# rise can go to the next line.
_GAP_OF_RISE, _SHORTEST_GAP = 1 / 20, 0.002
_PYTHONS_A_GAP = 12  # more stretch it, since a glance at this many costs as much as waking
_MOST_GLANCING_SHARE, _SLOW_MACHINES_GAP = 0.005, 0.25
_CALM_SECONDS = 0.5
# The pauses between the glimpses of a chase. A fault of a huge page can outlast the first.
_CHASE_SECONDS = (0.0001, 0.0002, 0.0004)
_CHASES_AFTER_A_CALM = 4
_MOST_HOLDERS = 32


class MemoryObserver(Observer):
    subject, file = "Lines' memory figures", layout.MEMORY

    def __init__(self, record: NodeRecord, poll: select.poll) -> None:
        super().__init__(record, poll)
        self._holdings, self._history = Holdings(), History()
        self._watched: dict[int, Watched] = {}
        self._pythons: list[Watched] = []
        self._ended: list[HolderRow] = []
        self._shared_files = SharedFiles(self._holdings)
        self._tripwires = Tripwires(poll)
        self._output = ErrorOutput(record.observed.earlier_error_bytes)
        self._readings = Budget(0.0004, burst_seconds=0.1)
        self._chases = Budget(0.001, burst_seconds=0.1)
        self._copies = Budget(0.0005, burst_seconds=0.1)
        self._writing = Budget(0.0001, burst_seconds=0.03)
        self._changed_at, self._glance_seconds = record.origin, 0.0
        self._free_chases = 0
        self._kills, self._kill_seconds = 0, list[float]()
        self._node_kills = procfs.node_oom_kills()
        self._written_peak, self._has_new_kill = 0.0, False

    def follow(self, now: float) -> None:
        living, age = self.record.ledger.living, now - self.record.origin
        for pid, watched in list(self._watched.items()):
            stat = watched.process.stat
            has_gone = living.get(pid) is not watched.process or _is_dead(stat)
            if has_gone or watched.program != (stat.name, stat.forked):
                self._retire(self._watched.pop(pid), age)
        for pid, process in living.items():
            if pid not in self._watched and not _is_dead(process.stat):
                parent = self._watched.get(process.parent_pid)
                self._watched[pid] = Watched(process, parent, self._holdings, self._copies)
                self._output.follow(pid)
        self._readings.share_of_core = min(0.0004 + 0.00001 * len(living), 0.002)

    def tick(self, now: float) -> None:
        self.follow(now)
        age, every = now - self.record.origin, self._watched.values()
        self._read_in_turn(
            (w for w in every if w.faults_at_reading != _faults(w) or _moved(w)), age
        )
        self._shared_files.read(self.record, every, age)
        self._history.note(self._holdings, age)
        if (kills := procfs.node_oom_kills()) != self._node_kills:
            self._node_kills, own = kills, self.record.oom_kills()
            # Without a cgroup the kill may be another job's, which only the job's end can tell.
            if own is None or own > self._kills:
                self._kills, self._has_new_kill = own or 0, True
                self._kill_seconds += [round(age, 3)][: _MOST_HOLDERS - len(self._kill_seconds)]

    def see(self, sweeps: Sequence[Sweep]) -> None:
        now = sweeps[-1].end
        self._pythons, changed = [], []
        for at, (python, _, threads) in enumerate(sweeps[-1].seen):
            watched = self._watched.get(python.process.pid)
            if watched and threads and watched.program == python.program:
                watched.python = python
                self._pythons.append(watched)
                glimpses = [sweep.seen[at].threads or () for sweep in sweeps]
                if watched.see_burst(glimpses, now - sweeps[0].start):
                    changed.append(watched)
        others = (w for w in self._watched.values() if not w.python and w.pages.change())
        self._read_in_turn([*changed, *others], now - self.record.origin)
        self._tripwires.follow([t.thread for each in sweeps[-1].seen for t in each.threads or ()])
        if self.next_look == math.inf:
            self._plan_look(now)

    def look(self, now: float) -> None:
        if now - self._changed_at > _CALM_SECONDS:
            self._free_chases = _CHASES_AFTER_A_CALM
        if self.next_look == math.inf and self._tripwires.has_tripped():
            self._changed_at = now
        elif now < self.next_look:
            return
        began = time.thread_time()
        changes = [(w, change) for w in self._pythons if (change := w.pages.change())]
        self._glance_seconds = time.thread_time() - began
        for watched, change in sorted(changes, key=lambda pair: -pair[1]):
            self._changed_at = now
            # Whatever is left to spend, a new height needs its line, and so does a lone spike.
            self._free_chases -= 1
            is_free = watched.is_new_height(change) or self._free_chases >= 0
            may_chase = is_free or self._chases.available()
            if may_chase or watched.taking_since:
                with self._chases:
                    if change > 0:
                        watched.chase(now, _CHASE_SECONDS if may_chase else ())
                    self._read(watched, now - self.record.origin)
        self._plan_look(now, [watched for watched, _ in changes])

    def wake(self, now: float, ready: set[int]) -> None:
        self._tripwires.drop_ended(ready)
        if self.next_look == math.inf and not self._tripwires.covers_all:
            self._plan_look(now)

    def close(self) -> None:
        self._tripwires.follow(())

    @property
    def is_urgent(self) -> bool:
        """The kernel may kill the logger with the job, before the next reading."""
        limit, peak = self.record.memory_limit_bytes, self._holdings.peak
        least = max(NEAR_MEMORY_LIMIT * limit, self._written_peak + 0.1 * limit) if limit else peak
        return self._has_new_kill or peak > least

    def to_file(self, *, final: bool) -> MemoryFile | None:
        if not procfs.AVAILABLE or not (final or self.is_urgent or self._writing.available()):
            return None
        self._written_peak, self._has_new_kill = self._holdings.peak, False
        with self._writing:
            living = [watched.row() for watched in self._watched.values()]
            holders = [*self._ended, *heapq.nlargest(_MOST_HOLDERS, living, key=_claim_to_a_row)]
            errors = self._output.errors() if final else []
            file = rows.memory_file(
                self._holdings, self._history, holders, self._kill_seconds, errors
            )
        self.record.observed.files.update(line.file for line in file.lines)
        return file

    def _plan_look(self, now: float, changed: Sequence[Watched] = ()) -> None:
        age, wires = now - self.record.origin, self._tripwires
        is_calm = now - self._changed_at > _CALM_SECONDS
        if not self._pythons or (is_calm and wires.covers_all):
            wires.has_tripped()
            wires.set_again()
            self.next_look = math.inf
            return
        # A job whose memory never rests soon spends the credit for chases, and gets fewer looks.
        has_credit = self._chases.available()
        gap = min(max(age * _GAP_OF_AGE, _GAPS[0]), _GAPS[1]) if has_credit else _GAPS[1]
        gap *= max(len(self._pythons) / _PYTHONS_A_GAP, 1.0)
        gap = max(gap, min(self._glance_seconds / _MOST_GLANCING_SHARE, _SLOW_MACHINES_GAP))
        rises = [age - each.taking_since for each in changed if each.taking_since]
        if rises and has_credit:
            gap = min(max(min(rises) * _GAP_OF_RISE, _SHORTEST_GAP), gap)
        self.next_look = now + gap

    def _read_in_turn(self, due: Iterable[Watched], age: float) -> None:
        for watched in sorted(due, key=attrgetter("read_at")):
            is_new_height = watched.is_new_height(
                watched.process.stat.rss_bytes - watched.pages.rss
            )
            if is_new_height or self._readings.available():
                with self._readings:
                    if is_new_height:
                        watched.chase(age + self.record.origin, _CHASE_SECONDS)
                    self._read(watched, age)

    def _read(self, watched: Watched, age: float) -> None:
        def mapped_by_others() -> int:
            others = (each for each in self._watched.values() if each is not watched)
            return max((each.pages.shared for each in others), default=0)

        watched.read(age, mapped_by_others, lambda: self._history.note(self._holdings, age))

    def _retire(self, watched: Watched, age: float) -> None:
        self._ended.append(watched.row(gone_by=age))
        watched.layers.fall(watched.layers.bytes)
        watched.python = None
        if watched in self._pythons:
            self._pythons.remove(watched)
        if len(self._ended) > _MOST_HOLDERS:
            # The latest stay, since the next reading may find that one of them was killed.
            self._ended.remove(min(self._ended[: -_MOST_HOLDERS // 4], key=_claim_to_a_row))
        self._history.note(self._holdings, age)


def _is_dead(stat: procfs.Stat) -> bool:
    return stat.state == "Z" and stat.threads == 1


def _faults(watched: Watched) -> int:
    return watched.process.stat.page_faults


def _moved(watched: Watched) -> bool:
    """Freeing memory causes no page fault."""
    return watched.process.stat.rss_bytes < 0.99 * watched.pages.rss


def _claim_to_a_row(row: HolderRow) -> int:
    return max(row.most_bytes, row.last_rss_bytes)
