"""What a cause returns: the time that it explains, its place and its facts."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Literal, NamedTuple

from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.model import Severity
from hpcprof.collect.model import Floats

# idle: the job would do on fewer CPUs. waste: it must be mended before it can be sized.
# excuse: no fault of the job's. ending: what stopped the job, which leads whatever it cost.
Kind = Literal["idle", "waste", "excuse", "ending"]


class Words(NamedTuple):
    message: str
    evidence: str
    fix: str  # with no full stop, since a smaller request may be added
    line: Line | None = None
    request: str | None = None  # a smaller one, for when none can be worked out from the run


@dataclass(frozen=True, eq=False)
class Explanation(ABC):
    """A subclass adds its facts as fields. It is put into words only if it is reported."""

    kind: ClassVar[Kind] = "idle"
    fix_takes_memory: ClassVar[bool] = False  # so this run cannot show that less would do

    id: str
    cost: Floats  # the core-seconds that it took from each slice

    @property
    def core_seconds(self) -> float:
        return float(self.cost.sum())

    def is_notable(self, case: Case) -> bool:
        """Whether it passes its own threshold. The largest loss of a wasteful job need not."""
        return True

    def severity(self, case: Case) -> Severity | None:
        """For one that is reported whatever the job's efficiency."""
        return None

    @abstractmethod
    def words(self, case: Case) -> Words: ...
