"""Shares out an interval among the commands that ran in it.

Commands that run at once share it by their CPU use, since the busiest is what the others wait for.
Where all sleep, it goes to those that wait for no command of their own.
"""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.agent.commands.runs import CommandRun

_POLLING_CORES = 0.05  # a launcher uses up to this while it only waits
# The weights of those that use no CPU, as if they were cores.
_ASLEEP, _LAUNCHER, _WAITING_FOR_ANOTHER = 1e-2, 1e-4, 1e-6
_SHORTEST = 1e-4


def share_out(runs: Sequence[CommandRun], since: float, now: float) -> None:
    parents = {run.parent for run in runs if run.end is None or run.process is None}
    changes: dict[float, list[float]] = {}  # by time: in the sum of weights, and of cores
    lives = []
    for run in runs:
        start = min(max(run.start, since), now - _SHORTEST)
        end = min(max(now if run.end is None else run.end, start + _SHORTEST), now)
        run.cores = run.gained / (end - start)
        weight = max(run.cores - _POLLING_CORES, 0.0)
        weight += (
            _WAITING_FOR_ANOTHER if run in parents else _LAUNCHER if run.is_launcher else _ASLEEP
        )
        lives.append((run, start, end, weight))
        for time, sign in ((start, 1), (end, -1)):
            change = changes.setdefault(time, [0.0, 0.0])
            change[0] += sign * weight
            change[1] += sign * run.cores
    # What a weight of 1 has earned up to each time, in seconds and in the job's CPU seconds.
    earned: dict[float, tuple[float, float]] = {}
    weights = cores = seconds = cpu = 0.0
    before = since
    for time in sorted(changes):
        if weights > _WAITING_FOR_ANOTHER / 2:
            seconds += (time - before) / weights
            cpu += (time - before) * cores / weights
        earned[time], before = (seconds, cpu), time
        weights, cores = weights + changes[time][0], cores + changes[time][1]
    for run, start, end, weight in lives:
        run.leading_seconds += weight * (earned[end][0] - earned[start][0])
        run.leading_cpu_seconds += weight * (earned[end][1] - earned[start][1])
        run.cpu_seconds, run.gained = run.cpu_seconds + run.gained, 0.0
