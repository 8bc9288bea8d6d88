"""Which job wrote an output file, such as slurm-4812.out."""

from __future__ import annotations

import math
import os
import re
import shlex
from collections.abc import Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

from hpcprof.accounting.asking import Answer, ask
from hpcprof.accounting.figures import seconds_in, unix_time
from hpcprof.errors import HpcprofError
from hpcprof.record import layout
from hpcprof.record.settings import DEFAULT_RESULTS
from hpcprof.slurm import states
from hpcprof.slurm.job_rows import JobRows

_USUAL_NAME = re.compile(r"slurm-(\d+(?:_\d+)?)\.(?:out|err)")
_OUTPUT_ENDING = re.compile(r"\.((std)?(out|err)|log|txt|[oe]\d+([-_.]\d+)?)$")
_NUMBER = re.compile(r"(?<!\d)\d{1,10}(?!\d)", re.ASCII)
_REPORT_COMMAND = re.compile(r"(?m)^hpcprof: .*\bhpcprof report (\S.*)$")
_TAIL_BYTES = 1 << 14
# A file server has its own clock, and may be written to a while after the job's end.
_SLACK_SECONDS = 120.0


class JobOutput(NamedTuple):
    job_id: str
    results: list[Path]  # where its record would be


def jobs_of_outputs(words: Sequence[str], cluster: str | None) -> dict[str, JobOutput]:
    """For the words that are output files, unlike a profile that was saved as profile-2.out.

    A number in a name may as well be a seed or a date, so it counts only if Slurm bears it out.
    """
    outputs, unsure = {}, {}
    for word in words:
        path = Path(word)
        tail = _text_tail(path)
        if output := _stated(path, tail):
            outputs[word] = output
        elif tail is not None and _OUTPUT_ENDING.search(path.name):
            unsure[word] = [str(int(digits)) for digits in _NUMBER.findall(path.name)]
    answer = ask(sorted({number for numbers in unsure.values() for number in numbers}), cluster)
    for word, numbers in unsure.items():
        if numbers:
            path = Path(word)
            outputs[word] = JobOutput(_writer(path, numbers, answer), [_beside(path)])
    return outputs


def _beside(path: Path) -> Path:
    return path.parent / DEFAULT_RESULTS


def _stated(path: Path, tail: str | None) -> JobOutput | None:
    """By Slurm's own name for the file, or the command with which a recorded job ends it."""
    usual = _USUAL_NAME.fullmatch(path.name)
    for command in _REPORT_COMMAND.findall(tail or "")[-1:]:
        with suppress(ValueError):
            folder = Path(shlex.split(command)[0])
            if run := re.fullmatch(layout.RUN_NAME, folder.name):
                return JobOutput(usual[1] if usual else run["id"], [folder.parent, _beside(path)])
    return JobOutput(usual[1], [_beside(path)]) if usual and not path.is_dir() else None


def _writer(path: Path, numbers: Sequence[str], answer: Answer) -> str:
    """The one job that the name can mean. An array's task comes before the whole array."""
    readings = [*map("_".join, pairwise(numbers)), *numbers]
    fitting = {
        job_id: jobs
        for job_id in readings
        if (jobs := {job.id for job in answer.named(job_id) if _may_have_written(job, path)})
    }
    for job_id, jobs in fitting.items():
        if all(jobs <= others for others in fitting.values()):
            return job_id
    raise HpcprofError(
        f"cannot tell which job wrote {path}. Give the job's id in its place; "
        "`sacct -X -S now-7days` lists your recent jobs."
    )


def _may_have_written(job: JobRows, path: Path) -> bool:
    """Whether it is the file's owner's, and was running when the file last changed."""
    status, start = path.stat(), unix_time(job.job["Start"])
    owners = {str(status.st_uid)}
    with suppress(KeyError):
        owners.add(path.owner())
    if start is None or not job.has_started or job.job["User"] not in owners:
        return False
    end = unix_time(job.job.get("End", "")) or start + (seconds_in(job.job["Elapsed"]) or 0.0)
    if job.state in states.UNFINISHED:
        end = math.inf
    return start - _SLACK_SECONDS <= status.st_mtime <= end + _SLACK_SECONDS


def _text_tail(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0))
                tail = file.read(_TAIL_BYTES)
            return None if b"\0" in tail else os.fsdecode(tail)
    return None
