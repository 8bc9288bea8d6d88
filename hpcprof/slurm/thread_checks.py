"""Thread counts that do not suit the request, whether written out or taken from a variable."""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.slurm.launching import LAUNCHERS, THREAD_OPTION, asks_for_threads, starts_several
from hpcprof.slurm.options import Options, count
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.tasks import most_nodes, most_tasks

_VALUE = r"""["']?(?P<value>\d{1,9}\b|\$\(nproc\)|`nproc`|\$\w+|\$\{\w+(?:\}|:?-[^}]*\}))"""
_VARIABLES = r"(?:OMP|MKL|OPENBLAS|BLIS|NUMEXPR|NUMBA|JULIA)_NUM_THREADS"
_IN_VARIABLE = re.compile(rf"\b(?P<name>{_VARIABLES})(?:=|\s+){_VALUE}(?![\w/*])")
_IN_OPTION = re.compile(rf"(?P<name>{THREAD_OPTION})[= ]*{_VALUE}")
_SIZES_TASKS = re.compile(r"\bsrun\b.*\s(-c|--cpus-per-task)|\bPE=")
_PLACES_TASKS = re.compile(r"\s(-n ?|-np |--ntasks[= ])1\b|\s-+(ntasks-per-node|n?pp?e?r?n|map-by)")
_TESTS_CPUS_PER_TASK = re.compile(r"""(-[nzv] "?\$?\{?|\$\?)SLURM_CPUS_PER_TASK""")
_PER_TASK = "SLURM_CPUS_PER_TASK"
_OF_A_NODE = ("SLURM_CPUS_ON_NODE", "SLURM_JOB_CPUS_PER_NODE", "nproc")
_OF_TASKS = {
    **dict.fromkeys(("SLURM_NTASKS", "SLURM_NPROCS"), "tasks"),
    **dict.fromkeys(("SLURM_NTASKS_PER_NODE", "SLURM_TASKS_PER_NODE"), "tasks on a node"),
    **dict.fromkeys(("SLURM_NNODES", "SLURM_JOB_NUM_NODES"), "nodes"),
}
_OTHER_COUNTS = re.compile(r"SLURM_(CPUS_PER_GPU|ARRAY_|GPUS|THREADS_PER_CORE|.*_HET_GROUP_)")


def thread_counts(request: Options, commands: dict[int, str], text: str) -> Iterator[Problem]:
    for number, command in commands.items():
        for found in (*_IN_VARIABLE.finditer(command), *_IN_OPTION.finditer(command)):
            is_option, name = found.re is _IN_OPTION, found["name"].strip()
            value = _followed(found["value"], text)
            # An option is for one command, and a variable for every task that is started later.
            launch = command[: found.start()] if is_option else text
            if value.isdigit():
                said = None if is_option else _wrong_number(name, int(value), request, text)
            else:
                said = _wrong_variable(name, value, request, launch, text)
            if said:
                yield Problem("thread-count", "warning", number, *said)


def _followed(value: str, text: str) -> str:
    """What a variable of the script's own was set to, where that is done once."""
    name = value.strip("${}")
    if not re.fullmatch(r"\w+", name) or value.isdigit():
        return value
    if len(re.findall(rf"(?<![\w${{-]){name}\b", text)) != 1:
        return value
    assigned = re.search(rf"""(?m)(?<![\w-]){name}={_VALUE}["']?\s*(;|$)""", text)
    return assigned["value"] if assigned else value


def _has_unknown_cpus(request: Options) -> bool:
    return bool(request.keys() & {"exclusive", "cpus-per-gpu", "mincpus", "tres-per-task"})


def _wrong_number(name: str, threads: int, request: Options, text: str) -> tuple[str, str] | None:
    if _has_unknown_cpus(request):
        return None
    cpus, follow = count(request, "cpus-per-task") or 1, f"set {name} to ${_PER_TASK}"
    # With no launcher, or one that sizes its own tasks, a process may have every task's CPUs.
    as_requested = LAUNCHERS.search(text) and not _SIZES_TASKS.search(text)
    if threads > (cpus if as_requested else cpus * most_tasks(request)):
        message = f"{name} is {threads}, but --cpus-per-task is {cpus}."
        return message, f"Request --cpus-per-task={threads}, or {follow}."
    if threads < cpus and _leaves_idle(threads, cpus, text):
        message = f"{name} is {threads}, so some of the {cpus} CPUs may stay idle."
        return message, f"Unless several processes share them, {follow}."
    return None


def _leaves_idle(threads: int, cpus: int, text: str) -> bool:
    if starts_several(text) or asks_for_threads(cpus, text):
        return False
    # One thread each is the right setting for a pool of processes, as a Python job may have.
    return threads > 1 or not re.search(r"python|\.py\b|Rscript|julia|SLURM_CPUS", text)


def _wrong_variable(
    name: str, value: str, request: Options, launch: str, text: str
) -> tuple[str, str] | None:
    """``launch`` is the text in which a launcher would start the program."""
    variable = re.findall(r"\w+", value)[0]
    if re.search(rf"(?<![\w${{]){variable}[= ]", text) and variable != "nproc":
        return None  # the script sets it
    cpus, tasks, nodes = count(request, "cpus-per-task"), most_tasks(request), most_nodes(request)
    fix = f"Use ${_PER_TASK}" + ("." if cpus else ", and request --cpus-per-task=N.")
    is_for_each_task = (
        tasks > 1
        and LAUNCHERS.search(launch)
        and not (_SIZES_TASKS.search(launch) or _PLACES_TASKS.search(launch))
    )
    if variable == _PER_TASK:
        is_guarded = "-" in value or _TESTS_CPUS_PER_TASK.search(text)
        if not (cpus or is_guarded or "tres-per-task" in request):
            message = f"{value} is not set in a job without --cpus-per-task."
            return message, "Add #SBATCH --cpus-per-task=N."
    elif variable in _OF_A_NODE:
        if is_for_each_task and tasks > nodes:
            message = (
                f"{name} is {value}, the CPUs of all of a node's tasks, and each takes as many."
            )
            return message, fix
    elif counted := _OF_TASKS.get(variable):
        is_one = tasks == 1 or counted == "nodes" or (tasks == nodes and counted != "tasks")
        has_more = (cpus or 1) > 1 or (_has_unknown_cpus(request) and "exclusive" in request)
        if is_for_each_task or (is_one and has_more and not name.startswith(("-j", "--jobs"))):
            return f"{name} is {value}, which counts {counted}, and not the CPUs of each task.", fix
        if tasks == 1 and has_more:
            return f"{name} is {value}, and the job has one task.", fix
    elif variable.startswith("SLURM_") and not _OTHER_COUNTS.match(variable) and name[0] != "-":
        return f"{name} is {value}, which is not a count of CPUs that Slurm sets.", fix
    return None
