"""Mistakes in what a script runs, given what it requests.

A script can do anything, so these are warnings, raised only where it plainly shows the mistake.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.hostlist import expand_hostlist
from hpcprof.slurm.directives import Script
from hpcprof.slurm.options import Options, count
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.shebang import Shebang
from hpcprof.slurm.shell import quoted_lines, without_comments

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
    r"(?m)SLURM_(NTASKS|NPROCS|JOB_NODELIST|NODELIST|TASKS_PER_NODE|JOB_NUM_NODES|NNODES|CPUS_ON_NODE)"
    r"|\$\{?\w*(MPI|LAUNCH|RUN)\w*|(?<![&>|])& *(;|done|$)|\s-np\s"
    r"|(?<![\w.-])(parallel|xargs|torchrun|accelerate|orca|fluent|abaqus|comsol|lightning)\b(?!\.)"
    r"|(^|[;&]\s*)((ba|z)?sh\s+\S+|\S+\.(ba)?sh\b|make\b)"
)
_THREADS = re.compile(
    r"""\b((?:OMP|MKL|OPENBLAS|BLIS|NUMEXPR|NUMBA|JULIA)_NUM_THREADS)(?:=|\s+)["']?"""
    r"""(\d{1,9}\b|\$\{?SLURM_\w+\}?(?![:-]))"""
)
_SETS_PYTHONPATH = re.compile(r"(?<![\w$])PYTHONPATH=|\b(setenv|unset|unsetenv)\s+PYTHONPATH\b")
_PRINTS = re.compile(r"(echo|printf)\s[^;&|]*$")
_SIZES_TASKS = re.compile(r"\bsrun\b.*\s(-c|--cpus-per-task)|\bPE=")
_TESTS_CPUS_PER_TASK = re.compile(r"""(-[nzv] "?\$?\{?|\$\?)SLURM_CPUS_PER_TASK""")
TASK_OPTIONS = (
    "ntasks",
    "nodes",
    "ntasks-per-node",
    "ntasks-per-gpu",
    "nodelist",
    "nodefile",
    "gpus-per-task",
    "tres-per-task",
)


def most_tasks(request: Options) -> int:
    """How many tasks srun could start."""
    nodes = most_nodes(request)
    if tasks := count(request, "ntasks"):
        return tasks
    if per_node := count(request, "ntasks-per-node"):
        return nodes * per_node
    gres = [entry for entry in (request.get("gres") or "").split(",") if entry.startswith("gpu")]
    on_node = _gpus(request.get("gpus-per-node")) or _gpus(",".join(gres))
    gpus = _gpus(request.get("gpus")) or nodes * on_node
    by_tres = re.findall(r"gres/gpu[^,]*", (request.get("tres-per-task") or "").replace("=", ":"))
    per_task = _gpus(request.get("gpus-per-task")) or _gpus(",".join(by_tres))
    return max(nodes, gpus * (count(request, "ntasks-per-gpu") or 0), per_task and gpus // per_task)


def most_nodes(request: Options) -> int:
    """The top of a range, or the nodes that are named. A file of names counts as two."""
    if numbers := re.findall(r"\d{1,9}", (request.get("nodes") or "").partition(":")[0]):
        return max(*map(int, numbers), 1)
    names = request.get("nodelist") or ""
    if "/" in names or request.get("nodefile"):
        return 2
    try:
        return len(set(expand_hostlist(names))) or 1
    except ValueError:
        return 1


def _gpus(value: str | None) -> int:
    """As in 2, a100:2, gpu:a100:2,gpu:v100:1 or a bare gpu."""
    counts = (entry.rpartition(":")[2] for entry in (value or "").split(",") if entry)
    return sum(int(word[:9]) if word.isdecimal() else 1 for word in counts)


def passes_environment(export: str | None) -> bool:
    """Whether this value of --export keeps the variables that it does not name."""
    return "ALL" in (export or "ALL").upper().split(",")


def _body(script: Script) -> dict[int, str]:
    lines = enumerate(map(without_comments, script.lines), start=1)
    return {number: line.strip() for number, line in lines if number > script.header_length}


def command_lines(script: Script) -> dict[int, str]:
    quoted = quoted_lines(script.lines)
    return {n: s for n, s in _body(script).items() if n not in quoted and not _PRINTS.match(s)}


def body_problems(script: Script, request: Options) -> Iterator[Problem]:
    commands, text = command_lines(script), "\n".join(_body(script).values())
    yield from _no_launcher(script, request, text)
    if len(script.components) == 1:
        yield from _thread_counts(request, commands, text)
    if Shebang.parse(script.lines[0]).family != "python":
        yield from _hidden_from_profiler(request, commands, text)


def _no_launcher(script: Script, request: Options, text: str) -> Iterator[Problem]:
    tasks, nodes = most_tasks(request), most_nodes(request)
    if count(request, "nodes") == 1 and tasks == nodes:  # a range such as 1-4 may get one node
        return
    if tasks == 1 or LAUNCHERS.search(text) or _OTHER_LAUNCH.search(text):
        return
    if request.get("nodes") == "1" and _asks_for_threads(tasks, text):
        return
    given = [name for name in TASK_OPTIONS if name in request]
    name = (
        "nodes"
        if nodes > 1 and "nodes" in given
        else max(given, key=lambda n: count(request, n) != 1)
    )
    cpus = tasks * (count(request, "cpus-per-task") or 1)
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


def _thread_counts(request: Options, commands: dict[int, str], text: str) -> Iterator[Problem]:
    if request.keys() & {"exclusive", "cpus-per-gpu", "mincpus"}:
        return
    per_task = count(request, "cpus-per-task")
    cpus = per_task or 1
    # With no launcher, or one that sizes its own tasks, a process may have every task's CPUs.
    as_requested = LAUNCHERS.search(text) and not _SIZES_TASKS.search(text)
    available = cpus if as_requested else cpus * most_tasks(request)
    unset = per_task is None and not _TESTS_CPUS_PER_TASK.search(text)
    for number, command in commands.items():
        for variable, value in _THREADS.findall(command):
            follow = f"set {variable} to $SLURM_CPUS_PER_TASK"
            if "CPUS_PER_TASK" in value and unset:
                message = f"{value} is not set in a job without --cpus-per-task."
                fix = "Add #SBATCH --cpus-per-task=N."
            elif value.isdigit() and int(value) > available:
                message = f"{variable} is {value}, but --cpus-per-task is {cpus}."
                fix = f"Request --cpus-per-task={value}, or {follow}."
            elif value.isdigit() and int(value) < cpus and _leaves_idle(int(value), cpus, text):
                message = f"{variable} is {value}, so some of the {cpus} CPUs may stay idle."
                fix = f"Unless several processes share them, {follow}."
            else:
                continue
            yield Problem("thread-count", "warning", number, message, fix)


def _leaves_idle(threads: int, cpus: int, text: str) -> bool:
    if _OTHER_LAUNCH.search(text) or _asks_for_threads(cpus, text):
        return False
    # One thread each is the right setting for a pool of processes, as a Python job may have.
    return threads > 1 or not re.search(r"python|\.py\b|Rscript|julia|SLURM_CPUS", text)


def _asks_for_threads(threads: int, text: str) -> bool:
    option = r"_NUM_THREADS|\s-[jt@]|\s-[\w-]*(cores|cpus|threads|jobs|workers)"
    return bool(re.search(rf"({option})[= ]?{threads}\b", text))


def _hidden_from_profiler(
    request: Options, commands: dict[int, str], text: str
) -> Iterator[Problem]:
    restored = re.search("SLURM_EXPORT_ENV|SRUN_EXPORT_ENV", text)
    export = None if restored else request.get("export")
    put_back = max((n for n, line in commands.items() if "HPCPROF_PYTHONPATH" in line), default=0)
    for number, command in commands.items():
        keeps_old = number <= put_back or re.search(r"\$\{?PYTHONPATH", command)
        if _SETS_PYTHONPATH.search(command) and not keeps_old:
            message = (
                "This replaces PYTHONPATH, which hpcprof needs for @profile marks and, on some "
                "clusters, for the lines of srun's tasks."
            )
            fix = "Keep the old value in front: PYTHONPATH=${PYTHONPATH:+$PYTHONPATH:}FOLDER."
            yield Problem("pythonpath", "warning", number, message, fix)
        if not re.search(r"(?<![\w-])srun\s", command):
            continue
        own = re.search(r"--export[= ](\S+)", command)
        if not passes_environment(own[1].strip("\"'") if own else export):
            message = (
                "Because of --export, srun starts its tasks without the script's environment: "
                "no modules, no venv and no @profile marks."
            )
            yield Problem("srun-export", "warning", number, message, "Write srun --export=ALL.")
