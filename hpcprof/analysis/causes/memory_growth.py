"""The job's memory was still climbing when it ended."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.climb import Climb, find_climb
from hpcprof.analysis.explanation import Explanation, Kind, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.memory_failure import Failure, find_failure
from hpcprof.analysis.model import Severity
from hpcprof.analysis.python_loops import is_in_a_loop
from hpcprof.analysis.usage import requested_memory
from hpcprof.analysis.wording import at, sentences
from hpcprof.units import format_bytes, format_duration

_NOTABLE_FACTOR = 1.25
_WHOLE = 0.9


class _Room(NamedTuple):
    bytes: float
    limit_bytes: int


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    failure = find_failure(case)
    if climb := find_climb(case, failure):
        kind = FatalGrowth if failure else MemoryGrowth
        yield kind("memory-growth", 0 * case.account.seconds, climb, failure)


def _fix(climb: Climb) -> str:
    if climb.is_one_call:
        return (
            "If that line is building its result, only allow for more on a larger input. "
            "Otherwise have it release or write out what it has finished with"
        )
    if climb.repeats:
        return (
            "Release each step's data once it has been used: look for a list, a dictionary or a "
            "cache that keeps it. If all of it is needed, write it out as you go"
        )
    return (
        "Have the program release or write out what it has finished with, or split its input "
        "among several runs"
    )


@dataclass(frozen=True, eq=False)
class MemoryGrowth(Explanation):
    kind: ClassVar[Kind] = "waste"
    climb: Climb
    failure: Failure | None

    def severity(self, case: Case) -> Severity:
        """With room to spare, a slight climb is no fault, nor is a call that builds a result."""
        climb, room = self.climb, self._room(case)
        if self.failure or (room and room.bytes < climb.bytes_a_second * climb.until):
            return "warning"
        is_early = case.logged_seconds < case.limits.short_job_seconds
        may_be_loading = case.run.job.state == "RUNNING" and is_early
        is_slight = climb.to_bytes < _NOTABLE_FACTOR * climb.from_bytes
        return "info" if self._is_one_call(case) or may_be_loading or is_slight else "warning"

    def _is_one_call(self, case: Case) -> bool:
        """Where no line was caught taking the memory, the one that the job stayed at will do."""
        if self.climb.line:
            return self.climb.is_one_call
        account = case.account
        place = blame.leading_place(case, account.seconds * (account.start >= self.climb.since))
        in_python = [each for each in place.path if not each.shell]
        sources = case.run.sources
        repeats = any(is_in_a_loop(sources.get(each.file, ""), each.line) for each in in_python)
        return bool(in_python) and place.share > _WHOLE and not place.with_callees and not repeats

    def words(self, case: Case) -> Words:
        climb, is_running = self.climb, case.run.job.state == "RUNNING"
        tense = "is climbing" if is_running else "climbed to the end,"
        on_node = f" on {climb.node.name}" * (len(case.run.nodes) > 1)
        return Words(
            f"The job's memory {tense} by {climb.rate}{at(climb.line, ', at')}"
            f"{self._outlook(case)}.",
            sentences(
                f"It rose from {format_bytes(climb.from_bytes)} at {format_duration(climb.since)} "
                f"to {format_bytes(climb.to_bytes)} at {format_duration(climb.until)}{on_node}, "
                "and did not level off.",
                "A longer run will need more, so no less memory is advised." * (not self.failure),
            ),
            _fix(climb),
            climb.line,
        )

    def _outlook(self, case: Case) -> str:
        climb = self.climb
        if self.failure:
            return f", until it ran out after {format_duration(climb.until)}"
        if not (room := self._room(case)):
            return ""
        if room.bytes <= 0:
            return f", and is past its limit of {format_bytes(room.limit_bytes)}"
        when = format_duration(climb.until + room.bytes / climb.bytes_a_second)
        return f", and would reach its limit of {format_bytes(room.limit_bytes)} after about {when}"

    def _room(self, case: Case) -> _Room | None:
        """Below the request, or below a ulimit of the process that climbed, whichever is nearer."""
        climb = self.climb
        rooms = [
            _Room(holder.limit.limit_bytes - holder.limit.used_bytes, holder.limit.limit_bytes)
            for holder in (climb.node.memory.holders if climb.node.memory else ())
            if holder.limit and holder.most_bytes >= (climb.to_bytes - climb.from_bytes) / 2
        ]
        if requested := requested_memory(case.run, climb.node):
            rooms.append(_Room(requested - climb.to_bytes, requested))
        return min(rooms, default=None)


class FatalGrowth(MemoryGrowth):
    """It follows the failure that it caused, ahead of any waste."""

    kind = "ending"
