"""Finding other Pythons, and running programs under the probe."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from hpcprof.agent.profile.environment import job_environment
from hpcprof.agent.profile.survey import Survey
from hpcprof.agent.spool import create_spool, spool_folder
from hpcprof.agent.stacks.access import Access
from hpcprof.analysis.code import summarize_code
from hpcprof.collect.run import read_run
from hpcprof.record.profilers import PROFILERS
from hpcprof.record.settings import Recording
from tests.support import HPCPROF, hpcprof, need_program, write

# More to test on, such as conda's: HPCPROF_TEST_PYTHONS=/a/bin/python:/b/bin/python
EXTRA = [path for path in os.environ.get("HPCPROF_TEST_PYTHONS", "").split(os.pathsep) if path]
_DESCRIBE = """
import os, sys
if not getattr(sys, "_is_gil_enabled", lambda: True)():
    sys.exit(1)
found = any(os.path.isdir(os.path.join(entry, "line_profiler")) for entry in sys.path)
print("%d %d %d %s" % (sys.version_info[0], sys.version_info[1], found, sys.executable))
"""


@functools.cache
def _pythons():
    """(version, whether it has line_profiler, path) for this one, and those on PATH or in pyenv."""
    names = ["python2.7", *(f"python3.{minor}" for minor in range(6, 20))]
    on_path = [path for path in map(shutil.which, names) if path and "/shims/" not in path]
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    found = {}
    for path in [sys.executable, *on_path, *sorted(pyenv.glob("versions/*/bin/python")), *EXTRA]:
        done = subprocess.run([path, "-c", _DESCRIBE], capture_output=True, text=True)
        if done.returncode == 0:
            major, minor, traces, executable = done.stdout.strip().split(" ", 3)
            found.setdefault(((int(major), int(minor)), traces == "1"), executable)
    return sorted((*key, path) for key, path in found.items())


def pythons(since=(3, 8), before=(4, 0), tracing=None):
    """Paths by version, oldest first."""
    return {
        ".".join(map(str, version)): path
        for version, traces, path in _pythons()
        if since <= version < before and tracing in (None, traces)
    }


_SUPPORTED = list(pythons().items())
EXTREMES = dict([_SUPPORTED[0], _SUPPORTED[-1]])


def probe_environment(profiler, access=Access.OWN, **recording):
    """The probe with a spool but no agent, which is all that the program can notice."""
    spool = str(Path(".spool").absolute())
    create_spool(spool_folder(spool, "local"))
    recording = Recording("kernprof", **recording)
    environ = job_environment(os.environ, recording, spool, Survey(".", {}), access).variables
    traces = PROFILERS[profiler].traces
    return environ | {
        "HPCPROF_JOB": "local",
        "HPCPROF_PROFILER": profiler,
        "HPCPROF_TRACES": traces,
    }


def record(*args, **options):
    """Run a job under hpcprof, and return what it found in the code."""
    shutil.rmtree("hpcprof-results", ignore_errors=True)
    hpcprof("run", "--quiet", *args, **options)
    return newest_code()


def forbidding_ptrace(*args):
    """The hpcprof command, where no process may read another: none is dumpable, and root obeys."""
    folder = write(".forbidding/sitecustomize.py", _NOT_DUMPABLE).parent
    as_user = [need_program("setpriv"), "--bounding-set=-sys_ptrace"] if os.geteuid() == 0 else []
    command = [*as_user, *HPCPROF, *map(str, args)]
    environ = os.environ | {"PYTHONPATH": str(folder)}
    return subprocess.run(command, env=environ, capture_output=True, text=True)


def newest_run():
    return read_run(max(Path("hpcprof-results").iterdir()).absolute())


def newest_code():
    return summarize_code(newest_run())


def line(code, text):
    """The one line of the table whose source holds ``text``."""
    (found,) = [each for each in code.lines if text in (each.source or "")]
    return found


_NOT_DUMPABLE = """
try:
    import ctypes
    ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
except ImportError:  # in a subinterpreter
    pass
"""
SPIN = """
import time
def spin(seconds):
    end = time.thread_time() + seconds
    while time.thread_time() < end: sum(range(2000))  # spinning
"""
