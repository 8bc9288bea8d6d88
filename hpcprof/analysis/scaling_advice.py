"""A scaling study's figures in words: its verdict, findings, advice and notes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from hpcprof.analysis.memory_request import MemoryForm, form_of, peak_to_cover, reserved
from hpcprof.analysis.model import Finding, Recommendation, Summary
from hpcprof.analysis.scaling_model import ScalePoint, Study
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.usage import fullest_node
from hpcprof.analysis.wording import sbatch_time, where
from hpcprof.collect.model import Run
from hpcprof.collect.study import Size, StudyRecord
from hpcprof.slurm.values import format_memory
from hpcprof.text import listed, plural
from hpcprof.units import format_core_hours, format_duration

Completed = Mapping[Size, Sequence[Summary]]

# Shared caches and memory make any parallel run cost a little more CPU time.
_SPINNING_GROWTH = 1.35
_NOTICEABLE_GAIN = 1.05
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
    measured = study.curve
    notes = (*_missing(study, record), *_doubts(study, completed, limits))
    best = next((point for point in measured if point.size == study.efficient), None)
    if best is None:
        done = "No run has completed"
        if measured:
            done = f"The job has completed on {measured[0].size.label} only"
        return replace(study, verdict=f"{done}, and a speed-up needs two sizes.", notes=notes)
    findings = [_poor_scaling(study, best, measured), _line(study, measured), _spinning(measured)]
    scales_well = f"The job scales well to the largest size measured: {_gain(best, measured[0])}."
    if len(measured) > 1:
        verdict = f"{findings[0].message if findings[0] else scales_well} {_layouts(study, best)}"
    else:
        verdict = _layouts(study, best)
    verdict = verdict.strip()
    if _sizes_with("contention", completed):
        verdict += " But some runs did not get all their CPUs, so this may not be the code's doing."
    return replace(
        study,
        verdict=verdict,
        lead=findings[0],
        findings=tuple(filter(None, findings)),
        recommendation=_advice(study, best, completed, limits),
        notes=notes,
    )


def _gain(point: ScalePoint, base: ScalePoint) -> str:
    return (
        f"{point.size.label} are {point.speedup:.2f}x as fast as {base.size.short} "
        f"({point.parallel_efficiency:.0%} parallel efficiency)"
    )


def _layouts(study: Study, best: ScalePoint) -> str:
    """How the efficient size compares with the other ways of dividing as many CPUs."""
    others = [p for p in study.points if p.speedup and p.scale == best.scale and p is not best]
    if not others:
        return ""
    slowest = min(others, key=lambda point: point.speedup or 0.0)
    gain, cpus = (best.speedup or 0.0) / (slowest.speedup or 1.0), plural(best.scale, "CPU")
    if gain < _NOTICEABLE_GAIN:
        return f"How the {cpus} are divided makes little difference."
    return (
        f"On {cpus} the fastest layout is {best.size.label}: {gain:.2f}x as fast as "
        f"{slowest.size.label}."
    )


def _varied_options(study: Study, size: Size) -> dict[str, int]:
    """A count of CPUs that the study left alone is the user's own, and needs no advice."""
    options = size.options
    if not size.is_cpus_only and len({point.cpus for point in study.points}) == 1:
        del options["cpus-per-task"]
    return options


def _poor_scaling(study: Study, best: ScalePoint, measured: list[ScalePoint]) -> Finding | None:
    base, largest, fit = measured[0], measured[-1], study.amdahl
    if best is largest or fit is None:
        return None
    if best is base:
        reach = f"does not scale beyond {base.size.label}"
    else:
        reach = f"scales to {best.size.label} and no further"
    evidence = (
        f"It took {format_duration(best.elapsed_seconds)} on {best.size.label} and "
        f"{format_duration(largest.elapsed_seconds)} on {largest.size.short}."
    )
    if fit.max_speedup and fit.holds:
        evidence += (
            f" By Amdahl's law {fit.serial_fraction:.0%} of the work is serial, so no number of "
            f"CPUs makes it more than {fit.max_speedup:.1f}x as fast as one."
        )
    options = " ".join(f"--{name}={n}" for name, n in _varied_options(study, best.size).items())
    return Finding(
        "poor-scaling",
        "warning",
        f"The job {reach}: {_gain(largest, base)}.",
        evidence,
        f"Request {options}, and use more cores by running more jobs at once.",
    )


def _line(study: Study, measured: list[ScalePoint]) -> Finding | None:
    stuck = [line for line in study.lines if not line.scales and line.share >= 0.15]
    if not stuck:
        return None
    line, base, largest = stuck[0], measured[0], measured[-1]
    seconds = dict(zip((point.size for point in study.points), line.seconds, strict=True))
    others = f" Also not scaling: {listed([where(o) for o in stuck[1:]])}." if stuck[1:] else ""
    check = "its worker count follows $SLURM_CPUS_PER_TASK"
    if base.cpus == largest.cpus:
        check = "each task does only its own share of the work"
    return Finding(
        "line-does-not-scale",
        "info" if study.efficient == largest.size else "warning",
        f"{where(line)} does not speed up with the CPUs, and is {line.share:.0%} of the job on "
        f"{largest.size.short}.",
        f"It took {format_duration(seconds[base.size])} on {base.size.label} and "
        f"{format_duration(seconds[largest.size])} on {largest.size.short}.{others}",
        f"Parallelise it or make it cheaper. If it is parallel already, check that {check}.",
        line.file,
        line.line,
        line.source,
    )


def _spinning(measured: list[ScalePoint]) -> Finding | None:
    """Finds CPU time that grew with the size much more than the speed did."""
    largest = measured[-1]
    if (largest.cpu_efficiency or 0.0) < 0.5:
        return None  # Cores that are mostly idle do not look busy.
    for smaller in reversed(measured[:-1]):
        if not (largest.cpu_seconds and smaller.cpu_seconds):
            continue
        growth = largest.cpu_seconds / smaller.cpu_seconds
        gain = (largest.speedup or 1.0) / (smaller.speedup or 1.0)
        if growth >= _SPINNING_GROWTH and gain < growth:
            most = (
                plural(smaller.cpus, "thread") if smaller.size.is_cpus_only else smaller.size.label
            )
            openmp = " OMP_WAIT_POLICY=passive stops OpenMP's spinning." * (largest.cpus > 1)
            return Finding(
                "spinning",
                "warning",
                f"From {smaller.size.short} to {largest.size.label} the job burns {growth:.1f}x "
                f"the CPU time for {gain:.2f}x the speed: the extra cores look busy but do little.",
                f"CPU time rose from {format_duration(smaller.cpu_seconds)} to "
                f"{format_duration(largest.cpu_seconds)} for the same work. Threads that spin "
                "while they wait (OpenMP, BLAS, MPI) or that compete for memory do this.",
                f"Use no more than {most} for a problem of this size, "
                f"whatever CPU efficiency says.{openmp}",
            )
    return None


def _memory(summaries: Sequence[Summary], limits: Thresholds) -> tuple[MemoryForm, float | None]:
    """No size is advised from a run whose memory was still climbing."""
    run = summaries[0].run
    form = form_of(run, fullest_node(run))
    peak = max(peak_to_cover(each.run, fullest_node(each.run)) or 0 for each in summaries)
    if not peak or any(f.id == "memory-growth" for each in summaries for f in each.findings):
        return form, None
    least = reserved(fullest_node(run), limits.memory_headroom)
    return form, max(limits.memory_for(peak), least.bytes if least else 0)


def _advice(
    study: Study, best: ScalePoint, completed: Completed, limits: Thresholds
) -> Recommendation:
    summaries = [summary for at_size in completed.values() for summary in at_size]
    if any(summary.code.distorted for summary in summaries):
        reason = "tracing slowed the runs. Repeat the study with --profiler sample"
        return Recommendation(explanation=f"No size is advised, because {reason}.")
    if _sizes_with("pinned", completed):
        return Recommendation(explanation="No size is advised until the pinning is fixed.")
    form, memory = _memory(completed[best.size], limits)
    mem = format_memory(form.on_a_node(memory)) if memory else None
    time = sbatch_time(limits.time_headroom * (best.elapsed_max_seconds or 0.0))
    counts, largest = _varied_options(study, best.size), study.curve[-1]
    if not best.size.is_cpus_only:
        counts = _placement(completed[best.size][0].run, best.tasks) | counts
    options = {
        **counts,
        form.option.lstrip("-"): memory and format_memory(form.each(memory)),
        "time": time,
    }
    saved = (largest.core_hours or 0.0) - (best.core_hours or 0.0)
    explanation = f"Measured: {format_duration(best.elapsed_seconds)} on {best.size.label}"
    if saved > 0:
        explanation += f", for {format_core_hours(saved)} less than on {largest.size.short}"
    return Recommendation(
        cpus_per_task=counts.get("cpus-per-task"),
        mem=mem,
        time=time,
        directives=tuple(f"#SBATCH --{name}={value}" for name, value in options.items() if value),
        core_hours_saved=saved if saved > 0 else None,
        explanation=f"{explanation}.",
    )


def _placement(run: Run, tasks: int | None) -> dict[str, int]:
    """--mem is for each node, so it is enough only if the tasks are spread as they were."""
    nodes = len(run.nodes)
    is_even = len({node.allocated_cpus for node in run.nodes}) == 1
    if tasks and nodes > 1 and is_even and tasks % nodes == 0:
        return {"nodes": nodes, "ntasks": tasks, "ntasks-per-node": tasks // nodes}
    return {"nodes": nodes}


def _missing(study: Study, record: StudyRecord) -> Iterator[str]:
    for run, (trial, _) in zip(study.runs, record.trials, strict=True):
        name = f"The run on {run.size.label}" + f" (job {run.job_id})" * bool(run.job_id)
        if run.state == "NOT_RUN":
            yield f"{name} is left out: {trial.problem}"
        elif run.state == "PENDING":
            yield f"{name} has no record yet: it has not started, or was cancelled first."
        elif run.state != "COMPLETED":
            yield f"{name} is {run.state}, so it is left out. Its record is in {run.folder}."


def _sizes_with(cause: str, completed: Completed) -> list[str]:
    return [
        size.short
        for size, summaries in completed.items()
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
                f"Repeats on {point.size.label} took from {format_duration(fastest)} to "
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
