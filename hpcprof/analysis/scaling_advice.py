"""A scaling study's figures in words: its verdict, findings, advice and notes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hpcprof.analysis.model import Finding, Recommendation, Summary
from hpcprof.analysis.scaling_model import ScalePoint, Study
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import fullest_node, peak_memory
from hpcprof.analysis.wording import sbatch_memory, sbatch_time, where
from hpcprof.collect.study import StudyRecord
from hpcprof.text import listed, plural
from hpcprof.units import format_core_hours, format_duration

Completed = Mapping[int, Sequence[Summary]]

# Shared caches and memory make any parallel run cost a little more CPU time.
_SPINNING_GROWTH = 1.35
# These bend the curve for a reason that has nothing to do with how the code scales.
_DISTORTING_FINDINGS = {
    "pinned": "was held to some of its CPUs",
    "oversubscribed": "ran more threads than it had cores",
    "contention": "had to wait for its CPUs",
    "duplicate-tasks": "ran copies of itself",
}


def with_advice(
    study: Study, record: StudyRecord, completed: Completed, limits: Thresholds
) -> Study:
    measured = [point for point in study.points if point.speedup]
    notes = (*_missing(study, record), *_doubts(study, completed, limits))
    best = next((point for point in measured if point.cpus == study.efficient_cpus), None)
    if best is None:
        done = "No run has completed"
        if measured:
            done = f"The job has completed on {plural(measured[0].cpus, 'CPU')} only"
        return replace(study, verdict=f"{done}, and a speed-up needs two sizes.", notes=notes)
    findings = [_poor_scaling(study, best, measured), _line(study, measured), _spinning(measured)]
    scales_well = f"The job scales well to the largest size measured: {_gain(best, measured[0])}."
    verdict = findings[0].message if findings[0] else scales_well
    if _sizes_with("contention", completed):
        verdict += " But some runs did not get all their CPUs, so this may not be the code's doing."
    return replace(
        study,
        verdict=verdict,
        lead=findings[0],
        findings=tuple(filter(None, findings)),
        recommendation=_advice(best, measured[-1], completed, limits),
        notes=notes,
    )


def _gain(point: ScalePoint, base: ScalePoint) -> str:
    return (
        f"{point.cpus} CPUs are {point.speedup:.2f}x as fast as {base.cpus} "
        f"({point.parallel_efficiency:.0%} parallel efficiency)"
    )


def _poor_scaling(study: Study, best: ScalePoint, measured: list[ScalePoint]) -> Finding | None:
    base, largest, fit = measured[0], measured[-1], study.amdahl
    if best is largest or fit is None:
        return None
    if best is base:
        reach = f"does not scale beyond {plural(base.cpus, 'CPU')}"
    else:
        reach = f"scales to {best.cpus} CPUs and no further"
    evidence = (
        f"It took {format_duration(best.elapsed_seconds)} on {plural(best.cpus, 'CPU')} and "
        f"{format_duration(largest.elapsed_seconds)} on {largest.cpus}."
    )
    if fit.max_speedup and fit.holds:
        evidence += (
            f" By Amdahl's law {fit.serial_fraction:.0%} of the work is serial, so no number of "
            f"CPUs makes it more than {fit.max_speedup:.1f}x as fast as one."
        )
    return Finding(
        "poor-scaling",
        "warning",
        f"The job {reach}: {_gain(largest, base)}.",
        evidence,
        f"Request --cpus-per-task={best.cpus}, and use more cores by running more jobs at once.",
    )


def _line(study: Study, measured: list[ScalePoint]) -> Finding | None:
    stuck = [line for line in study.lines if not line.scales and line.share >= 0.15]
    if not stuck:
        return None
    line, base, largest = stuck[0], measured[0], measured[-1]
    seconds = dict(zip((point.cpus for point in study.points), line.seconds, strict=True))
    others = f" Also not scaling: {listed([where(o) for o in stuck[1:]])}." if stuck[1:] else ""
    return Finding(
        "line-does-not-scale",
        "info" if study.efficient_cpus == largest.cpus else "warning",
        f"{where(line)} does not speed up with the CPUs, and is {line.share:.0%} of the job on "
        f"{largest.cpus}.",
        f"It took {format_duration(seconds[base.cpus])} on {plural(base.cpus, 'CPU')} and "
        f"{format_duration(seconds[largest.cpus])} on {largest.cpus}.{others}",
        "Parallelise it or make it cheaper. If it is parallel already, check that its worker count "
        "follows $SLURM_CPUS_PER_TASK.",
        line.file,
        line.line,
        line.source,
    )


def _spinning(measured: list[ScalePoint]) -> Finding | None:
    """Finds CPU time that grew with the size much more than the speed did."""
    largest = measured[-1]
    for smaller in reversed(measured[:-1]):
        if not (largest.cpu_seconds and smaller.cpu_seconds):
            continue
        growth = largest.cpu_seconds / smaller.cpu_seconds
        gain = (largest.speedup or 1.0) / (smaller.speedup or 1.0)
        if growth >= _SPINNING_GROWTH and gain < growth:
            return Finding(
                "spinning",
                "warning",
                f"From {smaller.cpus} to {largest.cpus} CPUs the job burns {growth:.1f}x the CPU "
                f"time for {gain:.2f}x the speed: the extra cores look busy but do little.",
                f"CPU time rose from {format_duration(smaller.cpu_seconds)} to "
                f"{format_duration(largest.cpu_seconds)} for the same work. Threads that spin "
                "while they wait (OpenMP, BLAS, MPI) or that compete for memory do this.",
                f"Use no more than {plural(smaller.cpus, 'thread')} for a problem of this size, "
                "whatever CPU efficiency says. OMP_WAIT_POLICY=passive stops OpenMP's spinning.",
            )
    return None


def _advice(
    best: ScalePoint, largest: ScalePoint, completed: Completed, limits: Thresholds
) -> Recommendation:
    summaries = [summary for at_size in completed.values() for summary in at_size]
    if any(summary.code.distorted for summary in summaries):
        reason = "tracing slowed the runs. Repeat the study with --profiler sample"
        return Recommendation(explanation=f"No size is advised, because {reason}.")
    if _sizes_with("pinned", completed):
        return Recommendation(explanation="No size is advised until the pinning is fixed.")
    peak = max(peak_memory(fullest_node(summary.run)) or 0 for summary in completed[best.cpus])
    mem = sbatch_memory(limits.memory_for(peak)) if peak else None
    time = sbatch_time(limits.time_headroom * (best.elapsed_max_seconds or 0.0))
    options = {"cpus-per-task": best.cpus, "mem": mem, "time": time}
    saved = (largest.core_hours or 0.0) - (best.core_hours or 0.0)
    explanation = f"Measured: {format_duration(best.elapsed_seconds)} on {plural(best.cpus, 'CPU')}"
    if saved > 0:
        explanation += f", for {format_core_hours(saved)} less than on {largest.cpus}"
    return Recommendation(
        cpus_per_task=best.cpus,
        mem=mem,
        time=time,
        directives=tuple(f"#SBATCH --{name}={value}" for name, value in options.items() if value),
        core_hours_saved=saved if saved > 0 else None,
        explanation=f"{explanation}.",
    )


def _missing(study: Study, record: StudyRecord) -> Iterator[str]:
    for run, (trial, _) in zip(study.runs, record.trials, strict=True):
        name = f"The run on {plural(run.cpus, 'CPU')}" + f" (job {run.job_id})" * bool(run.job_id)
        if run.state == "NOT_RUN":
            yield f"{name} is left out: {trial.problem}"
        elif run.state == "PENDING":
            yield f"{name} has no record yet: it has not started, or was cancelled first."
        elif run.state != "COMPLETED":
            yield f"{name} is {run.state}, so it is left out. Its record is in {run.folder}."


def _sizes_with(cause: str, completed: Completed) -> list[int]:
    return [
        cpus
        for cpus, summaries in completed.items()
        if any(finding.id == cause for summary in summaries for finding in summary.findings)
    ]


def _doubts(study: Study, completed: Completed, limits: Thresholds) -> Iterator[str]:
    for cause, effect in _DISTORTING_FINDINGS.items():
        if sizes := _sizes_with(cause, completed):
            yield f"At size {listed(sizes)} the job {effect} (`{cause}`), which bends the curve."
    for point in study.points:
        fastest, slowest = point.elapsed_min_seconds, point.elapsed_max_seconds
        if fastest and slowest and slowest > 1.15 * fastest:
            yield (
                f"Repeats on {plural(point.cpus, 'CPU')} took from {format_duration(fastest)} to "
                f"{format_duration(slowest)}, so small differences between sizes are noise."
            )
    if study.amdahl and not study.amdahl.holds:
        yield (
            f"Amdahl's law misses a measured time by {study.amdahl.error:.0%}, so something other "
            "than a serial part shapes the curve. Do not extrapolate from the fit."
        )
    times = [point.elapsed_seconds for point in study.points if point.elapsed_seconds]
    if times and max(times) < limits.short_job_seconds:
        yield "The runs were short, so start-up weighs on them. A larger problem may scale further."
