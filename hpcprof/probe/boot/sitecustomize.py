"""Starts hpcprof's probe in a job's Python, then makes way for the real sitecustomize.

This file is alone in its folder, so that it hides none of the user's modules. Any Python may
import it, 2.7 included: keep to syntax that they all accept.
"""

import os
import sys

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_hpcprof_probe"


def _leave_path():
    # type: () -> None
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _HERE]
    # `PYTHONPATH=$PYTHONPATH:lib` puts the working folder on the path when the variable was
    # empty, and jobs come to rely on it. Last on the path, it can only mend a failing import.
    entries = os.environ.get("PYTHONPATH", "").split(os.pathsep)
    if os.environ.get("HPCPROF_EMPTY_PATH") and len(entries) > 1 and os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())


def _start_probe():
    # type: () -> None
    environ = os.environ
    if sys.version_info[:2] < (3, 8) or environ.get("HPCPROF_AGENT") or _PACKAGE in sys.modules:
        return
    if environ.get("HPCPROF_JOB") != (environ.get("SLURM_JOB_ID") or "local"):
        return
    package = sys.modules[_PACKAGE] = type(sys)(_PACKAGE)
    package.__path__ = [os.path.dirname(_HERE)]
    folder = environ["HPCPROF_SPOOL"] + "-" + (environ.get("SLURMD_NODENAME") or "local")
    caching = sys.pycache_prefix, sys.dont_write_bytecode
    try:
        # Compiling the probe anew in every process would cost more than all else that it does.
        if (caching[1] or not os.access(package.__path__[0], os.W_OK)) and os.path.isdir(folder):
            sys.pycache_prefix, sys.dont_write_bytecode = os.path.join(folder, "cache"), False
        __import__(_PACKAGE + ".startup")
    finally:
        sys.pycache_prefix, sys.dont_write_bytecode = caching
    package.startup.start(folder)


if __name__ == "sitecustomize":
    try:
        _leave_path()
        _start_probe()
    except Exception:
        if os.environ.get("HPCPROF_DEBUG"):
            raise
    if _HERE not in sys.path:
        _this = sys.modules.pop(__name__)  # Python 2 empties a module that nothing refers to.
        __import__(__name__)  # Where there is no other, site.py expects this ImportError.
