"""Some workers have far more to do than the others, which wait for them."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, ratio
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.pools import Pool, pools, waiting_for_workers
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.teams import Team, shortfall
from hpcprof.analysis.wording import at, idle, sentences, wasted, where
from hpcprof.analysis.workers import OPENMP, is_pool_worker, is_python
from hpcprof.collect.model import Process
from hpcprof.units import format_duration

_LOST = ("spinning", *IDLE)


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    for team in case.teams:
        members, busiest = team.members, team.members[0]
        # Workers that run for a set time do unequal work on a crowded node, and lose nothing by it.
        share = min(team.unevenness, shortfall([m.work * m.stretch for m in members]))
        seconds = busiest.work * busiest.stretch / case.watched_share
        if share < case.limits.imbalance_share / 2 or seconds < 0.02 * case.elapsed:
            continue
        places = np.minimum(case.places_in(team), case.judged)
        room = np.minimum(left.of(*_LOST), case.unused_places(team))
        at_once = min(len(members), account.total(places, places > 0))
        lost = spread(share * at_once * seconds, room, room)
        # Had the work been even, the job would have ended sooner, and its spare cores with it.
        sooner = ratio(lost, places * account.seconds)
        cost = left.take(_LOST, lost)
        cost += left.take(IDLE, sooner * np.maximum(case.judged - places, 0) * account.seconds)
        yield Straggler("imbalance", cost, team)


def in_rounds(case: Case, left: Ledger) -> Iterator[Explanation]:
    """A pool whose work is even in all, but whose queue is often empty while some still work."""
    account = case.account
    workers = np.minimum(waiting_for_workers(case), case.judged)
    unfed = np.maximum(workers - account.engaged, 0) * (account.useful >= 0.3)
    if (cost := left.take(["no-work"], unfed * account.seconds)).any():
        yield Rounds("imbalance", cost, max(pools(case), key=lambda pool: pool.size))


@dataclass(frozen=True, eq=False)
class Straggler(Explanation):
    team: Team

    def is_notable(self, case: Case) -> bool:
        return self.team.unevenness > case.limits.imbalance_share

    def words(self, case: Case) -> Words:
        team, (busiest, *others) = self.team, self.team.members
        noun = {"ranks": "rank", "threads": "thread", "processes": "worker"}[team.kind]
        name, node = busiest.name.replace("a thread", "one thread"), _slow_node(team)
        if node:
            name, others = f"each rank on {node}", [m for m in others if m.process.node != node]
        mean = sum(member.work for member in others) / len(others)
        load = (
            f"{busiest.work / mean:.1f}x the work of"
            if mean > busiest.work / 50
            else "all the work, unlike"
        )
        rest = f"the other {noun}" if len(others) == 1 else f"the other {len(others)} on average"
        spins = float(case.account.cores_in("spinning") @ self.cost) > 0.3 * self.core_seconds
        busy = blame.working_place(case, [busiest.process], self.cost).line
        handed_out = blame.leading_place(case, self.cost).line
        works = [member.work for member in team.members]
        return Words(
            f"The job waits for a straggler: {name}{at(busy)} has {load} {rest}, at a cost of "
            f"{(wasted if spins else idle)(self.core_seconds)}.",
            sentences(
                f"The {len(works)} {noun}s were seen to work for between"
                f" {format_duration(works[-1])} and {format_duration(works[0])}.",
                (
                    f"The job waits at {where(handed_out)}."
                    if handed_out and handed_out != busy
                    else ""
                ),
                f"The others wait in {'MPI' if team.kind == 'ranks' else 'their runtime'}, which"
                " spins and so looks busy." * spins,
            ),
            _fix(team, node, handed_out),
            busy,
        )


def _slow_node(team: Team) -> str | None:
    """A node on which every rank took longer than any elsewhere."""
    node = team.members[0].process.node
    here = [member.work for member in team.members if member.process.node == node]
    elsewhere = [member.work for member in team.members if member.process.node != node]
    return node if len(here) > 1 and elsewhere and min(here) > 1.15 * max(elsewhere) else None


def _fix(team: Team, node: str | None, line: Line | None) -> str:
    process = team.members[0].process
    if node:
        return (
            f"If all ranks have the same work, {node} is slow: submit with --exclude={node} and "
            "tell the cluster's staff. Otherwise divide the work by its cost"
        )
    if team.kind == "ranks":
        return (
            "Divide the work between the ranks by its cost, not by its count, or deal it out in"
            " turn"
        )
    if (
        team.kind == "threads"
        and not OPENMP.isdisjoint(process.loaded_libraries or ())
        and not is_python(process)
    ):
        return (
            "Share out the loop's iterations as threads come free, with schedule(dynamic) or"
            " schedule(guided)"
        )
    return _smaller_pieces(process, line)


def _smaller_pieces(process: Process, line: Line | None) -> str:
    source, how = (line and line.source) or "", ""
    if (
        is_pool_worker(process)
        and re.search(r"\.(star)?map\(", source)
        and "chunksize=1" not in source
    ):
        how = " (chunksize=1)"
    elif process.name == "R":
        how = " (mc.preschedule = FALSE, or parLapplyLB)"
    return (
        f"Split the work into smaller pieces and hand them out as workers come free{how}, the"
        " longest first"
    )


@dataclass(frozen=True, eq=False)
class Rounds(Explanation):
    pool: Pool

    def words(self, case: Case) -> Words:
        account, line = case.account, blame.leading_place(case, self.cost).line
        return Words(
            f"The pool's {self.pool.size} workers keep running out of tasks{at(line)}, and wait for"
            f" the last to finish: {idle(self.core_seconds)}.",
            f"On average {account.total(account.engaged, self.cost):.1f} had work, while their"
            " parent waited for them.",
            f"{_smaller_pieces(self.pool.workers[0], line)}, and submit more of them at once",
            line,
        )
