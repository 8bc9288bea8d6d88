"""The user's own batch script, with the prologue added."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path

from hpcprof.agent.profile.survey import Survey
from hpcprof.agent.shell.files import checksum
from hpcprof.errors import HpcprofError
from hpcprof.slurm.body_checks import ACTIVATION
from hpcprof.slurm.directives import Script, parse_script
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.options import MEMORY_OPTIONS, Options
from hpcprof.slurm.preflight import recording_problems
from hpcprof.slurm.prologue import add_prologue, remove_prologue
from hpcprof.slurm.quoting import bash_word
from hpcprof.slurm.rendered import Rendered, directive_lines, effective_recording, working_folder
from hpcprof.slurm.scriptfile import read_script, to_bytes
from hpcprof.slurm.shebang import Shebang
from hpcprof.slurm.shell import without_comments

_MENDS = {"crlf": "Windows line ends (CRLF)", "bom": "a byte order mark (BOM)"}


def render_existing(job: JobSpec, source: Path) -> Rendered:
    given, mended = read_script(source)
    text = remove_prologue(given)
    script = parse_script(text)
    if refused := [problem for problem in script.rejections if problem not in script.unfamiliar]:
        raise HpcprofError("\n".join(problem.located(str(source)) for problem in refused))
    rendered = Rendered(original=script)
    rendered.notes += [
        f"{source} has {_MENDS.get(problem.id, 'UTF-16 text')}, which sbatch refuses. "
        "The profiled copy is mended; your file is unchanged."
        for problem in mended
    ]
    if len(script.components) > 1:
        rendered.notes.append("only the first part of a heterogeneous job is recorded.")
    shebang = Shebang.parse(script.lines[0])
    lines = script.lines if shebang.family else _wrapper(script, shebang, source, rendered)
    lines, flag_lines = _with_flags(lines, script, job.flags)
    text, recording = "\n".join(lines), effective_recording(job, script)
    if not shebang.family:
        recording = recording._replace(generated=checksum(to_bytes(text)))
    elif shebang.family in ("bash", "sh", "zsh"):
        recording = recording._replace(script=_users_file(source, given), flag_lines=flag_lines)
    survey = Survey(str(working_folder(script.request(os.environ, job.flags))), os.environ)
    survey.read_file(str(source))
    rendered.may_seek_own_path = survey.asks_about_job or survey.incomplete
    marked = Path(survey.marked) if survey.marked else None
    problems = recording_problems(job.recording, _known_python(script, shebang), marked)
    rendered.notes += [problem.sentence for problem in problems]
    rendered.text = add_prologue(text, recording, args=job.args, marked=marked is not None)
    return rendered


def _users_file(source: Path, text: str) -> str | None:
    """A script that was profiled before stands for its original, for as long as they agree."""
    if option := re.search(r"(?m)^ +--profiler=.*? ('?--script=.*)", text):
        with contextlib.suppress(ValueError, HpcprofError):
            earlier = Path(shlex.split(option[1])[0].partition("=")[2])
            if earlier.is_file() and read_script(earlier)[0] == remove_prologue(text):
                return str(earlier)
    return os.path.abspath(source) if source.is_file() else None


def _wrapper(script: Script, shebang: Shebang, source: Path, rendered: Rendered) -> list[str]:
    """For a language with no prologue of its own: its directives, and a line that runs it."""
    if not source.is_file():
        raise HpcprofError(f"a {shebang.interpreter} script must be a file. Save it, then retry.")
    rendered.notes.append(
        f"{source} is read when the job starts, so leave it as it is while the job queues."
    )
    command = " ".join(map(bash_word, (*shebang.argv, str(source.absolute()))))
    return ["#!/bin/bash", *script.lines[1 : script.header_length], f'exec {command} "$@"', ""]


def _with_flags(
    lines: list[str], script: Script, flags: Options
) -> tuple[list[str], tuple[int, ...]]:
    """The lines with the flags, and the numbers of those that are new.

    The last repeat of an option wins, so flags follow each component's directives.
    """
    asked = [name for name in MEMORY_OPTIONS if name in flags]
    name = next((name for name in MEMORY_OPTIONS if name in script.directives), None)
    if asked and name and name not in asked:
        raise HpcprofError(
            f"--{asked[0]} cannot be used with the script's --{name} (line "
            f"{script.directives[name].line}). Give --{name}, or edit that line."
        )
    # In a script with no directives, flags go below a Python encoding line, which must be second.
    first = 2 if script.header_length > 1 and "coding" in lines[1] else 1
    ends = [*(line - 1 for line in script.dividers), script.last_directive_line or first]
    marked = [(line, False) for line in lines]
    for end in reversed(ends):
        marked[end:end] = [(line, True) for line in directive_lines(flags)]
    numbers = tuple(number for number, (_, is_new) in enumerate(marked, 1) if is_new)
    return [line for line, _ in marked], numbers


def _known_python(script: Script, shebang: Shebang) -> str | None:
    """The script's Python, where nothing that the script does could change it."""
    if shebang.family == "python":
        return shutil.which(shebang.interpreter) if "python" in shebang.interpreter else None
    body = without_comments("\n".join(script.lines))
    called = re.search(r"(?<!\S)(/[\w./-]*/)?python[\d.]*(?=\s)", body)
    if not called or shebang.reads_startup_files or ACTIVATION.search(body):
        return None
    return shutil.which(called[0])
