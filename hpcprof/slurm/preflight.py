"""Why a profiler would record nothing, where that can be known before the job starts."""

from __future__ import annotations

import os
import shlex
import sys
from pathlib import Path

from hpcprof.agent.launch import find_program
from hpcprof.agent.stacks.access import Access, find_access
from hpcprof.record.profilers import Profiler, profiler_named
from hpcprof.record.settings import Recording
from hpcprof.slurm.interpreter import inspect_python, profiler_module
from hpcprof.slurm.problem import Problem

OLDEST_PYTHON = (3, 8)
_SAMPLED_INSTEAD = "the functions will come from hpcprof's own sampler"
_WITHOUT = {"line_profiler": "@profile lines will be sampled, with no hit counts"}


def recording_problems(
    recording: Recording, python: str | None, script: Path | None
) -> list[Problem]:
    """Warnings only: none of these fails a job. ``python`` is None where it is not yet known."""
    profiler = profiler_named(recording.profiler)
    problems = program_problems(profiler)
    if recording.native and not profiler.sees_native:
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
        message = f"{python} has no {module}, so {_WITHOUT.get(module, _SAMPLED_INSTEAD)}."
        return [_warning("missing-extra", message, _install(python, module))]
    return []


def program_problems(profiler: Profiler) -> list[Problem]:
    """For a profiler that is a program of its own, and reads the job from outside."""
    if not (program := profiler.program):
        return []
    problems = []
    if not find_program(program):
        message = (
            f"{program} is not installed, so with --profiler {profiler.name} {_SAMPLED_INSTEAD}."
        )
        problems.append(_warning("missing-extra", message, _install(sys.executable, program)))
    if find_access() is Access.NONE:
        message = (
            f"This machine forbids ptrace, which {program} needs; compute nodes are usually alike."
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
