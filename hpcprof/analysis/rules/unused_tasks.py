"""Several tasks were requested, and nothing launched them."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.text import plural


def check(case: Case) -> Finding | None:
    tasks = case.run.request.tasks or 1
    ran = max(case.launched_tasks, 1)
    if ran >= tasks or not case.wasteful or case.cpu.observed != case.cpu.allocated:
        return None
    # A process pool can use the CPUs of tasks that were never launched. Other rules judge that.
    theirs = ran * case.cpus / tasks
    if case.activity.share(case.activity.demand > 1.3 * theirs) > 0.15 or case.asleep.share > 0.7:
        return None
    launcher = f"srun or mpirun started {ran}" if case.launched_tasks else "no srun or mpirun ran"
    return Finding(
        "unused-tasks",
        case.severity,
        f"The job requested {tasks} tasks but ran {ran}: "
        f"{phrases.idle((case.cpus - theirs) * case.elapsed)}.",
        f"--ntasks only reserves CPUs for a launcher to fill, and {launcher}. The job kept "
        f"{case.cpu.cores_busy_mean:.1f} of {plural(case.cpus, 'core')} busy.",
        f"For an MPI program, start it with srun. Otherwise request --ntasks={ran}, and ask for "
        "the cores of threads or a process pool with --cpus-per-task.",
    )
