"""Finds the programs that hpcprof starts: itself, the user's script, profilers and Slurm's."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Mapping, Sequence

import hpcprof


def hpcprof_command() -> list[str]:
    """The command that starts this hpcprof, ignoring the job's PYTHON* variables if it can."""
    isolated = ["-I"] if _found_when_isolated() else []
    return [os.path.abspath(sys.executable), *isolated, "-m", "hpcprof"]


def _found_when_isolated() -> bool:
    if sys.flags.isolated:
        return True
    import importlib.util
    import site

    # -I drops PYTHONPATH and the user's site folder, either of which may hold a dependency.
    dropped = [*os.environ.get("PYTHONPATH", "").split(os.pathsep), site.USER_SITE or ""]
    if not site.ENABLE_USER_SITE:
        dropped.pop()
    dropped = [os.path.abspath(folder) for folder in dropped if folder]
    specs = map(importlib.util.find_spec, ("hpcprof", "psutil"))
    if any(
        spec and os.path.dirname(os.path.dirname(spec.origin or "")) in dropped for spec in specs
    ):
        return False
    return os.path.dirname(hpcprof.__path__[0]) in sys.path


def find_program(name: str) -> str | None:
    """One that is installed beside hpcprof, or else on PATH."""
    from shutil import which

    return which(name, path=os.path.dirname(sys.executable)) or which(name)


def slurm_output(command: Sequence[str], environ: Mapping[str, str], timeout: float = 5) -> bytes:
    """What one of Slurm's commands prints, or nothing if it cannot be run or does not answer."""
    import subprocess

    # Variables such as SQUEUE_FORMAT are the user's defaults, and would change the answer.
    clean = {k: v for k, v in environ.items() if not k.startswith(f"{command[0].upper()}_")}
    try:
        return subprocess.run(
            command, env=clean, stdin=subprocess.DEVNULL, capture_output=True, timeout=timeout
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        return b""


def slurm_release(program: str) -> tuple[int, ...]:
    """The release of one of Slurm's commands, such as (22, 5), or () where it does not say."""
    version = slurm_output([program, "--version"], os.environ)
    return tuple(map(int, re.findall(rb"\d+", version)[:2]))


def python_command(words: Sequence[str], python: str = "python") -> list[str]:
    """``words`` with an interpreter in front when they start with a Python file."""
    return [python, *words] if words[0].endswith(".py") else list(words)
