"""The CPU time goes to a JIT compiler, which is one kind of starting up."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.overhead import (
    caller_of,
    cpu_seconds,
    share_of_cpu,
    stacks_in,
    take_overhead,
)
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import at, wasted
from hpcprof.units import format_duration

_COMPILERS = r"numba/core/|llvmlite/|jax/_src/(compiler|interpreters)|torch/_(dynamo|inductor)"


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    importing = set(stacks_in(case, _COMPILERS, "<module>"))
    stacks = [stack for stack in stacks_in(case, _COMPILERS) if stack not in importing]
    if (cost := take_overhead(case, left, seconds := cpu_seconds(stacks))) is not None:
        line = caller_of(case, stacks) or blame.leading_place(case, cost).line
        yield Compiling("start-up", cost, seconds, line)


@dataclass(frozen=True, eq=False)
class Compiling(Explanation):
    kind = "waste"
    seconds: float
    line: Line | None

    def words(self, case: Case) -> Words:
        is_numba = bool(stacks_in(case, "numba/"))
        fix = "Compile once: define the function outside any loop, and pass it what varies"
        if is_numba and not blame.line_matching(case, r"cache\s*=\s*True"):
            fix += ". Add cache=True to keep it between processes"
        return Words(
            f"{share_of_cpu(case, self.seconds)} goes to JIT compilation{at(self.line)}: "
            f"{wasted(self.core_seconds)}.",
            f"{'Numba' if is_numba else 'The compiler'} ran for {format_duration(self.seconds)}.",
            fix,
            self.line,
        )
