"""srun started N copies of a program that each do all the work, instead of N ranks."""

from __future__ import annotations

import re

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.wording import program_and_script
from hpcprof.analysis.workers import Task
from hpcprof.collect.model import Process
from hpcprof.groups import grouped
from hpcprof.probe.ranks import MPI_RANK_VARIABLES
from hpcprof.units import MIB, format_core_time, format_duration

# Ways for a program without MPI to learn which task it is.
_KNOWS_ITS_RANK = re.compile(
    r"SLURM_(PROCID|LOCALID|NODEID|GTIDS)|RANK\b|mpi4py|distributed|torchrun|lightning|accelerate"
    r"|deepspeed|horovod|submitit|dask|\bray\b|optuna"
)


def check(case: Case) -> Finding | None:
    steps = grouped(case.ranks, lambda task: task.step)
    tasks = max(steps.values(), key=lambda step: sum(t.cpu_seconds for t in step), default=[])
    seconds = [task.cpu_seconds for task in tasks]
    if len(tasks) < 2 or case.share_of_work(sum(seconds)) < 0.5:
        return None
    mains = [task.processes[0] for task in tasks]
    # The same work takes unequal times on unequal nodes, and a short task is seen only in part.
    alike = min(seconds) >= 0.5 * max(seconds) > 0 and len({p.command for p in mains}) == 1
    cause = _cause(case, tasks) if alike else None
    if cause is None:
        return None
    evidence, fix = cause
    command = " ".join(program_and_script(mains[0].command.split()))
    wasted = sum(seconds) - max(seconds)
    return Finding(
        "duplicate-tasks",
        "warning",
        f"The {len(tasks)} tasks appear to be copies that each do the same work, which wastes "
        f"{format_core_time(wasted)}.",
        phrases.sentences(
            f"Each ran `{command}` for about {format_duration(max(seconds))} of CPU time.",
            evidence,
        ),
        fix,
    )


def _cause(case: Case, tasks: list[Task]) -> tuple[str, str] | None:
    everyone = [process for task in tasks for process in task.processes]
    if any(process.mpi for process in everyone):
        if any(name in p.variables for p in everyone for name in MPI_RANK_VARIABLES):
            return None
        return (
            "They load MPI, but srun gave them no PMI rank, so each is rank 0 of 1.",
            "Start them with `srun --mpi=pmix` (`srun --mpi=list` shows the choices) or mpirun.",
        )
    mains = [task.processes[0] for task in tasks]
    texts = [*case.run.sources.values(), *case.run.job.command, *(p.command for p in everyone)]
    if any(p.mpi is None for p in mains) or any(map(_KNOWS_ITS_RANK.search, texts)):
        return None
    # A shell script only starts the tasks, so its text does not show what they ask.
    has_code = any(not line.shell for line in case.code.lines) or any(
        path.endswith(".py") for path in case.run.sources
    )
    if not has_code and not _same_traffic(mains):
        return None
    sign = "the code never asks which task it is" if has_code else "each read the same"
    return (
        f"They do not load MPI, and {sign}.",
        "Request --ntasks=1, with --cpus-per-task for threads or a pool. To share the work out, "
        "split it by $SLURM_PROCID or use a job array.",
    )


def _same_traffic(processes: list[Process]) -> bool:
    read = [process.read_bytes or 0 for process in processes]
    return min(read) >= MIB and min(read) >= 0.999 * max(read)
