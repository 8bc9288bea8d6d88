"""A run's stacks, joined into one tree of functions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

from hpcprof.analysis.code_model import Stack

_SMALLEST_CALL = 0.005  # of the whole tree's time
_DEEPEST_CALL = 48
_MOST_CALLS = 1500


@dataclass
class Call:
    file: str = ""
    function: str = ""
    seconds: float = 0.0
    cpu_seconds: float | None = None
    callees: dict[tuple[str, str], Call] = field(default_factory=dict)


def call_tree(stacks: Sequence[Stack]) -> Call:
    """A nameless root. Callees come longest first, and the negligible are left out."""
    root, calls = Call(), []
    for stack in stacks:
        path = [root]
        for frame in stack.frames[:_DEEPEST_CALL]:
            key, callees = (frame.file, frame.function), path[-1].callees
            if key not in callees:
                callees[key] = Call(*key)
                calls.append(callees[key])
            path.append(callees[key])
        for call in path:
            call.seconds += stack.seconds
            if stack.cpu_seconds is not None:
                call.cpu_seconds = (call.cpu_seconds or 0) + stack.cpu_seconds
    longest = sorted((call.seconds for call in calls), reverse=True)
    _prune(root, max([_SMALLEST_CALL * root.seconds, *longest[_MOST_CALLS : _MOST_CALLS + 1]]))
    return root


def _prune(call: Call, shortest: float) -> None:
    ranked = sorted(call.callees.items(), key=lambda item: -item[1].seconds)
    call.callees = {key: callee for key, callee in ranked if callee.seconds > shortest}
    for callee in call.callees.values():
        _prune(callee, shortest)
