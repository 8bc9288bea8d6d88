"""How a recorded job ended. Slurm has the last word, wherever it can be asked."""

from __future__ import annotations

import os
import time
from collections.abc import Sequence
from dataclasses import replace

from hpcprof.collect.model import Job, Node
from hpcprof.record.job_files import End
from hpcprof.record.node_files import NEAR_MEMORY_LIMIT, LoggerRow, NodeState
from hpcprof.slurm.accounts import Account, Accounts
from hpcprof.units import format_bytes, format_duration

# A logger writes every 5 s, and NFS may show a login node what it wrote a minute ago.
_SILENT_FOR_DEAD_SECONDS = 90.0


def with_ending(job: Job, end: End, first_node: NodeState, nodes: Sequence[Node]) -> Job:
    """By the record alone, without asking Slurm."""
    elapsed = end.elapsed_seconds
    if elapsed is None:
        elapsed = max((float(n.samples.seconds[-1]) for n in nodes if n.samples), default=None)
    return replace(
        job,
        state=end.state or _state_without_end(first_node, job.started_at),
        exit_code=end.exit_code,
        signal=end.signal,
        elapsed_seconds=elapsed,
    )


def find_account(job: Job, end: End, first_node: NodeState, accounts: Accounts) -> Account | None:
    if job.window or not (job.batch and job.slurm_job_id and job.started_at):
        return None
    if not end and _is_alive_here(first_node.logger):
        return None
    ids = job.slurm_job_id, job.array_job_id, job.cluster
    return accounts.find(*ids, job.started_at, queue=not end)


def as_slurm_says(job: Job, end: End, account: Account, notes: list[str]) -> Job:
    if not account.has_ended:
        if job.state != "INTERRUPTED":
            return job
        notes.append(
            "Slurm has suspended the job."
            if account.state == "SUSPENDED"
            else "Slurm says that the job still runs, but its logger has stopped writing."
        )
        return replace(job, state="RUNNING")
    if end:
        if account.state != job.state:
            notes.append(f"The state is Slurm's. From inside the job it looked like {job.state}.")
        return replace(job, state=account.state)
    notes.append("The record has no end, so the job's state and length are Slurm's.")
    start, finish = account.start, account.end or account.start
    # Slurm's clock starts before the script does.
    ran = (account.elapsed_seconds or finish - start) - max((job.started_at or start) - start, 0.0)
    return replace(
        job,
        state=account.state,
        exit_code=128 + account.signal if account.signal else account.exit_code,
        signal=account.signal,
        elapsed_seconds=max(ran, job.elapsed_seconds or 0.0) or None,
    )


def notes_on_gaps(job: Job, end: End, nodes: Sequence[Node]) -> list[str]:
    notes = []
    if (problem := end.peer_problem) and not all(node.samples for node in nodes):
        notes.append(f"The loggers on the other nodes are missing: {problem}")
    if job.attempt > 1:
        notes.append(
            f"Slurm requeued this job. This is attempt {job.attempt}; "
            "each earlier one has its own run folder."
        )
    elapsed = job.elapsed_seconds or 0.0
    for node in nodes:
        recorded = float(node.samples.seconds[-1]) if node.samples else 0.0
        is_first = node is nodes[0]
        if not node.complete and (recorded or is_first) and elapsed - recorded > 0.05 * elapsed:
            if job.state == "RUNNING":
                continue
            notes.append(
                f"The record of node {node.name} stops after {format_duration(recorded)} of the "
                f"job's {format_duration(elapsed)}; its figures cover that part. "
                + _why_it_stops(job, end.logger_problem if is_first else None)
            )
    if job.state == "INTERRUPTED":
        notes.append(_why_interrupted(job, nodes[0]))
    return notes


def _why_it_stops(job: Job, problem: str | None) -> str:
    if problem:
        return f"{problem[0].upper()}{problem[1:]}."
    if job.state in ("COMPLETED", "FAILED"):
        return "Its logger was killed, or could no longer write to the run folder."
    return "Its logger was most likely killed with the job."


def _why_interrupted(job: Job, first_node: Node) -> str:
    note = "The record has no end: the logger was killed, or could no longer write."
    if job.batch:
        note += " Where sacct knows the job, the report takes its ending from there."
    limit, peak = (
        first_node.cgroup and first_node.cgroup.memory_limit_bytes,
        first_node.peak_memory_bytes,
    )
    if limit and peak and peak > NEAR_MEMORY_LIMIT * limit:
        note += (
            f" It may have run out of memory: it had reached {format_bytes(peak)} of its "
            f"{format_bytes(limit)}."
        )
    return note


def _state_without_end(first_node: NodeState, started_at: float | None) -> str:
    silence = time.time() - (first_node.written_at or started_at or 0.0)
    is_alive = _is_alive_here(first_node.logger)
    if is_alive or (is_alive is None and silence < _SILENT_FOR_DEAD_SECONDS):
        return "RUNNING"
    # Slurm's KILL follows its TERM, or the kernel's out-of-memory killer took the whole job.
    return first_node.ending or ("OUT_OF_MEMORY" if first_node.oom_kills else "INTERRUPTED")


def _is_alive_here(logger: LoggerRow) -> bool | None:
    """None for a logger on another machine."""
    pid, started_at = logger.pid, logger.started_at
    if not (pid and pid < 2**31 and started_at and logger.host == os.uname().nodename):
        return None
    import psutil

    try:
        process = psutil.Process(pid)
        is_same = abs(process.create_time() - started_at) < 60
        return is_same and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
    except psutil.Error:
        return None
