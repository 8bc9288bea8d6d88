"""Mistakes in what a script runs, given what it requests.

A script can do anything, so these are warnings, raised only where it plainly shows the mistake.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.slurm.directives import Script
from hpcprof.slurm.options import Options
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.shebang import Shebang

LAUNCHERS = re.compile(
    r"(?<![\w-])(srun|mpirun|mpiexec|mpprun|orterun|prterun|aprun|ibrun|jsrun|charmrun|horovodrun"
    r"|deepspeed|pdsh|clush|ssh)(?![\w-])"
)
# Signs that a script changes which Python it gets, or what that Python can import.
ACTIVATION = re.compile(
    r"(?m)(^|[;&\s])(source|\.|module|ml|spack|workon|\S*activate|eval|uv|poetry|pixi|conda"
    r"|singularity|apptainer)\s|PATH\b"
)
# Signs that tasks are started some other way: by hand, from a variable, or by a program itself.
_OTHER_LAUNCH = re.compile(
    r"SLURM_(NTASKS|NPROCS|JOB_NODELIST|NODELIST|TASKS_PER_NODE|JOB_NUM_NODES|NNODES|CPUS_ON_NODE)"
    r"|\$\{?\w*(MPI|LAUNCH|RUN)\w*|(?<![&>|])&\s*(;|done|$)|\s-np\s"
    r"|(?<![\w.-])(parallel|xargs|torchrun|accelerate|orca|fluent|abaqus|comsol|lightning)\b(?!\.)"
    r"|(^|[;&]\s*)((ba|z)?sh\s+\S+|\S+\.(ba)?sh\b|make\b)"
)
_THREADS = re.compile(
    r"""\b((?:OMP|MKL|OPENBLAS|BLIS|NUMEXPR|NUMBA|JULIA)_NUM_THREADS)(?:=|\s+)["']?"""
    r"""(\d{1,9}\b|\$\{?SLURM_\w+\}?(?![:-]))"""
)
_SETS_PYTHONPATH = re.compile(r"(?<![\w$])PYTHONPATH=|\b(setenv|unset|unsetenv)\s+PYTHONPATH\b")
_TASK_OPTIONS = ("ntasks", "nodes", "ntasks-per-node")


def most_tasks(request: Options) -> int:
    """How many tasks srun would start."""
    per_node = _count(request, "ntasks-per-node") or 1
    return _count(request, "ntasks") or (_count(request, "nodes") or 1) * per_node


def body_problems(script: Script, request: Options) -> Iterator[Problem]:
    commands = {
        number: re.sub(r"(^|\s)#.*", "", line).strip()
        for number, line in enumerate(script.lines, start=1)
        if number > script.header_length
    }
    yield from _no_launcher(script, request, commands)
    if len(script.components) == 1:
        yield from _thread_counts(request, commands)
    if Shebang.parse(script.lines[0]).family != "python":
        yield from _hidden_from_profiler(request, commands)


def _no_launcher(script: Script, request: Options, commands: dict[int, str]) -> Iterator[Problem]:
    tasks, nodes = most_tasks(request), _count(request, "nodes") or 1
    if tasks == 1 or _any(LAUNCHERS, commands) or _any(_OTHER_LAUNCH, commands):
        return
    name = "nodes" if nodes > 1 else next(n for n in _TASK_OPTIONS if (_count(request, n) or 1) > 1)
    cpus = tasks * (_count(request, "cpus-per-task") or 1)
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


def _thread_counts(request: Options, commands: dict[int, str]) -> Iterator[Problem]:
    if request.keys() & {"exclusive", "cpus-per-gpu", "mincpus"}:
        return
    per_task = _count(request, "cpus-per-task")
    cpus = per_task or 1
    # With no launcher, one process has the CPUs of every task to itself.
    available = cpus if _any(LAUNCHERS, commands) else cpus * most_tasks(request)
    for number, command in commands.items():
        for variable, value in _THREADS.findall(command):
            follow = f"set {variable} to $SLURM_CPUS_PER_TASK"
            if "CPUS_PER_TASK" in value and per_task is None:
                message = f"{value} is not set in a job without --cpus-per-task."
                fix = "Add #SBATCH --cpus-per-task=N."
            elif value.isdigit() and int(value) > available:
                message = f"{variable} is {value}, but --cpus-per-task is {cpus}."
                fix = f"Request --cpus-per-task={value}, or {follow}."
            elif value.isdigit() and int(value) < cpus and _leaves_idle(int(value), commands):
                message = f"{variable} is {value}, so some of the {cpus} CPUs may stay idle."
                fix = f"Unless several processes share them, {follow}."
            else:
                continue
            yield Problem("thread-count", "warning", number, message, fix)


def _leaves_idle(threads: int, commands: dict[int, str]) -> bool:
    # One thread each is the right setting for a pool of processes, as a Python job may have.
    may_have_pool = re.compile(r"python|\.py\b|Rscript|julia|torchrun|SLURM_CPUS")
    if _any(_OTHER_LAUNCH, commands):
        return False
    return threads > 1 or not _any(may_have_pool, commands)


def _hidden_from_profiler(request: Options, commands: dict[int, str]) -> Iterator[Problem]:
    export = (request.get("export") or "ALL").upper()
    restored = _any(re.compile("SLURM_EXPORT_ENV|SRUN_EXPORT_ENV"), commands)
    put_back = max((n for n, text in commands.items() if "HPCPROF_PYTHONPATH" in text), default=0)
    for number, command in commands.items():
        keeps_old = number <= put_back or re.search(r"\$\{?PYTHONPATH", command)
        if _SETS_PYTHONPATH.search(command) and not keeps_old:
            message = "This replaces PYTHONPATH, through which hpcprof sees Python's lines."
            fix = "Keep the old value in front: PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}FOLDER."
            yield Problem("pythonpath", "warning", number, message, fix)
        if not re.search(r"(?<![\w-])srun\s", command):
            continue
        own = re.search(r"--export[= ][\"']?(\w+)", command)
        if not (own[1].upper() if own else "ALL" if restored else export).startswith("ALL"):
            message = (
                "Because of --export, srun starts its tasks without the script's environment: "
                "no modules, no venv and no line profile."
            )
            yield Problem("srun-export", "warning", number, message, "Write srun --export=ALL.")


def _any(pattern: re.Pattern[str], commands: dict[int, str]) -> bool:
    return any(map(pattern.search, commands.values()))


def _count(request: Options, name: str) -> int | None:
    """The option's number, or the least of its range."""
    match = re.match(r"\s*\+?(\d{1,9})", request.get(name) or "")
    return int(match[1]) if match else None
