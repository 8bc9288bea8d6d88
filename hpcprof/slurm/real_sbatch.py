"""Finds the cluster's sbatch, where a link or a script of that name may lead back to hpcprof."""

from __future__ import annotations

import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

from hpcprof.agent.plan import original_environment
from hpcprof.errors import HpcprofError

# Set for an sbatch that is a script: our process, then each such script that it has been through.
_TRAIL = "HPCPROF_SBATCH_TRAIL"


@dataclass(frozen=True)
class RealSbatch:
    path: str
    environ: dict[str, str]
    # A script named sbatch has called hpcprof back, so the job has been dealt with already.
    is_second_pass: bool

    def become(self, args: Sequence[str]) -> NoReturn:
        """From here on the output, the exit status and the signals are sbatch's own."""
        for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these; exec() keeps that
            signal.signal(number, signal.SIG_DFL)
        os.execve(self.path, ["sbatch", *args], self.environ)


def find_sbatch() -> RealSbatch:
    environ = original_environment()
    owner, *trail = environ.pop(_TRAIL, "").split(os.pathsep)
    # Jobs inherit the variable, and their own submissions start afresh.
    if owner and owner not in _lineage():
        trail = []
    for path in _candidates():
        real = os.path.realpath(path)
        if real not in trail and not _is_hpcprof(real):
            if _is_script(path):
                environ[_TRAIL] = os.pathsep.join([_process_name(os.getpid()), *trail, real])
            return RealSbatch(path, environ, is_second_pass=bool(trail))
    raise HpcprofError(
        "Slurm's sbatch is not on PATH. Use a cluster's login node, or `module load slurm`."
    )


def _candidates() -> list[str]:
    """Each sbatch on PATH. Those after hpcprof's link come first: an earlier one has had its go."""
    paths = [os.path.abspath(os.path.join(folder, "sbatch")) for folder in os.get_exec_path()]
    paths = [path for path in paths if os.path.isfile(path) and os.access(path, os.X_OK)]
    own = os.path.abspath(sys.argv[0])
    at = paths.index(own) if own in paths else 0
    return paths[at:] + paths[:at]


def _is_hpcprof(real: str) -> bool:
    return os.path.basename(real) == "hpcprof" or real == os.path.realpath(sys.argv[0])


def _is_script(path: str) -> bool:
    if not os.access(path, os.R_OK):
        return False
    with open(path, "rb") as file:
        return file.read(2) == b"#!"


def _lineage() -> set[str]:
    from hpcprof.agent import processes

    names, pid = set(), os.getpid()
    while pid and (stat := processes.stat(pid)):
        names.add(_process_name(pid))
        pid = stat.parent_pid
    return names


def _process_name(pid: int) -> str:
    return f"{pid}@{os.uname().nodename}"
