"""The columns of cpu.csv and the fields of state.json. See docs/run-folder.md."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Generic, NamedTuple, TypeVar

from hpcprof.record.row import Row

# Above this share of its memory limit a job may soon be killed, so its state is written at once.
NEAR_MEMORY_LIMIT = 0.6

_Cell = TypeVar("_Cell")


class LogColumns(Row, Generic[_Cell]):
    """The writer fills each with a number, and the reader with an array of them."""

    seconds: _Cell
    cpu_seconds: _Cell
    system_seconds: _Cell  # the part of cpu_seconds spent in the kernel
    wait_seconds: _Cell  # threads ready to run but waiting for a CPU
    read_bytes: _Cell  # through read calls, so network file systems count too
    write_bytes: _Cell
    cores_min: _Cell
    cores_max: _Cell
    memory_bytes: _Cell
    processes: _Cell
    threads: _Cell
    running_threads: _Cell  # on a CPU or ready for one
    blocked_threads: _Cell  # in uninterruptible sleep, which is nearly always I/O
    gpu_busy: _Cell  # mean over the job's GPUs, 0 to 1
    gpu_memory_bytes: _Cell
    # Those whose waits and traffic are late, because the logger's budget had no room for them.
    unread_processes: _Cell | None = None
    # Parts of cpu_seconds, by native samples. The overhead is that outside the kernel.
    spinning_seconds: _Cell | None = None
    overhead_seconds: _Cell | None = None  # starting up, importing, compiling, collecting garbage
    # Seconds that workers' threads slept, summed over the threads.
    storage_seconds: _Cell | None = None
    waiting_seconds: _Cell | None = None  # for a lock, a pipe, a peer or a timer
    held_bytes: _Cell | None = None  # memory without the files' pages, which the kernel can drop


# A gauge describes the time since the row before, and this says how its readings make one row.
# Every other column is a cumulative counter.
GAUGES = {
    "cores_min": "min",
    "cores_max": "max",
    "memory_bytes": "max",
    "processes": "max",
    "threads": "max",
    "running_threads": "mean",
    "blocked_threads": "mean",
    "gpu_busy": "mean",
    "gpu_memory_bytes": "max",
    "unread_processes": "max",
    "held_bytes": "max",
}
PER_CPU_COLUMN = "cpu{}_seconds"  # one more counter for each CPU that the job could use


class AffinityRow(NamedTuple):
    since_seconds: float
    cpu_list: str  # such as "0-3,8"


class ThreadsRow(NamedTuple):
    """A process's threads of one name, ended ones included."""

    name: str | None  # with N for a thread's number; None for the rest of a long list
    threads: int
    cpu_seconds: float
    busiest_cpu_seconds: float


# The marks that a task's code may bear. The last means that it may have others.
NAMES_RANK, LOCKS, STARTS_MPI, NOT_ALL_READ = "names-rank", "locks", "starts-mpi", "not-all-read"
# Patterns for the names of variables that may differ between the tasks of a step.
TASK_VARIABLE = (
    r"SLURM_(?!CPUS|JOB|MEM|ARRAY|SUBMIT|N(TASKS|PROCS|NODES)|TMPDIR)",
    r"_RANK(ID)?\b",
)


class OpenFileRow(NamedTuple):
    digest: str  # of its path and inode
    # "read", "write", "log" (appended to, or standard output), or "share" (open both ways, locked,
    # or a named pipe).
    use: str
    position: int  # the furthest at which it was seen
    looks: int  # at which it was open


class TiesRow(Row):
    """What tells a rank from a copy. Digests are only for comparing tasks with each other."""

    start: str = ""  # a digest of its arguments, folder, input and own variables
    files: Sequence[OpenFileRow] = ()
    sockets: Sequence[str] = ()
    shared_memory: Sequence[str] = ()
    mpi_family: str | None = None  # openmpi, mpich, intel or cray
    code_marks: Sequence[str] = (NOT_ALL_READ,)


class ProcessRow(Row):
    """A process seen at least once. Its figures are its own, without its children's."""

    pid: int = 0
    parent_pid: int = 0
    name: str = ""
    command: str = ""  # the start of its command line
    start_seconds: float = 0.0
    end_seconds: float = 0.0  # when it was last seen
    cpu_seconds: float = 0.0
    system_seconds: float = 0.0
    # Its CPU time when its threads, waits and traffic were last read.
    inspected_cpu_seconds: float | None = None
    exited: bool = True  # False when it was alive at the last reading
    forked: bool = False  # a copy of its parent that started no other program
    launcher: bool = False  # it only starts others, as Snakemake and make do
    outside: bool = False  # started by Slurm or ssh, and not by a process of the job
    unread: bool = False  # the logger's budget had no room for it at the last reading
    step: str | None = None  # the srun step; inherited by a task's children, as rank is
    rank: int | None = None
    mpi: bool | None = None  # has an MPI library loaded; looked at for ranks only
    loaded_libraries: tuple[str, ...] | None = None  # those of OpenMP, BLAS, MPI and PMI
    ties: TiesRow | None = None  # looked at for ranks only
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
    named_threads: tuple[ThreadsRow, ...] = ()  # empty if it had only one
    # Times its threads gave up a CPU themselves, as they do for the GIL, a lock or a sleep.
    voluntary_switches: int | None = None
    affinity: Sequence[AffinityRow] = ()
    variables: Mapping[str, str] = {}  # thread and binding ones only


# These are read only as the logger's budget allows, so a mostly unread process's are unknown.
# So are the states of its threads, if it has more than one.
BUDGETED = (
    *("wait_seconds", "read_bytes", "write_bytes"),
    *("thread_cpu_seconds", "named_threads", "voluntary_switches"),
)
THREAD_STATES = ("running_threads", "sleeping_threads", "blocked_threads")


class GpuRow(Row):
    index: int = 0
    name: str = "GPU"
    memory_total_bytes: int | None = None
    busy_mean: float | None = None
    memory_peak_bytes: int | None = None


class CgroupRow(Row):
    version: int = 0
    cpu_seconds: float | None = None
    memory_peak_bytes: int | None = None
    oom_kills: int | None = None
    memory_limit_bytes: int | None = None
    helper_cpu_seconds: float | None = None  # hpcprof's own, and that of Slurm's step daemons
    # The part of the node's log that came from here and from no process. None if none was taken.
    unseen_cpu_seconds: float | None = None


class LoggerRow(Row):
    host: str | None = None
    pid: int | None = None
    started_at: float | None = None  # Unix time


class NodeState(Row):
    written_at: float | None = None  # Unix time
    complete: bool = False
    # Only the first node writes these two.
    ending: str | None = None
    time_limit_seconds: float | None = None
    suspended_seconds: float | None = None
    latest: Mapping[str, float | None] = {}  # the newest reading, by the columns of cpu.csv
    watched_from_seconds: float = 0.0
    machine_cpus: int | None = None
    cpu_ids: Sequence[int] = ()
    smt_siblings: tuple[tuple[int, ...], ...] = ()
    logger: LoggerRow = LoggerRow()
    peak_memory_bytes: int | None = None
    oom_kills: int | None = None
    cgroup: CgroupRow | None = None
    gpus: Sequence[GpuRow] = ()
    omitted_processes: int = 0
    logger_cpu_seconds: float | None = None
    agent_memory_bytes: int | None = None
    notes: Sequence[str] = ()
    processes: Sequence[ProcessRow] = ()
