"""What several rules say in the same way."""

from __future__ import annotations

from dataclasses import replace

from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Finding
from hpcprof.analysis.phases import Phase
from hpcprof.analysis.prediction import best_size, why_not_size_down
from hpcprof.analysis.wording import tradeoff, where
from hpcprof.units import format_core_time

CPU_COUNT = "len(os.sched_getaffinity(0))"


def at(line: Line | None, finding: Finding) -> Finding:
    if line is None:
        return finding
    return replace(finding, file=line.file, line=line.line, source=line.source)


def idle(core_seconds: float) -> str:
    """``8.1 idle core-hours``"""
    return format_core_time(core_seconds).replace(" core", " idle core")


def blamed(case: Case, phase: Phase) -> Phase:
    """Narrows a phase to one line, if that line or the functions that it calls fill most of it.

    Otherwise it returns the whole phase, with no line.
    """
    line = phase.line
    if line and (share := _share(case, line)) >= 0.6 * phase.share:
        return Phase(share, case.phases.lines[line], line.own_cores_busy or 0.0, line)
    callers = [
        Phase(min(line.wall_seconds / case.elapsed, 1.0), phase.demand, line.cores_busy, line)
        for line in case.code.lines
        if line.wall_seconds
        and line.cores_busy is not None
        and 0.6 <= line.wall_seconds / (phase.share * case.elapsed) <= 1.15
        and abs(line.cores_busy - phase.cores) <= 0.2 * case.serial_cores
    ]
    return min(callers, key=lambda caller: caller.share, default=replace(phase, line=None))


def line_of(case: Case, phase: Phase) -> Line | None:
    return blamed(case, phase).line or phase.line


def blame(case: Case, part: Phase, doing: str) -> str:
    """``train.py:41 runs on 1 of 16 cores for 77% of the job: 8.1 idle core-hours.``"""
    line, cost = part.line, case.idle_during(part)
    who, whose = (where(line), "the job") if line else ("The job", "its time")
    if line and part.share > _share(case, line):
        who += ", with what it calls,"
    elif line and case.cpus == case.allocated:
        cost = line.idle_core_seconds or cost  # as in the table of lines
    return f"{who} {doing} for {part.share:.0%} of {whose}: {idle(cost)}."


def the_rest(case: Case, part: Phase) -> str:
    if part.share > 0.99:
        return ""
    left = max(case.activity.mean_cores - part.share * part.cores, 0.0)
    rest = min(left / (1 - part.share), case.allocated)
    return f"The rest of the job keeps {rest:.1f} cores busy."


def longest_line(case: Case, phase: Phase) -> str:
    """A sentence that names the line when ``blame`` does not."""
    line = phase.line
    if line is None or blamed(case, phase).line:
        return ""
    return (
        f"The longest line in that time is {where(line)}, at {_share(case, line):.0%} of the job."
    )


def _share(case: Case, line: Line) -> float:
    return min((line.own_wall_seconds or 0.0) / case.elapsed, 1.0)


def or_fewer(case: Case, finding: Finding) -> Finding:
    """Ends a fix that has no full stop yet, with a smaller request if this run supports one."""
    plain = f"{finding.fix}."
    best = None if why_not_size_down(case) or case.has_gpu else best_size(case)
    if best is None or best.cpus >= case.cpus_per_task:
        return replace(finding, fix=plain)
    cost = best.core_hours * 3600 / (case.allocated * case.elapsed)
    effect = tradeoff(best.elapsed_seconds / case.elapsed, cost)
    fewer_tasks = f"--ntasks={case.tasks} " * (case.tasks < (case.run.request.tasks or 1))
    fix = f"{finding.fix}, or request {fewer_tasks}--cpus-per-task={best.cpus} ({effect})."
    return replace(finding, fix=fix, fix_at_any_size=plain)


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
