"""The answer that a report opens with."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from hpcprof.analysis.code_model import CodeSummary
from hpcprof.analysis.core_time import sees_spinning
from hpcprof.analysis.diagnosis import TOO_SHORT_SECONDS
from hpcprof.analysis.model import CpuUsage, Finding
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import elapsed_seconds
from hpcprof.analysis.wording import sentences, where
from hpcprof.analysis.workers import has_spinning_threads, processes_of
from hpcprof.collect.model import Run
from hpcprof.text import plural
from hpcprof.units import format_duration

_ENDINGS = {
    "CANCELLED": "The job was cancelled.",
    "DEADLINE": "The job was ended at its deadline.",
    "INTERRUPTED": "The record stops early.",
    "NODE_FAIL": "One of the job's nodes failed.",
    "PREEMPTED": "The job was preempted to make room for another.",
    "REQUEUED": "Slurm ended this attempt, and put the job back in the queue.",
}
_FAILURES = ("out-of-memory", "timeout")  # findings that say themselves why a job failed


class Verdict(NamedTuple):
    text: str
    lead: Finding | None = None  # the finding that it states
    healthy: bool = False


def verdict(
    run: Run,
    cpu: CpuUsage,
    code: CodeSummary,
    findings: Sequence[Finding],
    limits: Thresholds,
    gap: str | None = None,
) -> Verdict:
    if findings and findings[0].severity != "info":
        is_unexplained = run.job.state == "FAILED" and findings[0].id not in _FAILURES
        ending = how_it_ended(run) if is_unexplained else None
        return Verdict(sentences(ending or "", findings[0].message), findings[0])
    if not run.nodes:
        return Verdict(_hottest(code))
    if cpu.cores_busy_mean is None:
        if run.job.state == "RUNNING":
            return Verdict("The job has started, and its first reading is not in yet.")
        return Verdict(
            "No CPU use was recorded, so there is no telling how the job used its cores."
        )
    use = _cpu_use(run, cpu, findings, limits)
    if gap:
        busy = f"{cpu.cores_busy_mean:.1f} of {plural(cpu.observed or 0, 'core')} busy"
        use = Verdict(
            f"There is no verdict on its cores, because {gap}. What was seen kept {busy}."
        )
    return use._replace(text=" ".join(filter(None, [how_it_ended(run), use.text])))


def _hottest(code: CodeSummary) -> str:
    caveat = "A profile file alone does not say how many cores were busy."
    if code.lines:
        line = code.lines[0]
        what, seconds = f"line is {where(line)}", line.seconds
    elif code.functions:
        function = max(code.functions, key=lambda function: function.self_seconds)
        what, seconds = f"function is {function.function}", function.self_seconds
    else:
        return "The profile holds no timings."
    return f"The slowest {what}, at {format_duration(seconds)}. {caveat}"


def how_it_ended(run: Run) -> str | None:
    job = run.job
    if job.state == "FAILED":
        if job.signal:
            return f"The job was killed by signal {job.signal}."
        return (
            f"The job failed with exit status {job.exit_code}." if job.exit_code else "It failed."
        )
    return _ENDINGS.get(job.state or "")


def _cpu_use(run: Run, cpu: CpuUsage, findings: Sequence[Finding], limits: Thresholds) -> Verdict:
    if (elapsed_seconds(run) or 0.0) < TOO_SHORT_SECONDS:
        return Verdict("It ran too briefly to judge its use of the cores.")
    busy = f"{cpu.cores_busy_mean:.1f} of {plural(cpu.observed or 0, 'core')} busy"
    if cpu.beyond_allocation:
        return Verdict(f"It kept {busy}, which is more than it was allocated.")
    if (cpu.efficiency or 0.0) < limits.cpu_warning:
        gpu = max(run.gpus_busy, default=0.0)
        if gpu >= limits.gpu_warning:
            return Verdict(
                f"The GPU did the work, at {gpu:.0%} use; beside it the job kept {busy}."
            )
        reasons = [finding for finding in findings if finding.id in ("smt", "contention")]
        if reasons:
            return Verdict(reasons[0].message, reasons[0])
        if run.job.state != "COMPLETED" or any(finding.core_seconds for finding in findings):
            return Verdict(f"It kept {busy}.")
        if cpu.observed == cpu.allocated and not _unseen_spinner(run):
            return Verdict(
                f"Healthy: the job kept {busy}, start-up and waits for a CPU included.",
                healthy=True,
            )
    if cpu.observed != cpu.allocated:
        return Verdict(f"The nodes with data kept {busy}; the others are unobserved.")
    if spinner := _unseen_spinner(run):
        return Verdict(
            f"The job kept {busy}, but how much of that was work is unknown: {spinner} look busy "
            "while they wait, and that could not be sampled here."
        )
    if run.job.state == "RUNNING":
        return Verdict(f"Healthy so far: the job keeps {busy}.", healthy=True)
    if run.job.state == "COMPLETED":
        return Verdict(f"Healthy: the job used its cores well, keeping {busy}.", healthy=True)
    return Verdict(f"Until then it kept {busy}.")


def _unseen_spinner(run: Run) -> str | None:
    """What may have waited on the CPU, in a job whose spinning was not measured."""
    if sees_spinning(run):
        return None
    processes = processes_of(run)
    if sum(bool(process.mpi) for process in processes) > 1:
        return "MPI ranks"
    least = 0.1 * sum(process.cpu_seconds for process in processes)
    threaded = (process for process in processes if has_spinning_threads(process))
    in_helpers = sum(sum(process.thread_cpu_seconds[1:]) for process in threaded)
    return "OpenMP and BLAS threads" if in_helpers > least else None
