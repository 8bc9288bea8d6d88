"""Adds jobs' figures up by user, by week or by anything else that has a code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from hpcprof.audit.measures import Measures
from hpcprof.audit.model import Usage
from hpcprof.audit.patterns import KINDS, find_patterns
from hpcprof.audit.table import Floats, Ints, Mask

Terms = Mapping[str, Floats]


def terms_of(jobs: Measures) -> Terms:
    """What each job adds to each sum, which is 0 where its figure is unknown."""
    limit = jobs.limit_core_hours
    terms = {
        "jobs": np.ones(len(jobs.jobs)),
        "rated": jobs.rated,
        "core_hours": jobs.core_hours * jobs.rated,
        "wasted": jobs.wasted_core_hours,
        "unrated_core_hours": jobs.core_hours * ~jobs.rated,
        "gib_hours": jobs.gib_hours,
        "wasted_gib_hours": jobs.wasted_gib_hours,
        "limit": limit,
        "unused_limit": limit - jobs.core_hours,
    }
    found = find_patterns(jobs)
    for kind in KINDS:
        terms[kind.id] = found[kind.id]
        terms[f"{kind.id} amount"] = kind.amount(jobs) * found[kind.id]
    return {name: np.fmax(term, 0.0, dtype=float) for name, term in terms.items()}


class Sums:
    def __init__(self, size: int) -> None:
        self._size = size
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(size))

    def __getitem__(self, name: str) -> Floats:
        return self._sums[name]

    def add(self, codes: Ints, terms: Terms, only: Mask | None = None) -> None:
        rows = slice(None) if only is None else np.flatnonzero(only)
        codes = codes[rows].astype(np.intp)
        for name, term in terms.items():
            self._sums[name] += np.bincount(codes, term[rows], self._size)

    def codes(self) -> list[int]:
        """The codes that have any jobs."""
        return np.flatnonzero(self["jobs"]).tolist()

    def usage(self, code: int | slice, price: float | None) -> Usage:
        sums = {name: column[code] for name, column in self._sums.items()}
        if isinstance(code, slice):
            sums = {name: figures.sum() for name, figures in sums.items()}

        def total(name: str) -> float:
            return float(sums.get(name, 0))

        def spare(part: str, whole: str) -> tuple[float | None, float | None]:
            if not total(whole):
                return None, None
            # Rounded, or a group of one job at 42.5% would be shown as 43% and the job as 42%.
            return total(part), round(1 - total(part) / total(whole), 12)

        wasted, cpu_efficiency = spare("wasted", "core_hours")
        wasted_gib_hours, memory_efficiency = spare("wasted_gib_hours", "gib_hours")
        unused_limit, time_efficiency = spare("unused_limit", "limit")
        return Usage(
            jobs=int(total("jobs")),
            rated_jobs=int(total("rated")),
            core_hours=total("core_hours") or None,
            wasted_core_hours=wasted,
            cpu_efficiency=cpu_efficiency,
            unrated_core_hours=total("unrated_core_hours"),
            memory_efficiency=memory_efficiency,
            wasted_gib_hours=wasted_gib_hours,
            time_efficiency=time_efficiency,
            unused_limit_core_hours=unused_limit,
            wasted_cost=None if wasted is None or price is None else wasted * price,
            patterns={kind.id: int(total(kind.id)) for kind in KINDS if total(kind.id)},
        )
