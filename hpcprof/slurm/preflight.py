"""Why a profiler would record nothing, where that can be known before the job starts."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

from hpcprof.agent.stacks.access import Access, find_access
from hpcprof.record.settings import Recording
from hpcprof.slurm.interpreter import inspect_python, profiler_module
from hpcprof.slurm.problem import Problem

OLDEST_PYTHON = (3, 8)
_SAMPLED_INSTEAD = "the functions will come from hpcprof's own sampler"
_WITHOUT = {
    "line_profiler": "@profile lines will be sampled, with no hit counts",
    "pyinstrument": _SAMPLED_INSTEAD,
}


def recording_problems(
    recording: Recording, python: str | None, script: Path | None
) -> list[Problem]:
    """Warnings only: none of these fails a job. ``python`` is None where it is not yet known."""
    problems = py_spy_problems() if recording.profiler == "py-spy" else []
    if recording.native and recording.profiler != "py-spy":
        message = "--native does nothing here, since only py-spy can see C frames."
        problems.append(_warning("native", message, "Add --profiler py-spy."))
    module = profiler_module(recording, script)
    if python and module:
        problems += python_problems(python, module)
    return problems


def python_problems(python: str, module: str) -> list[Problem]:
    found = inspect_python(python, module)
    if found and found.version < OLDEST_PYTHON:
        message = f"{python} is older than Python 3.8, so only its CPU and memory will be recorded."
        return [_warning("old-python", message, "Use a newer Python to see its lines.")]
    if found and found.missing:
        message = f"{python} has no {module}, so {_WITHOUT[module]}."
        return [_warning("missing-extra", message, _install(python, module))]
    return []


def py_spy_problems() -> list[Problem]:
    from hpcprof.agent.profile.functions.py_spy import find_py_spy

    problems = []
    if not find_py_spy():
        message = f"py-spy is not installed, so with --profiler py-spy {_SAMPLED_INSTEAD}."
        problems.append(_warning("missing-extra", message, _install(sys.executable, "py-spy")))
    if find_access() is Access.NONE:
        message = (
            "This machine forbids ptrace, which py-spy needs; compute nodes are usually alike."
        )
        problems.append(_warning("ptrace", message, "Use --profiler sample, which can do without."))
    return problems


def results_problem(folder: Path) -> Problem | None:
    parent = nearest_existing(folder)
    if parent.is_dir() and os.access(parent, os.W_OK | os.X_OK):
        return None
    message = f"You cannot write to {folder}, so nothing will be recorded."
    return _warning("results-folder", message, "Give --results a folder of your own.")


def nearest_existing(folder: Path) -> Path:
    return next(path for path in (folder, *folder.absolute().parents) if os.path.exists(path))


def _install(python: str, package: str) -> str:
    return f"Install it with `{shlex.quote(python)} -m pip install {package}`."


def _warning(problem_id: str, message: str, fix: str) -> Problem:
    return Problem(problem_id, "warning", None, message, fix)
