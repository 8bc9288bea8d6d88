"""What several rules say in the same way."""

from __future__ import annotations

import re
from dataclasses import replace

from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Finding
from hpcprof.analysis.prediction import best_size, cut_short
from hpcprof.analysis.stretches import Stretch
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


def blamed(case: Case, stretch: Stretch) -> Stretch:
    """The stretch's line alone, with its own figures, when it is most of the stretch. Otherwise
    the whole stretch, with no line."""
    line = stretch.line
    share = _share(case, line) if line else 0.0
    if line is None or share < 0.6 * stretch.share:
        return replace(stretch, line=None)
    return Stretch(share, case.division.lines[line], line.own_cores_busy or 0.0, line)


def blame(case: Case, part: Stretch, doing: str) -> str:
    """``train.py:41 runs on 1 of 16 cores for 77% of the job: 8.1 idle core-hours.``"""
    who, whose = (where(part.line), "the job") if part.line else ("The job", "its time")
    # The table of lines must show the same figure, but it counts sibling threads too.
    charged = part.line.idle_core_seconds if part.line and case.cpus == case.allocated else None
    cost = idle(charged or case.idle_during(part))
    return f"{who} {doing} for {part.share:.0%} of {whose}: {cost}."


def the_rest(case: Case, part: Stretch) -> str:
    if part.share > 0.99:
        return ""
    mean = case.activity.share(case.activity.cores)
    rest = min(max(mean - part.share * part.cores, 0.0) / (1 - part.share), case.allocated)
    return f"The rest of the job keeps {rest:.1f} cores busy."


def longest_line(case: Case, stretch: Stretch) -> str:
    """A sentence that names the line when ``blame`` does not."""
    line = stretch.line
    if line is None or blamed(case, stretch).line:
        return ""
    return (
        f"The longest line in that time is {where(line)}, at {_share(case, line):.0%} of the job."
    )


def _share(case: Case, line: Line) -> float:
    return min((line.own_wall_seconds or 0.0) / case.elapsed, 1.0)


def or_fewer(case: Case) -> str:
    """The end of a fix: the smaller request, if this run can support one."""
    if cut_short(case) or case.has_gpu:
        return "."
    best = best_size(case)
    if best.cpus >= case.cpus_per_task:
        return "."
    cost = best.core_hours * 3600 / (case.allocated * case.elapsed)
    effect = tradeoff(best.elapsed_seconds / case.elapsed, cost)
    return f", or request --cpus-per-task={best.cpus} ({effect})."


def without_fewer(fix: str) -> str:
    """A fix without the ending that ``or_fewer`` gave it."""
    return re.sub(r", or request --cpus-per-task=\d+ \([^()]*\)\.$", ".", fix)


def sentences(*parts: str) -> str:
    return " ".join(filter(None, parts))
