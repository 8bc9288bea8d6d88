"""Some workers have far more to do than the others, which wait for them."""

from __future__ import annotations

import re
from collections import defaultdict

from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line, ProcessLines
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.wording import where
from hpcprof.analysis.workers import is_pool_worker, label
from hpcprof.collect.model import Process
from hpcprof.groups import grouped
from hpcprof.units import format_duration

_MPI_WAIT = re.compile(
    r"\.(barrier|(all)?(reduce|gather)v?|all_(reduce|gather)|bcast|recv|wait(all)?)\(",
    re.IGNORECASE,
)
_POOL_FIX = "Hand out the work in smaller pieces as workers come free, the longest first"
_RANK_FIX = "Divide the work between the ranks by its cost, not by its count"

Loads = list[tuple[str, float]]  # each worker's name and seconds of work


def check(case: Case) -> Finding | None:
    return _idle_workers(case) or _spinning_ranks(case)


def _idle_workers(case: Case) -> Finding | None:
    if not case.wasteful:
        return None
    loads = max(_teams(case), key=_lost_seconds, default=[])
    # The loss is taken as a share of the allocation. In seconds, it would be distorted by a crowded
    # node and by the workers' last moments, which go unrecorded.
    lost = _lost_seconds(loads) / (sum(map(_load, case.processes)) or 1.0)
    lost *= case.share_of_work(sum(p.cpu_seconds for p in case.processes)) * case.wanted_efficiency
    if not _uneven(case, loads) or lost < 0.5 * (1 - case.wanted_efficiency):
        return None
    how = " (imap_unordered, chunksize=1)" * any(map(is_pool_worker, case.processes))
    fix = _RANK_FIX if case.tasks > 1 else _POOL_FIX + how
    cost = phrases.idle(min(lost * case.cpus * case.elapsed, case.idle_core_seconds))
    finding = Finding("imbalance", case.severity, _message(loads, cost), _evidence(loads), fix)
    return phrases.at(case.idlest_line, phrases.or_fewer(case, finding))


def _teams(case: Case) -> list[Loads]:
    """Workers that were started together to share one piece of work."""
    parents = {(p.node, p.parent_pid, p.name) for p in case.processes}
    leaves = (p for p in case.processes if (p.node, p.pid, p.name) not in parents)
    teams = grouped(leaves, lambda p: (p.node, p.step, p.name))
    loads = [
        [(label(p), _load(p)) for p in _started_together(team)]
        for team in teams.values()
        if len(team) > 1
    ]
    steps: dict[str | None, Loads] = defaultdict(list)
    for task in case.ranks:
        steps[task.step].append((f"rank {task.rank}", sum(map(_load, task.processes))))
    return [team for team in (*steps.values(), *loads) if 1 < len(team) <= 2 * case.cpus]


def _load(process: Process) -> float:
    """Time spent queueing counts, or a worker on a crowded CPU would seem to have less to do."""
    return process.cpu_seconds + (process.wait_seconds or 0.0)


def _started_together(team: list[Process]) -> list[Process]:
    """Those that run the busiest one's program and began when it did."""
    first = team[0]
    slack = max(0.1 * (first.end_seconds - first.start_seconds), 0.3)
    return [
        process
        for process in team
        if abs(process.start_seconds - first.start_seconds) <= slack
        and process.forked == first.forked  # an orphan's ancestor is not its peer
        and (_load(process) > 0.02 or process.end_seconds - process.start_seconds > 0.1)
        and "resource_tracker" not in process.command
    ]


def _lost_seconds(loads: Loads) -> float:
    seconds = [load for _, load in loads]
    return max(seconds, default=0.0) * len(seconds) - sum(seconds)


def _uneven(case: Case, loads: Loads) -> bool:
    capacity = max((load for _, load in loads), default=0.0) * len(loads)
    return _lost_seconds(loads) > case.limits.imbalance_share * capacity > 0


def _message(loads: Loads, cost: str) -> str:
    name, most = max(loads, key=lambda load: load[1])
    others = (sum(load for _, load in loads) - most) / (len(loads) - 1)
    load = f"{most / others:.1f}x the work of" if others > most / 50 else "all the work, unlike"
    rest = "the other worker" if len(loads) == 2 else f"the other {len(loads) - 1} on average"
    return f"The job waits for a straggler: {name} has {load} {rest}, at a cost of {cost}."


def _evidence(loads: Loads) -> str:
    seconds = sorted(load for _, load in loads)
    middle = f", with a median of {format_duration(seconds[len(seconds) // 2])}" * (len(loads) > 2)
    return (
        f"The {len(loads)} workers were seen to work for between {format_duration(seconds[0])} and "
        f"{format_duration(seconds[-1])}{middle}."
    )


def _spinning_ranks(case: Case) -> Finding | None:
    """An MPI rank burns CPU while it waits, so only its lines show that it had nothing to do."""
    mpi = {(p.node, p.pid) for p in case.processes if p.mpi}
    ranks = [p for p in case.code.processes if (p.node, p.pid) in mpi and p.lines]
    if len(ranks) < 2:
        return None
    waits = [_waits(case, rank) for rank in ranks]
    loads = [
        (f"rank {rank.rank}", sum(share.seconds for share in rank.lines) - sum(wait.values()))
        for rank, wait in zip(ranks, waits, strict=True)
    ]
    waited = sum(sum(wait.values()) for wait in waits)
    lost = min(_lost_seconds(loads), waited)
    if not _uneven(case, loads) or lost < case.limits.imbalance_share * len(ranks) * case.elapsed:
        return None
    longest = max(waits, key=lambda wait: sum(wait.values()))
    line = max(longest, key=lambda line: longest[line])
    finding = Finding(
        "imbalance",
        "warning",
        _message(loads, phrases.idle(lost).replace("idle", "wasted")),
        f"{_evidence(loads)} They wait at {where(line)}, where MPI spins and so looks busy.",
        f"{_RANK_FIX}.",
    )
    return phrases.at(line, finding)


def _waits(case: Case, rank: ProcessLines) -> dict[Line, float]:
    shares = ((case.code.lines[share.index], share.seconds) for share in rank.lines)
    return {line: seconds for line, seconds in shares if _MPI_WAIT.search(line.source or "")}
