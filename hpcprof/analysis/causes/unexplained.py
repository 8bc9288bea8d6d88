"""Cores were idle, and no cause can say why."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.waits import waited_for
from hpcprof.analysis.wording import idle, sentences, where
from hpcprof.text import plural


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    by_part = {part: float(left.of(part).sum()) for part in IDLE}
    yield Unexplained("low-efficiency", left.take_share(IDLE, 1.0), by_part)


@dataclass(frozen=True, eq=False)
class Unexplained(Explanation):
    by_part: dict[str, float]

    def words(self, case: Case) -> Words:
        account, line = case.account, blame.leading_place(case, self.cost).line
        workers = account.total(
            account.alive((w.process for w in case.leaves), (w.peers for w in case.leaves)),
            self.cost,
        )
        part = max(self.by_part, key=self.by_part.__getitem__)
        doing = {
            "no-work": "Most of that time the other cores had no worker, or it had nothing to do.",
            "waiting": "Most of that time workers were waiting.",
            "storage": "Most of that time workers were waiting for storage.",
            "unknown": "The record does not say what its sleeping threads waited for.",
        }
        wait = next(iter(case.waits), None) if part == "waiting" else None
        return Words(
            f"The job keeps only {account.total(account.cores):.1f} of {plural(case.cpus, 'core')} "
            f"busy, and {idle(self.core_seconds)} are unexplained.",
            sentences(
                f"About {plural(round(workers), 'worker')} existed meanwhile." * (workers >= 1.5),
                doing[part],
                f"The longest wait was {wait.waiter.name}'s, for {waited_for(wait)}."
                if wait
                else "",
                f"The most idle time is at {where(line)}." if line else "",
            ),
            "See what each program waited for with `hpcprof report --table waits`",
            line,
        )
