"""Threads or ranks wait on the CPU in BLAS, OpenMP or MPI, so their cores look busy."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame, native
from hpcprof.analysis.account import USEFUL, ratio, sums
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import sentences, wasted, where
from hpcprof.analysis.workers import is_python
from hpcprof.collect.model import Process

_RUNTIMES = {
    "BLAS": r"lib\w*(blas|mkl|blis)",
    "OpenMP": r"lib(g|i|nv)?omp",
    "MPI": r"mca_|lib(mpi|open-pal|uc[pts]|fabric|psm)",
}


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    spun = sums(account.node, left.of("spinning"))
    busy = sums(account.node, account.busy * account.seconds - left.lost_to_others)
    # Even a healthy team spins a little at each barrier, so it takes much to count.
    is_much = ratio(spun, busy) >= case.limits.spinning_share
    if is_much.any():
        cost = left.take_share(["spinning"], is_much[account.node])
        yield Spinning("spinning", cost, float(spun[is_much].sum() / busy[is_much].sum()))


@dataclass(frozen=True, eq=False)
class Spinning(Explanation):
    share: float  # of the busy time

    def words(self, case: Case) -> Words:
        account, line = case.account, blame.leading_place(case, self.cost).line
        process = next(iter(blame.busiest_program(case, self.cost)), None)
        runtime, library = _runtime(case, process)
        who = f"{runtime or 'Its'} threads spin with nothing to do"
        if runtime == "MPI":
            who = "The ranks spin in MPI, waiting for messages or for each other,"
        threads = max(round(account.total(account.useful, self.cost) / case.tasks), 1)
        return Words(
            f"{who} for {self.share:.0%} of the CPU time: {wasted(self.core_seconds)}.",
            sentences(
                f"Of the {account.total(account.cores, self.cost):.1f} cores that looked busy, "
                f"{account.total(account.cores_in(*USEFUL), self.cost):.1f} did useful work.",
                f"Most of the waiting is in {library}." if library else "",
                f"Meanwhile the job is at {where(line)}." if line else "",
            ),
            _fix(runtime, library, process, threads),
            line,
        )


def _runtime(case: Case, process: Process | None) -> tuple[str | None, str]:
    """Which kind of library spins, and its name. Yielding is in the C library, on its behalf."""
    rows = (row for row in native.libraries(case.run) if row.spinning_seconds)
    names = [row.library for row in sorted(rows, key=lambda row: -(row.spinning_seconds or 0.0))]
    if process:
        names += sorted(process.loaded_libraries or (), key=lambda name: "mpi" not in name)
    for name in names:
        for runtime, pattern in _RUNTIMES.items():
            if re.match(pattern, name):
                return runtime, name
    return None, ""


def _fix(runtime: str | None, library: str, process: Process | None, threads: int) -> str:
    if runtime == "MPI":
        return (
            "Send fewer, larger messages and synchronise less often, or run fewer ranks so that "
            "each has more to compute"
        )
    if runtime is None:
        return "Have them block while they wait, on a condition or a pipe, and not yield in a loop"
    if runtime == "OpenMP" and process and not is_python(process):
        return (
            "Parallelise the serial code between its OpenMP loops, or make each loop larger. "
            f"Until then set OMP_NUM_THREADS={threads}"
        )
    variable = "OPENBLAS" if "openblas" in library else "MKL" if "mkl" in library else "OMP"
    return f"Set {variable}_NUM_THREADS={threads}, since more threads only wait"
