"""A job's time divided by how many cores it had work for."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.activity import CROWDED, Activity
from hpcprof.analysis.code_model import CodeSummary, Line
from hpcprof.collect.model import Floats


@dataclass(frozen=True)
class Phase:
    """The part of a job with its demand in some range."""

    share: float  # of the job's time
    demand: float
    cores: float  # that were really busy, which is what a report shows
    line: Line | None  # the line in it that left the most cores idle


@dataclass(frozen=True, eq=False)
class Phases:
    """The job's time in pieces that do not overlap, so that no time is in two phases."""

    shares: Floats
    demand: Floats
    cores: Floats
    lines: dict[Line, float]  # those long enough to name, each with its demand

    def with_demand(self, lowest: float, highest: float = np.inf) -> Phase:
        shares = self.shares * ((self.demand >= lowest) & (self.demand < highest))
        share = float(shares.sum())
        if not share:
            return Phase(0.0, 0.0, 0.0, None)
        lines = [line for line, demand in self.lines.items() if lowest <= demand < highest]
        line = max(lines, key=lambda line: line.idle_core_seconds or 0.0, default=None)
        weights = shares / share
        return Phase(share, float(weights @ self.demand), float(weights @ self.cores), line)


def phases_of(activity: Activity, code: CodeSummary, elapsed: float) -> Phases:
    """Divides the job by log interval or by line, whichever tells its phases apart better.

    The log averages over phases shorter than its interval, and a line over phases within it.
    Averaging pulls figures towards the mean, so the division with more variance is the sharper.
    """
    timed = _line_demands(activity, code)
    long = {line: d for line, d in timed.items() if (line.own_wall_seconds or 0) >= 0.05 * elapsed}
    log = Phases(activity.seconds / activity.duration, activity.demand, activity.cores, long)
    if not timed:
        return log
    shares = np.array([line.own_wall_seconds for line in timed], dtype=float) / elapsed
    shares /= max(shares.sum(), 1.0)
    rest = 1 - shares.sum()

    def with_rest(values: list[float], logged: Floats) -> Floats:
        """Adds a value for the time outside Python, so that the mean equals the log's."""
        left = (activity.share(logged) - shares @ values) / max(rest, 1e-9)
        return np.append(values, np.clip(left, logged.min() / 2, logged.max()))

    lines = Phases(
        np.append(shares, rest),
        with_rest(list(timed.values()), activity.demand),
        with_rest([line.own_cores_busy or 0.0 for line in timed], activity.cores),
        long,
    )
    return max(lines, log, key=_variance)


def _variance(phases: Phases) -> float:
    return float(phases.shares @ (phases.demand - phases.shares @ phases.demand) ** 2)


def _line_demands(activity: Activity, code: CodeSummary) -> dict[Line, float]:
    lines = [
        line for line in code.lines if line.own_wall_seconds and line.own_cores_busy is not None
    ]
    if activity.crowding < CROWDED:
        return {line: (line.own_cores_busy or 0.0) * activity.crowding for line in lines}
    times = np.append(0.0, activity.ends)
    wanted = np.append(0.0, np.cumsum(activity.demand * activity.seconds))
    sums = np.zeros((len(code.lines), 2))
    for window in code.windows:
        start, end = np.interp([window.start_seconds, window.end_seconds], times, wanted)
        demand = (end - start) / (window.end_seconds - window.start_seconds)
        for share in window.lines:
            sums[share.index] += share.seconds, share.seconds * demand
    logged = {line: row[1] / row[0] for line, row in zip(code.lines, sums, strict=True) if row[0]}
    busy = activity.mean_cores
    # A line that uses next to no CPU is asleep, however crowded the node.
    return {
        line: cores if (cores := line.own_cores_busy or 0.0) < 0.1 * busy else logged[line]
        for line in lines
        if line in logged
    }
