"""A summary with none of its source text, for a report that is to be passed on.

The text goes after the analysis, which reads it, so that the findings stay the same.
"""

from __future__ import annotations

from dataclasses import fields, is_dataclass, replace
from typing import Any, TypeVar

from hpcprof.analysis.model import Command
from hpcprof.analysis.wording import program_and_script
from hpcprof.collect.model import Run

_Summary = TypeVar("_Summary")
_NOTE = "Source text and programs' arguments are left out (--no-source)."


def without_source(summary: _Summary) -> _Summary:
    """That of a run, an array or a study."""
    stripped = _stripped(summary)
    notes = stripped.notes
    if accounting := getattr(stripped, "accounting", None):
        command = "hpcprof sbatch ..."  # the real one has the job's arguments
        notes = [note.replace(accounting.record_command, command) for note in notes]
        stripped = replace(stripped, accounting=replace(accounting, record_command=command))
    result: _Summary = replace(stripped, notes=(*notes, _NOTE))
    return result


def _stripped(value: Any) -> Any:
    if isinstance(value, Run):
        return _stripped_run(value)
    if isinstance(value, Command):
        return replace(value, command=value.command and _without_arguments(value.command))
    if type(value) in (tuple, list):
        return type(value)(map(_stripped, value))
    if not is_dataclass(value) or isinstance(value, type):
        return value
    names = [field.name for field in fields(value)]
    changes = {
        name: None if name == "source" else _stripped(getattr(value, name)) for name in names
    }
    return replace(value, **changes)


def _without_arguments(command: str) -> str:
    return " ".join(program_and_script(command.split()))


def _stripped_run(run: Run) -> Run:
    """An argument can be a whole program, as with `python -c` or awk."""
    nodes = [
        replace(
            node,
            commands=None,
            processes=tuple(
                replace(process, command=_without_arguments(process.command))
                for process in node.processes
            ),
        )
        for node in run.nodes
    ]
    job = replace(run.job, command=program_and_script(run.job.command))
    return replace(run, job=job, nodes=tuple(nodes), sources={})
