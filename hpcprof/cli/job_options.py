"""The command line that generate, submit and scale share: sbatch's options among hpcprof's."""

from __future__ import annotations

import argparse
import difflib
import os
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from hpcprof.cli.messages import tell
from hpcprof.cli.parser import Parser
from hpcprof.cli.recording import add_recording_options, recording_from
from hpcprof.config import load_config
from hpcprof.errors import HpcprofError
from hpcprof.slurm import options as sbatch
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.validate import check_for_any_release, check_memory_options
from hpcprof.text import did_you_mean

_SBATCH_HELP = """\
Any option of sbatch, as sbatch spells it: -c 8, --mem=16G, -t 2:00:00, -p NAME,
-N, -n, --array, --gres, ... They beat the spec, the script and the config.
Options end at the first other word, or at --."""
_NOT_FOR_A_JOB = {
    "help": "Write --help in full.",
    "test-only": "`hpcprof check` tests a script without submitting it.",
    "usage": "Use --help.",
    "version": "Use `hpcprof --version`.",
    "wait": "Use `hpcprof submit --wait`.",
}


def usage(command: str, own: str = "") -> str:
    start = f"hpcprof {command} {own}[SBATCH OPTIONS] [OPTIONS]"
    ends = ("[--] SCRIPT.py|COMMAND [ARGS]", "--spec job.yaml", "--from job.sbatch [ARGS]")
    return "\n       ".join(f"{start} {end}" for end in ends)


def add_job_options(parser: Parser) -> None:
    parser.add_argument_group("sbatch options", _SBATCH_HELP)
    group = parser.add_argument_group("the job")
    source = group.add_mutually_exclusive_group()
    source.add_argument("--spec", type=Path, metavar="FILE", help="describe the job in YAML")
    source.add_argument(
        "--from", dest="source", type=Path, metavar="FILE", help="profile this sbatch script"
    )
    group.add_argument("--python", metavar="PATH", help="the Python that runs SCRIPT.py")
    group.add_argument("--templates", type=Path, metavar="FOLDER", help="a site's own templates")
    group.add_argument(
        "--no-summary", action="store_true", help="add no lines to the end of the job's stderr"
    )
    add_recording_options(parser)


def parse_job(parser: Parser, argv: Sequence[str]) -> tuple[JobSpec, argparse.Namespace]:
    """The job that the command line describes, and the values of the parser's own options."""
    own, flags, words = _split(parser, argv)
    namespace = parser.parse_args(own)

    try:
        for name, value in flags.items():
            check_for_any_release(name, value)
        check_memory_options(flags)
    except sbatch.OptionError as error:
        raise HpcprofError(str(error)) from None
    if (flags.get("output") or "").endswith((".sbatch", ".slurm", ".sh")):
        tell(f"the job's output will replace {flags['output']}. To save a script, use > for -o.")
    # hpcprof always prints the job id and nothing else, so these two have no use.
    flags = {name: value for name, value in flags.items() if name not in ("parsable", "quiet")}
    if wrapped := flags.pop("wrap", None):
        words = ["sh", "-c", wrapped, *words]
    job = _with_command(_base_job(namespace).with_flags(flags), words, parser)
    recording = recording_from(namespace, job.recording)
    job = replace(
        job,
        python=namespace.python or job.python,
        templates=(namespace.templates, *job.templates) if namespace.templates else job.templates,
        recording=recording._replace(summary=recording.summary and not namespace.no_summary),
    )
    return job, namespace


def _base_job(namespace: argparse.Namespace) -> JobSpec:
    defaults = load_config().job
    if namespace.source:
        if namespace.python:
            raise HpcprofError("with --from, the script chooses its Python. Leave out --python.")
        # The script is the whole request: defaults for resources would change it.
        return JobSpec(source=namespace.source, recording=defaults.recording)
    if namespace.spec:
        from hpcprof.slurm.spec import read_spec

        return read_spec(namespace.spec, defaults)
    return defaults


def _with_command(job: JobSpec, words: list[str], parser: Parser) -> JobSpec:
    """Adds the words as arguments if the job has a program already, or else as its program."""
    replaces_script = bool(words) and words[0].endswith(".py") and not job.source
    if job.source or (job.program and not replaces_script):
        return replace(job, args=(*job.args, *words))
    if not words or not words[0]:
        parser.error("name a script or command to run, here or as `script:` in a --spec")
    if words[0].endswith((".yaml", ".yml")):
        raise HpcprofError(f"{words[0]} looks like a job spec. Write --spec {words[0]}.")
    if _has_directives(words[0]):
        mistake = f"{words[0]} has #SBATCH lines, which are read only with --from {words[0]}."
        if not words[0].endswith(".py"):
            raise HpcprofError(mistake)
        tell(mistake)
    return replace(job, program=tuple(words), args=() if job.program else job.args)


def _has_directives(path: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return b"\n#SBATCH" in file.read(8192)
    except OSError:
        return False


def _split(parser: Parser, argv: Sequence[str]) -> tuple[list[str], sbatch.Options, list[str]]:
    """hpcprof's own options, sbatch's, and the words after both."""
    actions = parser._option_string_actions
    own: list[str] = []
    flags: sbatch.Options = {}
    words = deque(argv)
    while words and words[0].startswith("-") and words[0] != "-":
        word = words[0]
        if word == "--":
            words.popleft()
            break
        if action := actions.get(word.partition("=")[0]):
            own.append(words.popleft())
            if action.nargs != 0 and "=" not in word and words:
                own.append(words.popleft())
            continue
        try:
            flags.update(sbatch.take_options(words))
        except sbatch.UnknownOption as error:
            flags[error.name] = _value_of_unknown(word, words, parser)
        except sbatch.OptionError as error:
            raise HpcprofError(str(error)) from None
    for name in flags.keys() & _NOT_FOR_A_JOB.keys():
        raise HpcprofError(f"--{name} does not describe a job. {_NOT_FOR_A_JOB[name]}")
    return own, flags, list(words)


def _value_of_unknown(word: str, words: deque[str], parser: Parser) -> str | None:
    """An option of a site's plugin or a newer Slurm is passed on. A misspelling is refused."""
    from hpcprof.slurm.client import site_options

    name, equals, value = word[2:].partition("=")
    if name in site_options():
        takes_next = site_options()[name] and not equals and words and words[0][:1] != "-"
        return words.popleft() if takes_next else value or None
    if name in ("conda", "env", "launcher", "module", "modules", "setup", "venv"):
        raise HpcprofError(f"there is no option --{name}. Write `{name}:` in a --spec file.")
    known = [*parser._option_string_actions, *(f"--{known}" for known in sbatch.TAKES_VALUE)]
    fix = did_you_mean(name, {option.lstrip("-"): option for option in known})
    misspelt = difflib.get_close_matches(f"--{name}", known, cutoff=sbatch.MISSPELLING_CUTOFF)
    if equals and name and not misspelt:
        tell(f"--{name} is unknown to hpcprof, and is passed on to sbatch. {fix}".strip())
        return value
    raise HpcprofError(
        f"neither hpcprof nor sbatch has an option --{name}. "
        f"{fix + ' ' if fix else ''}If it is for your own program, put -- before it."
    )
