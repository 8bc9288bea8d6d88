"""The job's threads were ready to run, but something else had its CPUs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.teams import Team, shortfall
from hpcprof.analysis.wording import idle
from hpcprof.text import plural


def knock_on(case: Case, left: Ledger) -> Iterator[Explanation]:
    """A team waits for the member that was kept from its CPU."""
    cost = 0 * case.account.seconds
    for team in case.teams if left.of("queued").any() else ():
        if (seconds := _most_lost_to_the_slowest(case, team)) > 0.01 * case.elapsed:
            room = np.minimum(left.of("spinning", *IDLE), case.unused_places(team))
            # What the team would lose on a quiet node too is left for the cause of that.
            own = team.own_loss * team.members[0].stretch / case.watched_share
            seconds = max(min(seconds, float(room.sum()) - own), 0.0)
            cost += left.charge_to_others(("spinning", *IDLE), spread(seconds, room, room))
    yield Contention("contention", cost)


def _most_lost_to_the_slowest(case: Case, team: Team) -> float:
    work = [member.work for member in team.members]
    slowed = [member.work * member.stretch for member in team.members]
    at_the_end = len(work) * max(slowed) * (shortfall(slowed) - team.unevenness)
    if not team.in_step:
        return at_the_end / case.watched_share
    stretch = max(member.stretch for member in team.members)
    if team.kind == "threads" and stretch > 1 + case.limits.contention_share:
        return math.inf  # one preempted thread can hold up a great many brief loops
    # Each moment that one member loses is lost to all who work beside it, at the next barrier.
    at_barriers = (sum(slowed) - sum(work)) * (sum(work) / (max(work) or 1.0) - 1)
    return max(at_the_end, min(at_barriers, 2 * sum(work) * (stretch - 1) * stretch))


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    yield Contention("contention", left.charge_to_others(["queued"], left.of("queued")))


@dataclass(frozen=True, eq=False)
class Contention(Explanation):
    kind = "excuse"

    def _wanted_and_got(self, case: Case) -> tuple[float, float]:
        account = case.account
        return account.total(account.busy), account.total(account.cores)

    def is_notable(self, case: Case) -> bool:
        wanted, _ = self._wanted_and_got(case)
        lost = self.core_seconds / case.logged_seconds
        return wanted >= 0.5 and lost >= case.limits.contention_share * wanted

    def words(self, case: Case) -> Words:
        wanted, got = self._wanted_and_got(case)
        usable = case.cpu.usable or case.cpus
        cause = "other processes, or a CPU quota, held it back"
        if usable < min(wanted, case.cpus):
            cause = f"only {plural(usable, 'CPU')} of the {case.cpus} allocated could be used"
        return Words(
            f"The job had work for {wanted:.1f} cores but got {got:.1f}: {cause}.",
            f"Its threads waited for a CPU for {1 - got / wanted:.0%} of the time that they were"
            " ready to run. With those that waited for them, that cost"
            f" {idle(self.core_seconds, 'lost')}.",
            "That loss is not the code's doing. Measure again on a quiet machine, or tell the "
            "cluster's staff if jobs are not meant to share CPUs",
        )
