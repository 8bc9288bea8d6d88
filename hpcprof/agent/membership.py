"""Recognises the processes of a job that are nobody's descendants, such as srun's tasks."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping

from hpcprof.agent import processes, procfs
from hpcprof.agent.cgroup import JobCgroup
from hpcprof.agent.procfs import Stat

STEP_DAEMON = "slurmstepd"
_TITLE = re.compile(rb"slurmstepd: \[(\d+)\.(\w+)")


class Membership:
    """Tells whether a process is the job's. Each answer is None while it is too early."""

    def __init__(
        self, environ: Mapping[str, str], run: str | None, cgroup: JobCgroup | None = None
    ) -> None:
        """``run`` narrows it to one `hpcprof run` among the other work in an allocation."""
        self._wanted = {name: environ.get(name) for name in ("SLURM_JOB_ID", "SLURMD_NODENAME")}
        if run:
            self._wanted["HPCPROF_RUN"] = run
        self._job, self._node = environ.get("SLURM_JOB_ID"), environ.get("SLURMD_NODENAME")
        self._cluster = environ.get("SLURM_CONF")
        self._whole_job, self._cgroup = run is None, cgroup
        self._own_daemon = _daemon_above(os.getpid())
        self._sockets = os.path.dirname(_socket_of(self._own_daemon) or "")

    def claims(self, pid: int, stat: Stat) -> bool | None:
        if stat.name == STEP_DAEMON:  # or a task that has not yet started its program
            return None
        if stat.in_kernel or procfs.user_id(pid) != os.getuid():
            return False
        environ = processes.environment(pid) or {}
        if "HPCPROF_AGENT" in environ:
            return False
        if self._cgroup and self._cgroup.holds(pid):
            return True
        if self._matches(environ) or self.runs_a_step(stat.parent_pid):
            return True
        return False if environ else None

    def runs_a_step(self, pid: int) -> bool | None:
        """Whether it is the daemon of one of the user's steps in this job, by its title."""
        if not self._whole_job or pid == self._own_daemon:
            return False
        if not (title := _TITLE.match(procfs.read(f"/proc/{pid}/cmdline") or b"")):
            return None
        job, step = title[1].decode(), title[2].decode()
        if job != self._job or not step.isdecimal():
            return False
        # One host can run the daemons of several Slurm nodes. Their sockets tell them apart, where
        # we may read those.
        if not self._sockets:
            return True
        socket = _socket_of(pid)
        return socket == f"{self._sockets}/{self._node}_{job}.{step}" if socket else None

    def _matches(self, environ: Mapping[str, str]) -> bool:
        same_cluster = not self._cluster or environ.get("SLURM_CONF") in (None, self._cluster)
        return same_cluster and all(environ.get(k) == v for k, v in self._wanted.items())


def _daemon_above(pid: int) -> int:
    while (stat := processes.stat(pid)) and stat.name != STEP_DAEMON and stat.parent_pid:
        pid = stat.parent_pid
    return pid if stat and stat.name == STEP_DAEMON else 0


def _socket_of(daemon: int) -> str | None:
    """The path on which a step daemon listens: ``<spool>/<node>_<job>.<step>``."""
    folder = f"/proc/{daemon}/fd"
    try:
        opened = {os.readlink(f"{folder}/{name}") for name in os.listdir(folder)}
    except OSError:
        return None
    for inode, path in re.findall(
        rb"(?m) (\d+) (/.*_\d+\.\d+)$", procfs.read_all("/proc/net/unix")
    ):
        if f"socket:[{int(inode)}]" in opened:
            return os.fsdecode(path)
    return None
