"""The `long-tail` finding: a few tasks of an array take far longer than the rest."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from statistics import median
from typing import NamedTuple

import numpy as np

from hpcprof.analysis import usage
from hpcprof.analysis.array_model import ArrayTask
from hpcprof.analysis.model import Finding
from hpcprof.analysis.thresholds import Thresholds
from hpcprof.analysis.wording import sbatch_time
from hpcprof.collect.model import Run
from hpcprof.cpulist import format_cpu_list
from hpcprof.text import listed
from hpcprof.units import format_duration

_FAR_LONGER = 2.0
# Starting up varies by this much, and with a cold cache a task can wait for longer still.
_START_UP_SECONDS, _COLD_CACHE_SECONDS = 1.0, 10.0
_FEWEST_USUAL_TASKS = 3
_MOST_RANGES = 40
_SIZE_VARIABLES = ("SLURM_ARRAY_TASK_COUNT", "SLURM_ARRAY_TASK_MIN", "SLURM_ARRAY_TASK_MAX")


class Pace(NamedTuple):
    """How long a task took, and what may have held it up."""

    task: ArrayTask
    seconds: float
    delay_seconds: float | None  # for which others had its CPUs
    ended_at: float | None
    limit_seconds: float | None
    nodes: frozenset[str]
    size_variable: str | None  # by which its script reads the extent of the array

    @property
    def own_seconds(self) -> float:
        return self.seconds - (self.delay_seconds or 0.0)


class _Typical(NamedTuple):
    seconds: float
    cpu_seconds: float

    @classmethod
    def of(cls, paces: Sequence[Pace]) -> _Typical:
        used = [pace.task.cpu_seconds for pace in paces if pace.task.cpu_seconds]
        return cls(median(pace.own_seconds for pace in paces), median(used or [0.0]))

    def cpu_ratio(self, pace: Pace) -> float | None:
        used = pace.task.cpu_seconds
        return used / self.cpu_seconds if used and self.cpu_seconds else None

    def worked_more(self, pace: Pace) -> bool:
        """Its CPU time grew by at least half as much as its time did."""
        return (self.cpu_ratio(pace) or 0.0) - 1 >= (pace.own_seconds / self.seconds - 1) / 2

    def waited_more(self, pace: Pace) -> bool:
        """With its queueing unknown, others' load cannot be ruled out."""
        is_known = pace.delay_seconds is not None
        return is_known and pace.own_seconds - self.seconds >= _COLD_CACHE_SECONDS


class LongTail(NamedTuple):
    finding: Finding
    tasks: tuple[ArrayTask, ...]  # the longest first


def pace_of(run: Run, task: ArrayTask) -> Pace:
    seconds, delay = task.elapsed_seconds or 0.0, None
    waits = [usage.total(samples.wait_seconds) for _, samples in usage.observed(run)]
    if seconds and waits and None not in waits:
        # Threads that queue while all of the task's cores are busy wait only for each other.
        queued = min(sum(filter(None, waits)), task.idle_core_seconds or 0.0)
        delay = queued / max(((task.cpu_seconds or 0.0) + queued) / seconds, 1.0)
    texts = run.sources.values()
    return Pace(
        task,
        seconds,
        delay,
        run.job.started_at and run.job.started_at + seconds,
        run.request.time_limit_seconds,
        frozenset(node.name for node in run.nodes),
        next((name for name in _SIZE_VARIABLES if any(name in text for text in texts)), None),
    )


def long_tail(paces: Sequence[Pace], is_whole: bool, limits: Thresholds) -> LongTail | None:
    """``is_whole`` says that every task of the array has a record."""
    tail, rest = _divided(paces)
    if not tail:
        return None
    typical = _Typical.of(rest)
    longest, slow_nodes = tail[0], _slow_nodes(tail, rest)
    took, sets = ("took", "sets") if len(tail) == 1 else ("took up to", "set")
    if longest.task.state != "COMPLETED":
        took = "had run for" if len(tail) == 1 else "had run for up to"
    usual = median(pace.seconds for pace in rest)
    message = (
        f"{_named(tail).capitalize()} {took} {format_duration(longest.seconds)}, against "
        f"{format_duration(usual)} for a typical task, and so {sets} "
        f"{_what_it_sets(tail, rest)}."
    )
    worked = [pace for pace in tail if typical.worked_more(pace)]
    evidence = " ".join(_evidence(tail, rest, worked, slow_nodes))
    if slow_nodes:
        fix = f"Submit with --exclude={','.join(slow_nodes)}, and tell the site's staff."
    else:
        first = f"Find what {_named(tail[:1])} waited for (hpcprof report {longest.task.job_id})"
        if longest in worked:
            parts = round(longest.own_seconds / typical.seconds)
            first = (
                f"Split {_named(worked)} into {'up to' if worked[1:] else 'about'} {parts} parts"
            )
        fix = f"{first}, or {_own_limit(tail, rest, paces if is_whole else (), limits)}."
        if longest.size_variable:
            fix += f" That changes ${longest.size_variable}, which the job reads."
    finding = Finding("long-tail", "warning", message, evidence, fix)
    return LongTail(finding, tuple(pace.task for pace in tail))


def _divided(paces: Sequence[Pace]) -> tuple[list[Pace], list[Pace]]:
    """The tail, longest first, and the usual tasks. Time lost to others' load does not count."""
    done = [pace for pace in paces if pace.task.state == "COMPLETED" and pace.own_seconds > 0]
    if len(done) < _FEWEST_USUAL_TASKS:
        return [], []
    # A task that has not finished says something only once it has outlasted the typical one.
    middle = median(pace.own_seconds for pace in done)
    cut_short = [pace for pace in paces if pace.task.state in ("RUNNING", "TIMEOUT")]
    known = done + [pace for pace in cut_short if pace.own_seconds > middle]
    seconds = [pace.own_seconds for pace in known]
    low, middle, high = np.percentile(seconds, [25, 50, 75], method="lower").tolist()
    # Three times the middle half's width is Tukey's rule for a value that is far out.
    fence = max(high + 3 * (high - low), _FAR_LONGER * middle, middle + _START_UP_SECONDS)
    rest = [pace for pace in known if pace.own_seconds <= fence]
    typical = _Typical.of(rest)
    tail = [
        pace
        for pace in sorted(known, key=lambda pace: -pace.own_seconds)
        if pace.own_seconds > fence and (typical.worked_more(pace) or typical.waited_more(pace))
    ]
    stands_out = tail and tail[0].own_seconds >= _FAR_LONGER * max(p.own_seconds for p in rest)
    return (tail, rest) if stands_out and len(rest) >= _FEWEST_USUAL_TASKS else ([], [])


def _slow_nodes(tail: Sequence[Pace], rest: Sequence[Pace]) -> list[str]:
    """Nodes that ran several of the long tasks and no usual one, if they ran all the long ones."""
    usual = frozenset().union(*(pace.nodes for pace in rest))
    suspects = frozenset().union(*(pace.nodes for pace in tail)) - usual
    slow = {node for node in suspects if sum(node in pace.nodes for pace in tail) > 1}
    return sorted(slow) if all(pace.nodes & slow for pace in tail) else []


def _what_it_sets(tail: Sequence[Pace], rest: Sequence[Pace]) -> str:
    last, others = (max(pace.ended_at or 0.0 for pace in group) for group in (tail, rest))
    if others and last > others:
        return "the array's finishing time and every task's time limit"
    return "every task's time limit"


def _evidence(
    tail: Sequence[Pace], rest: Sequence[Pace], worked: Sequence[Pace], slow_nodes: Sequence[str]
) -> Iterator[str]:
    longest = tail[0]
    name, ratio = _named([longest]).capitalize(), _Typical.of(rest).cpu_ratio(longest)
    if ratio is not None:
        used = f"{name} used {ratio:.1f}x the typical CPU time"
        if longest not in worked:
            yield f"{used}, so it spent the extra time waiting."
        else:
            yield f"{used}." if slow_nodes else f"{used}, so it had more work to do."
    if longest.delay_seconds is not None:
        share = longest.delay_seconds / longest.seconds
        yield f"Waiting for a CPU was {share:.0%} of its time."
    if slow_nodes:
        yield f"All the long tasks ran on {listed(slow_nodes)}, and none of the others did."
    elif any(pace.nodes == longest.nodes for pace in rest):
        yield f"Other tasks took the usual time on {listed(sorted(longest.nodes))}."
    elif longest.nodes:
        yield f"No usual task ran on {listed(sorted(longest.nodes))}, which may just be slower."


def _own_limit(
    tail: Sequence[Pace], rest: Sequence[Pace], everyone: Sequence[Pace], limits: Thresholds
) -> str:
    def needed(pace: Pace) -> float:
        if pace.task.state == "TIMEOUT":
            return 2 * (pace.limit_seconds or pace.seconds)
        at_least = pace.limit_seconds if pace.task.state == "RUNNING" else None
        return at_least or limits.time_headroom * pace.seconds

    long_ids = {pace.task.task_id for pace in tail}
    others = [pace for pace in everyone if pace.task.task_id not in long_ids]
    long, short = (sbatch_time(max(map(needed, group))) for group in (tail, rest))
    them = "it first, with its" if len(tail) == 1 else "them first, with their"
    advice = f"submit {them} own limit ({' '.join([*_array_option(tail), f'--time={long}'])})"
    options = [*_array_option(others), *[f"--time={short}"] * (short != long)]
    return f"{advice}, and then the rest ({' '.join(options)})" if options else advice


def _array_option(paces: Sequence[Pace]) -> list[str]:
    """Nothing, where the list is too long to print."""
    ids = format_cpu_list(pace.task.task_id or 0 for pace in paces)
    return [f"--array={ids}"] if ids and ids.count(",") < _MOST_RANGES else []


def _named(paces: Sequence[Pace]) -> str:
    ids = [pace.task.task_id for pace in paces]
    return f"{'task' if len(ids) == 1 else 'tasks'} {listed(ids)}"
