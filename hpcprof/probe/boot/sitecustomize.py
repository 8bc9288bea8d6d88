"""Makes way for the real sitecustomize, then starts hpcprof's probe in a job's Python.

This file is alone in its folder, so that it hides none of the user's modules. Any Python may
import it, 2.7 included: keep to syntax that they all accept.
"""

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Callable  # noqa: F401 - used in a type comment

_HERE = os.path.dirname(os.path.abspath(__file__))
_PACKAGE = "_hpcprof_probe"


def _leave_path():
    # type: () -> None
    """Also undoes what standing in for an empty PYTHONPATH did to `PYTHONPATH=$PYTHONPATH:lib`.

    That leaves an empty entry, which means the working folder, and jobs come to rely on it.
    """
    was_empty = os.environ.get("HPCPROF_EMPTY_PATH")
    joined = was_empty and os.pathsep in os.environ.get("PYTHONPATH", "")
    path = []
    for entry in sys.path:
        if os.path.abspath(entry) != _HERE:
            path.append(entry)
        elif joined and was_empty == "joined":
            path.append(os.getcwd())
    # If the script was not seen to do that, add the folder last, where it can only fix an import
    # that would otherwise fail.
    if joined and was_empty == "unseen":
        path.append(os.getcwd())
    sys.path[:] = [entry for at, entry in enumerate(path) if entry not in path[:at]]


class _Cached:
    """Compiling the probe anew in every process would cost more than all else that it does."""

    def __init__(self, spool):
        # type: (str) -> None
        self._spool = spool

    def __enter__(self):
        # type: () -> None
        self._before = sys.pycache_prefix, sys.dont_write_bytecode
        writable = not sys.dont_write_bytecode and os.access(os.path.dirname(_HERE), os.W_OK)
        if not writable and os.path.isdir(self._spool):
            sys.pycache_prefix, sys.dont_write_bytecode = os.path.join(self._spool, "cache"), False

    def __exit__(self, *_):
        # type: (object) -> None
        sys.pycache_prefix, sys.dont_write_bytecode = self._before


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
    with _Cached(folder):
        __import__(_PACKAGE + ".startup")
    package.startup.start(folder, _Cached(folder))


def _quietly(step):
    # type: (Callable[[], None]) -> None
    try:
        step()
    except Exception:
        if os.environ.get("HPCPROF_DEBUG"):
            raise


if __name__ == "sitecustomize":
    _quietly(_leave_path)
    try:
        if _HERE not in sys.path:
            _this = sys.modules.pop(__name__)  # Python 2 empties a module that nothing refers to.
            __import__(__name__)  # Where there is no other, site.py expects this ImportError.
    finally:
        _quietly(_start_probe)
