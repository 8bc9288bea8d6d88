"""Command lines that start hpcprof itself and the user's script."""

from __future__ import annotations

import os
import sys
from collections.abc import Sequence

import hpcprof


def hpcprof_command() -> list[str]:
    """This hpcprof by absolute path, deaf to the job's PYTHON* variables where it can be."""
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


def python_command(words: Sequence[str], python: str = "python") -> list[str]:
    """``words`` with an interpreter in front when they start with a Python file."""
    return [python, *words] if words[0].endswith(".py") else list(words)
