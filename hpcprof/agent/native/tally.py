"""Shares the job's exact CPU time among its samples, and adds it up by what they were doing."""

from __future__ import annotations

from typing import NamedTuple

from hpcprof.agent.native import runtimes
from hpcprof.agent.native.binaries import Binaries, Binary
from hpcprof.agent.native.kernel_spin import KernelSpin
from hpcprof.agent.native.tasks import Sample
from hpcprof.agent.native.threads import Threads
from hpcprof.record.native_files import LibraryRow, SymbolRow

# A sample may stand for this many periods. Time beyond that is of threads that gave no samples.
_MOST_PERIODS = 1.1
# The clock and the samples are not read at the same moment, so a few periods are carried over.
_CARRIED_PERIODS = 10
# With more of the CPU time unaccounted for, the totals could mislead.
_MOST_UNSEEN = 0.25
_LIBRARY_ROWS, _FUNCTION_ROWS = 100, 200


class _Batch(NamedTuple):
    samples: list[tuple[int, int, Binary, int]]  # process, thread, file and offset
    weight: float
    system_seconds: float
    ended_threads: list[int]


class Tally:
    def __init__(self, period: float) -> None:
        self.samples = 0
        self.spinning_user_seconds = self.spinning_system_seconds = 0.0
        self.overhead: dict[runtimes.Doing, float] = dict.fromkeys(runtimes.OVERHEAD, 0.0)
        self.threads = Threads()
        self.unsampled_seconds = self.system_seconds = 0.0
        # The time in each file whose symbols have not been read.
        self.unread: dict[Binary, float] = {}
        self._period, self._binaries, self._kernel = period, Binaries(), KernelSpin()
        self._user_seconds = self._owed = self._untold_seconds = 0.0
        self._waiting: list[_Batch] = []
        self._spinning: set[int] = set()  # the threads that were when last seen

    @property
    def overhead_seconds(self) -> float:
        return sum(self.overhead.values())

    @property
    def is_trusted(self) -> bool:
        unseen = self.unsampled_seconds + max(self._owed, 0.0) + self._untold_seconds
        return unseen <= _MOST_UNSEEN * (self._user_seconds + self.system_seconds)

    def add(self, samples: list[Sample], ended: list[int], cpu: float, system: float) -> None:
        """``cpu`` and ``system`` are the job's totals. Nothing is counted until ``settle``."""
        self._owed += cpu - system - self._user_seconds
        gained_system = max(system - self.system_seconds, 0.0)
        self._user_seconds, self.system_seconds = cpu - system, system
        weight = min(max(self._owed, 0.0) / (len(samples) or 1), _MOST_PERIODS * self._period)
        self._owed -= weight * len(samples)
        lost = max(self._owed - _CARRIED_PERIODS * self._period, 0.0)
        self._owed, self.unsampled_seconds = self._owed - lost, self.unsampled_seconds + lost
        self.samples += len(samples)
        binaries, placed = self._binaries, []
        for pid, tid, mapping, address in samples:
            if not mapping:
                placed.append((pid, tid, binaries.unknown, 0))
                continue
            binary = mapping.binary or mapping.find_binary(binaries, pid)
            placed.append((pid, tid, binary, address + mapping.shift))
            if not binary.is_read:
                self.unread[binary] = self.unread.get(binary, 0.0) + weight
        self._waiting.append(_Batch(placed, weight, gained_system, ended))

    def settle(self) -> None:
        """Count the samples that wait, with the symbols that are known by now."""
        spun: dict[int, float] = {}
        for batch in self._waiting:
            self._count(batch, spun)
            self.threads.end(batch.ended_threads)
        system = sum(batch.system_seconds for batch in self._waiting)
        self.spinning_user_seconds += sum(spun.values())
        self.spinning_system_seconds += self._kernel.seconds(spun, system) if self._waiting else 0
        for batch in self._waiting:
            self._kernel.forget(batch.ended_threads)
            self._spinning.difference_update(batch.ended_threads)
        self._waiting.clear()

    def _count(self, batch: _Batch, spun: dict[int, float]) -> None:
        weight, spinning, threads = batch.weight, self._spinning, self.threads
        for pid, tid, binary, offset in batch.samples:
            function = binary.function_at(offset)
            function.seconds += weight
            thread = threads.living.get(tid) or threads.start(pid, tid)
            thread.seconds += weight
            doing = function.doing
            if doing == "working":
                spinning.discard(tid)
                threads.worked(thread, function, weight)
            elif doing in self.overhead:
                spinning.discard(tid)
                function.overhead_seconds += weight
                self.overhead[doing] += weight
            elif tid in spinning or doing in ("spinning", "yielding"):
                spinning.add(tid)
                function.spinning_seconds += weight
                thread.spinning_seconds += weight
                spun[tid] = spun.get(tid, 0.0) + weight
                if doing in ("yielding", "polling"):
                    self._kernel.add(pid, tid)
            else:
                threads.worked(thread, function, weight)
            if function.name is None and self._cannot_tell(binary, doing):
                self._untold_seconds += weight

    def _cannot_tell(self, binary: Binary, doing: runtimes.Doing) -> bool:
        needs_names = doing != "spinning" and runtimes.may_spin(binary.rules)
        return binary is self._binaries.unknown or (needs_names and not binary.has_symbols)

    def rows(self) -> tuple[list[LibraryRow], list[SymbolRow]]:
        """The libraries and the functions that took the most."""
        libraries, named = [], []
        for binary in self._binaries.known.values():
            functions = [binary.unnamed, *binary.functions.values()]
            if seconds := sum(each.seconds for each in functions):
                spinning = sum(each.spinning_seconds for each in functions)
                overhead = sum(each.overhead_seconds for each in functions)
                libraries.append((seconds, spinning, overhead, binary.path))
                named += [(each, binary.path) for each in functions[1:]]
        named.sort(key=lambda pair: -pair[0].seconds)
        return [
            LibraryRow(path, round(seconds, 3), round(spinning, 3), round(overhead, 3))
            for seconds, spinning, overhead, path in sorted(libraries, reverse=True)[:_LIBRARY_ROWS]
        ], [
            SymbolRow(
                each.name or "",
                path,
                round(each.seconds, 3),
                round(each.spinning_seconds, 3),
                round(each.overhead_seconds, 3),
            )
            for each, path in named[:_FUNCTION_ROWS]
        ]
