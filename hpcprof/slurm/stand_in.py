"""Turns a call of sbatch into one that submits the same job with the prologue added."""

from __future__ import annotations

import contextlib
import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import BinaryIO

from hpcprof.agent.profile.pythonpath import PROLOGUE
from hpcprof.agent.profile.survey import Survey
from hpcprof.errors import HpcprofError
from hpcprof.record.settings import DEFAULT_RESULTS, Recording
from hpcprof.slurm.command_line import CommandLine
from hpcprof.slurm.directives import Script, parse_script
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.preflight import results_problem
from hpcprof.slurm.prologue import add_prologue
from hpcprof.slurm.rendered import effective_recording, working_folder
from hpcprof.slurm.script_copy import named_copy, original_of, script_copy
from hpcprof.slurm.scriptfile import to_bytes
from hpcprof.slurm.shebang import Shebang
from hpcprof.textfile import read_limited
from hpcprof.units import MIB

# Well below Slurm's own limit, so that the prologue never takes a script over it.
_LARGEST_SCRIPT_BYTES = MIB
_WRAPPED = "#!/bin/sh\n# This script was created by sbatch --wrap.\n\n{}\n"
_OPEN_FILE = re.compile(r"/dev/stdin|/(?:dev|proc/self)/fd/(\d+)")
# As a script does to get at the data below its last command.
_COUNTS_OWN_LINES = re.compile(
    r"(?m)^(?=[^#\n]*\b(?:tail|head|sed|dd|awk)\b)"
    r"""(?:[^'#\n]|'[^'\n]*')*?[\s=<]"?\$\{?(?:0|BASH_SOURCE(?:\[0\])?)\}?"?(?:[\s|;)>]|$)"""
)


class AlreadyRecorded(Exception):
    """The script has a prologue, whose settings stand."""


@contextlib.contextmanager
def recording_call(line: CommandLine, recording: Recording) -> Iterator[Sequence[str]]:
    """sbatch's new arguments, good until the block ends. Its input is made ready too.

    Raises HpcprofError for a job that must go untouched, and then leaves the input as it was.
    """
    if line.wrap is not None:
        if line.script is not None:
            raise HpcprofError("--wrap takes no script")
        script = _parse(to_bytes(_WRAPPED.format(line.wrap)))
        words = [*_naming(line, script, "wrap"), *line.words]
        with _new_input(0) as file:
            file.write(_with_prologue(script, line, recording))
        yield words
    elif stream := _OPEN_FILE.fullmatch("/dev/stdin" if line.script is None else line.script):
        descriptor = int(stream[1] or 0)
        with open(descriptor, "rb", closefd=False) as given_input, _new_input(descriptor) as file:
            content = given_input.read()
            try:
                content = _with_prologue(_parse(content), line, recording)
            finally:
                file.write(content)
        yield [*line.words, *filter(None, [line.script]), *line.args]
    elif given := line.script_file():
        with _copy_of(given, line, recording) as words:
            yield words
    else:
        raise HpcprofError(f"{line.script} is not one plain file")


@contextlib.contextmanager
def _copy_of(given: Path, line: CommandLine, recording: Recording) -> Iterator[list[str]]:
    source = original_of(given)
    script = _parse(read_limited(source, _LARGEST_SCRIPT_BYTES))
    if Shebang.parse(script.lines[0]).family in ("bash", "sh", "zsh"):
        recording = recording._replace(script=str(source))
    is_hidden_here = source.name.startswith(".") and source.parent == Path.cwd()
    if is_hidden_here and recording.results == DEFAULT_RESULTS:
        # The folder is a tool's, such as Nextflow's, which may take any visible file for output.
        recording = recording._replace(results=f".{DEFAULT_RESULTS}")
    content = _with_prologue(script, line, recording)
    folder = working_folder(script.request(os.environ, line.components[0]))
    survey = Survey(str(folder), os.environ).read_file(str(source))
    beside, afterwards = survey.asks_about_job or survey.incomplete, named_copy(script, given.name)
    with script_copy(content, source, beside=beside, afterwards=afterwards) as path:
        naming = _naming(line, script, given.name) if path.name != given.name else []
        yield [*naming, *line.words, str(path), *line.args]


def _parse(content: bytes) -> Script:
    text = content.decode(errors="surrogateescape")
    if PROLOGUE.search(text):
        raise AlreadyRecorded
    if len(content) > _LARGEST_SCRIPT_BYTES:
        raise HpcprofError("its script is too large")
    script = parse_script(text)
    if "\r\n" in text or any(problem not in script.unfamiliar for problem in script.rejections):
        raise HpcprofError("its script has a mistake, which `hpcprof check` explains")
    shebang = Shebang.parse(script.lines[0])
    if not shebang.family:
        raise HpcprofError(f"a {shebang.interpreter} script needs `hpcprof submit --from`")
    if _COUNTS_OWN_LINES.search(text):
        raise HpcprofError("its script reads its own text, to which hpcprof would add lines")
    return script


def _with_prologue(script: Script, line: CommandLine, recording: Recording) -> bytes:
    if recording.profiler == "auto":
        # Under plain sbatch, @profile marks that were left in the code cost nothing.
        recording = recording._replace(profiler="sample")
    if results_problem(Path(recording.results)):
        raise HpcprofError(f"you cannot write to {recording.results}")
    job = JobSpec(flags=line.components[0], recording=recording)
    return to_bytes(add_prologue("\n".join(script.lines), effective_recording(job, script)))


def _naming(line: CommandLine, script: Script, name: str) -> list[str]:
    """The option that keeps the name which sbatch would have taken from its arguments."""
    if "job-name" in script.request(os.environ, line.components[0]):
        return []
    if any("job-name" in component for component in script.components):
        raise HpcprofError("only a later part of it has a --job-name")
    return [f"--job-name={name}"]


@contextlib.contextmanager
def _new_input(descriptor: int) -> Iterator[BinaryIO]:
    """What is written to this file is what sbatch then reads from that descriptor."""
    with tempfile.TemporaryFile() as file:
        # A full disk must show before a pipe is read, which can be done only once.
        os.posix_fallocate(file.fileno(), 0, 2 * _LARGEST_SCRIPT_BYTES)
        try:
            yield file
        finally:
            if file.tell():
                file.truncate()
                file.seek(0)
                os.dup2(file.fileno(), descriptor)
