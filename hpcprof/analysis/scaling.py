"""What running one job at several sizes says about how it scales."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from statistics import median

import numpy as np

from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Recommendation, Summary
from hpcprof.analysis.remedies import Remedies
from hpcprof.analysis.scaling_advice import with_advice
from hpcprof.analysis.scaling_model import (
    AmdahlFit,
    LineScaling,
    RegionScaling,
    ScalePoint,
    Study,
    StudyRun,
    fastest_at_each_scale,
)
from hpcprof.analysis.summary import summarize
from hpcprof.analysis.thresholds import thresholds_from
from hpcprof.analysis.usage import elapsed_seconds
from hpcprof.collect.model import Run
from hpcprof.collect.study import Size, StudyRecord, Trial
from hpcprof.groups import grouped


def summarize_study(
    record: StudyRecord,
    thresholds: Mapping[str, float] | None = None,
    remedies: Remedies | None = None,
) -> Study:
    limits = thresholds_from(thresholds)
    runs = tuple(_study_run(trial, run) for trial, run in record.trials)
    sizes = sorted({run.size for run in runs}, key=lambda size: size.order)
    completed: dict[Size, list[Summary]] = {size: [] for size in sizes}
    for trial, run in record.trials:
        if run and run.job.state == "COMPLETED" and elapsed_seconds(run):
            completed[trial.size].append(summarize(run, thresholds, remedies))
    points = [_point(size, summaries, runs) for size, summaries in completed.items()]
    amdahl = fit_amdahl({p.scale: p.elapsed_seconds or 0.0 for p in fastest_at_each_scale(points)})
    points = _with_speedups(points, amdahl)
    measured = fastest_at_each_scale(points)
    efficient = None
    if sum(bool(point.speedup) for point in points) > 1:
        floor = limits.scaling_efficiency
        efficient = [p for p in measured if (p.parallel_efficiency or 0.0) >= floor][-1]
    study = Study(
        name=record.name,
        verdict="",
        points=tuple(points),
        runs=runs,
        baseline=measured[0].size if measured else None,
        efficient=efficient.size if efficient else None,
        efficiency_threshold=limits.scaling_efficiency,
        amdahl=amdahl,
        lines=_lines(completed, measured) if len(measured) > 1 else (),
        findings=(),
        recommendation=Recommendation(),
        notes=(),
        regions=tuple(_regions(completed, measured)),
    )
    return with_advice(study, record, completed, limits)


def fit_amdahl(times: Mapping[int, float]) -> AmdahlFit | None:
    """Least squares on relative errors, so that the slowest size does not decide alone."""
    if len(times) < 2:
        return None
    cpus, seconds = np.array(list(times), dtype=float), np.array(list(times.values()))
    terms = np.column_stack([1 / seconds, 1 / (cpus * seconds)])
    parts = np.linalg.lstsq(terms, np.ones(len(cpus)), rcond=None)[0]
    is_clamped = parts.min() < 0
    if is_clamped:
        # A negative part means that the job is faster than linear, or slower with more CPUs.
        # The law allows neither, so that part becomes zero and the other is fitted alone.
        kept = int(parts.argmax())
        parts = np.zeros(2)
        parts[kept] = terms[:, kept].sum() / (terms[:, kept] ** 2).sum()
    serial, parallel = parts.tolist()
    fraction = serial / (serial + parallel)
    return AmdahlFit(
        serial_seconds=serial,
        parallel_seconds=parallel,
        serial_fraction=fraction,
        max_speedup=1 / fraction if fraction > 1e-6 else None,
        error=float(abs(terms @ parts - 1).max()) if len(times) > 2 or is_clamped else None,
    )


def _study_run(trial: Trial, run: Run | None) -> StudyRun:
    if run is None:
        state = "NOT_RUN" if trial.problem else "PENDING"
        return StudyRun(
            trial.cpus, trial.repeat, trial.job_id, state, None, None, trial.tasks, trial.nodes
        )
    state, folder = run.job.state or "INTERRUPTED", str(run.path) if run.path else None
    return StudyRun(
        trial.cpus,
        trial.repeat,
        run.job.id,
        state,
        elapsed_seconds(run),
        folder,
        trial.tasks,
        trial.nodes,
    )


def _median(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return median(known) if known else None


def _point(size: Size, summaries: Sequence[Summary], runs: Sequence[StudyRun]) -> ScalePoint:
    if not summaries:
        state = next(run.state for run in runs if run.size == size)
        return ScalePoint(size.cpus, state, 0, tasks=size.tasks, nodes=size.nodes)
    times = [elapsed_seconds(summary.run) or 0.0 for summary in summaries]
    memory = _median(summary.memory.peak_bytes for summary in summaries)
    return ScalePoint(
        cpus=size.cpus,
        tasks=size.tasks,
        nodes=size.nodes,
        total_cpus=summaries[0].run.request.cpus or summaries[0].cpu.allocated or size.order[0],
        state="COMPLETED",
        completed_runs=len(summaries),
        elapsed_seconds=median(times),
        elapsed_min_seconds=min(times),
        elapsed_max_seconds=max(times),
        cpu_seconds=_median(summary.cpu.seconds for summary in summaries),
        cpu_efficiency=_median(summary.cpu.efficiency for summary in summaries),
        core_hours=_median(summary.cpu.core_hours for summary in summaries),
        peak_memory_bytes=None if memory is None else int(memory),
    )


def _with_speedups(points: list[ScalePoint], fit: AmdahlFit | None) -> list[ScalePoint]:
    base = next(iter(fastest_at_each_scale(points)), None)
    if base is None or base.elapsed_seconds is None:
        return points
    rated = []
    for point in points:
        if not point.scale:
            rated.append(point)
            continue
        ideal = point.scale / base.scale
        speedup = base.elapsed_seconds / point.elapsed_seconds if point.elapsed_seconds else None
        fitted = fit.serial_seconds + fit.parallel_seconds / point.scale if fit else None
        rated.append(
            replace(
                point,
                speedup=speedup,
                ideal_speedup=ideal,
                amdahl_speedup=base.elapsed_seconds / fitted if fitted else None,
                parallel_efficiency=speedup / ideal if speedup else None,
            )
        )
    return rated


def _lines(
    completed: Mapping[Size, Sequence[Summary]], measured: Sequence[ScalePoint]
) -> tuple[LineScaling, ...]:
    """Each line's own wall time at every size. A line is known by its text as well as its number,
    since the file may have been edited while some sizes were queued."""
    lines: dict[tuple[str, int, str | None], Line] = {}
    seconds: dict[tuple[str, int, str | None], dict[Size, list[float]]] = {}
    for size, summaries in completed.items():
        for line in (line for summary in summaries for line in summary.code.lines):
            if line.own_wall_seconds:
                key = (line.file, line.line, line.source)
                lines.setdefault(key, line)
                seconds.setdefault(key, {}).setdefault(size, []).append(line.own_wall_seconds)
    smallest, largest = measured[0], measured[-1]
    scaled = []
    for key, line in lines.items():
        at_size = {size: _median(seconds[key].get(size, ())) for size in completed}
        first, last = at_size[smallest.size], at_size[largest.size]
        share = (last or 0.0) / (largest.elapsed_seconds or 1.0)
        if max(share, (first or 0.0) / (smallest.elapsed_seconds or 1.0)) < 0.04:
            continue
        speedup = first / last if first and last else None
        # A line scales if its speed-up reaches the square root of the ideal. One that ran at only
        # one of the two sizes is not blamed, since it may be the branch for a single worker.
        scales = speedup is None or speedup >= (largest.scale / smallest.scale) ** 0.5
        times = tuple(at_size.values())
        where = (line.file, line.line, line.function, line.source)
        scaled.append(LineScaling(*where, times, speedup, min(share, 1.0), scales))
    return tuple(sorted(scaled, key=lambda line: -line.share))


def _regions(
    completed: Mapping[Size, Sequence[Summary]], curve: Sequence[ScalePoint]
) -> Iterator[RegionScaling]:
    sizes = [
        grouped((r for summary in summaries for r in summary.code.regions), lambda r: r.name)
        for summaries in completed.values()
    ]
    measured = [list(completed).index(point.size) for point in curve]
    for name in dict.fromkeys(name for size in sizes for name in size):
        repeats = [size.get(name, []) for size in sizes]
        seconds = tuple(_median(region.seconds for region in same) for same in repeats)
        efficiency = tuple(_median(region.efficiency for region in same) for same in repeats)
        first, last = seconds[measured[0]], seconds[measured[-1]]
        speedup = first / last if first and last and len(measured) > 1 else None
        yield RegionScaling(name, seconds, efficiency, speedup)
