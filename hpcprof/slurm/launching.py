"""Whether a script starts anything on the tasks and nodes that it requests."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.slurm.directives import Script
from hpcprof.slurm.options import Options, count
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.tasks import TASK_OPTIONS, most_nodes, most_tasks

LAUNCHERS = re.compile(
    r"(?<![\w-])(srun|mpirun|mpiexec|mpprun|orterun|prterun|aprun|ibrun|jsrun|charmrun|horovodrun"
    r"|deepspeed|pdsh|clush|ssh)(?![\w-])"
)
THREAD_OPTION = r"\s-[jt@]|\s--?(?:[\w-]*(?:cores|cpus|threads|jobs|workers)|cpu|runThreadN|ntomp)"
_TASK_COUNT = r"""["']?\$\{?SLURM_(?:NTASKS|NPROCS|TASKS_PER_NODE|CPUS_ON_NODE)\w*"""
# What spreads work over the cores of the node that it runs on, and no further.
_ON_ONE_NODE = re.compile(
    r"(?m)(?<![&>|])& *(;|done|$)|(?<![\w.-])(parallel|xargs)\b(?![./-])"
    rf"|({THREAD_OPTION}|_NUM_THREADS|\s-[pP])[= ]*{_TASK_COUNT}"
)
# Signs that tasks are started some other way: by hand, from a variable, or by a program itself.
_MAY_REACH_NODES = re.compile(
    r"(?m)SLURM_(NTASKS|NPROCS|JOB_NODELIST|NODELIST|TASKS_PER_NODE|JOB_NUM_NODES|NNODES|CPUS_ON_NODE)"
    r"|\$\{?\w*(MPI|LAUNCH|RUN)\w*|\s-np\s|\s--(sshlogin|slf)|\bscontrol\s+show\s+hostn"
    r"|(?<![\w.-])(torchrun|accelerate|orca|fluent|abaqus|comsol|lightning)\b(?!\.)"
    r"|(^|[;&]\s*)((ba|z)?sh\s+\S+|\S+\.(ba)?sh\b|make\b(?!.*\s-j))"
)


def starts_several(text: str) -> bool:
    """Whether it may run several processes at once, other than through a launcher."""
    return bool(
        _ON_ONE_NODE.search(text) or _MAY_REACH_NODES.search(text) or "make" in text.split()
    )


def asks_for_threads(threads: int, text: str) -> bool:
    return bool(re.search(rf"(_NUM_THREADS|{THREAD_OPTION})[= ]?{threads}\b", text))


def unused_tasks(script: Script, request: Options, text: str) -> Iterator[Problem]:
    tasks, nodes = most_tasks(request), most_nodes(request)
    if count(request, "nodes") == 1 and tasks == nodes:  # a range such as 1-4 may get one node
        return
    # A count of tasks that is given to a one-node tool is no sign of anything more.
    rest = _ON_ONE_NODE.sub(lambda found: " -j " if "SLURM" in found[0] else found[0], text)
    if tasks == 1 or LAUNCHERS.search(text) or _MAY_REACH_NODES.search(rest):
        return
    given = [name for name in TASK_OPTIONS if name in request]
    name = (
        "nodes"
        if nodes > 1 and "nodes" in given
        else max(given, key=lambda n: count(request, n) != 1)
    )
    cpus = tasks * (count(request, "cpus-per-task") or 1)
    if _ON_ONE_NODE.search(text) or asks_for_threads(tasks, text):
        is_together = "nodes" in request or tasks <= (count(request, "ntasks-per-node") or 0)
        if nodes > 1 or not is_together:
            spread = (
                f"has {nodes} nodes" if nodes > 1 else f"may get its {tasks} tasks on several nodes"
            )
            message = f"The job {spread}, but what it runs can use only the first."
            fix = f"Request --nodes=1, or --ntasks=1 --cpus-per-task={cpus} and use those CPUs."
            yield Problem("one-node", "warning", script.line_of(name), message, fix)
        return
    wanted = f"{nodes} nodes" if nodes > 1 else f"{tasks} tasks"
    instead = "--nodes=1" if nodes > 1 else f"--ntasks=1 --cpus-per-task={cpus}"
    yield Problem(
        "no-launcher",
        "warning",
        script.line_of(name),
        f"The job requests {wanted}, but has no srun or mpirun, so its commands run once, "
        "on one node.",
        f"Put srun before an MPI program. For threads or multiprocessing, request {instead}.",
    )
