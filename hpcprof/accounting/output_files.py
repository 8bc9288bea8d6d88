"""Which job wrote an output file, such as slurm-4812.out."""

from __future__ import annotations

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from hpcprof.record import layout
from hpcprof.record.settings import DEFAULT_RESULTS

_USUAL_NAME = re.compile(r"slurm-(\d+(?:_\d+)?)\.(?:out|err)")
# As -o %x-%j.out, %A_%a.log and %x.o%j give.
_OTHER_NAME = re.compile(r"(?:.*?[-_.])??(\d+(?:_\d+)?)\.(?:out|err|log|txt)|.*\.[oe](\d+)")
# As %x-%A-%a.out gives. The small number alone would be an old job of somebody else's.
_TASK_NAME = re.compile(r"(?:.*[-_.])?(\d{4,})[-.](\d{1,3})\.(?:out|err|log|txt)")
_REPORT_COMMAND = re.compile(r"(?m)^hpcprof: .*\bhpcprof report (\S.*)$")
_TAIL_BYTES = 1 << 14


class JobOutput(NamedTuple):
    job_id: str
    results: list[Path]  # where its record would be


def job_of_output(path: Path) -> JobOutput | None:
    """None for any other file, such as a profile that was saved as profile-2.out."""
    beside = [path.parent / DEFAULT_RESULTS]
    usual, tail = _USUAL_NAME.fullmatch(path.name), _tail(path)
    if tail is None or "\0" in tail:
        return JobOutput(usual[1], beside) if usual and not path.is_dir() else None
    # A recorded job ends its output with the command that reports it.
    for command in _REPORT_COMMAND.findall(tail)[-1:]:
        with suppress(ValueError):
            folder = Path(shlex.split(command)[0])
            if run := re.fullmatch(layout.RUN_NAME, folder.name):
                return JobOutput(usual[1] if usual else run["id"], [folder.parent, *beside])
    if task := _TASK_NAME.fullmatch(path.name):
        return JobOutput("_".join(task.groups()), beside)
    name = usual or _OTHER_NAME.fullmatch(path.name)
    return JobOutput(name[name.lastindex or 1], beside) if name else None


def _tail(path: Path) -> str | None:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                file.seek(max(os.fstat(file.fileno()).st_size - _TAIL_BYTES, 0))
                return os.fsdecode(file.read(_TAIL_BYTES))
    return None
