"""A recorded job, as read from its run folder. Unknown is None, or NaN in an array.

Times are seconds since the job began, unless the name says otherwise. A class that extends a row of
record/ has all of that row's fields.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpcprof.collect.profile_model import Profile
from hpcprof.record.command_files import CommandsFile
from hpcprof.record.job_files import JobRow, RequestRow
from hpcprof.record.memory_files import MemoryFile
from hpcprof.record.native_files import NativeFile
from hpcprof.record.node_files import CgroupRow, GpuRow, LogColumns, ProcessRow
from hpcprof.record.row import Row
from hpcprof.record.wait_files import WaitsFile

Floats = NDArray[np.float64]


class _Outcome(Row):
    id: str | None = None
    name: str | None = None
    # Slurm's word, such as COMPLETED, TIMEOUT or RUNNING; or INTERRUPTED.
    state: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    elapsed_seconds: float | None = None


@dataclass(frozen=True)
class Job(JobRow, _Outcome):
    """Every field is unknown for bare profile files, which say nothing of a job."""


@dataclass(frozen=True)
class Request(RequestRow):
    """What was asked for, which is not always what was allocated."""

    memory_bytes: int | None = None  # over all nodes


@dataclass(frozen=True, eq=False)
class Samples(LogColumns[Floats]):
    """One node's log, as an array for each column. The first row is zeros, at time 0.

    Rows are further apart late in a long job. A gauge describes the time since the row before.
    """

    per_cpu_seconds: Floats = field(kw_only=True)  # a column for each of Node.cpu_ids


@dataclass(frozen=True)
class Affinity:
    """The CPUs that any thread of a process could use, from this time to the next change."""

    since_seconds: float
    cpu_ids: tuple[int, ...]


class _OnNode(Row):
    node: str


@dataclass(frozen=True)
class Process(ProcessRow, _OnNode):
    """Here ``unread`` means that most of its life went unread, so its waits are unknown."""

    affinity: tuple[Affinity, ...] = ()  # type: ignore[assignment]  # with the CPU lists parsed
    variables: Mapping[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Gpu(GpuRow):
    """One of the job's GPUs."""


@dataclass(frozen=True)
class Cgroup(CgroupRow):
    """The kernel's counters for the whole allocation on a node. Memory includes file cache."""


@dataclass(frozen=True)
class Node:
    """A node of the allocation. With no samples it is unobserved, which is not idle."""

    name: str
    allocated_cpus: int
    samples: Samples | None = None
    complete: bool = True  # False when its samples stop before the job did
    # The CPUs that the job could use: more than allocated where a site does not bind jobs.
    cpu_ids: tuple[int, ...] = ()
    machine_cpus: int | None = None  # what os.cpu_count() says there
    smt_siblings: tuple[tuple[int, ...], ...] = ()  # groups of cpu_ids that share a core
    peak_memory_bytes: int | None = None
    oom_kills: int | None = None  # of this job's processes
    processes: tuple[Process, ...] = ()
    omitted_processes: int = 0  # seen, but dropped from a full table for using the least CPU
    gpus: tuple[Gpu, ...] = ()
    cgroup: Cgroup | None = None
    # What the job is told that it has: fewer than allocated with --hint=nomultithread.
    offered_cpus: int | None = None
    memory_bytes: int | None = None  # allocated, where the request alone does not say
    agent_memory_bytes: int | None = None  # hpcprof's own, which counts against the limit
    # Each is None in a record that lacks it.
    commands: CommandsFile | None = None
    waits: WaitsFile | None = None
    native: NativeFile | None = None
    memory: MemoryFile | None = None


@dataclass(frozen=True)
class Run:
    job: Job
    request: Request = Request()
    nodes: tuple[Node, ...] = ()
    profile: Profile = field(default_factory=Profile)
    sources: Mapping[str, str] = field(default_factory=dict)  # path in the job -> its text then
    profiler: str | None = None  # as asked for; Profile says what really ran
    interval_seconds: float | None = None
    path: Path | None = None
    profiler_file: Path | None = None  # a function profiler's own, from a node that has one
    unseen_step_seconds: float = 0.0  # for which srun ran with none of its tasks in sight
    notes: tuple[str, ...] = ()  # what is missing from the record and why, as sentences

    @property
    def gpus_busy(self) -> list[float]:
        """The mean use of each GPU that could be read."""
        return [g.busy_mean for node in self.nodes for g in node.gpus if g.busy_mean is not None]
