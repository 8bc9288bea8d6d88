"""A batch script for a command and its surroundings."""

from __future__ import annotations

import os
import re
import shutil
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.slurm import interpreter
from hpcprof.slurm.body import ACTIVATION, LAUNCHERS, most_tasks
from hpcprof.slurm.directives import parse_script
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.options import Options
from hpcprof.slurm.preflight import recording_problems
from hpcprof.slurm.prologue import add_prologue
from hpcprof.slurm.quoting import PLACEHOLDER, bash_word, bash_word_with_variables
from hpcprof.slurm.rendered import Rendered, directive_lines, effective_recording, working_folder
from hpcprof.slurm.shebang import Shebang
from hpcprof.slurm.templates import fill

_WRAPPERS = ("bash", "env", "nice", "sh", "time", "timeout", "zsh")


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
    script = _python_file(words, options)
    if words[0].endswith(".py"):
        script = working_folder(options) / words[0]
        python = _python(job, script)
        words = [python, str(script) if script.is_file() else words[0], *words[1:]]
        if not script.is_file() and not PLACEHOLDER.search(words[1]):
            rendered.missing.append(f"there is no file {script}")
    elif job.python and re.fullmatch(r"python[\d.]*", words[0]):
        python = words[0] = job.python
    _check_programs(job, words[0], options, rendered)
    known = _known_python(job, python or words[0])
    rendered.notes += [p.sentence for p in recording_problems(job.recording, known, script)]
    rendered.notes += _unexpanded(job)
    text = _fill(job, options, words, may_lose_python=not job.python and python is not None)
    if not text.startswith("#!") or Shebang.parse(text.partition("\n")[0]).family != "bash":
        raise HpcprofError("the site's template must start with a #! line that names bash.")
    marked = script is not None and interpreter.has_marks(script)
    rendered.text = add_prologue(text, effective_recording(job, parse_script(text)), marked=marked)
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
        # Under exec the program gets the job's signals itself, but a trap would be lost.
        can_exec=not any(re.search(r"\btrap\b|\(\)|\bfunction\b", line) for line in job.setup),
        own_python=own_python,
        launcher=" ".join(map(bash_word_with_variables, launcher)),
        command=" ".join(['"$python"', *command[1:]] if own_python else command),
    )


def _launcher(job: JobSpec, options: Options, words: list[str]) -> tuple[str, ...]:
    if job.launcher is not None:
        return job.launcher
    if most_tasks(options) == 1 or _launches_itself(words, options):
        return ()
    # srun inherits --export, and would start the tasks without the script's environment.
    restricted = not (options.get("export") or "ALL").upper().startswith("ALL")
    return ("srun", "--export=ALL") if restricted else ("srun",)


def _launches_itself(words: list[str], options: Options) -> bool:
    """A second launcher around the user's own would start each task many times."""
    if os.path.basename(words[0]) not in _WRAPPERS:
        words = words[:1]
    scripts = [working_folder(options) / word for word in words if word.endswith(".sh")]
    texts = [path.read_text(errors="replace") for path in scripts if os.path.isfile(path)]
    return any(LAUNCHERS.search(re.sub(r"(?m)(^|\s)#.*", "", text)) for text in (*words, *texts))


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
    if not re.fullmatch(r"python[\d.]*", os.path.basename(program)):
        return None
    if job.modules or job.conda or job.setup or job.env.keys() & {"PATH", "PYTHONPATH"}:
        return None
    return shutil.which(program, path=f"{_venv(job)}/bin" if job.venv else None)


def _check_programs(job: JobSpec, program: str, options: Options, rendered: Rendered) -> None:
    if job.venv and not os.path.exists(f"{_venv(job)}/bin/activate"):
        rendered.missing.append(f"{_venv(job)} is not a venv: it has no bin/activate")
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
    """People expect some of these to be expanded, and should not learn otherwise from a job."""
    in_words = re.findall(r"\$\{?(SLURM_\w+)", " ".join((*job.program, *job.args)))
    in_env = re.findall(r"\$\{?([A-Za-z_]\w*)", " ".join(job.env.values()))
    written = {f"${name}": name for name in in_words + in_env}
    if any(text.startswith("~/") for text in (*job.program, *job.args, *job.env.values())):
        written["~"] = "HOME"
    return [
        f"{text} is passed as plain text. For its value, write ${{{{{name}}}}}."
        for text, name in written.items()
    ]


def _python_file(words: list[str], options: Options) -> Path | None:
    return next((working_folder(options) / word for word in words if word.endswith(".py")), None)


def _venv(job: JobSpec) -> str:
    return str(working_folder(job.request) / (job.venv or "")).removesuffix("/bin/activate")
