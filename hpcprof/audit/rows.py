"""Makes a row for a job, or for a whole array, from the table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hpcprof.audit import job_id
from hpcprof.audit.measures import UNKNOWN, Measures, Rules, exemption_reasons
from hpcprof.audit.model import JobRow, Profiled
from hpcprof.audit.patterns import find_patterns
from hpcprof.audit.sums import Sums, terms_of
from hpcprof.audit.table import LABELS, Ints, JobTable, Mask, slices

_EPOCH = datetime(1970, 1, 1)


def float_or_none(figure: float) -> float | None:
    return float(figure) if figure == figure else None


def int_or_none(figure: float) -> int | None:
    return round(figure) if figure == figure else None


def local_datetime(clock: float) -> datetime:
    return _EPOCH + timedelta(seconds=clock)


class RowMaker:
    def __init__(self, table: JobTable, rules: Rules, profiled: Mapping[int, Profiled]) -> None:
        self._table, self._rules, self._profiled = table, rules, profiled

    def jobs(self, positions: Ints, ranks: Ints) -> Iterator[JobRow]:
        """A rank of 0 means that the job is unranked."""
        for part in slices(len(positions)):
            columns = self._columns(positions[part])
            columns["rank"] = [rank or None for rank in ranks[part].tolist()]
            ordered = [columns[name] for name in JobRow._fields]
            yield from map(JobRow._make, zip(*ordered, strict=True))

    def array(self, positions: Ints, rank: int) -> JobRow:
        """The tasks' sums, their commonest state, and the size of the first of them."""
        measures = Measures(self._table.jobs[positions], self._rules)
        sums = Sums(1)
        sums.add(np.zeros(len(positions), np.int64), terms_of(measures))
        usage = sums.usage(0, self._rules.policy.cost_per_core_hour)
        first = next(self.jobs(positions[:1], np.array([rank])))
        state = Counter(measures.jobs["state"].tolist()).most_common(1)[0][0]
        return first._replace(
            job_id=first.job_id.partition("_")[0] + "_*",
            tasks=len(positions),
            state=self._table.labels["state"].texts[state],
            elapsed_seconds=float(measures.elapsed.mean()),
            cpu_seconds=float(measures.cpu_seconds.sum()),
            core_hours=usage.core_hours,
            cpu_efficiency=usage.cpu_efficiency,
            wasted_core_hours=usage.wasted_core_hours,
            wasted_cost=usage.wasted_cost,
            peak_memory_bytes=int_or_none(np.fmax.reduce(measures.peak_memory)),
            memory_efficiency=usage.memory_efficiency,
            wasted_gib_hours=usage.wasted_gib_hours,
            time_efficiency=usage.time_efficiency,
            patterns=tuple(usage.patterns),
            flags=tuple(name for name, found in measures.flags.items() if found.any()),
            profiled=None,
        )

    def _columns(self, positions: Ints) -> dict[str, list[Any]]:
        jobs, labels = self._table.jobs[positions], self._table.labels
        measures, price = Measures(jobs, self._rules), self._rules.policy.cost_per_core_hour
        has_cpu_time = measures.rated | measures.flags["impossible"]
        figures = {
            "elapsed_seconds": measures.elapsed,
            "cpu_seconds": np.where(has_cpu_time, measures.cpu_seconds, np.nan),
            "core_hours": measures.core_hours,
            "cpu_efficiency": measures.cpu_efficiency,
            "wasted_core_hours": measures.wasted_core_hours,
            "wasted_cost": measures.wasted_core_hours * (np.nan if price is None else price),
            "memory_efficiency": measures.memory_efficiency,
            "wasted_gib_hours": measures.wasted_gib_hours,
            "time_limit_seconds": jobs["time_limit"],
            "time_efficiency": measures.time_efficiency,
        }
        counts = {
            **{name: jobs[name] for name in ("cpus", "nodes", "gpus")},
            "requested_memory_bytes": jobs["requested_memory"],
            "peak_memory_bytes": measures.peak_memory,
        }
        return {
            **{name: list(map(float_or_none, column.tolist())) for name, column in figures.items()},
            **{name: list(map(int_or_none, column.tolist())) for name, column in counts.items()},
            **{name: _pick(labels[name].texts, jobs[name]) for name in (*LABELS, "name")},
            "job_id": [job_id.id_of(key, labels["job_id"]) for key in jobs["key"].tolist()],
            "start": [local_datetime(t).isoformat() if t else None for t in jobs["start"].tolist()],
            "tasks": [1] * len(jobs),
            "patterns": _names(find_patterns(measures)),
            "flags": _names(measures.flags),
            "unknown": _pick([None, *UNKNOWN], measures.unknown),
            "exempt": _pick([None, *exemption_reasons(self._rules.policy)], measures.exempt),
            "profiled": list(map(self._profiled.get, positions.tolist())),
        }


def _pick(choices: list[Any], codes: NDArray[Any]) -> list[Any]:
    return list(map(choices.__getitem__, codes.tolist()))


def _names(found: Mapping[str, Mask]) -> list[tuple[str, ...]]:
    """For each job, the names of the masks that are true of it."""
    sets = [
        tuple(n for i, n in enumerate(found) if bits >> i & 1) for bits in range(1 << len(found))
    ]
    return _pick(sets, np.sum([mask * (1 << i) for i, mask in enumerate(found.values())], axis=0))
