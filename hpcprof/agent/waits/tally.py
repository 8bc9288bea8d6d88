"""The sums for waits.json, of a bounded size however many processes come and go."""

from __future__ import annotations

from collections.abc import Iterable

from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.waits.threads import Watched
from hpcprof.agent.waits.workers import HeldUp
from hpcprof.record.wait_files import WaiterRow, WaitRow

_MOST_WAITERS = 200
_MOST_PEERS = 24
_LEAST_SECONDS = 0.01

_Program = tuple[str, bool]  # its name, and whether its parent has the same
_Key = tuple[_Program, tuple[str, int] | None]  # with the line that started it


class _Sums:
    def __init__(self, processes: int = 0) -> None:
        self.processes = processes
        self.thread_seconds = self.worker_seconds = 0.0
        self.waits: dict[tuple[str, str | None], list[float]] = {}  # seconds, and those held up

    def of(self, kind: str, peer: str | None) -> list[float]:
        if (kind, peer) not in self.waits and len(self.waits) >= _MOST_PEERS:
            peer = None
        return self.waits.setdefault((kind, peer), [0.0, 0.0])

    def add(self, other: _Sums) -> None:
        self.processes += other.processes
        self.thread_seconds += other.thread_seconds
        self.worker_seconds += other.worker_seconds
        for key, (seconds, held) in other.waits.items():
            sums = self.of(*key)
            sums[0], sums[1] = sums[0] + seconds, sums[1] + held

    def importance(self) -> tuple[float, float]:
        return sum(held for _, held in self.waits.values()), self.worker_seconds


class Tally:
    def __init__(self) -> None:
        self.omitted = 0
        self._ended: dict[_Key, _Sums] = {}
        # Kept apart while they live, since a process's line may be found only later.
        self._living: dict[TrackedProcess, tuple[_Program, _Sums]] = {}

    def add(self, watched: Watched, held: HeldUp, parent: TrackedProcess | None) -> None:
        process = watched.process
        if process in self._living and self._living[process][0][0] != process.stat.name:
            self.retire(process)
        if process not in self._living:
            name = process.stat.name
            self._living[process] = (
                (name, bool(parent and parent.stat.name == name)),
                _Sums(processes=1),
            )
        sums, longest = self._living[process][1], 0.0
        for thread in watched.threads.values():
            sums.thread_seconds += thread.seconds
            longest = max(longest, thread.seconds)
            for wait, share in thread.waits.items():
                sums.of(wait.kind, wait.peer)[0] += share * thread.seconds
        sums.worker_seconds += max(held.working + sum(held.waits.values()), 1.0) * longest
        for wait, threads in held.waits.items():
            pair = sums.of(wait.kind, wait.peer)
            pair[1] = min(pair[1] + threads * longest, pair[0])

    def retire(self, process: TrackedProcess) -> None:
        if entry := self._living.pop(process, None):
            self._ended.setdefault((entry[0], process.script_line), _Sums()).add(entry[1])
        if len(self._ended) > _MOST_WAITERS:
            del self._ended[min(self._ended, key=lambda key: self._ended[key].importance())]
            self.omitted += 1

    def rows(self) -> tuple[list[WaiterRow], int]:
        """With the number that were left out."""
        groups: dict[_Key, _Sums] = {}
        living = (((who, p.script_line), sums) for p, (who, sums) in self._living.items())
        for key, sums in (*self._ended.items(), *living):
            groups.setdefault(key, _Sums()).add(sums)
        ranked = sorted(groups.items(), key=lambda item: item[1].importance(), reverse=True)
        rows = list(_rows(ranked[:_MOST_WAITERS]))
        return rows, self.omitted + len(ranked) - len(rows)


def _rows(groups: Iterable[tuple[_Key, _Sums]]) -> Iterable[WaiterRow]:
    for ((name, is_subprocess), place), sums in groups:
        yield WaiterRow(
            name=name,
            subprocess=is_subprocess,
            file=place[0] if place else None,
            line=place[1] if place else None,
            processes=sums.processes,
            thread_seconds=round(sums.thread_seconds, 2),
            worker_seconds=round(sums.worker_seconds, 2),
            waits=[
                WaitRow(
                    kind=kind, peer=peer, seconds=round(all_, 2), held_up_seconds=round(held, 2)
                )
                for (kind, peer), (all_, held) in sums.waits.items()
                if all_ >= _LEAST_SECONDS
            ],
        )
