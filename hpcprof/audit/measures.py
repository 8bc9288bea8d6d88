"""Each job's efficiency and waste, or the reason that they are unknown."""

from __future__ import annotations

from collections.abc import Mapping
from fnmatch import fnmatchcase
from functools import cached_property, partial

import numpy as np

from hpcprof.audit.policy import Policy
from hpcprof.audit.table import Floats, Ints, JobTable, Mask, Records
from hpcprof.slurm import states
from hpcprof.units import GIB, format_bytes, format_duration

UNKNOWN = {
    "not-started": "never started, or ran for under a second",
    "running": "still running; Slurm records CPU time when a step ends",
    "impossible": "impossible figures, such as more CPU time than the allocation holds",
    "no-steps": "no steps, which hold the CPU time (sacct -X leaves them out)",
    "killed": "killed before Slurm recorded any CPU time",
    "not-recorded": "no CPU time on record; add TRESUsageInTot, or check JobAcctGatherType",
}
FLAGS = {
    "impossible": "impossible figures, kept out of every sum",
    "memory-over-request": "more memory than was requested, kept out of the memory sums",
    "first-node-only": "on several nodes without srun, so Slurm may have seen only the first",
    "first-node-memory": "memory of only the first of several nodes, kept out of the memory sums",
    "sampled-cpu": "CPU time from Slurm's samples, since TotalCPU missed it",
    "partial": "dumps disagree on the CPU time, since sacct -S and -E leave steps out",
    "measured": "figures from a run folder, not from Slurm",
}

_OVERSHOOT = 1.05  # clocks and rounding can put a fully busy job a little over its allocation
_LONGEST_SECONDS = 10 * 365 * 86400
_MOST_CPUS = 1e8


def exemption_reasons(policy: Policy) -> dict[str, str]:
    exempt, per_cpu = policy.exempt, format_bytes(policy.thresholds.memory_bound_per_cpu)
    return {
        "user": "the user is exempt",
        "account": "the account is exempt",
        "partition": "the partition is exempt",
        "qos": "the QOS is exempt",
        "gpu": "GPU jobs",
        "memory-bound": f"memory-bound, using {per_cpu} or more for each CPU",
        "short": f"shorter than {format_duration(exempt.shorter_than)}",
    }


class Rules:
    """A policy, with its exempt names as masks to index with the table's codes."""

    def __init__(self, table: JobTable, policy: Policy) -> None:
        self.policy, self.in_state = policy, table.in_state
        exempt = policy.exempt
        names = (exempt.users, exempt.accounts, exempt.partitions, exempt.qos)
        self.exempt = {
            field: table.labels[field].where(partial(_matches, patterns))
            for field, patterns in zip(("user", "account", "partition", "qos"), names, strict=True)
        }


def _matches(patterns: tuple[str, ...], name: str) -> bool:
    return any(fnmatchcase(name.lower(), pattern.lower()) for pattern in patterns)


def _first_of(cases: Mapping[str, Mask]) -> Ints:
    """For each job, the number of the first case that holds, counting from 1; or else 0."""
    return np.select(list(cases.values()), range(1, len(cases) + 1))


class Measures:
    """Figures for some jobs, an array each. Unknown is NaN."""

    def __init__(self, jobs: Records, rules: Rules) -> None:
        self.jobs, self._rules = jobs, rules
        self.thresholds = rules.policy.thresholds
        self.elapsed: Floats = jobs["elapsed"].copy()
        self.cpus: Floats = jobs["cpus"].astype(float)
        self.completed: Mask = rules.in_state({"COMPLETED"}, jobs)
        self._running: Mask = rules.in_state(states.UNFINISHED, jobs)
        self._killed: Mask = rules.in_state(states.KILLED, jobs) | jobs["step_killed"]
        self._absurd = (self.elapsed > _LONGEST_SECONDS) | (self.cpus > _MOST_CPUS)
        self.core_hours = np.where(self._absurd, np.nan, self.elapsed * self.cpus / 3600)
        self._total = np.where(
            jobs["cpu_seconds"] > 0, jobs["cpu_seconds"], jobs["step_cpu_seconds"]
        )
        # TotalCPU lacks the processes that were alive at a kill, and in some releases of Slurm
        # all of them. Slurm's periodic samples are then the better figure.
        sampled = jobs["sampled_cpu_seconds"]
        self._from_samples = (self._killed | (self._total < 0.5)) & (
            sampled > 2 * self._total + 0.5
        )
        self._from_samples &= ~jobs["measured"]
        # CPU time is rounded to the second, as seff does, since Elapsed is no finer.
        self.cpu_seconds: Floats = np.where(
            self._from_samples, sampled, np.floor(self._total + 0.5)
        )
        np.copyto(self.cpu_seconds, jobs["cpu_seconds"], where=jobs["measured"])
        self._impossible = self._absurd | (self._has_run & self._overshoots)
        self.unknown = self._unknown()
        self.rated: Mask = self.unknown == 0
        capacity = np.where(self.rated, self.elapsed * self.cpus, np.nan)
        self.cpu_efficiency: Floats = self.cpu_seconds / capacity
        self.wasted_core_hours: Floats = (capacity - self.cpu_seconds).clip(min=0) / 3600

    @cached_property
    def _has_run(self) -> Mask:
        return (self.elapsed > 0) & (self.cpus > 0)

    @property
    def _overshoots(self) -> Mask:
        return self.cpu_seconds > (self.elapsed + 1) * self.cpus * _OVERSHOOT

    def _unknown(self) -> Ints:
        jobs = self.jobs
        nothing = (self._total == 0) & ~self._from_samples & ~jobs["measured"]
        # A killed job may show only its shell's few milliseconds, however busy its program was.
        next_to_nothing = (self.cpu_seconds == 0) & ~jobs["sampled"] & ~jobs["measured"]
        has_steps = jobs["has_steps"]
        unrecorded = np.isnan(jobs["cpu_seconds"]) | (has_steps & ~jobs["gathered"])
        cases = {
            "not-started": ~self._has_run,
            "running": self._running,
            "impossible": self._impossible,
            "no-steps": nothing & ~has_steps & ~jobs["steps_filtered"],
            "killed": self._killed & (nothing | next_to_nothing),
            "not-recorded": nothing
            & (unrecorded | jobs["source_without_cpu"] | (jobs["state"] == 0)),
        }
        return _first_of({name: cases[name] for name in UNKNOWN})

    @cached_property
    def _finished(self) -> Mask:
        return self._has_run & ~self._running & ~self._impossible

    @cached_property
    def _steps_on_one_node(self) -> Mask:
        """It had several nodes, and no step on record that ran beyond the first."""
        jobs = self.jobs
        lone: Mask = (jobs["nodes"] > 1) & jobs["has_steps"] & ~jobs["has_srun"] & ~jobs["measured"]
        return lone

    @cached_property
    def peak_memory(self) -> Floats:
        peak = self.jobs["peak_memory"]
        return np.where((peak > 0) & ~self._running, peak, np.nan)

    @cached_property
    def memory_efficiency(self) -> Floats:
        share: Floats = self.peak_memory / self.jobs["requested_memory"]
        return share

    @cached_property
    def gib_hours(self) -> Floats:
        """Requested GiB-hours. NaN where the peak is in doubt, as after an out-of-memory kill."""
        known = self._finished & (self.memory_efficiency <= _OVERSHOOT)
        known &= ~self._rules.in_state({"OUT_OF_MEMORY"}, self.jobs) & ~self._steps_on_one_node
        return np.where(known, self.jobs["requested_memory"] / GIB * self.elapsed / 3600, np.nan)

    @cached_property
    def wasted_gib_hours(self) -> Floats:
        unused: Floats = self.gib_hours * (1 - self.memory_efficiency).clip(min=0)
        return unused

    @cached_property
    def time_efficiency(self) -> Floats:
        """Only a job that completed shows how long it needed."""
        return np.where(
            self.completed & self._finished, self.elapsed / self.jobs["time_limit"], np.nan
        )

    @cached_property
    def limit_core_hours(self) -> Floats:
        reserved: Floats = self.core_hours / self.time_efficiency.clip(max=1)
        return reserved

    @cached_property
    def memory_bound(self) -> Mask:
        """Where a site ties memory to CPUs, such a job needed its CPUs to get their memory."""
        return self.peak_memory >= self.cpus * self.thresholds.memory_bound_per_cpu

    @cached_property
    def exempt(self) -> Ints:
        """The number of the reason in ``exemption_reasons``, counting from 1; or else 0."""
        exempt = self._rules.policy.exempt
        cases = {field: table[self.jobs[field]] for field, table in self._rules.exempt.items()}
        cases["gpu"] = (self.jobs["gpus"] > 0) & exempt.gpu_jobs
        cases["memory-bound"] = self.memory_bound & exempt.memory_bound_jobs
        cases["short"] = self._has_run & (self.elapsed < exempt.shorter_than)
        return _first_of(cases)

    @cached_property
    def flags(self) -> dict[str, Mask]:
        jobs = self.jobs
        one_node_at_most = self.cpu_efficiency * jobs["nodes"] <= _OVERSHOOT
        return {
            "impossible": self._impossible,
            "memory-over-request": self.memory_efficiency > _OVERSHOOT,
            "first-node-only": self._steps_on_one_node & one_node_at_most,
            "first-node-memory": self._steps_on_one_node & (self.peak_memory > 0),
            "sampled-cpu": self._from_samples & self.rated,
            "partial": jobs["partial"] & ~jobs["measured"],
            "measured": jobs["measured"],
        }
