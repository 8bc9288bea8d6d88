"""What was wrong with a job, and a request that keeps what it needed.

Accounting has only means and peaks, so each cut leaves room, and a doubt leaves the request alone.
"""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from hpcprof.analysis.wording import memory_rounded, sbatch_memory, sbatch_time
from hpcprof.audit.blame import Blame
from hpcprof.audit.measures import MEMORY_HEADROOM
from hpcprof.audit.model import Advice
from hpcprof.audit.table import Floats, Mask
from hpcprof.slurm.values import format_memory
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_duration

_BUSY = 0.9  # of the CPUs or GPUs that are advised
_TIME_HEADROOM = 1.5
_UNEVEN_NODES = 1.5
_FAR_ENOUGH = 0.5  # of its time limit, for a job that did not complete to show what it uses
_GROWTH = 2  # of a limit that a job ran into
# What Slurm refuses beside an advised option, or lets override it.
_REPLACED = {
    "gpus": ("--gres=gpu", "--gpus-per-node", "--gpus-per-task"),
    "nodes": ("--ntasks-per-node",),
    "cpus-per-task": ("--cpus-per-gpu",),
    "mem": ("--mem-per-cpu", "--mem-per-gpu"),
}


def advise(blame: Blame) -> Advice:
    """For one job, or for several runs of one script, all of which the request must suit."""
    return _Adviser(blame).advice()


def _most(figures: Floats) -> float:
    return float(np.fmax.reduce(figures))


def _any_of(options: Sequence[str]) -> str:
    return " or ".join(filter(None, (", ".join(options[:-1]), options[-1])))


class _Adviser:
    def __init__(self, blame: Blame) -> None:
        self._blame, self._jobs = blame, blame.jobs
        self._said: list[str] = []
        self._options: dict[str, object] = {}
        records = blame.jobs.jobs
        # Where their number is unknown, the whole job's memory is enough for any one node.
        self._nodes = max(_most(np.nan_to_num(records["nodes"])), 1)
        self._tasks = max(round(_most(records["step_tasks"])), 1)
        self._memory, self._limit = _most(records["requested_memory"]), _most(records["time_limit"])
        self._longest = _most(blame.jobs.elapsed)
        # A job that stopped early, or still runs, has not shown all that it needs.
        self._mostly_completed = bool(blame.jobs.completed.mean() > 0.5)
        shown = blame.jobs.in_state("COMPLETED", "TIMEOUT") | (records["state"] == 0)
        shown |= blame.jobs.elapsed >= _FAR_ENOUGH * records["time_limit"]
        self._may_cut = bool(shown.any())

    def advice(self) -> Advice:
        self._advise_on_ending()
        self._advise_on_gpus()
        self._advise_on_cpus()
        self._advise_on_memory()
        self._advise_on_time()
        if replaced := [old for name in self._options for old in _REPLACED.get(name, ())]:
            self._said.append(f"The new request replaces any {_any_of(replaced)}: remove those.")
        request = " ".join(f"--{name}={value}" for name, value in self._options.items())
        return Advice(tuple(self._said), request or None)

    def _is_over(self, resource: str) -> bool:
        share = self._blame.share(resource)
        return bool(np.nansum(share.blamed * share.is_over) > np.nansum(share.blamed) / 2)

    def _subject(self, found: Mask) -> str:
        return "It" if len(found) == 1 else f"{found.sum():,} of the {len(found):,} runs"

    def _advise_on_ending(self) -> None:
        jobs = self._jobs
        if (found := jobs.in_state("OUT_OF_MEMORY")).any():
            had = f", with {format_bytes(self._memory)}" * (self._memory > 0)
            self._said.append(f"{self._subject(found)} ran out of memory{had}.")
            if self._memory > 0:
                self._options["mem"] = sbatch_memory(_GROWTH * self._memory / self._nodes)
        lost = self._blame.share("lost")
        if np.nansum(lost.blamed) <= np.nansum(lost.allowed):
            return
        if (found := jobs.in_state("TIMEOUT")).any():
            self._said.append(f"{self._subject(found)} reached the time limit.")
            if (found & ~self._blame.patterns["zero-cpu"]).any():
                self._said.append(
                    "Unless it was meant to stop there, it needs a longer one, or checkpoints."
                )
                self._options["time"] = sbatch_time(
                    _GROWTH * np.fmax(self._limit, 0) or self._longest
                )
        if (found := jobs.in_state("FAILED")).any():
            self._said.append(
                f"{self._subject(found)} failed. Read the end of the output, and try the fix in "
                "a short job."
            )

    def _advise_on_gpus(self) -> None:
        jobs = self._jobs
        if not self._is_over("gpu"):
            return
        gpus, busiest = _most(jobs.jobs["gpus"]), _most(jobs.gpu_efficiency * jobs.jobs["gpus"])
        read = ~np.isnan(jobs.gpu_efficiency)
        known = read[jobs.completed].all()
        memory = _most(jobs.jobs["gpu_memory"])
        if self._blame.patterns["zero-gpu"][read].all() and not memory:
            self._said.append(
                "It never used a GPU. If it should have, check that the program finds one. If not, "
                "remove --gpus or --gres, and use a partition without GPUs."
            )
            if self._may_cut:
                self._options["gres"] = "none"
            return
        if not self._may_cut:
            self._said.append("It made little use of its GPUs, in the time that it has had.")
            return
        # Each task and each node keeps a GPU, and as many as the others.
        sharers = max(self._tasks, round(self._nodes))
        fewer = max(math.ceil(busiest / _BUSY / sharers), 1) * sharers
        if known and fewer < gpus:
            data = f" and its {format_bytes(memory)} of GPU memory fits" * (memory > 0)
            self._said.append(
                f"{plural(fewer, 'GPU')} should do, with the same CPUs, if the program can be "
                f"told to use fewer{data}."
            )
            self._options["gpus"] = fewer
            self._longest += _most(jobs.gpu_efficiency * jobs.elapsed) * gpus / fewer
        else:
            self._said.append("Feed the GPU faster, or do the work that needs none in another job.")

    def _advise_on_cpus(self) -> None:
        jobs, patterns = self._jobs, self._blame.patterns
        if not self._is_over("cpu"):
            return
        if jobs.flags["first-node-only"].any():
            self._said.append("Slurm saw only its first node at work. Start the program with srun.")
            return
        cpus, busiest = _most(jobs.cpus), _most(jobs.cpu_efficiency * jobs.cpus)
        if patterns["zero-cpu"][jobs.rated].all():
            self._said.append(
                "It used next to no CPU. If it hung or was a session left open, end it sooner."
            )
        elif patterns["serial"][jobs.rated].all():
            self._said.append(
                "It kept one core busy. Tell the program to use more, or ask for one."
            )
        else:
            most = "It" if len(jobs.jobs) == 1 else "The busiest run"
            self._said.append(
                f"{most} kept {busiest:.1f} of its {cpus:,.0f} cores busy on average."
            )
        # A GPU that is short of work may be waiting for these very cores.
        feeds_gpus = jobs.has_gpus.any() and "gres" not in self._options
        needed = feeds_gpus or jobs.sized_by_memory.any()
        if needed or jobs.flags["live"].any() or not self._may_cut:
            return
        serial = (patterns["serial"] | patterns["zero-cpu"])[jobs.rated].all()
        self._cut_cpus(1 if serial else math.ceil(busiest / _BUSY), cpus, bool(serial))

    def _cut_cpus(self, needed: int, cpus: float, serial: bool) -> None:
        jobs, tasks = self._jobs, self._tasks
        if jobs.peak_is_one_steps.any() or (tasks == 1 and self._nodes > 1 and not serial):
            return
        each = math.ceil(needed / tasks)
        if each * tasks >= cpus:
            if tasks > 1:
                self._said.append("If the program allows it, run it with fewer tasks.")
            return
        if self._nodes > 1 and tasks == 1:
            self._options["nodes"], self._nodes = 1, 1
        self._options |= {"ntasks": tasks, "cpus-per-task": each}
        if serial:
            self._longest = max(self._longest, _most(jobs.cpu_seconds))
        else:
            # At worst, all of its work is shared among the fewer CPUs and none overlaps its waits.
            self._longest += _most(jobs.cpu_seconds) / (each * tasks)
            self._said.append("On fewer it may take longer.")

    def _advise_on_memory(self) -> None:
        jobs = self._jobs
        peak = _most(jobs.peak_memory)
        doubtful = (np.isnan(jobs.gib_hours) | jobs.peak_is_one_steps)[jobs.completed]
        sure = self._mostly_completed and not doubtful.any()
        excess = self._is_over("memory") and not jobs.in_state("OUT_OF_MEMORY").any()
        if excess:
            self._said.append(
                f"It used at most {format_bytes(peak)} of {format_bytes(self._memory)} of memory."
            )
        # Memory may come with each CPU or GPU, and would go with them.
        smaller = bool(self._options.keys() & {"cpus-per-task", "gpus", "gres"})
        if "mem" in self._options or not (excess or smaller):
            return
        if not self._memory > 0:
            others = _any_of(_REPLACED["mem"])
            self._said.append(f"Keep the memory that it had, with --mem in place of any {others}.")
            return
        had = self._memory / self._nodes
        wanted = memory_rounded(MEMORY_HEADROOM * peak) if sure else had
        if sure and excess and self._nodes > 1 and wanted >= had:
            wanted = memory_rounded(_UNEVEN_NODES * peak / self._nodes)
            self._said.append("The new --mem is for nodes that hold about equal shares.")
        if smaller or wanted < had:
            self._options["mem"] = format_memory(min(wanted, had))
        if smaller and jobs.flags["page-cache"].any():
            self._said.append("Its peak memory may include the page cache, so it may need less.")

    def _advise_on_time(self) -> None:
        if "time" in self._options or not self._limit > 0:
            return
        slower = self._longest > _most(self._jobs.elapsed)
        if slower and self._longest > self._limit:
            self._options["time"] = sbatch_time(self._longest)
            return
        roomy = self._jobs.completed.all() and self._blame.patterns["excess-time"].all()
        wanted = _TIME_HEADROOM * self._longest
        # How much longer it would take on fewer GPUs cannot be told.
        if roomy and wanted < self._limit / 2 and not self._jobs.has_gpus.any():
            ran, limit = format_duration(_most(self._jobs.elapsed)), format_duration(self._limit)
            self._said.append(f"It ran for {ran} of its limit of {limit}.")
            self._options["time"] = sbatch_time(wanted)
