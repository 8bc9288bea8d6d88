"""The agent's folder in a node's /tmp, through which it and the probes reach one another."""

from __future__ import annotations

import os
from contextlib import suppress

from hpcprof.agent import procfs
from hpcprof.probe.spool import AGENT, RECORDS, create_folder, pid_namespace

PREFIX = "hpcprof-"


def new_spool() -> str:
    """A new spool's path, to which each node adds its name.

    /tmp is preferred to TMPDIR, which may be on a shared file system, or differ between nodes.
    """
    choices = ("/tmp", "/dev/shm", os.environ.get("TMPDIR", ""))
    parent = next((folder for folder in choices if os.access(folder, os.W_OK | os.X_OK)), "/tmp")
    return os.path.join(parent, PREFIX + os.urandom(6).hex())


def spool_folder(spool: str, node: str) -> str:
    return f"{spool}-{node}"


def create_spool(folder: str) -> None:
    """May be called again."""
    create_folder(folder)
    os.close(os.open(os.path.join(folder, RECORDS), os.O_WRONLY | os.O_CREAT, 0o600))


def name_agent(folder: str, pid: int) -> None:
    """Tell the node's probes which process may read them."""
    with suppress(FileExistsError):
        os.symlink(f"{pid} {pid_namespace()}", os.path.join(folder, AGENT))


def remove_spool(folder: str) -> None:
    """It does not use shutil, whose import would delay the end of every job."""
    for parent, subfolders, files in (
        () if os.path.islink(folder) else os.walk(folder, topdown=False)
    ):
        for name in (*files, *subfolders):
            _remove(os.path.join(parent, name))
    _remove(folder)


def _remove(path: str) -> None:
    with suppress(OSError):
        (os.rmdir if os.path.isdir(path) and not os.path.islink(path) else os.unlink)(path)


def remove_abandoned(parent: str) -> None:
    """Remove the user's spools whose logger is gone, which a SIGKILL leaves behind."""
    try:
        names = [name for name in os.listdir(parent) if name.startswith(PREFIX)]
    except OSError:
        return
    for folder in (os.path.join(parent, name) for name in names):
        try:
            pid, _, namespace = os.readlink(os.path.join(folder, AGENT)).partition(" ")
            if os.lstat(folder).st_uid == os.getuid() and namespace == pid_namespace():
                stat = procfs.stat(int(pid))
                if procfs.AVAILABLE and (stat is None or stat.state == "Z"):
                    remove_spool(folder)
        except (OSError, ValueError):
            continue
