"""What a probe sends to the agent through the spool, stated once for both of them.

The probe imports this for type checking only, so that a job does not pay for loading typing.
"""

from __future__ import annotations

from typing import Any, Dict, Optional, Tuple, TypedDict

Function = Tuple[str, int, str]  # file, first line and name, as in pstats
Path = Tuple[Function, ...]  # outermost first

# (file, first line, function, line) -> (hits, nanoseconds). Line 0 stands for the function.
Counts = Dict[Tuple[str, int, str, int], Tuple[int, int]]
# cProfile's (caller, function) -> calls, those that were not recursive, own seconds, seconds.
# The row with no caller is the function's total.
Calls = Dict[Tuple[Optional[Function], Function], Tuple[float, ...]]

Stack = Tuple[Tuple[Function, int], ...]  # each function with its current line, outermost first
# A time, and each thread's stack with its CPU seconds, which are None for the main thread.
Sample = Tuple[float, Dict[int, Tuple[Stack, Optional[float]]]]


class Message(TypedDict, total=False):
    """Its figures are what to add to those that the process sent before."""

    process: str  # the sender's identity
    notes: list[str]
    samples: list[Sample]
    hits: Counts
    marked: bool  # the hits are those of @profile functions, not of all the user's code
    tracing: float  # the CPU seconds that tracing added
    running: list[tuple[str, int]]  # traced lines that have not ended, by file and line
    tracing_stopped: bool
    functions: dict[Any, Any]  # Calls from cProfile, or the seconds on each Path
    pyinstrument: tuple[str, str, int, float]  # the Python, the package, samples, CPU seconds
