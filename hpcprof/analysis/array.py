"""One summary of a job array: the spread, the outliers, and one request that suits every task."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpcprof.analysis import usage
from hpcprof.analysis.array_lines import add_lines, sum_known
from hpcprof.analysis.array_model import ArrayFinding, ArraySummary, ArrayTask, Outlier, Spread
from hpcprof.analysis.array_tail import Pace, long_tail, pace_of
from hpcprof.analysis.code import summarize_code
from hpcprof.analysis.code_model import Line, Region
from hpcprof.analysis.model import Finding, Recommendation
from hpcprof.analysis.regions import add_regions
from hpcprof.analysis.remedies import Remedies
from hpcprof.analysis.sizing import Need, recommend
from hpcprof.analysis.summary import assess
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.collect.model import Job, Request, Run
from hpcprof.errors import HpcprofError
from hpcprof.groups import grouped
from hpcprof.text import listed, plural
from hpcprof.units import MIB, format_bytes, format_duration, format_percent


@dataclass(frozen=True)
class Digest:
    """The little that is kept of each task, so that a large array is never held whole."""

    task: ArrayTask
    job: Job
    request: Request
    findings: tuple[Finding, ...]
    need: Need | None
    regions: tuple[Region, ...]
    lines: tuple[Line, ...]
    pace: Pace


def summarize_array(
    array_job_id: str, attempts: Iterable[Digest], limits: Thresholds, notes: Sequence[str] = ()
) -> ArraySummary:
    in_order = sorted(attempts, key=lambda digest: digest.task.attempt)
    latest = {digest.task.task_id: digest for digest in in_order}
    digests = sorted(latest.values(), key=lambda digest: digest.task.task_id or 0)
    if not digests:
        raise HpcprofError(f"array {array_job_id} has no recorded task yet.")
    tasks = tuple(digest.task for digest in digests)
    typical = [task for task in tasks if task.state == "COMPLETED"] or list(tasks)
    expected = max(digest.job.array_task_count or 0 for digest in digests) or None
    missing = max(expected - len(tasks), 0) if expected else None
    busy = sum(task.cpu_seconds or 0.0 for task in tasks if task.cpu_efficiency is not None)
    idle = sum_known(task.idle_core_seconds for task in tasks)
    advice = _advice(digests, missing or 0, limits)
    findings = _findings(digests, advice)
    if tail := long_tail([digest.pace for digest in digests], not missing, limits):
        findings = (ArrayFinding(tail.finding, tail.tasks[0].job_id, len(tail.tasks)), *findings)
        long = {t.task_id: replace(t, finding=t.finding or tail.finding.id) for t in tail.tasks}
        tasks = tuple(long.get(task.task_id, task) for task in tasks)
    summary = ArraySummary(
        array_job_id=array_job_id,
        name=digests[0].job.name,
        verdict="",
        tasks=tasks,
        expected_tasks=expected,
        missing_tasks=missing,
        missing_task_ids=_missing_ids([task.task_id or 0 for task in tasks], missing or 0),
        failed_task_ids=tuple(
            task.task_id or 0 for task in tasks if task.state not in ("COMPLETED", "RUNNING")
        ),
        states=dict(Counter(task.state or "UNKNOWN" for task in tasks).most_common()),
        cpu_seconds=sum_known(task.cpu_seconds for task in tasks),
        core_hours=sum_known(t.cpus and t.cpus * (t.elapsed_seconds or 0.0) / 3600 for t in tasks),
        idle_core_seconds=idle,
        efficiency=None if idle is None else busy / (busy + idle),
        requested_memory_bytes=digests[0].request.memory_bytes,
        time_limit_seconds=digests[0].request.time_limit_seconds,
        elapsed_spread=_spread(typical, "elapsed_seconds"),
        efficiency_spread=_spread(typical, "cpu_efficiency"),
        memory_spread=_spread(typical, "peak_memory_bytes"),
        outliers=_outliers(typical),
        findings=findings,
        recommendation=advice,
        notes=(),
        regions=add_regions(region for digest in digests for region in digest.regions),
        lines=add_lines(line for digest in digests for line in digest.lines),
        requested_cpus=digests[0].request.cpus,
        started_at=min(filter(None, (digest.job.started_at for digest in digests)), default=None),
    )
    return _with_verdict(replace(summary, notes=(*notes, *_notes(summary))), limits)


def digest_task(run: Run, limits: Thresholds, remedies: Remedies | None = None) -> Digest:
    cpu = usage.cpu_usage(run)
    code = summarize_code(run)
    assessment = assess(run, cpu, code, limits, remedies)
    task = ArrayTask(
        task_id=run.job.array_task_id,
        job_id=run.job.id,
        state=run.job.state,
        exit_code=run.job.exit_code,
        attempt=run.job.attempt,
        elapsed_seconds=usage.elapsed_seconds(run),
        cpus=cpu.allocated,
        cpu_seconds=cpu.seconds,
        cpu_efficiency=cpu.efficiency,
        idle_core_seconds=cpu.idle_core_seconds,
        peak_memory_bytes=usage.peak_memory(usage.fullest_node(run)),
        finding=next((f.id for f in assessment.findings if f.severity != "info"), None),
    )
    findings, need = assessment.findings, assessment.need
    return Digest(
        task, run.job, run.request, findings, need, code.regions, code.lines, pace_of(run, task)
    )


def _missing_ids(ids: list[int], missing: int) -> tuple[int, ...]:
    """Slurm gives a task the array's size but not its ids, which need not be consecutive."""
    step = int(np.gcd.reduce(np.diff(ids))) if len(ids) > 2 else 1
    gaps = (ids[-1] - ids[0]) // step + 1 - len(ids)
    if gaps > missing:
        return ()
    return tuple(sorted(set(range(ids[0], ids[-1], step)) - set(ids)))


def _spread(tasks: Sequence[ArrayTask], metric: str) -> Spread | None:
    values = [value for task in tasks if (value := getattr(task, metric)) is not None]
    return Spread(*np.percentile(values, [0, 10, 50, 90, 100]).tolist()) if values else None


def _outliers(tasks: Sequence[ArrayTask]) -> tuple[Outlier, ...]:
    """Tasks far from the median, both against the usual scatter and in absolute terms."""
    found = []
    for metric, least, phrase, show in (
        ("elapsed_seconds", 2.0, "took", format_duration),
        ("peak_memory_bytes", 100 * MIB, "peaked at", format_bytes),
        ("cpu_efficiency", 0.2, "had a CPU efficiency of", format_percent),
    ):
        known = [(task, value) for task in tasks if (value := getattr(task, metric)) is not None]
        if len(known) < 3:
            continue
        values = np.array([value for _, value in known])
        median = float(np.median(values))
        reach = max(5 * float(np.median(abs(values - median))), least)
        for task, value in known:
            factor = max(value, median) / max(min(value, median), 1e-9)
            if abs(value - median) > reach and factor >= 1.5:
                message = (
                    f"Task {task.task_id} {phrase} {show(value)}; the median is {show(median)}."
                )
                outlier = Outlier(task.task_id, task.job_id, metric, value, median, message)
                found.append((factor, outlier))
    return tuple(outlier for _, outlier in sorted(found, key=lambda pair: -pair[0]))


def _advice(digests: Sequence[Digest], missing: int, limits: Thresholds) -> Recommendation:
    needs = [digest.need for digest in digests if digest.need]
    if not needs:
        return Recommendation()
    tasks = len(digests) + missing
    unknown = tasks - sum(not need.doubt for need in needs)
    doubt = None
    if any(need.out_of_memory or need.timed_out for need in needs):
        doubt = "some tasks were killed at a limit, and their real needs are unknown"
    elif any(need.grows for need in needs):
        doubt = "the memory of some tasks was still climbing at their end"
    elif unknown > 0.1 * tasks:
        doubt = f"{unknown:,} of the {tasks:,} tasks gave no complete, undistorted record"
    advice = recommend(needs, limits, doubt)
    if doubt or not advice.directives:
        return advice
    cover = "It covers the most demanding task"
    cover += f", leaving aside the {unknown:,} without a complete record." if unknown else "."
    return replace(advice, explanation=" ".join(filter(None, [cover, advice.explanation])))


def _findings(digests: Sequence[Digest], advice: Recommendation) -> tuple[ArrayFinding, ...]:
    """Each cause once. A size advised for one task is left out, as it may not suit the others."""
    every = ((finding, digest.task) for digest in digests for finding in digest.findings)
    sized = {
        "memory-overrequest": (advice.memory_option, "peak_memory_bytes"),
        "time-overrequest": (advice.time and f"--time={advice.time}", "elapsed_seconds"),
    }
    found = []
    for name, cases in grouped(every, lambda pair: pair[0].id).items():
        option, metric = sized.get(name, (None, "idle_core_seconds"))
        finding, task = max(
            cases,
            key=lambda c: (
                c[0].severity != "info" and name not in sized,
                getattr(c[1], metric) or 0,
            ),
        )
        fix = f"Request {option}." if option else finding.fix_at_any_size or finding.fix
        if name not in sized or (option and len(cases) >= 0.9 * len(digests)):
            found.append(ArrayFinding(replace(finding, fix=fix), task.job_id, len(cases)))
    severities = ("critical", "warning", "info")
    return tuple(sorted(found, key=lambda f: (severities.index(f.finding.severity), -f.tasks)))


def _with_verdict(array: ArraySummary, limits: Thresholds) -> ArraySummary:
    count = len(array.tasks)
    said, healthy = [], False
    if array.failed_task_ids:
        failed = array.failed_task_ids
        said.append(
            f"{len(failed):,} of {plural(count, 'task')} did not complete: {listed(failed)}."
        )
    warnings = [found for found in array.findings if found.finding.severity != "info"]
    # The tail is the array's own fault, so the commonest one within its tasks is told as well.
    said += [found.finding.message for found in warnings if found.finding.id == "long-tail"]
    if first := next((found for found in warnings if found.finding.id != "long-tail"), None):
        verb = "has" if first.tasks == 1 else "have"
        share = f"{first.tasks:,} of {plural(count, 'task')} {verb}"
        if first.tasks == count > 1:
            share = f"All {count:,} tasks have"
        said.append(
            f"{share} the finding `{first.finding.id}`. In {first.job_id}: {first.finding.message}"
        )
    elif array.efficiency is not None and not warnings:
        healthy = array.efficiency >= limits.cpu_warning and not said
        used = f"{plural(count, 'task')} used {array.efficiency:.0%} of the CPU time allocated."
        said.append(f"{'Healthy: the' if healthy else 'The'} {used}")
    verdict = " ".join(said) or f"The efficiency of the {plural(count, 'task')} is unknown."
    lead = warnings[0].finding if warnings else None
    return replace(array, verdict=verdict, lead=lead, healthy=healthy)


def _notes(array: ArraySummary) -> Iterator[str]:
    if array.missing_tasks:
        named = f" (among them {listed(array.missing_task_ids)})" if array.missing_task_ids else ""
        yield (
            f"There is no record of {array.missing_tasks:,} of the {array.expected_tasks:,} tasks"
            f"{named}: still queued, or cancelled before starting. They are in none of the figures."
        )
    if unknown := [task.task_id for task in array.tasks if task.cpu_efficiency is None]:
        yield (
            f"Efficiency leaves out {plural(len(unknown), 'task')} ({listed(unknown)}) with no CPU "
            "log, or with more CPU time than was allocated."
        )
