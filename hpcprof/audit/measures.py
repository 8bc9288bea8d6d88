"""Each job's efficiency and waste, or the reason that they are unknown."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from hpcprof.audit.policy import Policy, matches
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
    "jobstats": "figures from Jobstats (AdminComment), not from Slurm",
    "live": "still running, and rated on their use so far",
    "page-cache": "not taken for memory-bound, since Slurm's peak may include the page cache",
    "gpuutil": "GPU use from Slurm's gres/gpuutil, which is no mean: the true use may be lower",
    "gpu-unknown": "GPU jobs whose GPU use is unknown, so their unused cores are not blamed",
}
GPU_SOURCES = ("run folder", "jobstats", "slurm")
MEMORY_HEADROOM = 1.2

_OVERSHOOT = 1.05  # clocks and rounding can put a fully busy job a little over its allocation
_LONGEST_SECONDS = 10 * 365 * 86400
_MOST_CPUS = 1e8
_FULL = 0.99  # the page cache fills a job's memory to its limit, and the job lives on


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
    """A policy, as tables to index with the job table's codes.

    With ``window``, a start and an end on the local clock, only the hours inside it count.
    """

    def __init__(
        self, table: JobTable, policy: Policy, window: tuple[float, float] | None = None
    ) -> None:
        self.policy, self.window, self._table = policy, window, table
        exempt = policy.exempt
        names = (exempt.users, exempt.accounts, exempt.partitions, exempt.qos)
        self.exempt = {
            field: table.labels[field].where(partial(matches, patterns))
            for field, patterns in zip(("user", "account", "partition", "qos"), names, strict=True)
        }
        self._policies = list(map(policy.in_partition, table.labels["partition"].texts))
        self._settings: dict[str, Floats] = {}

    def in_state(self, names: Collection[str], jobs: Records) -> Mask:
        return self._table.in_state(names, jobs)

    def setting(self, path: str, jobs: Records) -> Floats:
        """Each job's value of this field of Policy, in its partition. None is NaN."""
        if path not in self._settings:
            self._settings[path] = np.array(list(map(attrgetter(path), self._policies)), float)
        values = self._settings[path]
        return values.take(jobs["partition"], mode="clip") if self.policy.partitions else values[:1]


def _first_of(cases: Mapping[str, Mask]) -> Ints:
    """For each job, the number of the first case that holds, counting from 1; or else 0."""
    return np.select(list(cases.values()), range(1, len(cases) + 1))


class Measures:
    """Figures for some jobs, an array each. Unknown is NaN."""

    def __init__(self, jobs: Records, rules: Rules) -> None:
        self.jobs, self._rules = jobs, rules
        self.elapsed: Floats = jobs["elapsed"].copy()
        self.cpus: Floats = jobs["cpus"].astype(float)
        self.completed: Mask = rules.in_state({"COMPLETED"}, jobs)
        self._running: Mask = rules.in_state(states.UNFINISHED, jobs)
        self._killed: Mask = rules.in_state(states.KILLED, jobs) | jobs["step_killed"]
        self._absurd = (self.elapsed > _LONGEST_SECONDS) | (self.cpus > _MOST_CPUS)
        self.hours = np.where(self._absurd, np.nan, self._counted_seconds() / 3600)
        self.core_hours = self.hours * self.cpus
        self._total = np.where(
            jobs["cpu_seconds"] > 0, jobs["cpu_seconds"], jobs["step_cpu_seconds"]
        )
        # TotalCPU lacks the processes that were alive at a kill, and in some releases of Slurm
        # all of them. Slurm's periodic samples are then the better figure.
        sampled = jobs["sampled_cpu_seconds"]
        self._from_samples = (self._killed | (self._total < 0.5)) & (
            sampled > 2 * self._total + 0.5
        )
        self._from_jobstats = (jobs["jobstats_cpu_seconds"] >= 0) & ~jobs["measured"]
        self._watched = jobs["measured"] | self._from_jobstats | jobs["live"]
        self._from_samples &= ~self._watched
        # CPU time is rounded to the second, as seff does, since Elapsed is no finer.
        self.cpu_seconds: Floats = np.where(
            self._from_samples, sampled, np.floor(self._total + 0.5)
        )
        np.copyto(self.cpu_seconds, jobs["jobstats_cpu_seconds"], where=self._from_jobstats)
        np.copyto(self.cpu_seconds, jobs["cpu_seconds"], where=jobs["measured"] | jobs["live"])
        self._impossible = self._absurd | (self._has_run & self._overshoots)
        self.unknown = self._unknown()
        self.rated: Mask = self.unknown == 0
        capacity = np.where(self.rated, self.elapsed * self.cpus, np.nan)
        self.cpu_efficiency: Floats = self.cpu_seconds / capacity
        self.wasted_core_hours: Floats = (capacity - self.cpu_seconds).clip(min=0) / 3600
        if rules.window:
            self.wasted_core_hours *= self.core_hours * 3600 / capacity

    def threshold(self, name: str) -> Floats:
        return self._rules.setting(f"thresholds.{name}", self.jobs)

    def setting(self, name: str) -> Floats:
        return self._rules.setting(name, self.jobs)

    def in_state(self, *names: str) -> Mask:
        return self._rules.in_state(names, self.jobs)

    @cached_property
    def began(self) -> Floats:
        """On the local clock, and 0 where that is unknown."""
        start = self.jobs["start"]
        return np.where(start > 0, start, self.jobs["submit"]).astype(float)

    @cached_property
    def span(self) -> tuple[Floats, Floats]:
        """The start and the end of the part that counts."""
        first, last = self._rules.window or (-np.inf, np.inf)
        return self.began.clip(first, last), (self.began + self.elapsed).clip(first, last)

    def _counted_seconds(self) -> Floats:
        if not self._rules.window:
            return self.elapsed
        return np.where(self.began > 0, self.span[1] - self.span[0], self.elapsed)

    @cached_property
    def _has_run(self) -> Mask:
        return (self.elapsed > 0) & (self.cpus > 0)

    @property
    def _overshoots(self) -> Mask:
        return self.cpu_seconds > (self.elapsed + 1) * self.cpus * _OVERSHOOT

    def _unknown(self) -> Ints:
        jobs = self.jobs
        nothing = (self._total == 0) & ~self._from_samples & ~self._watched
        # A killed job may show only its shell's few milliseconds, however busy its program was.
        next_to_nothing = (self.cpu_seconds == 0) & ~jobs["sampled"] & ~self._watched
        has_steps = jobs["has_steps"]
        unrecorded = np.isnan(jobs["cpu_seconds"]) | (has_steps & ~jobs["gathered"])
        cases = {
            "not-started": ~self._has_run,
            "running": self._running & ~jobs["live"],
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
        lone: Mask = (jobs["nodes"] > 1) & jobs["has_steps"] & ~jobs["has_srun"]
        lone &= ~(jobs["measured"] | self._from_jobstats)
        return lone

    @cached_property
    def _memory_from_jobstats(self) -> Mask:
        found: Mask = (self.jobs["jobstats_memory"] > 0) & ~self.jobs["measured"]
        return found

    @cached_property
    def _peak_so_far(self) -> Floats:
        jobs = self.jobs
        peak = np.where(self._memory_from_jobstats, jobs["jobstats_memory"], jobs["peak_memory"])
        return np.where(peak > 0, peak, np.nan)

    @cached_property
    def peak_memory(self) -> Floats:
        return np.where(self._running, np.nan, self._peak_so_far)

    @cached_property
    def peak_is_one_steps(self) -> Mask:
        """Its steps ran side by side, and Slurm's peak is that of the largest alone."""
        overlapped: Mask = self.jobs["srun_seconds"] > self.elapsed * _OVERSHOOT + 1
        overlapped &= ~self.jobs["measured"] & ~self._memory_from_jobstats
        return overlapped

    @cached_property
    def peak_may_be_cache(self) -> Mask:
        jobs, said = self.jobs, self.setting("maxrss_includes_cache")
        full = (self._peak_so_far >= _FULL * jobs["requested_memory"]) & ~jobs["old_release"]
        suspect = np.where(np.isnan(said), full | jobs["counts_cache"], said == 1)
        exact = jobs["measured"] | self._memory_from_jobstats | self.in_state("OUT_OF_MEMORY")
        doubtful: Mask = suspect & ~exact
        return doubtful

    @cached_property
    def memory_efficiency(self) -> Floats:
        share: Floats = self.peak_memory / self.jobs["requested_memory"]
        return share

    @cached_property
    def gib_hours(self) -> Floats:
        """Requested GiB-hours. NaN where the peak is in doubt, as after an out-of-memory kill."""
        known = self._finished & (self.memory_efficiency <= _OVERSHOOT)
        known &= ~self.in_state("OUT_OF_MEMORY") & ~self._steps_on_one_node
        return np.where(known, self.jobs["requested_memory"] / GIB * self.hours, np.nan)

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
        large = self.peak_memory >= self.cpus * self.threshold("memory_bound_per_cpu")
        return large & ~self.peak_may_be_cache

    @cached_property
    def _fills_its_cpus_memory(self) -> Mask:
        """With the usual headroom, fewer CPUs would not have brought enough memory."""
        theirs = self.cpus * self.threshold("memory_bound_per_cpu")
        np.fmin(
            theirs, self.jobs["requested_memory"], out=theirs, where=self.jobs["memory_per_cpu"]
        )
        return self._peak_so_far * MEMORY_HEADROOM >= theirs

    @cached_property
    def sized_by_memory(self) -> Mask:
        return self._fills_its_cpus_memory & ~self.peak_may_be_cache

    @cached_property
    def has_gpus(self) -> Mask:
        found: Mask = self.jobs["gpus"] > 0
        return found

    @cached_property
    def gpu_hours(self) -> Floats:
        hours: Floats = self.jobs["gpus"] * self.hours
        return hours

    @cached_property
    def gpu_source(self) -> Ints:
        """The number of its entry in GPU_SOURCES, counting from 1; or 0 for an unknown use."""
        jobs = self.jobs
        if not self.has_gpus.any():
            return np.zeros(len(jobs), np.int64)
        rated = self.has_gpus & (self._finished | (jobs["live"] & self._has_run))
        watched = rated & (jobs["mean_gpu_use"] >= 0)
        sampled = rated & jobs["gpu_sampled"] & ~jobs["gpu_missed"] & ~jobs["gpu_slices"]
        sampled &= (self.setting("gpuutil_works") == 1) & (~(jobs["nodes"] > 1) | jobs["has_srun"])
        cases = (watched & jobs["gpu_measured"], watched, sampled)
        return _first_of(dict(zip(GPU_SOURCES, cases, strict=True)))

    def _gpu_from(self, source: str) -> Mask:
        found: Mask = self.gpu_source == GPU_SOURCES.index(source) + 1
        return found

    @cached_property
    def gpu_efficiency(self) -> Floats:
        jobs, source = self.jobs, self.gpu_source
        use = np.where(source > 0, jobs["mean_gpu_use"].astype(float), np.nan)
        sampled = self._gpu_from("slurm")
        np.divide(jobs["gpu_seconds"], self.elapsed * jobs["gpus"], out=use, where=sampled)
        # The table holds these to 7 digits.
        return use.clip(max=1).round(6)

    @cached_property
    def wasted_gpu_hours(self) -> Floats:
        unused: Floats = self.gpu_hours * (1 - self.gpu_efficiency)
        return unused

    @cached_property
    def lost(self) -> Mask:
        return self.in_state(*states.LOST)

    @cached_property
    def lost_core_hours(self) -> Floats:
        return np.where(self.jobs["state"] > 0, self.core_hours * self.lost, np.nan)

    @cached_property
    def exempt(self) -> Ints:
        """The number of the reason in ``exemption_reasons``, counting from 1; or else 0."""
        exempt = self._rules.policy.exempt
        cases = {field: table[self.jobs[field]] for field, table in self._rules.exempt.items()}
        cases["gpu"] = self.has_gpus & exempt.gpu_jobs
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
            "jobstats": self._from_jobstats
            | self._memory_from_jobstats
            | self._gpu_from("jobstats"),
            "live": jobs["live"] & self.rated,
            "page-cache": self._fills_its_cpus_memory & self.peak_may_be_cache,
            "gpuutil": self._gpu_from("slurm"),
            "gpu-unknown": self.has_gpus & self._has_run & (self.gpu_source == 0),
        }
