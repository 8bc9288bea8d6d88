"""A recorded job, as read from its run folder. Unknown is None, or NaN in an array.

Times are seconds since the job began, unless the name says otherwise.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from hpcprof.collect.profile_model import Profile

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Job:
    """Every field is unknown for bare profile files, which say nothing of a job."""

    id: str | None = None
    name: str | None = None
    # Slurm's word, such as COMPLETED, TIMEOUT or RUNNING; or INTERRUPTED.
    state: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    elapsed_seconds: float | None = None
    started_at: float | None = None  # Unix time
    command: tuple[str, ...] = ()
    workdir: str | None = None
    user: str | None = None
    # Slurm's plain number, which for an array task differs from id. None outside Slurm.
    slurm_job_id: str | None = None
    # True for a whole batch job; False for `hpcprof run`, even inside an allocation.
    batch: bool = False
    cluster: str | None = None
    account: str | None = None
    partition: str | None = None
    array_job_id: str | None = None
    array_task_id: int | None = None
    array_task_count: int | None = None
    attempt: int = 1


@dataclass(frozen=True)
class Request:
    """What was asked for, which is not always what was allocated."""

    cpus: int | None = None  # over all tasks
    cpus_per_task: int | None = None
    tasks: int | None = None
    memory_bytes: int | None = None  # over all nodes
    memory_per_node_bytes: int | None = None  # --mem
    memory_per_cpu_bytes: int | None = None  # --mem-per-cpu, or the site's default
    memory_per_gpu_bytes: int | None = None
    time_limit_seconds: float | None = None
    gpus: int | None = None  # on the first node


@dataclass(frozen=True, eq=False)
class Samples:
    """One node's log, a row an index, starting with a row of zeros at time 0.

    Rows are further apart late in a long job. A gauge describes the time since the row before.
    """

    seconds: Floats
    # Counters, cumulative.
    cpu_seconds: Floats
    system_seconds: Floats  # the part of cpu_seconds spent in the kernel
    wait_seconds: Floats  # threads ready to run but waiting for a CPU
    read_bytes: Floats  # through read calls, so network file systems count too
    write_bytes: Floats
    per_cpu_seconds: Floats  # a column for each of Node.cpu_ids
    # Gauges.
    cores_min: Floats
    cores_max: Floats
    memory_bytes: Floats  # the highest
    processes: Floats
    threads: Floats
    running_threads: Floats  # mean count on a CPU or ready for one
    blocked_threads: Floats  # mean count in uninterruptible sleep, which is nearly always I/O
    gpu_busy: Floats  # mean over the job's GPUs, 0 to 1
    gpu_memory_bytes: Floats
    # Those whose waits and traffic are late, because the logger's budget had no room for them.
    unread_processes: Floats | None = None


@dataclass(frozen=True)
class Affinity:
    """The CPUs that any thread of a process could use, from this time to the next change."""

    since_seconds: float
    cpu_ids: tuple[int, ...]


@dataclass(frozen=True)
class Process:
    """A process seen at least once. Its figures are its own, without its children's."""

    node: str
    pid: int
    parent_pid: int
    name: str
    command: str  # the start of its command line
    start_seconds: float
    end_seconds: float  # when it was last seen
    cpu_seconds: float
    system_seconds: float = 0.0
    # Its CPU time when its threads, waits and traffic were last read.
    inspected_cpu_seconds: float | None = None
    exited: bool = True  # False when it was alive at the last reading
    forked: bool = False  # a copy of its parent that started no other program
    outside: bool = False  # started by Slurm or ssh, and not by a process of the job
    # The logger's budget left most of its life unread, so its threads and waits are unknown.
    unread: bool = False
    step: str | None = None  # the srun step; inherited by a task's children, as rank is
    rank: int | None = None
    mpi: bool | None = None  # has an MPI library loaded; looked at for ranks only
    peak_rss_bytes: int | None = None
    wait_seconds: float | None = None
    read_bytes: int | None = None
    write_bytes: int | None = None
    max_threads: int = 1
    # Mean counts of its threads in each state, over the times they were looked at.
    running_threads: float | None = None
    sleeping_threads: float | None = None
    blocked_threads: float | None = None
    # CPU seconds of each of its busiest threads, highest first.
    thread_cpu_seconds: tuple[float, ...] = ()
    # Times its threads gave up a CPU themselves, as they do for the GIL, a lock or a sleep.
    voluntary_switches: int | None = None
    affinity: tuple[Affinity, ...] = ()
    variables: Mapping[str, str] = field(default_factory=dict)  # thread and binding ones only


@dataclass(frozen=True)
class Gpu:
    index: int
    name: str
    memory_total_bytes: int | None
    busy_mean: float | None
    memory_peak_bytes: int | None


@dataclass(frozen=True)
class Cgroup:
    """The kernel's counters for the whole allocation on a node. Memory includes file cache."""

    version: int
    cpu_seconds: float | None
    memory_peak_bytes: int | None
    oom_kills: int | None
    memory_limit_bytes: int | None = None
    helper_cpu_seconds: float | None = None  # hpcprof's own, and that of Slurm's step daemons
    # The part of the node's log that came from here and from no process. None if none was taken.
    unseen_cpu_seconds: float | None = None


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
