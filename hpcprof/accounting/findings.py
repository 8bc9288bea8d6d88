"""The likely pattern of a job that has only totals. The ids are those of a recorded job."""

from __future__ import annotations

from collections.abc import Iterator

from hpcprof.accounting import sizing
from hpcprof.accounting.figures import Figures
from hpcprof.analysis.model import Finding, Recommendation, Severity
from hpcprof.analysis.sizing import Need
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.wording import idle, sentences
from hpcprof.text import plural
from hpcprof.units import GIB, format_bytes, format_duration


def findings_of(
    job: Figures, need: Need, advice: Recommendation, limits: Thresholds
) -> tuple[Finding, ...]:
    """What ended the job, then what it wasted, then information."""
    found = [
        *_ending(job, need, advice),
        *_gpus(job, limits),
        *_cpus(job, advice, limits),
        *(() if need.doubt else _excess(job, need, advice, limits)),
    ]
    return tuple(sorted(found, key=lambda finding: finding.severity == "info"))


def _ending(job: Figures, need: Need, advice: Recommendation) -> Iterator[Finding]:
    if need.out_of_memory:
        more = f"--mem={advice.mem}" if advice.mem else "more memory"
        yield Finding(
            "out-of-memory",
            "critical",
            "The job ran out of memory, and a process was killed.",
            f"It had {format_bytes(job.requested_memory_bytes)}. Slurm's last sample came before "
            "the kill, so the real need is unknown.",
            f"Request {more}, or hold less at once (fewer workers, smaller chunks).",
        )
    if job.state == "TIMEOUT":
        yield Finding(
            "timeout",
            "critical",
            f"The job was killed at its time limit of {format_duration(job.time_limit_seconds)}, "
            "before it finished.",
            "Accounting cannot say how much was left to do.",
            f"Request --time={advice.time}, and save checkpoints so that a job can resume."
            if need.timed_out
            else "Find what it waited for first: with a longer limit it may only wait longer.",
        )


def _gpus(job: Figures, limits: Thresholds) -> Iterator[Finding]:
    busy = job.gpu_busy
    if busy is None or busy >= limits.gpu_warning:
        return
    yield Finding(
        "gpu-idle",
        "critical" if busy < 0.01 else "warning",
        f"The job kept its {plural(job.gpus, 'GPU')} {busy:.0%} busy, by Slurm's readings.",
        "Slurm also records 0 for a GPU that it cannot read, such as a MIG slice." * (not busy),
        "Check that the program sees the GPU, and drop the request if it has no use for one."
        if busy < 0.01
        else "Feed the GPU faster, with larger batches or more loaders, or request fewer.",
    )


def _cpus(job: Figures, advice: Recommendation, limits: Thresholds) -> Iterator[Finding]:
    busy, efficiency, lost = job.cores_busy, job.efficiency, job.idle_core_seconds
    if busy is None or efficiency is None or lost is None or efficiency >= limits.cpu_warning:
        return
    if job.is_too_short:
        return
    kept = f"{busy:.1f} of {plural(job.cpus, 'core')} busy on average"
    look = (
        f"`hpcprof attach {job.rows.id}` shows what it is doing now"
        if job.is_running
        else "Record a run, which names the line"
    )
    severity: Severity = "critical" if efficiency < limits.cpu_critical else "warning"
    if sizing.is_seen_in_part(job):
        name, severity = "unused-nodes", "warning"
        message = f"Slurm saw the job work on only the first of its {job.nodes} nodes."
        evidence = "It ran no srun step. Work that was started over ssh would be missing too."
        fix = "Start the program with srun, or request --nodes=1."
    elif sizing.has_added_threads(job) and busy >= limits.cpu_warning * (job.requested_cpus or 0):
        name, severity = "smt", "info"
        message = f"The job used the {plural(job.requested_cpus or 0, 'CPU')} that it asked for."
        evidence = f"Slurm gave it {job.cpus}, as it does with whole cores of two hardware threads."
        fix = "Nothing needs changing."
    elif job.gpus and (job.gpu_busy is None or job.gpu_busy >= limits.gpu_warning):
        name, severity = "low-efficiency", "info"
        message = f"Beside its {plural(job.gpus, 'GPU')} the job kept {kept}."
        evidence = "That is usual where the GPU does the work."
        fix = f"{look}, and whether the GPU waits for the CPUs."
    elif "zero-cpu" in job.patterns:
        name, message = "stalled", f"The job used next to no CPU: {idle(lost)}."
        evidence = "It most likely hung or waited, or was an interactive session left open."
        fix = f"{look}."
    elif sizing.is_serial(job):
        name, message = (
            "serial",
            f"The job most likely runs on 1 of {job.cpus} cores: {idle(lost)}.",
        )
        evidence = f"It kept {kept}, which is the mark of a program with one thread."
        fix = "Tell the program to use its cores (see its threads or workers option)"
        fix += f", or request {_options_of(advice)}." if advice.cpus_per_task else "."
    else:
        name, message = "low-efficiency", f"The job kept {kept}: {idle(lost)}."
        evidence = (
            "It needs much memory for each CPU, and at some sites has to take the CPUs to get it."
            if job.is_memory_bound
            else "An average cannot tell too few workers from a serial phase or a wait for files."
        )
        fix = f"{look}."
    yield Finding(
        name,
        severity,
        message,
        sentences(evidence, _undercount(job)),
        fix,
        fix_at_any_size=fix.replace(f", or request {_options_of(advice)}", ""),
        core_seconds=lost,
    )


def _options_of(advice: Recommendation) -> str:
    return " ".join(directive.removeprefix("#SBATCH ") for directive in advice.directives)


def _undercount(job: Figures) -> str:
    if not job.is_from_samples:
        return ""
    return "Its CPU time may be from samples that miss brief processes, and so be too low."


def _excess(
    job: Figures, need: Need, advice: Recommendation, limits: Thresholds
) -> Iterator[Finding]:
    peak, requested = need.memory_bytes, need.current.memory_bytes
    if advice.mem and peak and requested and peak < limits.memory_warning * requested:
        excess = limits.memory_spare_gib_per_cpu * GIB * need.current.node_cpus
        yield Finding(
            "memory-overrequest",
            "warning" if requested - peak >= excess else "info",
            f"The job was seen to use {format_bytes(peak)} of the {format_bytes(requested)} of "
            f"memory that it requested{' on each node' * (job.nodes > 1)}.",
            "No other job could have the rest, and a larger request queues for longer.",
            f"Request --mem={advice.mem}.",
        )
    limit, elapsed = job.time_limit_seconds, job.elapsed_seconds
    if advice.time and limit and elapsed < limits.time_warning * limit:
        yield Finding(
            "time-overrequest",
            "warning" if limit - elapsed >= limits.time_spare_seconds else "info",
            f"The job took {format_duration(elapsed)} of the {format_duration(limit)} that it "
            "requested.",
            "Slurm starts a job with a shorter limit sooner, in the gaps between others.",
            f"Request --time={advice.time}.",
        )
