"""Hands a job to sbatch, unless it would plainly fail after its wait in the queue."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import replace

from hpcprof.errors import HpcprofError
from hpcprof.slurm import client
from hpcprof.slurm.check import job_problems, missing_folders
from hpcprof.slurm.client import Submitted
from hpcprof.slurm.directives import parse_script
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.options import Options, as_words
from hpcprof.slurm.render import render
from hpcprof.slurm.script_copy import named_copy, script_copy
from hpcprof.slurm.scriptfile import to_bytes


def submit(job: JobSpec, tell: Callable[[str], None]) -> Submitted:
    """Submit ``job``, and call ``tell`` with each note for the user."""
    # Arguments go to sbatch, and not into the copy, or `sbatch $0` in the script would repeat them.
    args = job.args if job.source else ()
    rendered = render(replace(job, args=()) if args else job)
    if rendered.missing and not job.setup:
        raise HpcprofError(f"{rendered.missing[0]}, so the job would fail. Check the path.")
    for note in rendered.notes + [f"{gap}, unless setup makes it." for gap in rendered.missing]:
        tell(note)
    script = rendered.original or parse_script(rendered.text)
    request = script.request(os.environ, job.flags)
    flags, afterwards = dict(job.flags), None
    if job.source:
        for problem in job_problems(script, job.flags):
            tell(problem.located(str(job.source)))
        if "job-name" not in request:
            # sbatch would name the job, and so %x, after the profiled copy.
            flags["job-name"] = job.source.name
        afterwards = named_copy(script, job.source.name)
    _make_output_folders(request | flags, tell)
    # The flags also go on sbatch's command line, where they beat SBATCH_* variables and #PBS lines.
    content, beside = to_bytes(rendered.text), rendered.may_seek_own_path
    with script_copy(content, job.source, beside=beside, afterwards=afterwards) as path:
        submitted = client.sbatch(path, as_words(flags), args)
    for line in submitted.remarks.splitlines():
        tell(line)
    # `report --follow` needs the results folder at once. If it cannot be made, the job warns.
    with contextlib.suppress(OSError):
        os.makedirs(job.recording.results, exist_ok=True)
    return submitted


def _make_output_folders(request: Options, tell: Callable[[str], None]) -> None:
    """Slurm 23.02 makes them itself; an older one fails the job without a word."""
    if not os.path.isdir(request.get("chdir") or "."):
        tell(f"the working folder {request['chdir']} does not exist here. Check --chdir.")
        return
    for name, folder in missing_folders(request):
        if re.search("[$`%]|(^|/)~", str(folder)):
            tell(f"--{name} needs a folder named {folder}, or Slurm before 23.02 fails the job.")
            continue
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            tell(f"cannot make {folder} for --{name} ({error.strerror}), so the job may fail.")
        else:
            tell(f"made the folder {folder} for --{name}.")
