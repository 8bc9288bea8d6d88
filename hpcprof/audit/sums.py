"""Adds jobs' figures up by user, by week or by anything else that has a code."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping

import numpy as np

from hpcprof.audit.blame import Blame, Share, is_over
from hpcprof.audit.model import Usage, Waste
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.resources import JUDGED
from hpcprof.audit.table import Floats, Ints, Mask
from hpcprof.slurm import states

Terms = Mapping[str, Floats]


def counts_of(blame: Blame) -> Terms:
    """The counts that each job is in."""
    jobs = blame.jobs
    counts = {
        "jobs": np.ones(len(jobs.jobs), bool),
        "rated": jobs.rated,
        "gpu_jobs": jobs.has_gpus,
        "gpus known": jobs.jobs["gpus"] >= 0,
        "state known": jobs.jobs["state"] > 0,
        "billing known": blame.billing_hours >= 0,
        "wasted_billing known": blame.wasted_billing_hours >= 0,
        "cost known": blame.wasted_cost >= 0,
        **{state: jobs.in_state(state) for state in states.LOST},
        **blame.patterns,
    }
    return {name: found.astype(float) for name, found in counts.items() if found.any()}


def hours_of(blame: Blame) -> Terms:
    """What each job adds to each sum that grows with its length."""
    jobs = blame.jobs
    terms = {
        "run_hours": jobs.hours,
        "core_hours": jobs.core_hours * jobs.rated,
        "wasted": jobs.wasted_core_hours,
        "unrated_core_hours": jobs.core_hours * ~jobs.rated,
        "beside_gpus": blame.beside_gpus,
        "held_for_memory": blame.held_for_memory,
        "wasted_gib_hours": jobs.wasted_gib_hours,
        "limit": jobs.limit_core_hours,
        "unused_limit": jobs.limit_core_hours - jobs.core_hours,
        "gpu_hours": jobs.gpu_hours,
        "lost_gpu_hours": jobs.gpu_hours * jobs.lost,
        "billing": blame.billing_hours,
        "unrated_billing": blame.billing_hours * np.isnan(blame.wasted_billing_hours),
        "wasted_billing": blame.wasted_billing_hours,
        "cost": blame.wasted_cost,
    }
    for resource in JUDGED:
        terms |= {f"{resource} {n}": term for n, term in blame.share(resource)._asdict().items()}
    for kind in KINDS:
        if (found := blame.patterns[kind.id]).any():
            terms[f"{kind.id} amount"] = kind.amount(jobs) * found
    # What is unknown adds nothing, and a sum to which no job adds is not worth the time.
    known = ((name, np.fmax(term, 0.0, dtype=float)) for name, term in terms.items())
    return {name: term for name, term in known if term.any()}


def terms_of(blame: Blame) -> Terms:
    return {**counts_of(blame), **hours_of(blame)}


class Sums:
    def __init__(self, size: int) -> None:
        self._size = size
        self._sums: dict[str, Floats] = defaultdict(lambda: np.zeros(size))

    def __getitem__(self, name: str) -> Floats:
        return self._sums[name]

    def add(self, codes: Ints, terms: Terms, only: Mask | None = None) -> None:
        rows = slice(None) if only is None else np.flatnonzero(only)
        codes = codes[rows].astype(np.intp)
        if not len(codes):
            return
        alike = codes.min() == codes.max()  # as with one cluster; a plain sum is much faster
        for name, term in terms.items():
            if alike:
                self._sums[name][codes[0]] += term[rows].sum()
            else:
                self._sums[name] += np.bincount(codes, term[rows], self._size)

    def codes(self) -> list[int]:
        """The codes that have any jobs."""
        return np.flatnonzero(self["jobs"]).tolist()

    def usage(self, codes: int | slice | list[int]) -> Usage:
        if isinstance(codes, int):
            sums = {name: column.item(codes) for name, column in self._sums.items()}
        else:
            sums = {name: float(column[codes].sum()) for name, column in self._sums.items()}
        return _usage(defaultdict(float, sums))


def _usage(sums: Mapping[str, float]) -> Usage:
    def spare(part: str, whole: str) -> tuple[float | None, float | None]:
        if not sums[whole]:
            return None, None
        # Rounded, or a group of one job at 42.5% would be shown as 43% and the job as 42%.
        return sums[part], round(1 - sums[part] / sums[whole], 12)

    def if_known(name: str, count: str) -> float | None:
        return sums[name] if sums[count] else None

    wasted, cpu_efficiency = spare("wasted", "core_hours")
    wasted_gib_hours, memory_efficiency = spare("wasted_gib_hours", "memory held")
    unused_limit, time_efficiency = spare("unused_limit", "limit")
    wasted_gpu_hours, gpu_efficiency = spare("gpu blamed", "gpu held")
    lost = tuple(int(sums[state]) for state in states.LOST)
    return Usage(
        jobs=int(sums["jobs"]),
        rated_jobs=int(sums["rated"]),
        core_hours=sums["core_hours"] or None,
        wasted_core_hours=wasted,
        cpu_efficiency=cpu_efficiency,
        unrated_core_hours=sums["unrated_core_hours"],
        memory_efficiency=memory_efficiency,
        wasted_gib_hours=wasted_gib_hours,
        time_efficiency=time_efficiency,
        unused_limit_core_hours=unused_limit,
        wasted_cost=if_known("cost", "cost known"),
        patterns={kind.id: int(sums[kind.id]) for kind in KINDS if sums[kind.id]},
        excused_core_hours=None
        if wasted is None
        else sums["beside_gpus"] + sums["held_for_memory"],
        gpu_jobs=int(sums["gpu_jobs"]),
        gpu_hours=if_known("gpu_hours", "gpus known"),
        gpu_efficiency=gpu_efficiency,
        wasted_gpu_hours=wasted_gpu_hours,
        unrated_gpu_hours=round(sums["gpu_hours"] - sums["gpu held"], 7),
        lost_jobs=sum(lost),
        lost_core_hours=if_known("lost blamed", "state known"),
        lost_gpu_hours=if_known("lost_gpu_hours", "gpus known") if sums["state known"] else None,
        billing_hours=if_known("billing", "billing known"),
        wasted_billing_hours=if_known("wasted_billing", "wasted_billing known"),
        run_hours=sums["run_hours"],
        unrated_billing_hours=sums["unrated_billing"],
        core_hours_beside_gpus=sums["beside_gpus"],
        core_hours_for_memory=sums["held_for_memory"],
        lost_by_state=lost,
        pattern_amounts={k.id: sums[f"{k.id} amount"] for k in KINDS if sums[k.id]},
        known_wastes=tuple(_waste(name, sums) for name in JUDGED if sums[f"{name} held"]),
    )


def _waste(resource: str, sums: Mapping[str, float]) -> Waste:
    blamed, held, allowed, worth, cost = (sums[f"{resource} {name}"] for name in Share._fields)
    over = bool(is_over(np.asarray(blamed), np.asarray(allowed)))
    unused = sums["wasted_gib_hours"] if resource == "memory" else blamed
    return Waste(resource, blamed, held, 1 - allowed / held, worth, cost or None, over, unused)
