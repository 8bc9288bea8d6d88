"""Makes the rows of jobs, or one for a whole array, from the table."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any

import numpy as np

from hpcprof.audit import job_id
from hpcprof.audit.blame import Blame
from hpcprof.audit.measures import GPU_SOURCES, UNKNOWN, Measures, Rules, exemption_reasons
from hpcprof.audit.model import Choices, Counts, JobColumns, JobRow, Profiled
from hpcprof.audit.sums import Sums, terms_of
from hpcprof.audit.table import LABELS, Floats, Ints, JobTable, Mask, slices, take

_EPOCH = datetime(1970, 1, 1)
# An array's row has its tasks' sum, or their weighted mean.
_OF_ALL_TASKS = """
    core_hours cpu_efficiency wasted_core_hours wasted_cost memory_efficiency wasted_gib_hours
    time_efficiency excused_core_hours gpu_hours gpu_efficiency wasted_gpu_hours lost_core_hours
    billing_hours wasted_billing_hours
"""


def float_or_none(figure: float) -> float | None:
    return float(figure) if figure == figure else None


def int_or_none(figure: float) -> int | None:
    return round(figure) if figure == figure else None


def local_datetime(clock: float) -> datetime:
    return _EPOCH + timedelta(seconds=clock)


class RowMaker:
    def __init__(self, table: JobTable, rules: Rules, profiled: Mapping[int, Profiled]) -> None:
        self._table, self._rules = table, rules
        self._profiled = [None, *(profiled[position] for position in sorted(profiled))]
        self._profiled_positions = np.array([-1, *sorted(profiled)])

    def jobs(self, positions: Ints, ranks: Ints) -> Iterator[JobRow]:
        """A rank of 0 means that the job is unranked."""
        for columns in self.columns(positions, ranks):
            yield from map(JobRow._make, zip(*map(_values, columns.values()), strict=True))

    def columns(self, positions: Ints, ranks: Ints) -> Iterator[JobColumns]:
        for part in slices(len(positions)):
            columns = self._columns(positions[part])
            columns["rank"] = Counts(np.where(ranks[part] > 0, ranks[part], np.nan))
            yield {name: columns[name] for name in JobRow._fields}

    def array(self, positions: Ints, rank: int) -> JobRow:
        """The tasks' sums, their commonest state, and the size of the first of them."""
        first = next(self.jobs(positions[:1], np.array([rank])))
        if len(positions) == 1:
            return first
        measures = Measures(take(self._table.jobs, positions), self._rules)
        sums = Sums(1)
        sums.add(np.zeros(len(positions), np.int64), terms_of(Blame(measures)))
        usage = sums.usage(0)
        state = Counter(measures.jobs["state"].tolist()).most_common(1)[0][0]
        return first._replace(
            job_id=first.job_id.partition("_")[0] + "_*",
            tasks=len(positions),
            state=self._table.labels["state"].texts[state],
            elapsed_seconds=float(measures.elapsed.mean()),
            cpu_seconds=float(measures.cpu_seconds[measures.rated].sum()),
            peak_memory_bytes=int_or_none(np.fmax.reduce(measures.peak_memory)),
            patterns=tuple(usage.patterns),
            flags=tuple(name for name, found in measures.flags.items() if found.any()),
            unknown=None if usage.rated_jobs else first.unknown,
            profiled=None,
            **{name: getattr(usage, name) for name in _OF_ALL_TASKS.split()},
        )

    def _columns(self, positions: Ints) -> dict[str, Floats | Counts | Choices]:
        jobs, labels = take(self._table.jobs, positions), self._table.labels
        measures = Measures(jobs, self._rules)
        blame = Blame(measures)
        has_cpu_time = measures.rated | measures.flags["impossible"]
        gpu_memory = np.where(measures.gpu_source > 0, jobs["gpu_memory"], np.nan)
        places = np.searchsorted(self._profiled_positions, positions, "right") - 1
        places[self._profiled_positions[places] != positions] = 0
        each = np.arange(len(jobs))
        return {
            "job_id": Choices(
                job_id.ids_of(jobs["key"], labels["job_id"]), each, (jobs["key"] >= 0).all().item()
            ),
            **{name: Choices(labels[name].texts, jobs[name]) for name in (*LABELS, "name")},
            "start": _dates(jobs["start"]),
            "tasks": Counts(np.ones(len(jobs))),
            **{name: Counts(jobs[name]) for name in ("cpus", "nodes", "gpus")},
            "elapsed_seconds": measures.elapsed,
            "cpu_seconds": np.where(has_cpu_time, measures.cpu_seconds, np.nan),
            "core_hours": measures.core_hours,
            "cpu_efficiency": measures.cpu_efficiency,
            "wasted_core_hours": measures.wasted_core_hours,
            "wasted_cost": blame.wasted_cost,
            "requested_memory_bytes": Counts(jobs["requested_memory"]),
            "peak_memory_bytes": Counts(measures.peak_memory),
            "memory_efficiency": measures.memory_efficiency,
            "wasted_gib_hours": measures.wasted_gib_hours,
            "time_limit_seconds": jobs["time_limit"].astype(float),
            "time_efficiency": measures.time_efficiency,
            "patterns": _names(blame.patterns),
            "flags": _names(measures.flags),
            "unknown": Choices([None, *UNKNOWN], measures.unknown),
            "exempt": Choices([None, *exemption_reasons(self._rules.policy)], measures.exempt),
            "profiled": Choices(self._profiled, places),
            "excused_core_hours": blame.excused_core_hours,
            "gpu_hours": measures.gpu_hours,
            "gpu_efficiency": measures.gpu_efficiency,
            "wasted_gpu_hours": measures.wasted_gpu_hours,
            "lost_core_hours": measures.lost_core_hours,
            "billing_hours": blame.billing_hours,
            "wasted_billing_hours": blame.wasted_billing_hours,
            "peak_gpu_memory_bytes": Counts(gpu_memory),
            "gpu_source": Choices([None, *GPU_SOURCES], measures.gpu_source),
        }


def _values(column: Floats | Counts | Choices) -> list[Any]:
    if isinstance(column, Choices):
        return list(map(column.values.__getitem__, column.codes.tolist()))
    if isinstance(column, Counts):
        return list(map(int_or_none, column.figures.tolist()))
    return list(map(float_or_none, column.tolist()))


def _dates(clocks: Ints) -> Choices:
    known = clocks > 0
    texts = np.datetime_as_string(clocks[known].astype("datetime64[s]")).tolist()
    return Choices([None, *texts], np.where(known, np.cumsum(known), 0), plain=True)


def _names(found: Mapping[str, Mask]) -> Choices:
    """For each job, the names of the masks that are true of it."""
    bits = np.sum([mask * (1 << i) for i, mask in enumerate(found.values())], axis=0)
    sets, codes = np.unique(bits, return_inverse=True)
    names = [tuple(n for i, n in enumerate(found) if some >> i & 1) for some in sets.tolist()]
    return Choices(names, codes)
