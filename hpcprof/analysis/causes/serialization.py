"""The CPU time goes to packing data for other processes, and unpacking it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes.overhead import (
    cpu_seconds,
    seconds_on,
    share_of_cpu,
    stacks_in,
    take_overhead,
)
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import at, wasted
from hpcprof.analysis.workers import is_python
from hpcprof.units import MIB, format_bytes, format_duration

_PICKLERS = r"/(pickle|copyreg|numpy_pickle\w*|reductions?)\.py|cloudpickle|/dill/|/serializ\w+\.py"
# These call the pickler's C code, which has no frame of its own.
_CHANNELS = r"multiprocessing/(connection|queues)\.py|loky/backend/queues\.py"


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    sampled = sum(
        node.native.serializing_seconds or 0.0 for node in case.account.nodes if node.native
    )
    polling = set(stacks_in(case, _CHANNELS, r"(empty|poll|wait|get_nowait)$"))
    stacks = [each for each in stacks_in(case, f"{_PICKLERS}|{_CHANNELS}") if each not in polling]
    own, line = seconds_on(case, r"\b(pickle|dill|cloudpickle)\.(dump|load)s?\(")
    seconds = max(sampled, cpu_seconds(stacks) + own)
    if (cost := take_overhead(case, left, seconds)) is not None:
        yield Serializing("serialization", cost, seconds, line if own > 0.5 * seconds else None)


@dataclass(frozen=True, eq=False)
class Serializing(Explanation):
    kind = "waste"
    seconds: float
    own_line: Line | None  # where the user's code pickles by itself

    def words(self, case: Case) -> Words:
        account, program = case.account, blame.busiest_program(case, self.cost)
        line = self.own_line or blame.leading_place(case, self.cost).line
        in_python = not program or is_python(program[0])
        moved = float(account.traffic @ account.seconds) / 2
        if self.own_line:
            fix = (
                "Load or save the data once, outside the loop, or keep it as arrays (npy, Parquet)"
            )
        elif in_python:
            fix = (
                "Pass less with each task: give the workers large data once, as a global or through"
                " an initializer, return less, and send small tasks in chunks"
            )
        else:
            fix = "Send the workers large data once, or let each load its own part, and return less"
        doing = f"{'pickling' if in_python else 'serializing'} data"
        evidence = f"Packing and unpacking took {format_duration(self.seconds)}."
        if not self.own_line:
            doing += " between its processes"
            evidence += f" About {format_bytes(moved)} passed between them." * (moved > MIB)
        return Words(
            f"{share_of_cpu(case, self.seconds)} goes to {doing}{at(line)}: "
            f"{wasted(self.core_seconds)}.",
            evidence,
            fix,
            line,
        )
