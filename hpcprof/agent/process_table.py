"""The evidence on all of a node's processes, at a bounded cost and size."""

from __future__ import annotations

from collections.abc import Mapping

from hpcprof.agent.budget import Budget
from hpcprof.agent.evidence import Evidence
from hpcprof.agent.ledger import Tracked

_MAX_ENDED = 500


class ProcessTable:
    """Evidence on every living process, and on the ended ones that used the most CPU."""

    def __init__(self, origin: float) -> None:
        self.living: dict[int, Evidence] = {}
        self.omitted = 0
        self._origin = origin
        self._ended: list[tuple[float, dict[str, object]]] = []
        self._ended_sums: list[float | None] = [None, None, None]
        self._budget = Budget(0.0025, burst_seconds=0.03)

    def follow(self, living: Mapping[int, Tracked], now: float, *, tick: bool) -> None:
        """Note who came and went. A ``tick`` is a regular reading, on which means are based."""
        for pid, evidence in reversed(list(self.living.items())):
            if living.get(pid) is not evidence.process:
                self._retire(self.living.pop(pid))
        for pid, process in living.items():
            is_new = pid not in self.living
            if is_new:
                self.living[pid] = Evidence(process, self._origin)
            self.living[pid].seen_at = now
            if tick or is_new:
                self.living[pid].tick(now)

    def inspect(self, now: float) -> None:
        """Look closely at as many as the budget allows, the longest unvisited first."""
        changed = [evidence for evidence in self.living.values() if evidence.changed()]
        for evidence in sorted(changed, key=lambda evidence: evidence.inspected_at):
            if not self._budget.available():
                break
            with self._budget:
                evidence.inspect(now)

    def sums(self) -> list[float | None]:
        """Run-queue wait, bytes read and bytes written, over all processes ever seen."""
        sums = self._ended_sums
        for evidence in self.living.values():
            sums = _add(sums, evidence)
        return sums

    def records(self) -> list[dict[str, object]]:
        living = [evidence.record(exited=False) for evidence in self.living.values()]
        return [record for _, record in self._ended] + living

    def _retire(self, evidence: Evidence) -> None:
        self._ended_sums = _add(self._ended_sums, evidence)
        if parent := self.living.get(evidence.process.stat.parent_pid):
            for index, total in enumerate(evidence.totals[1:]):
                parent.inherited_io[index] += total or 0
        self._ended.append((evidence.process.cpu_seconds, evidence.record(exited=True)))
        if len(self._ended) > _MAX_ENDED:
            self._ended.remove(min(self._ended, key=lambda entry: entry[0]))
            self.omitted += 1


def _add(sums: list[float | None], evidence: Evidence) -> list[float | None]:
    figures = (evidence.wait_seconds, *evidence.own_io)
    return [a if b is None else (a or 0) + b for a, b in zip(sums, figures, strict=True)]
