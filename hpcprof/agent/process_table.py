"""The evidence on all of a node's processes, at a bounded cost and size."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from operator import attrgetter

from hpcprof.agent.budget import Budget
from hpcprof.agent.code_marks import Searches
from hpcprof.agent.evidence import Evidence
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.record.node_files import ProcessRow

_MAX_ENDED = 500


class ProcessTable:
    """Evidence on every living process, and on the ended ones that used the most CPU."""

    def __init__(self, origin: float) -> None:
        self.living: dict[int, Evidence] = {}
        self.omitted = 0
        self.unread = 0  # processes that had run, but were left out by the last reading's budget
        self._origin = origin
        self._ended: list[ProcessRow] = []
        self._ended_sums: list[float | None] = [None, None, None]
        # By whether a process has several threads. One with a single thread gets less, because its
        # state comes with every reading anyway.
        self._budgets = {
            False: Budget(0.0006, burst_seconds=0.03),
            True: Budget(0.0025, burst_seconds=0.03),
        }
        self._library_budget = Budget(0.0005, burst_seconds=0.03)
        self._ties_budget = Budget(0.0002, burst_seconds=0.06)
        self._search_budget, self._searches = Budget(0.0002, burst_seconds=0.05), Searches()

    def follow(self, living: Mapping[int, TrackedProcess], now: float) -> None:
        """Note who came and went."""
        for pid, evidence in reversed(list(self.living.items())):
            if living.get(pid) is evidence.process:
                evidence.seen_at = now
            else:
                self._retire(self.living.pop(pid))
        for pid, process in living.items() if len(living) > len(self.living) else ():
            if pid not in self.living:
                self.living[pid] = Evidence(process, self._origin)
                self.living[pid].tick(now)

    def tick(self, now: float) -> None:
        """A regular reading, on which means are based."""
        self._inspect(now)
        for evidence in self.living.values():
            evidence.tick(now)
        self._read_libraries(now)
        self._read_ties(now)

    def _read_ties(self, now: float) -> None:
        """Each rank is looked at ever less often."""
        ranks = [(e.ties, e.process) for e in self.living.values() if e.ties and e.ties.due <= now]
        for ties, process in sorted(ranks, key=lambda pair: pair[0].due):
            if not self._ties_budget.available():
                break
            with self._ties_budget:
                ties.due = now + (now - process.started) / 2
                ties.look(self._searches)
        while self._searches.waiting and self._search_budget.available():
            with self._search_budget:
                self._searches.advance()

    def _read_libraries(self, now: float) -> None:
        due = [each for each in self.living.values() if each.may_have_new_libraries(now)]
        for evidence in sorted(due, key=attrgetter("libraries_due")):
            if not self._library_budget.available():
                break
            with self._library_budget:
                evidence.read_libraries(now)

    def _inspect(self, now: float) -> None:
        """Look closely at as many as the budget allows, the longest unvisited first."""
        changed = [evidence for evidence in self.living.values() if evidence.changed()]
        changed.sort(key=attrgetter("inspected_at"))
        self.unread = 0
        spent = set()
        for evidence in changed:
            budget = self._budgets[evidence.process.stat.threads > 1]
            evidence.is_unread = budget in spent or not budget.available()
            if evidence.is_unread:
                spent.add(budget)
                self.unread += 1
                continue
            with budget:
                evidence.inspect(now)

    def sums(self) -> list[float | None]:
        """Run-queue wait, bytes read and bytes written, over all processes ever seen."""
        return _add(self._ended_sums, self.living.values())

    def records(self) -> list[ProcessRow]:
        living = [evidence.record(exited=False) for evidence in self.living.values()]
        return self._ended + living

    def _retire(self, evidence: Evidence) -> None:
        self._ended_sums = _add(self._ended_sums, [evidence])
        if parent := self.living.get(evidence.process.stat.parent_pid):
            totals = evidence.totals
            for index, total in enumerate((totals.read_bytes, totals.write_bytes)):
                parent.inherited_io[index] += total or 0
        self._ended.append(evidence.record(exited=True))
        if len(self._ended) > _MAX_ENDED:
            self._ended.remove(min(self._ended, key=attrgetter("cpu_seconds")))
            self.omitted += 1


def _add(sums: list[float | None], processes: Iterable[Evidence]) -> list[float | None]:
    columns = zip(sums, *((each.wait_seconds, *each.own_io) for each in processes), strict=True)
    known = ([figure for figure in column if figure is not None] for column in columns)
    return [sum(figures) if figures else None for figures in known]
