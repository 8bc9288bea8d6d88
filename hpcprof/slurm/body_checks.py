"""Mistakes in what a script runs, given what it requests.

A script can do anything, so these are warnings, raised only where it plainly shows the mistake.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from hpcprof.slurm.directives import Script
from hpcprof.slurm.launching import unused_tasks
from hpcprof.slurm.options import Options
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.shebang import Shebang
from hpcprof.slurm.shell import quoted_lines, without_comments, without_printing
from hpcprof.slurm.step_checks import steps_that_take_turns
from hpcprof.slurm.thread_checks import thread_counts

# Signs that a script changes which Python it gets, or what that Python can import.
ACTIVATION = re.compile(
    r"(?m)(^|[;&\s])(source|\.|module|ml|spack|workon|\S*activate|eval|uv|poetry|pixi|conda"
    r"|singularity|apptainer)\s|PATH\b"
)
_SETS_PYTHONPATH = re.compile(r"(?<![\w$])PYTHONPATH=|\b(setenv|unset|unsetenv)\s+PYTHONPATH\b")
_PRINTS = re.compile(r"(echo|printf)\s[^;&|]*$")


def passes_environment(export: str | None) -> bool:
    """Whether this value of --export keeps the variables that it does not name."""
    return "ALL" in (export or "ALL").upper().split(",")


def command_lines(script: Script) -> dict[int, str]:
    """By number, without the text that is printed or quoted, which gets no warning."""
    quoted = quoted_lines(script.lines)
    return {n: s for n, s in _body(script).items() if n not in quoted and not _PRINTS.match(s)}


def _body(script: Script) -> dict[int, str]:
    """An srun in a string or a here-document stays, since something may run that text."""
    lines = without_printing("\n".join(script.lines)).split("\n")
    numbered = enumerate(map(without_comments, lines), start=1)
    return {number: line.strip() for number, line in numbered if number > script.header_length}


def body_problems(script: Script, request: Options) -> Iterator[Problem]:
    commands, text = command_lines(script), "\n".join(_body(script).values())
    family = Shebang.parse(script.lines[0]).family
    yield from unused_tasks(script, request, text)
    if len(script.components) == 1:
        yield from thread_counts(request, commands, text.replace("\\\n", " "))
        if family in ("bash", "sh", "zsh"):
            yield from steps_that_take_turns(script, request)
    if family != "python":
        yield from _hidden_from_profiler(request, commands, text)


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
