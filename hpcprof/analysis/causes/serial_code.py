"""What the causes share that find one thread doing all there is to do."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from hpcprof.analysis.account import Mask
from hpcprof.analysis.blame import Place
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation
from hpcprof.analysis.wording import (
    idle,
    where,
)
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

    def runs_on(
        self, case: Case, place: Place, program: str | None = None, alone: bool = False
    ) -> str:
        """``train.py:41 runs on 1 of 16 cores for 77% of the job: 8.1 idle core-hours.``"""
        account, line = case.account, place.line if place.dominates else None
        part = place.share if line else 1.0
        working = self.when * (account.useful >= 0.3)
        count = (
            1.0 if alone else account.total(np.minimum(case.lanes, account.useful / 0.8), working)
        )
        count = max(round(count), 1)
        who = where(line) if line else "The job"
        who += ", with what it calls," * (place.with_callees and line is not None)
        return (
            f"{who} runs {f'{program} ' if program else ''}on {count} of {case.cpus} cores"
            f"{', one a task,' * (count > 1)} for {part * account.share_of_time(self.when):.0%} of "
            f"{'the job' if line else 'its time'}: {idle(part * self.core_seconds)}."
        )

    def the_rest(self, case: Case) -> str:
        account = case.account
        if account.share_of_time(self.when) > 0.95:
            return ""
        return (
            f"The rest of the job keeps {account.total(account.cores, 1 - self.when):.1f} cores"
            " busy."
        )
