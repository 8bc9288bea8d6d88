"""Memory that was still rising steadily when a job ended."""

from __future__ import annotations

import re
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.memory_failure import Failure
from hpcprof.analysis.memory_lines import held_at_peak
from hpcprof.analysis.python_loops import is_in_a_loop
from hpcprof.analysis.usage import observed
from hpcprof.analysis.wording import memory_rate
from hpcprof.collect.model import Floats, Node, Samples
from hpcprof.units import MIB

# The last parts of the job that are tried, longest first. A kill cuts a climb short.
_SPANS, _SPANS_BEFORE_A_FAILURE = (7 / 8, 3 / 4, 1 / 2, 1 / 3), (1 / 4, 1 / 6, 1 / 10)
_SHORTEST_SECONDS, _FEWEST_READINGS = 1.0, 6
_LEAST_BYTES, _LEAST_SHARE = 32 * MIB, 0.05
# A program frees its memory as it exits, which takes this share of the job or these seconds.
_EXIT_SHARE, _EXIT_SECONDS = 0.05, 0.5
_LEVELS = 16
_ABOUT = 3  # the factor within which what a line touches is known
_IMPORT = re.compile(r"\s*(import|from)\s")


@dataclass(frozen=True)
class Climb:
    node: Node
    since: float
    until: float
    from_bytes: float
    to_bytes: float
    bytes_a_second: float
    line: Line | None
    repeats: bool  # its line runs again and again, so it is no one load of the job's input

    @property
    def is_one_call(self) -> bool:
        return self.line is not None and not self.line.shell and not self.repeats

    @property
    def rate(self) -> str:
        return memory_rate(self.bytes_a_second, self.until - self.since)


def find_climb(case: Case, failure: Failure | None) -> Climb | None:
    """The steepest of any node's, up to the failure if there was one."""
    climbs = (_on_node(case, node, log, failure) for node, log in observed(case.run))
    return max(filter(None, climbs), key=lambda climb: climb.bytes_a_second, default=None)


def _on_node(case: Case, node: Node, log: Samples, failure: Failure | None) -> Climb | None:
    times, sizes = _readings(node, log)
    end = float(log.seconds[-1])
    slack = max(_EXIT_SHARE * end, _EXIT_SECONDS)
    if failure and failure.seconds:  # which is only when the logger found out
        end, slack = failure.seconds, slack + 2 * (case.run.interval_seconds or 1.0)
    times, sizes = times[times <= end], sizes[times <= end]
    if len(times) < _FEWEST_READINGS:
        return None
    last = int(np.flatnonzero(sizes >= 0.95 * sizes.max())[-1])
    until = float(times[last])
    if end - until > slack + float(np.diff(times).max()):
        return None
    for span in _SPANS + _SPANS_BEFORE_A_FAILURE * bool(failure):
        first = int(np.searchsorted(times, (1 - span) * until))
        if until - times[first] >= _SHORTEST_SECONDS and _climbs(times, sizes, first, last):
            since, part = float(times[first]), slice(first, last + 1)
            rate = float(np.polyfit(times[part], sizes[part], 1)[0])
            low, high = float(sizes[part].min()), float(sizes[part].max())
            line = _line(case, node, since)
            repeats = line is not None and _repeats(case, node, line, until - since, high - low)
            # A load that did not fit climbs too, and so does a short job's start.
            is_brief = until - since < case.limits.short_job_seconds
            is_start = line is not None and _IMPORT.match(line.source or "")
            if is_start or (failure and is_brief and not repeats):
                return None
            return Climb(node, since, until, low, high, rate, line, repeats)
    return None


def _readings(node: Node, log: Samples) -> tuple[Floats, Floats]:
    """The log is coarser, and an older one also counts the pages of mapped files."""
    if (file := node.memory) and file.highest_bytes and file.step_seconds:
        times = file.step_seconds * (np.arange(len(file.highest_bytes)) + 0.5)
        return times, np.array(file.highest_bytes, dtype=float)
    sizes = log.memory_bytes
    if log.held_bytes is not None and (log.held_bytes > 0).any():
        sizes = log.held_bytes
    return log.seconds[sizes > 0], sizes[sizes > 0]


def _climbs(times: Floats, sizes: Floats, first: int, last: int) -> bool:
    if last - first + 1 < _FEWEST_READINGS:
        return False
    earlier_peak, times = sizes[:first].max(initial=0.0), times[first : last + 1]
    # What it never again fell below, in which memory that comes and goes has no part.
    floor = np.minimum.accumulate(sizes[first : last + 1][::-1])[::-1]
    quarters = np.diff(np.interp(np.linspace(times[0], times[-1], 5), times, floor))
    usual, rise = float(np.median(quarters)), floor[-1] - floor[0]
    is_large = 4 * usual >= max(_LEAST_BYTES, _LEAST_SHARE * floor[-1])
    if not is_large or quarters.min() < usual / 3 or earlier_peak > floor[-1] - 2 * usual:
        return False
    # It may climb in steps, but must not have stood on the last for much longer than on any other.
    levels = floor[0] + rise * np.arange(1, _LEVELS) / _LEVELS
    pauses = np.diff([times[0], *times[np.searchsorted(floor, levels)], times[-1]])
    return bool(pauses[-1] <= 2 * pauses[:-1].max())


def _line(case: Case, node: Node, since: float) -> Line | None:
    """The one that took the most of what was held at the top, while the memory climbed."""
    during = (each for each in held_at_peak([node], case.code) if each.taken_at_seconds >= since)
    if not (held := next(during, None)) or not (line := held.line) or not node.memory:
        return None
    # What stays is hard to see beneath a line that keeps taking far more and giving it back. Then
    # it is that of a line in a loop which touches about as much as stays.
    touched = {case.lines.get((row.file, row.line)): row.touched_bytes for row in node.memory.lines}
    if touched.get(line, 0) < _ABOUT * held.bytes:
        return line
    alike = (
        other
        for other, size in touched.items()
        if other and held.bytes / _ABOUT < size < _ABOUT * held.bytes and _loops(case, other)
    )
    return max(alike, key=touched.__getitem__, default=line)


def _loops(case: Case, line: Line) -> bool:
    return is_in_a_loop(case.run.sources.get(line.file, ""), line.line)


def _repeats(case: Case, node: Node, line: Line, seconds: float, rise: float) -> bool:
    """It is in a loop, or made most of the climb in little of its time, as in a pool's task."""
    workers = max(case.cpu.cores_busy_mean or 0.0, 1.0)
    is_brief = line.seconds < workers * seconds / 2 and (line.memory_growth_bytes or 0) >= rise / 2
    # Workers that each load their data in turn make such a climb too, with a run of the line each.
    sizes = [holder.most_bytes for holder in node.memory.holders] if node.memory else [0]
    is_one_process = 3 * max(sizes, default=0) >= 2 * sum(sizes)
    return not line.shell and (_loops(case, line) or (is_brief and is_one_process))
