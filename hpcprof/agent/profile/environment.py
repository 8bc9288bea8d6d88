"""What the supervisor does for the probe before the job starts. Imports next to nothing."""

from __future__ import annotations

import os
import stat
from collections.abc import Sequence

from hpcprof import probe
from hpcprof.probe.spool import PINGS, RECORDS
from hpcprof.recording import Recording

_BOOT = os.path.join("hpcprof", "probe", "boot")
_VARIABLES = ("SPOOL", "PROFILER", "INCLUDE", "TRACE_FOR", "PYTHONPATH", "EMPTY_PATH")


def with_probe(
    environ: dict[str, str], recording: Recording, spool: str, command: Sequence[str]
) -> dict[str, str]:
    """A copy of ``environ`` in which every Python starts the probe, and no inherited one.

    Under the profiler "none", all that the probe does is to let ``@profile`` marks run.
    """
    environ = _without_probe(environ)
    environ["HPCPROF_SPOOL"] = spool
    environ["HPCPROF_PROFILER"] = recording.profiler
    if recording.include:
        environ["HPCPROF_INCLUDE"] = " ".join(recording.include)
    if recording.trace_for is not None:
        environ["HPCPROF_TRACE_FOR"] = repr(recording.trace_for)
    boot = os.path.join(os.path.dirname(os.path.abspath(probe.__file__)), "boot")
    environ["HPCPROF_PYTHONPATH"] = boot  # for scripts whose login files reset PYTHONPATH
    if environ["PYTHONPATH"]:
        environ["PYTHONPATH"] = boot + os.pathsep + environ["PYTHONPATH"]
    else:
        environ.update(PYTHONPATH=boot, HPCPROF_EMPTY_PATH="1")
    return environ


def _without_probe(environ: dict[str, str]) -> dict[str, str]:
    ours = {f"HPCPROF_{name}" for name in _VARIABLES}
    clean = {name: value for name, value in environ.items() if name not in ours}
    entries = clean.get("PYTHONPATH", "").split(os.pathsep)
    clean["PYTHONPATH"] = os.pathsep.join(entry for entry in entries if not entry.endswith(_BOOT))
    return clean


def spool_folder(spool: str, node: str) -> str:
    return f"{spool}-{node}"


def create_spool(spool: str, node: str) -> None:
    """May be called again. What is in the folder is trusted, so it must be the user's alone."""
    folder = spool_folder(spool, node)
    try:
        os.mkdir(folder, 0o700)
    except FileExistsError:
        status = os.lstat(folder)
        if status.st_uid != os.getuid() or not stat.S_ISDIR(status.st_mode):
            raise
    if not os.path.exists(os.path.join(folder, PINGS)):
        os.mkfifo(os.path.join(folder, PINGS), 0o600)
    os.close(os.open(os.path.join(folder, RECORDS), os.O_WRONLY | os.O_CREAT, 0o600))


def remove_spool(spool: str, node: str) -> None:
    import shutil

    shutil.rmtree(spool_folder(spool, node), ignore_errors=True)
