"""The cores are busy, but in the kernel and not in the program."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import USEFUL
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import at, sentences, wasted
from hpcprof.units import MIB, format_bytes, format_duration


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    system = np.minimum(case.account.kernel, left.of("overhead"))
    seconds, busy = float(system.sum()), float(left.of(*USEFUL).sum())
    # Starting Python and touching fresh memory cost any job a little kernel time.
    if seconds >= max(0.15 * case.elapsed, 0.5, case.limits.kernel_share * busy):
        yield KernelTime("kernel-time", left.take_delay(["overhead"], system), seconds)


@dataclass(frozen=True, eq=False)
class KernelTime(Explanation):
    kind = "waste"
    seconds: float

    def words(self, case: Case) -> Words:
        account, whole = case.account, case.cpu.seconds or self.seconds
        program = blame.busiest_program(case, self.cost)
        line = blame.working_place(case, program, self.cost).line
        moved = float(account.traffic @ account.seconds)
        # No copy of data is this slow, so the calls are tiny or are not for data at all.
        is_copying = account.traffic * account.seconds > 0.1 * MIB * account.kernel
        has_traffic = self.cost @ is_copying > self.cost.sum() / 2
        if case.share_of_work(sum(process.cpu_seconds for process in case.processes)) < 0.5:
            cause, fix = (
                "Most of the work was done by processes that lasted only a moment.",
                "Do more in each process, and start fewer",
            )
        elif has_traffic:
            cause = f"The job read and wrote {format_bytes(moved)}."
            fix = "Read and write in larger blocks, through a buffer, and open each file once"
        else:
            cause = "It moved little data, which leaves fresh memory and other system calls."
            fix = (
                "Allocate large arrays once and reuse them, and batch any system call made for each"
                " item"
            )
        return Words(
            f"{min(self.seconds / whole, 1.0):.0%} of the job's CPU time goes to the"
            f" kernel{at(line)}, not to the program: {wasted(self.core_seconds)}.",
            sentences(
                f"System time was {format_duration(self.seconds)} of {format_duration(whole)}"
                + (f", mostly in {program[0].name}." if program else "."),
                cause,
            ),
            f"{fix}; `strace -c -f` names the calls",
            line,
        )
