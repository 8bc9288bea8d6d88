"""What the causes share that find CPU time spent on something other than the work."""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence

from hpcprof.analysis import blame
from hpcprof.analysis.account import USEFUL
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.collect.model import Floats
from hpcprof.collect.profile_model import LibraryStack, SampledStack
from hpcprof.groups import grouped


def take_overhead(
    case: Case, left: Ledger, seconds: float, when: Floats | None = None
) -> Floats | None:
    """Takes so much CPU time, and the cores that stood idle for it, if it is a large enough share.

    Only its total is known. It is placed where the log shows overhead, and ``when`` allows.
    """
    room = left.of(*USEFUL)
    if seconds < case.limits.overhead_share * useful_seconds(case) or not room.any():
        return None
    weights = (left.of("overhead") + 0.1 * room) * (1 if when is None else when)
    return left.take_delay(("overhead", "working"), spread(seconds, weights, room))


def useful_seconds(case: Case) -> float:
    return float(case.account.cores_in(*USEFUL) @ case.account.seconds) or 1e-9


def stacks_in(case: Case, files: str, functions: str = "") -> list[LibraryStack]:
    """Those with a frame in such a file of a Python library."""
    return [
        stack
        for stack in case.library_stacks
        if any(re.search(files, f.file) and re.search(functions, f.function) for f in stack.frames)
    ]


def cpu_seconds(stacks: Iterable[LibraryStack]) -> float:
    return sum(stack.sampled.cpu_seconds for stack in stacks)


def caller_of(case: Case, stacks: Sequence[LibraryStack]) -> Line | None:
    """The user's line that led to most of them, if one did."""
    by_line = grouped(stacks, lambda stack: stack.caller and stack.caller[:2])
    place = max(by_line, key=lambda key: cpu_seconds(by_line[key]), default=None)
    return case.lines.get(place) if place else None


def seconds_on(case: Case, pattern: str) -> tuple[float, Line | None]:
    """The CPU time of the user's Python lines that match, and the one that has the most."""
    matching = {key for key, line in case.lines.items() if re.search(pattern, line.source or "")}

    def seconds(stack: SampledStack) -> float:
        return stack.sampled.cpu_seconds * (stack.innermost[:2] in matching and not stack.is_shell)

    return sum(map(seconds, case.account.stacks)), blame.place_by(case, seconds).line


def share_of_cpu(case: Case, seconds: float) -> str:
    """``63% of the job's CPU time``"""
    return f"{min(seconds / useful_seconds(case), 1.0):.0%} of the job's CPU time"
