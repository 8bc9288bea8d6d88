"""A batch script for a command and its surroundings."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from hpcprof.agent.shell.files import checksum
from hpcprof.errors import HpcprofError
from hpcprof.slurm import interpreter
from hpcprof.slurm.body_checks import ACTIVATION, passes_environment
from hpcprof.slurm.directives import VARIABLE, parse_script
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.launching import LAUNCHERS
from hpcprof.slurm.options import Options
from hpcprof.slurm.preflight import recording_problems
from hpcprof.slurm.prologue import add_prologue
from hpcprof.slurm.quoting import PLACEHOLDER, bash_word, bash_word_with_variables
from hpcprof.slurm.rendered import Rendered, directive_lines, effective_recording, working_folder
from hpcprof.slurm.scriptfile import to_bytes
from hpcprof.slurm.shebang import Shebang
from hpcprof.slurm.shell import without_comments
from hpcprof.slurm.tasks import most_tasks
from hpcprof.slurm.templates import fill

_SHELLS = ("bash", "sh", "zsh")
_WRAPPERS = (*_SHELLS, "env", "nice", "time", "timeout")


def render_new(job: JobSpec) -> Rendered:
    rendered = Rendered()
    words = [*job.program, *job.args]
    if re.match(r"[A-Za-z_]\w*=", words[0]) and not words[0].endswith(".py"):
        words.insert(0, "env")
    if job.request.get("job-name") is None:
        named = next((word for word in job.program if word.endswith(".py")), words[0])
        options: Options = {"job-name": re.sub(r"\s", "_", os.path.basename(named)), **job.request}
    else:
        options = job.request
    python = None
    script = next((_locate(word, options) for word in words if word.endswith(".py")), None)
    if script and words[0].endswith(".py"):
        python = _python(job, script)
        words = [python, str(script) if script.is_file() else words[0], *words[1:]]
        if not script.is_file() and not PLACEHOLDER.search(words[1]):
            rendered.missing.append(f"there is no file {script}")
    elif job.python and _is_python(words[0]) and "/" not in words[0]:
        python = words[0] = job.python
    _check_programs(job, words[0], options, rendered)
    known = _known_python(job, python or words[0])
    rendered.notes += [p.sentence for p in recording_problems(job.recording, known, script)]
    rendered.notes += _unexpanded(job)
    text = _fill(job, options, words, may_lose_python=not job.python and python is not None)
    if not text.startswith("#!") or Shebang.parse(text.partition("\n")[0]).family != "bash":
        raise HpcprofError("the site's template must start with a #! line that names bash.")
    marked = script is not None and interpreter.has_marks(script)
    recording = effective_recording(job, parse_script(text))
    recording = recording._replace(generated=checksum(to_bytes(text)))
    rendered.text = add_prologue(text, recording, marked=marked)
    return rendered


def _fill(job: JobSpec, options: Options, words: list[str], *, may_lose_python: bool) -> str:
    launcher = _launcher(job, options, words)
    command = list(map(bash_word_with_variables, words))
    own_python = command[0] if may_lose_python and interpreter.is_own_python(words[0]) else None
    layout = "array" if "array" in options else "tasks" if most_tasks(options) > 1 else "single"
    return fill(
        f"{layout}.sbatch.j2",
        job.templates,
        options=options,
        directives=directive_lines(options),
        modules=list(map(bash_word, job.modules)),
        conda=job.conda and bash_word(job.conda),
        activate=job.venv and bash_word(f"{_venv(job)}/bin/activate"),
        env={name: bash_word_with_variables(value) for name, value in job.env.items()},
        setup=job.setup,
        may_change_pythonpath=bool(_prepares_itself(job) or "PYTHONPATH" in job.env),
        uses_srun=os.path.basename((*launcher, *words)[0]) == "srun",
        can_exec=_can_exec(job, (*launcher, *words)[0]),
        own_python=own_python,
        launcher=" ".join(map(bash_word_with_variables, launcher)),
        command=" ".join(['"$python"', *command[1:]] if own_python else command),
    )


def _can_exec(job: JobSpec, program: str) -> bool:
    """Under exec the program gets the job's signals itself, but a trap or a function is lost."""
    # A module that wraps a container gives its commands as shell functions.
    is_a_file = "/" in program or _is_python(program) or LAUNCHERS.fullmatch(program)
    if (job.modules or job.setup) and not is_a_file:
        return False
    return not any(re.search(r"\btrap\b|\(\)|\bfunction\b", line) for line in job.setup)


def _launcher(job: JobSpec, options: Options, words: list[str]) -> tuple[str, ...]:
    if job.launcher is not None:
        return job.launcher
    if most_tasks(options) == 1 or _launches_itself(words, options):
        return ()
    # srun inherits --export, and would start the tasks without the script's environment.
    return ("srun",) if passes_environment(options.get("export")) else ("srun", "--export=ALL")


def _launches_itself(words: list[str], options: Options) -> bool:
    """A second launcher around the user's own would start each task many times."""
    if os.path.basename(words[0]) not in _WRAPPERS:
        words = words[:1]
    scripts = [working_folder(options) / word for word in words if word.endswith(".sh")]
    texts = [path.read_text(errors="replace") for path in scripts if os.path.isfile(path)]
    return any(LAUNCHERS.search(without_comments(text)) for text in (*words, *texts))


def _python(job: JobSpec, script: Path) -> str:
    if job.python:
        return os.path.abspath(job.python) if "/" in job.python else job.python
    if job.venv or job.conda:
        return "python"
    if job.modules or "PATH" in job.env or any(map(ACTIVATION.search, job.setup)):
        # A Python module need not provide the name without the 3.
        return "python3"
    return interpreter.choose_python(script, job.recording)


def _known_python(job: JobSpec, program: str) -> str | None:
    """The job's Python, where what it has installed does not depend on the job's own set-up."""
    if not _is_python(program):
        return None
    if job.modules or job.conda or job.setup or job.env.keys() & {"PATH", "PYTHONPATH"}:
        return None
    return shutil.which(program, path=f"{_venv(job)}/bin" if job.venv else None)


def _check_programs(job: JobSpec, program: str, options: Options, rendered: Rendered) -> None:
    if job.venv and not os.path.exists(f"{_venv(job)}/bin/activate"):
        rendered.missing.append(f"{_venv(job)} is not a venv: it has no bin/activate")
    if job.conda and not (job.modules or shutil.which(os.environ.get("CONDA_EXE") or "conda")):
        rendered.notes.append(
            f"conda is not on PATH, so the job may fail to activate {job.conda}. "
            "Name its module under modules, or activate it in setup."
        )
    if _prepares_itself(job) or "PATH" in job.env or PLACEHOLDER.search(program):
        return
    here = working_folder(options) / program
    if "/" not in program and not shutil.which(program) and os.path.isfile(here):
        rendered.missing.append(f"{program} is not on PATH (for the file here, write ./{program})")
    elif not shutil.which(str(here) if "/" in program else program):
        rendered.missing.append(f"there is no program {program} that you can run")


def _prepares_itself(job: JobSpec) -> bool:
    return bool(job.modules or job.conda or job.venv or job.setup)


def _unexpanded(job: JobSpec) -> list[str]:
    """Notes on $NAME and ~, which users may expect to be expanded, before a job fails on them."""
    words = (*job.program, *job.args)
    # The words of `bash -c '...'` are for a shell, which does expand them.
    for_a_shell = "-c" in words and any(os.path.basename(word) in _SHELLS for word in words)
    in_words = [] if for_a_shell else re.findall(r"\$\{?([A-Z_]\w+)", " ".join(words))
    in_env = re.findall(r"\$\{?([A-Za-z_]\w*)", " ".join(job.env.values()))
    written = {f"${name}": name for name in in_words + in_env}
    if any(text.startswith("~/") for text in (*words, *job.env.values())):
        written["~"] = "HOME"
    return [
        f"{text} is passed as plain text. For its value, write ${{{{{name}}}}}."
        for text, name in written.items()
    ] + [
        f"sbatch does not expand {variable[0]}: --{name} gets it as plain text."
        for name, value in job.request.items()
        if (variable := VARIABLE.search(value or ""))
    ]


def _is_python(program: str) -> bool:
    return bool(re.fullmatch(r"python[\d.]*", os.path.basename(program)))


def _locate(script: str, options: Options) -> Path:
    """In the job's working folder, or else here, where sbatch would look for its script."""
    there = working_folder(options) / script
    return Path(script).absolute() if os.path.isfile(script) and not there.exists() else there


def _venv(job: JobSpec) -> str:
    return str(working_folder(job.request) / (job.venv or "")).removesuffix("/bin/activate")
