"""A loop asks again and again whether something has happened, and never sleeps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.account import ratio
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.model import Severity
from hpcprof.analysis.polling import polling_stacks
from hpcprof.analysis.wording import wasted, where
from hpcprof.units import format_duration


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    stacks = {stack for node in case.run.profile.nodes for stack in polling_stacks(case.run, node)}
    if seconds := sum(stack.sampled.cpu_seconds for stack in stacks):
        account, spun = case.account, left.of("spinning")
        with_queueing = seconds * account.mean(ratio(account.busy, account.cores), spun)
        place = blame.place_by(case, lambda stack: stack.sampled.cpu_seconds * (stack in stacks))
        cost = left.take(["spinning"], spread(with_queueing, spun, spun))
        yield Polling("spinning", cost, seconds, place.line)


@dataclass(frozen=True, eq=False)
class Polling(Explanation):
    seconds: float
    line: Line | None

    def severity(self, case: Case) -> Severity | None:
        """One core of many is no great loss, but the loop is still worth knowing of."""
        is_small = self.core_seconds < (1 - case.limits.cpu_target) * case.allocated * case.elapsed
        is_long = self.seconds >= case.limits.serial_share * case.elapsed
        return "info" if is_small and is_long else None

    def words(self, case: Case) -> Words:
        calls = "wait" if self.line and self.line.shell else "get(), wait() or join()"
        return Words(
            f"{where(self.line) if self.line else 'A loop'} polls without sleeping, and burns a "
            f"core while it waits: {wasted(self.core_seconds)}.",
            f"The loop spent {format_duration(self.seconds)} of the job's "
            f"{format_duration(case.cpu.seconds)} of CPU time asking whether something was ready.",
            f"Block with {calls}, or sleep in the loop. Then give the freed core to a worker",
            self.line,
        )
