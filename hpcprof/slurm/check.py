"""Every mistake in a batch script that can be seen before it queues."""

from __future__ import annotations

import contextlib
import difflib
import getpass
import os
import re
import shlex
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from hpcprof.slurm import client
from hpcprof.slurm.body_checks import body_problems
from hpcprof.slurm.cluster_checks import cluster_refusal
from hpcprof.slurm.directives import VARIABLE, VARIABLE_FIX, Script, parse_script
from hpcprof.slurm.options import (
    MEMORY_OPTIONS,
    MISSPELLING_CUTOFF,
    TAKES_VALUE,
    Options,
    options_from_environment,
    variable_of,
)
from hpcprof.slurm.problem import Problem
from hpcprof.slurm.prologue import blank_prologue
from hpcprof.slurm.scriptfile import read_script
from hpcprof.slurm.shebang import Shebang
from hpcprof.slurm.shell import quoted_lines
from hpcprof.slurm.shell_syntax import syntax_problems
from hpcprof.slurm.values import parse_memory, parse_time_limit

# Not `# sbatch -c 2 job.sh`, which is a comment on how to submit.
_NEAR_MISS = re.compile(
    r"\s*(#(?i:sbatch)|[#$]? *!?(?:SBATCH|SBTACH|SBACTH|SBATH)|#S?BATCH)\s*--?\w"
)
_FILE_OPTIONS = ("output", "error", "input", "chdir")
_HARMLESS_AS_TEXT = ("job-name", "comment", "output", "error", "mail-user", "export", "wrap")
# What people write for sbatch's own options, and no plugin would take as its name.
_MISNAMED = ("memory", "walltime", "timelimit", "time-limit", "name", "queue", "tasks", "ncpus")
_REQUEUE = ("requeue", "no-requeue")
_MAKES_OUTPUT_FOLDERS = (23, 2)


def check_file(path: Path, *, ask_cluster: bool) -> list[Problem]:
    text, problems = read_script(path)
    script = parse_script(blank_prologue(text))
    problems += _refusals(script, ask_cluster)
    would_be_read = not problems
    refused = {problem.line for problem in problems if problem.id not in ("crlf", "bom")}
    mistakes = job_problems(script, {}, for_this_site=ask_cluster)
    explained = {problem.line for problem in mistakes if problem.id == "variable"}
    # Of another site's folders, only those that come along with the script can be seen from here.
    known = [Path("/")] if ask_cluster else [Path.cwd(), path.absolute().parent]
    folders = _folders(script, ask_cluster and client.release() >= _MAKES_OUTPUT_FOLDERS, known)
    mistakes += [problem for problem in folders if problem.line not in explained]
    problems += [problem for problem in mistakes if problem.line not in refused]
    if ask_cluster and would_be_read:
        problems += cluster_refusal(text, script)
    return sorted(problems, key=lambda problem: problem.line or 0)


def _refusals(script: Script, for_this_site: bool) -> Iterator[Problem]:
    for problem in script.rejections:
        is_sure = for_this_site or problem not in script.unfamiliar
        yield problem if is_sure else _unless(problem, "that cluster's Slurm takes it")
    for problem, name in script.unknown.items():
        if for_this_site and name in client.site_options():
            continue
        is_sure = for_this_site or _is_misspelt(name)
        unsure = replace(problem, fix="`sbatch --help` there lists its options.")
        yield problem if is_sure else _unless(unsure, "that cluster's Slurm or a plugin adds it")


def _unless(problem: Problem, reason: str) -> Problem:
    return replace(problem, severity="warning", message=f"{problem.message[:-1]}, unless {reason}.")


def _is_misspelt(name: str) -> bool:
    name = name.lower().replace("_", "-")
    near = difflib.get_close_matches(name, TAKES_VALUE, cutoff=MISSPELLING_CUTOFF)
    return bool(near) or name in _MISNAMED or not re.fullmatch(r"[a-z][a-z0-9-]*", name)


def job_problems(script: Script, flags: Options, *, for_this_site: bool = True) -> list[Problem]:
    """What sbatch accepts, but does not do as it was meant."""
    request = script.request(os.environ, flags)
    return [
        *_ignored_lines(script),
        *overruled(script, flags),
        *_unexpanded_values(script, request),
        *_interpreter(script),
        *syntax_problems(script, for_this_site=for_this_site),
        *body_problems(script, request),
    ]


def missing_folders(request: Options) -> Iterator[tuple[str, Path]]:
    """The output options whose folder does not exist, with that folder."""
    for name in ("output", "error"):
        written = os.path.dirname(request.get(name) or "")
        with contextlib.suppress(KeyError, OSError):  # a user with no name
            written = written.replace("%u", getpass.getuser())
        written = written.replace("%x", request.get("job-name") or "%x")
        folder = Path(request.get("chdir") or ".", written)
        if written and not os.path.isdir(folder):
            yield name, folder


def _ignored_lines(script: Script) -> Iterator[Problem]:
    quoted = quoted_lines(script.lines)
    for number, line in enumerate(script.lines, start=1):
        if number not in quoted and (problem := _ignored(script, number, line)):
            yield problem


def _ignored(script: Script, number: int, line: str) -> Problem | None:
    first = script.header_length + 1
    if line.startswith("#SBATCH"):
        if number < first or not line.removeprefix("#SBATCH").lstrip().startswith("-"):
            return None
        message = f"sbatch ignores this: it stops reading at line {first}, the first command."
        return Problem("ignored", "error", number, message, f"Move it above line {first}.")
    if re.match(r"\s+#SBATCH\s*-", line):
        message = "sbatch ignores a directive that is indented."
        return Problem("ignored", "error", number, message, "Start it in the first column.")
    if number == first and re.match(r"#SBATCH.*\\\n\s*-", f"{script.lines[number - 2]}\n{line}"):
        message = "A directive cannot be continued with a backslash, so this is a command."
        return Problem("ignored", "error", number, message, "Start the line with #SBATCH.")
    if match := _NEAR_MISS.match(line):
        message = f"sbatch ignores this: `{match[1]}` is not `#SBATCH`."
        fix = "Write #SBATCH to use it, or ##SBATCH to show that it is switched off."
        return Problem("ignored", "warning" if "#" in match[1] else "error", number, message, fix)
    return None


def overruled(script: Script, flags: Options) -> Iterator[Problem]:
    from_environment = options_from_environment(os.environ)
    for name, directive in script.components[0].items():
        if name in flags:
            continue
        rivals = _REQUEUE if name in _REQUEUE else (name,)
        rival = next((other for other in rivals if other in from_environment), None)
        if rival and (rival != name or _differ(name, from_environment[name], directive.value)):
            variable = variable_of(rival, os.environ)
            message = f"{variable}={os.environ[variable]} in your shell beats this --{name}."
            fix = f"Run `unset {variable}`, or give --{name} on sbatch's command line."
        elif _differ(name, script.directives[name].value, directive.value):
            message = f"sbatch also obeys line {script.line_of(name)}, which beats this --{name}."
            fix = "Remove one of the two, or add #SBATCH --ignore-pbs."
        else:
            continue
        yield Problem("overruled", "warning", directive.line, message, fix)
    for name, earlier, later in script.repeats:
        message = f"Line {later} sets --{name} again, so this value is not used."
        yield Problem("overruled", "warning", earlier, message, "Keep one of the two.")


def _differ(name: str, one: str | None, other: str | None) -> bool:
    parse = ({"time": parse_time_limit} | dict.fromkeys(MEMORY_OPTIONS, parse_memory)).get(
        name, str
    )
    try:
        return parse(one or "") != parse(other or "")
    except ValueError:
        return one != other


def _unexpanded_values(script: Script, request: Options) -> Iterator[Problem]:
    for index, component in enumerate(script.components):
        for name, directive in component.items():
            value = directive.value or ""
            if index == 0 and request.get(name) != directive.value:
                continue
            if name in _FILE_OPTIONS and value.startswith("~"):
                message = "sbatch does not expand ~, and looks for a folder with that name."
                fix = f"Write {os.path.expanduser(value)}."
                yield Problem("variable", "error", directive.line, message, fix)
            elif (variable := VARIABLE.search(value)) and name != "wrap":
                in_folder = name in _FILE_OPTIONS and "/" in value[variable.end() :]
                runs = name in _HARMLESS_AS_TEXT and not in_folder
                message = f"sbatch does not expand {variable[0]}: --{name} gets it as plain text."
                patterns = " In a file name, %j is the job id, %a the array index and %u the user."
                fix = VARIABLE_FIX + (patterns if name in ("output", "error") else "")
                yield Problem(
                    "variable", "warning" if runs else "error", directive.line, message, fix
                )


def _folders(script: Script, slurm_makes_them: bool, known: list[Path]) -> Iterator[Problem]:
    for folder, problem in _absent_folders(script, slurm_makes_them):
        if any(Path(os.path.abspath(folder)).is_relative_to(place) for place in known):
            yield problem
        else:
            message = f"There is no folder {folder} here. The job fails unless that cluster has it."
            yield replace(problem, severity="warning", message=message)


def _absent_folders(script: Script, slurm_makes_them: bool) -> Iterator[tuple[Path, Problem]]:
    request = script.request(os.environ, {})
    working = request.get("chdir")
    if working and not os.path.isdir(working):
        message = f"The working folder {working} does not exist, so the job cannot start there."
        line = script.line_of("chdir")
        yield Path(working), Problem("missing-folder", "error", line, message, _mkdir(working))
        return
    for name, folder in () if slurm_makes_them else missing_folders(request):
        line = script.line_of(name)
        if "%" in str(folder):
            message = f"Before Slurm 23.02 the job fails, with no output, unless {folder} exists."
            fix = "Keep patterns such as %j in the file's name, or make the folder first."
            yield folder, Problem("missing-folder", "warning", line, message, fix)
        else:
            message = (
                f"The folder {folder} for --{name} does not exist: "
                "before Slurm 23.02 the job fails at once, with no output."
            )
            yield folder, Problem("missing-folder", "error", line, message, _mkdir(str(folder)))


def _interpreter(script: Script) -> Iterator[Problem]:
    program = Shebang.parse(script.lines[0]).argv[0]
    if script.lines[0].startswith("#!") and not os.path.isfile(program):
        message = f"There is no interpreter {program} on this machine."
        fix = "Give its full path, such as #!/bin/bash, unless the compute nodes have it."
        yield Problem("interpreter", "warning", 1, message, fix)


def _mkdir(folder: str) -> str:
    return f"Run `mkdir -p {shlex.quote(folder)}` before you submit."
