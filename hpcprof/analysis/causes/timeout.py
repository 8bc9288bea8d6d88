"""The job hit its time limit."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.hang import silent_since
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Severity
from hpcprof.analysis.wording import at, sbatch_time
from hpcprof.units import format_duration

# A killed job's record cannot say how long it would have taken.
GROWTH = 2


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if case.run.job.state == "TIMEOUT":
        yield Timeout("timeout", 0 * case.account.seconds, silent_since(case) is not None)


@dataclass(frozen=True, eq=False)
class Timeout(Explanation):
    kind = "ending"
    had_hung: bool

    def severity(self, case: Case) -> Severity:
        return "critical"

    def words(self, case: Case) -> Words:
        limit, line = case.run.request.time_limit_seconds or case.job_seconds, blame.last_line(case)
        longer = sbatch_time(GROWTH * max(limit, case.job_seconds))
        return Words(
            f"The job was killed at its time limit of {format_duration(limit)}, before it"
            " finished.",
            f"It ran for {format_duration(case.job_seconds)}{at(line, ' and was at')}; the record "
            "cannot say how much was left to do.",
            (
                "Fix the stall first: with a longer limit the job would only wait longer"
                if self.had_hung
                else f"Request --time={longer}, and save checkpoints so that a job can resume"
            ),
            line,
        )
