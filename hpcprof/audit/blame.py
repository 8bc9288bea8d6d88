"""How much of each job's waste is its user's to mend, and what that is worth."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np

from hpcprof.audit.measures import Measures
from hpcprof.audit.patterns import find_patterns
from hpcprof.audit.resources import RESOURCES
from hpcprof.audit.table import Floats, Mask
from hpcprof.units import GIB

_SLACK = 1 + 1e-9  # so that a job or a user exactly at the aim meets it


class Share(NamedTuple):
    """One resource of some jobs, in its own hours. NaN where its use is unknown."""

    blamed: Floats
    held: Floats
    allowed: Floats  # the waste that would just meet the policy's aim
    worth: Floats  # of what is blamed, in core-hours, so that resources can be compared
    cost: Floats

    @property
    def is_over(self) -> Mask:
        return is_over(self.blamed, self.allowed)


def is_over(blamed: Floats, allowed: Floats) -> Mask:
    return blamed > allowed * _SLACK


class Blame:
    def __init__(self, jobs: Measures) -> None:
        self.jobs = jobs

    @cached_property
    def patterns(self) -> dict[str, Mask]:
        return find_patterns(self.jobs)

    def share(self, resource: str) -> Share:
        share: Share = getattr(self, f"_{resource}")
        return share

    def waste(self, resource: str) -> Floats:
        """All of it, blamed or not."""
        owner = self if resource == "billing" else self.jobs
        waste: Floats = getattr(owner, RESOURCES[resource].key)
        return waste

    def worth(self, resource: str) -> Floats:
        """What the policy's floor of core-hours is held against."""
        return (
            self.waste(resource) if resource in ("cpu", "billing") else self.share(resource).worth
        )

    @cached_property
    def _is_working(self) -> Mask:
        return self.jobs.cpu_efficiency * self.jobs.cpus >= self.jobs.threshold("zero_cpu_cores")

    @cached_property
    def beside_gpus(self) -> Floats:
        """Unused core-hours beside GPUs that were busy, or may have been."""
        jobs = self.jobs
        may_be_busy = jobs.has_gpus & np.isnan(jobs.gpu_efficiency) & self._is_working
        excused = may_be_busy | (jobs.gpu_efficiency >= jobs.threshold("gpu_efficiency"))
        return jobs.wasted_core_hours * excused

    @cached_property
    def held_for_memory(self) -> Floats:
        """Unused core-hours that came with memory that the job used. One core it needed anyway."""
        jobs = self.jobs
        spare = np.minimum(jobs.wasted_core_hours, jobs.core_hours - jobs.hours)
        held: Floats = spare * (jobs.sized_by_memory & self._is_working & ~(self.beside_gpus > 0))
        return held

    @cached_property
    def excused_core_hours(self) -> Floats:
        return self.beside_gpus + self.held_for_memory

    @cached_property
    def _cpu(self) -> Share:
        jobs = self.jobs
        blamed = jobs.wasted_core_hours - self.excused_core_hours
        # Excused cores earn no allowance either, or they would hide the waste of other jobs.
        held = jobs.core_hours - self.excused_core_hours
        allowed = held * (1 - jobs.threshold("cpu_efficiency"))
        return Share(blamed, held, allowed, blamed, blamed * jobs.setting("cost_per_core_hour"))

    @cached_property
    def _memory(self) -> Share:
        """Some headroom is wise, so only a request that is far too large is blamed."""
        jobs = self.jobs
        blamed = jobs.wasted_gib_hours * self.patterns["excess-memory"]
        allowed = jobs.gib_hours * (1 - jobs.threshold("memory_efficiency"))
        worth = blamed / np.fmax(jobs.threshold("memory_bound_per_cpu") / GIB, 1 / GIB)
        cost = blamed * jobs.setting("cost_per_gib_hour")
        return Share(blamed, jobs.gib_hours, allowed, worth, cost)

    @cached_property
    def _gpu(self) -> Share:
        jobs = self.jobs
        blamed = jobs.wasted_gpu_hours
        held = np.where(np.isnan(blamed), np.nan, jobs.gpu_hours)
        allowed = held * (1 - jobs.threshold("gpu_efficiency"))
        cost = blamed * jobs.setting("cost_per_gpu_hour")
        return Share(blamed, held, allowed, blamed * self._cores_per_gpu, cost)

    @cached_property
    def _lost(self) -> Share:
        jobs = self.jobs
        blamed = jobs.lost_core_hours
        held = np.where(np.isnan(blamed), np.nan, jobs.core_hours)
        gpu_hours = np.fmax(jobs.gpu_hours, 0) * jobs.lost
        worth = blamed + gpu_hours * self._cores_per_gpu
        cost = _priced(
            blamed * jobs.setting("cost_per_core_hour"),
            gpu_hours * jobs.setting("cost_per_gpu_hour"),
        )
        return Share(blamed, held, held * jobs.threshold("lost_share"), worth, cost)

    @cached_property
    def _billing_beyond_cpus(self) -> Floats:
        """Slurm keeps the sum and not its weights. A CPU is taken to weigh 1, as by default."""
        beyond: Floats = (self.jobs.jobs["billing"] - self.jobs.cpus).clip(min=0)
        return beyond

    @cached_property
    def _cores_per_gpu(self) -> Floats:
        billed = self._billing_beyond_cpus / np.fmax(self.jobs.jobs["gpus"], 1)
        return np.where(billed > 0, billed, self.jobs.threshold("cores_per_gpu"))

    @cached_property
    def billing_hours(self) -> Floats:
        hours: Floats = self.jobs.jobs["billing"] * self.jobs.hours
        return hours

    @cached_property
    def wasted_billing_hours(self) -> Floats:
        """What is billed beyond the CPUs is for GPUs, or else for more memory than CPUs bring."""
        jobs, beyond = self.jobs, self._billing_beyond_cpus
        if np.isnan(beyond).all():
            return beyond
        cpu = self._cpu.blamed / np.where(jobs.core_hours > 0, jobs.core_hours, np.nan)
        memory = np.where(
            jobs.in_state("OUT_OF_MEMORY"),
            0,
            jobs.wasted_gib_hours / np.fmax(jobs.gib_hours, 1e-300),
        )
        large = jobs.jobs["requested_memory"] > jobs.cpus * jobs.threshold("memory_bound_per_cpu")
        other = np.select(
            [beyond == 0, jobs.has_gpus, large], [0, 1 - jobs.gpu_efficiency, memory], cpu
        )
        wasted: Floats = ((jobs.jobs["billing"] - beyond) * cpu + beyond * other) * jobs.hours
        return wasted

    @cached_property
    def wasted_cost(self) -> Floats:
        jobs = self.jobs
        return _priced(
            jobs.wasted_core_hours * jobs.setting("cost_per_core_hour"),
            jobs.wasted_gpu_hours * jobs.setting("cost_per_gpu_hour"),
            jobs.wasted_gib_hours * jobs.setting("cost_per_gib_hour"),
        )


def _priced(*costs: Floats) -> Floats:
    """The sum of those that are known, and NaN where none is."""
    total = costs[0]
    for cost in costs[1:]:
        known = ~np.isnan(cost)
        if known.any():
            total = np.where(known, np.nan_to_num(total) + cost, total)
    return total
