"""What is to be recorded and where: all that the supervisor hands to the logger."""

from __future__ import annotations

import enum
import itertools
import os
import time
from collections.abc import Mapping, Sequence

from hpcprof.agent import procfs, spool, title
from hpcprof.agent.stacks.access import MemoryOpener
from hpcprof.record import layout
from hpcprof.record.settings import Recording
from hpcprof.switches import is_on

_FIRST_SPECIAL_STEP = 0xFFFFFFF0


class Scope(enum.Enum):
    BATCH_JOB = enum.auto()  # everything that runs in a batch job
    ALLOCATION = enum.auto()  # one command and the steps that it starts, on an allocation's nodes
    PROCESS = enum.auto()  # one command, on this machine


def srun_step(environ: Mapping[str, str]) -> str | None:
    """The step that srun started this in; the batch script and salloc's shell are in none."""
    step = environ.get("SLURM_STEP_ID", "")
    ordinary = step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP
    return step if ordinary and not _in_batch_script(environ) else None


def _in_batch_script(environ: Mapping[str, str]) -> bool:
    if "SLURM_STEP_ID" not in environ:
        return True
    # A job that was submitted from a step, such as `srun --pty bash`, inherits that step's id.
    task = procfs.read(f"/proc/{environ.get('SLURM_TASK_PID')}/cmdline") or b""
    return b"/slurm_script\0" in task or task.startswith(title.BATCH_SUPERVISOR.encode())


def _array_task(environ: Mapping[str, str]) -> str | None:
    array, task = environ.get("SLURM_ARRAY_JOB_ID"), environ.get("SLURM_ARRAY_TASK_ID")
    if not (array and task):
        return None
    # A job that was submitted by an array task inherits that task's array variables. HPCPROF_RUN is
    # inherited too, and shows when the task that they name is the submitter.
    submitter = os.path.basename(environ.get("HPCPROF_RUN", "")).partition(".")[0]
    other_job = environ.get("HPCPROF_JOB") != environ.get("SLURM_JOB_ID")
    return None if other_job and submitter == f"{array}_{task}" else f"{array}_{task}"


def original_environment() -> dict[str, str]:
    """The environment as it was before Python started, which may add LC_CTYPE to it."""
    environ = dict(os.environ)
    try:
        with open("/proc/self/environ", "rb") as file:
            entries = [
                entry for entry in file.read().split(b"\0") if entry.startswith(b"LC_CTYPE=")
            ]
    except OSError:
        return environ
    environ.pop("LC_CTYPE", None)
    if entries:
        environ["LC_CTYPE"] = os.fsdecode(entries[0].partition(b"=")[2])
    return environ


class Plan:
    def __init__(
        self,
        command: Sequence[str],
        recording: Recording,
        *,
        script: bool = False,
        cpus: int | None = None,
    ) -> None:
        """``script`` says that the command is a batch script; ``cpus`` is `run`'s -c."""
        self.command, self.cpus = list(command), cpus
        self.recording = recording._replace(command=tuple(command))
        self.script = script
        self.environ = environ = original_environment()
        self.summary = is_on("HPCPROF_SUMMARY", environ, default=recording.summary)
        self.started_at, self.origin = time.time(), time.monotonic()
        self.spool_node = environ.get("SLURMD_NODENAME") or "local"
        self.node = environ.get("SLURMD_NODENAME") or os.uname().nodename.split(".")[0] or "local"
        self.spool = spool.new_spool()
        self.attempt = int(environ.get("SLURM_RESTART_COUNT") or 0) + 1
        self.folder = ""
        self.workdir: str | None = None  # the job's, where that is not this process's
        self.window_seconds: float | None = None  # for how long `attach` watches a running job
        self.component: str | None = None  # of a heterogeneous job, that it watches
        self.probe_note: str | None = None
        self.ancestor: MemoryOpener | None = None
        self.concurrent_steps: list[str] = []
        self.witness = 0  # the pid of the supervisor's other helper, where it has one
        self.warned = False  # the job has had its one warning that the record is incomplete
        self.earlier_error_bytes = 0  # in the job's error file before it began
        on_compute_node = "SLURM_JOB_ID" in environ and "SLURMD_NODENAME" in environ
        if not on_compute_node or srun_step(environ) or cpus:
            self.scope = Scope.PROCESS
        elif script and _in_batch_script(environ):
            self.scope = Scope.BATCH_JOB
        else:
            self.scope = Scope.ALLOCATION
        self.array_task = _array_task(environ)
        local = f"local-{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"
        self.job_id = self.array_task or environ.get("SLURM_JOB_ID") or local

    @property
    def spool_folder(self) -> str:
        return spool.spool_folder(self.spool, self.spool_node)

    def create_folder(self) -> None:
        """A new folder, never one that holds an earlier run."""
        os.makedirs(self.recording.results, exist_ok=True)
        for repeat in itertools.count(1):
            name = layout.run_name(self.job_id, self.attempt, repeat)
            folder = os.path.abspath(os.path.join(self.recording.results, name))
            try:
                os.mkdir(folder)
            except FileExistsError:
                continue
            self.folder = folder
            return
