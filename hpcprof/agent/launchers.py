"""The programs whose work is to start others, and what they call the commands that they start."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from hpcprof.agent import processes
from hpcprof.agent.budget import Budget
from hpcprof.agent.ledger import TrackedProcess
from hpcprof.agent.workflows import make, nextflow, snakemake
from hpcprof.agent.workflows.running import Running
from hpcprof.probe.invocation import program_of


class Launcher(NamedTuple):
    programs: str  # the names of its executables and scripts, with spaces between
    modules: str = ""  # what follows `python -m`, or the main class of a JVM
    # Given the launcher and one of its children, the step of the workflow that the child is.
    step_of: Callable[[Running, Running], str | None] | None = None


SNAKEMAKE = Launcher("snakemake", "snakemake", snakemake.rule_of)
PAPERMILL = Launcher("papermill", "papermill")
JUPYTER = Launcher("jupyter jupyter-nbconvert jupyter-execute", "jupyter nbconvert")
LAUNCHERS = (
    SNAKEMAKE,
    PAPERMILL,
    JUPYTER,
    Launcher("nextflow", "nextflow.cli.Launcher"),
    Launcher("make gmake", step_of=make.target_of),
    Launcher("parallel sem xargs"),
    Launcher("srun slurmstepd ibrun aprun"),
    Launcher("mpirun mpiexec orterun orted prterun prted hydra_pmi_proxy hydra_bstrap_proxy"),
    Launcher("torchrun", "torch.distributed.run torch.distributed.launch"),
    Launcher("time timeout nice ionice chrt env nohup setsid stdbuf flock taskset numactl"),
)
_BY_PROGRAM = {name: each for each in LAUNCHERS for name in each.programs.split()}
_BY_MODULE = {name: each for each in LAUNCHERS for name in each.modules.split()}
_SHELLS = ("sh", "bash", "dash", "zsh", "ksh", "csh", "tcsh")
_PYTHON = re.compile(r"python[\d.]*t?")
_MPI_VARIANT = re.compile(r"(?<=^mpirun)\..*|(?<=^mpiexec)\..*")  # such as mpiexec.hydra
_NEXTFLOW_JAR = re.compile(r"nextflow(-[\w.-]+\.jar)?")
_TEMPORARY_SCRIPT = re.compile(r"(^|/)(\.command\.(sh|run)$|\.snakemake/(scripts/|(shell_)?tmp\.))")
_MOST_ANCESTORS = 32
_LONGEST_STEP = 100
_naming = Budget(0.002, burst_seconds=0.25)


def is_launcher(argv: Sequence[str]) -> bool:
    """Whether a process only starts others.

    A notebook's kernel does not, nor does the Snakemake that is started for one ``run:`` block.
    """
    if argv and os.path.basename(argv[0]) in _SHELLS:
        has_string, script = _shell_program(argv[1:])
        if has_string or is_temporary_script(script):
            return True
    launcher = launcher_of(argv)
    return launcher is not None and not (launcher is SNAKEMAKE and snakemake.is_one_job(argv))


def is_temporary_script(path: str) -> bool:
    """Whether a launcher wrote this script, so that its name and lines mean nothing to the user."""
    return bool(_TEMPORARY_SCRIPT.search(path))


def as_written(argv: Sequence[str]) -> list[str]:
    """A command line with the user's name for a script, in place of Snakemake's copy's."""
    return [snakemake.COPY_PREFIX.sub("", word) for word in argv]


def launcher_of(argv: Sequence[str]) -> Launcher | None:
    name = os.path.basename(argv[0]) if argv else ""
    if _PYTHON.fullmatch(name):
        option, name = program_of(list(argv[1:]))
        if option:
            return _BY_MODULE.get(name) if option == "m" else None
    elif name == "java":
        jar = argv[argv.index("-jar") + 1] if "-jar" in argv[:-1] else ""
        if _NEXTFLOW_JAR.fullmatch(os.path.basename(jar)):
            return _BY_PROGRAM["nextflow"]
        return next((_BY_MODULE[word] for word in argv if "." in word and word in _BY_MODULE), None)
    elif name == "perl" or name in _SHELLS:
        name = _shell_program(argv[1:])[1]
    return _BY_PROGRAM.get(_MPI_VARIANT.sub("", os.path.basename(name)))


def workflow_step(
    process: TrackedProcess, argv: Sequence[str], living: Mapping[int, TrackedProcess]
) -> str | None:
    """The nearest Snakemake rule, Nextflow process or make target that started the process."""
    if not _naming.available():
        return None
    with _naming:
        step = next(filter(None, _steps(Running(process, argv), living)), None)
    return step and step[:_LONGEST_STEP]


def _steps(child: Running, living: Mapping[int, TrackedProcess]) -> Iterator[str | None]:
    for _ in range(_MOST_ANCESTORS):
        yield nextflow.process_of(child)
        if launcher_of(child.argv) is SNAKEMAKE:
            yield snakemake.only_rule(child.argv)
        above = living.get(child.process.parent_pid)
        if above is None or above.stat.started > child.process.stat.started:
            return
        parent = Running(above, processes.command_line(above.pid) or ())
        if (launcher := launcher_of(parent.argv)) and launcher.step_of:
            yield launcher.step_of(parent, child)
        yield above.launched_as
        child = parent


def _shell_program(arguments: Sequence[str]) -> tuple[bool, str]:
    """Whether a shell was given ``-c``, and otherwise its script."""
    words = iter(arguments)
    for word in words:
        if not word.startswith(("-", "+")):
            return False, word
        if not word.startswith("--") and "c" in word:
            return True, ""
        if not word.startswith("--") and word.endswith(("o", "O")):
            next(words, "")
    return False, ""
