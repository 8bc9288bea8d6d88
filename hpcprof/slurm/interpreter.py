"""Which Python should run a user's script, and what that Python has installed."""

from __future__ import annotations

import ast
import contextlib
import functools
import json
import os
import shutil
import subprocess
import sys
import warnings
from dataclasses import dataclass
from pathlib import Path

from hpcprof.agent.profile.survey import Survey
from hpcprof.probe.invocation import read_source
from hpcprof.record.profilers import profiler_named
from hpcprof.record.settings import Recording

_ACTIVE_ENVIRONMENT = ("VIRTUAL_ENV", "CONDA_PREFIX")
# It finds modules without importing them, and must run on whatever Python it is given.
_QUESTION = """
import sys
sys.path = [folder for folder in sys.path if folder]
import json
try:
    from importlib.util import find_spec
except ImportError:
    from pkgutil import find_loader as find_spec
missing = [name for name in sys.argv[1:] if name not in sys.modules and not find_spec(name)]
print("\\n" + json.dumps([sys.executable, sys.version_info[:3], missing]))
"""


@dataclass(frozen=True)
class Installation:
    executable: str
    version: tuple[int, ...]
    missing: tuple[str, ...]


@functools.cache
def inspect_python(python: str, *modules: str) -> Installation | None:
    """Ask a Python which of ``modules`` it lacks. None when it does not answer."""
    try:
        done = subprocess.run(
            [python, "-c", _QUESTION, *modules],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=20,
        )
        executable, version, missing = json.loads(done.stdout.splitlines()[-1])
        return Installation(executable, tuple(version), tuple(missing))
    except (OSError, subprocess.TimeoutExpired, ValueError, IndexError, TypeError):
        return None


def choose_python(script: Path, recording: Recording) -> str:
    """The Python that ``python SCRIPT`` would be, by absolute path.

    With no environment active, hpcprof's own takes its place if it has more of the script's
    imports, or as many and the profiler too: the user may not have activated its venv.
    """
    own = os.path.abspath(sys.executable)
    on_path = python_on_path()
    if not on_path or is_own_python(on_path):
        return own
    if any(os.environ.get(name) for name in _ACTIVE_ENVIRONMENT):
        return os.path.abspath(on_path)
    imports = tuple(name for name in _imports(script) if not _is_neighbour(script, name))
    tool = profiler_module(recording, script)
    wanted = (*imports, tool) if tool else imports
    theirs = inspect_python(on_path, *wanted)
    if theirs is None or theirs.version < (3,):
        return own
    ours = inspect_python(own, *wanted) if theirs.missing else None
    if ours and set(ours.missing) < set(theirs.missing):
        return own
    # A version manager's shim only picks a Python, at a cost that would be charged to the job.
    return theirs.executable if Path(on_path).parent.name == "shims" else os.path.abspath(on_path)


def python_on_path() -> str | None:
    return shutil.which("python") or shutil.which("python3")


def is_own_python(python: str) -> bool:
    """Links are not followed, because the pythons of different venvs link to the same file."""
    folder, name = os.path.split(os.path.abspath(python))
    return folder == os.path.dirname(os.path.abspath(sys.executable)) and name in (
        "python",
        "python3",
        os.path.basename(sys.executable),
    )


def profiler_module(recording: Recording, script: Path | None) -> str | None:
    """What the job's own Python must have installed for this way of recording."""
    profiler = profiler_named(recording.profiler)
    is_used = profiler.always_traces or (profiler.package and script and has_marks(script))
    return profiler.package if is_used else None


def has_marks(script: Path) -> bool:
    """Whether @profile is in the script, or in the user's modules that it imports."""
    return Survey(str(script.parent), os.environ).read_file(str(script)).marked is not None


def _is_neighbour(script: Path, name: str) -> bool:
    """Whether a module or package of this name lies beside the script."""
    return os.path.isfile(script.parent / f"{name}.py") or any((script.parent / name).rglob("*.py"))


def _imports(script: Path) -> list[str]:
    """The packages that the script imports on its way in."""
    names: set[str] = set()
    with contextlib.suppress(SyntaxError, ValueError, RecursionError), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        for node in ast.parse(read_source(str(script))).body:
            if isinstance(node, ast.Import):
                names.update(alias.name.partition(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
                names.add(node.module.partition(".")[0])
    return sorted(names)
