"""What several rules say in the same way."""

from __future__ import annotations

import re
from dataclasses import replace

from hpcprof.analysis.case import Case, Stretch
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Finding
from hpcprof.analysis.prediction import best_size, cut_short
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


def subject(case: Case, stretch: Stretch) -> tuple[str, Stretch]:
    """Blames a line, with that line's own figures, when it is most of the stretch."""
    line = stretch.line
    share = min((line.own_wall_seconds or 0.0) / case.elapsed, 1.0) if line else 0.0
    if line is None or share < 0.6 * stretch.share:
        return "The job", stretch
    return where(line), Stretch(share, (line.own_cores_busy or 0.0) * case.crowding, line)


def for_share(name: str, stretch: Stretch) -> str:
    return f"for {stretch.share:.0%} of {'its time' if name == 'The job' else 'the job'}"


def longest_line(case: Case, stretch: Stretch) -> str:
    """A sentence that names the line when ``subject`` does not."""
    line = stretch.line
    if line is None or subject(case, stretch)[0] != "The job":
        return ""
    share = (line.own_wall_seconds or 0.0) / case.elapsed
    return f"The longest line in that time is {where(line)}, with {share:.0%} of the job."


def or_fewer(case: Case) -> str:
    """The end of a fix: the smaller request, if this run can support one."""
    if cut_short(case) or case.has_gpu:
        return "."
    best = best_size(case)
    if best.cpus >= case.cpus_per_task:
        return "."
    cost = best.core_hours * 3600 / (case.allocated * case.elapsed)
    verb = "request" if case.run.job.slurm_job_id else "on a cluster request"
    effect = tradeoff(best.elapsed_seconds / case.elapsed, cost)
    return f", or {verb} --cpus-per-task={best.cpus} ({effect})."


def without_fewer(fix: str) -> str:
    """A fix without the ending that ``or_fewer`` gave it."""
    return re.sub(r", or [a-z ]*request --cpus-per-task=\d+ \([^()]*\)\.$", ".", fix)


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
