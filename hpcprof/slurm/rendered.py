"""A finished script, and the steps that new and existing scripts share."""

from __future__ import annotations

import contextlib
import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from hpcprof.errors import HpcprofError
from hpcprof.record.settings import Recording
from hpcprof.slurm.directives import Script, directive_line
from hpcprof.slurm.job import JobSpec
from hpcprof.slurm.options import Options
from hpcprof.slurm.values import parse_time_limit
from hpcprof.switches import is_on


@dataclass
class Rendered:
    text: str = ""
    # What to tell the user before the job queues.
    notes: list[str] = field(default_factory=list)
    # Files that the job needs and that are not there. They may be by the time it is submitted.
    missing: list[str] = field(default_factory=list)
    # The user's own script, mended, so that line numbers in messages are theirs.
    original: Script | None = None
    may_seek_own_path: bool = False  # the script may ask Slurm for its path, as by scontrol


def directive_lines(options: Options) -> list[str]:
    for name, value in options.items():
        if re.search("[\n\r]", f"{name}{value}"):
            raise HpcprofError(
                f"--{name} holds a line break, which an #SBATCH line cannot. Put it on one line."
            )
    return [directive_line(name, value) for name, value in options.items()]


def effective_recording(job: JobSpec, script: Script) -> Recording:
    limit = None
    with contextlib.suppress(ValueError):
        limit = parse_time_limit(script.request(os.environ, job.flags).get("time") or "")
    return job.recording._replace(
        results=os.path.abspath(job.recording.results),
        time_limit=limit,
        # The job may not inherit the variable, as with --export=NONE.
        summary=is_on("HPCPROF_SUMMARY", os.environ, default=job.recording.summary),
    )


def working_folder(options: Options) -> Path:
    return Path(options.get("chdir") or ".").absolute()
