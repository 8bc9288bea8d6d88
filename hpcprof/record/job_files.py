"""The fields of manifest.json, end.json and study.json. See docs/run-folder.md."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.record.row import Row


class AttachedRow(Row):
    """The part of a running job that `hpcprof attach` watched. It began at ``started_at``."""

    job_age_seconds: float  # how long the job had run by then


class JobRow(Row):
    id: str | None = None
    name: str | None = None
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
    components: int | None = None  # of a heterogeneous job
    script: str | None = None  # the batch script's file, where hpcprof submitted it
    window: AttachedRow | None = None


class RequestRow(Row):
    cpus: int | None = None  # over all tasks
    cpus_per_task: int | None = None
    tasks: int | None = None
    memory_per_node_bytes: int | None = None  # --mem
    memory_per_cpu_bytes: int | None = None  # --mem-per-cpu, or the site's default
    memory_per_gpu_bytes: int | None = None
    time_limit_seconds: float | None = None
    gpus: int | None = None  # on the first node


class NodeRow(Row):
    name: str
    allocated_cpus: int
    offered_cpus: int | None = None
    memory_bytes: int | None = None


class RecordingRow(Row):
    profiler: str | None = None
    interval_seconds: float | None = None


class Manifest(Row):
    format_version: int | None = None
    hpcprof_version: str | None = None
    job: JobRow = JobRow()
    request: RequestRow = RequestRow()
    nodes: Sequence[NodeRow] = ()  # the one that runs the script comes first
    recording: RecordingRow = RecordingRow()


class End(Row):
    state: str | None = None
    exit_code: int | None = None
    signal: int | None = None
    elapsed_seconds: float | None = None
    logger_problem: str | None = None
    peer_problem: str | None = None  # why the loggers on the other nodes failed


class TrialRow(Row):
    cpus: int  # per task
    repeat: int = 1
    job_id: str | None = None
    problem: str | None = None  # why it did not run, or cannot be read
    # Each is None unless the study varies it.
    tasks: int | None = None
    nodes: int | None = None


class StudyFile(Row):
    format_version: int = 0
    name: str | None = None
    runs: Sequence[TrialRow] = ()
