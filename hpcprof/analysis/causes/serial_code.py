"""What the causes share that find one thread doing all there is to do."""

from __future__ import annotations

from dataclasses import dataclass

from hpcprof.analysis.account import Mask
from hpcprof.analysis.blame import Place
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation
from hpcprof.analysis.remedies import Remedy
from hpcprof.analysis.wording import idle, sentences, where
from hpcprof.collect.model import Floats

# Libraries that start a thread for each core on import make any job look parallel for a moment.
_PARALLEL_SHARE, _PARALLEL_SECONDS = 0.08, 0.3


def serial_id(case: Case, when: Floats | Mask) -> str:
    """It is a phase if the job is parallel at other times."""
    share = case.account.share_of_time(~case.is_serial * (1.0 - when))
    is_phase = share >= _PARALLEL_SHARE and share * case.elapsed >= _PARALLEL_SECONDS
    return "serial-phase" if is_phase else "serial"


@dataclass(frozen=True, eq=False)
class SerialCode(Explanation):
    when: Floats  # the share of each slice

    def is_notable(self, case: Case) -> bool:
        share = case.account.share_of_time(self.when)
        return share >= case.limits.serial_share

    def runs_on(self, case: Case, place: Place, cores: float, program: str | None) -> str:
        """``train.py:41 runs on 1 of 16 cores for 77% of the job: 8.1 idle core-hours.``"""
        who, whose, part = "The job", "its time", 1.0
        if place.line and place.dominates:
            who = where(place.line) + ", with what it calls," * place.with_callees
            whose, part = "the job", place.share
        count = max(round(cores), 1)
        each = ", one a task," * (count == case.tasks > 1)
        share = part * case.account.share_of_time(self.when)
        return sentences(
            f"{who} runs",
            program or "",
            f"on {count} of {case.cpus} cores{each} for {share:.0%} of {whose}:",
            f"{idle(part * self.core_seconds)}.",
        )

    def the_rest(self, case: Case) -> str:
        account = case.account
        if account.share_of_time(self.when) > 0.95:
            return f"On average {account.total(account.cores):.1f} cores were busy."
        rest = account.total(account.cores, 1 - self.when)
        return f"The rest of the job keeps {rest:.1f} cores busy."


def called_from(place: Place) -> str:
    """The loop to spread over the cores is often in the function that calls the slow line."""
    callers = [each for each in place.path if each.function != place.path[-1].function]
    # A bare call such as main() would not help the reader to find the loop.
    if not callers or (callers[-1].source or "").endswith("()"):
        return ""
    return f"The line is in {place.path[-1].function}, which is called from {where(callers[-1])}."


def held_by(remedy: Remedy) -> str:
    return remedy.reason or (f"{remedy.setting} holds it to that." if remedy.setting else "")
