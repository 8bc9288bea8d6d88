"""Threads wait on the CPU, so their cores look busy: BLAS, OpenMP, MPI or a polling loop."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis import blame, native
from hpcprof.analysis.account import USEFUL, ratio, sums
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Severity
from hpcprof.analysis.polling import polling_stacks
from hpcprof.analysis.wording import (
    at,
    wasted,
    where,
)
from hpcprof.analysis.workers import (
    BLAS,
    OPENMP,
    is_python,
)
from hpcprof.collect.model import Process
from hpcprof.units import format_duration

_RUNTIMES = (
    ("BLAS", r"blas|mkl|blis"),
    ("OpenMP", r"omp"),
    ("MPI", r"mpi|mca_|open-pal|uc[pts]|fabric|psm"),
)


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    polling = {stack for node in case.run.profile.nodes for stack in polling_stacks(case.run, node)}
    if polled := sum(stack.sampled.cpu_seconds for stack in polling):
        spun = left.of("spinning")
        share = min(
            polled
            * account.mean(
                ratio(account.useful + account.cores_in("spinning"), account.cores), spun
            )
            / max(spun.sum(), 1e-9),
            1.0,
        )
        place = blame.place_by(case, lambda stack: stack.sampled.cpu_seconds * (stack in polling))
        yield Polling("spinning", left.take_share(["spinning"], share), polled, place.line)
    spun = sums(account.node, left.of("spinning"))
    busy = sums(account.node, (account.useful + account.cores_in("spinning")) * account.seconds)
    # Even a healthy team spins a little at each barrier, so a node's spinning counts only if it is much.
    is_much = ratio(spun, busy) >= case.limits.spinning_share
    if is_much.any():
        cost = left.take_share(["spinning"], is_much[account.node])
        yield Spinning("spinning", cost, float(spun[is_much].sum() / busy[is_much].sum()))


@dataclass(frozen=True, eq=False)
class Polling(Explanation):
    seconds: float
    line: Line | None

    def severity(self, case: Case) -> Severity | None:
        """One core of many is no great loss, but the loop is still worth knowing of."""
        is_small = self.core_seconds < (1 - case.limits.cpu_target) * case.allocated * case.elapsed
        return (
            "info" if is_small and self.seconds >= case.limits.serial_share * case.elapsed else None
        )

    def words(self, case: Case) -> Words:
        in_shell = self.line is not None and self.line.shell
        return Words(
            f"{where(self.line) if self.line else 'A loop'} polls without sleeping, and burns a"
            f" core while it waits: {wasted(self.core_seconds)}.",
            f"The loop used {format_duration(self.seconds)} of the job's"
            f" {format_duration(case.cpu.seconds)} of CPU time only to ask whether something had"
            " happened.",
            (
                "Block with wait, or put a sleep in the loop, and give the freed core to a worker"
                if in_shell
                else (
                    "Block on the event (get(), wait() or join()) or put a sleep in the loop, and"
                    " give the freed core to a worker"
                )
            ),
            self.line,
        )


@dataclass(frozen=True, eq=False)
class Spinning(Explanation):
    share: float  # of the busy time

    def words(self, case: Case) -> Words:
        account, program = case.account, blame.busiest_program(case, self.cost)
        process = program[0] if program else None
        runtime, library = _runtime(case, process)
        line = blame.leading_place(case, self.cost).line
        useful = account.total(account.useful, self.cost)
        each = max(round(useful / case.tasks), 1)
        if runtime == "MPI":
            who = "The ranks spin in MPI, waiting for messages or for each other,"
            fix = (
                "Send fewer, larger messages and synchronise less often, or run fewer ranks so that"
                " each has more to compute"
            )
        elif runtime:
            who = (
                f"{runtime} threads spin with nothing to"
                f" do{at(line, ', while one thread works at')},"
            )
            variable = "OPENBLAS" if "openblas" in library else "MKL" if "mkl" in library else "OMP"
            fix = f"Set {variable}_NUM_THREADS={each}, since more threads only wait"
            if runtime == "OpenMP" and process and not is_python(process):
                fix = (
                    "Parallelise the code between its OpenMP loops, or make each loop larger."
                    f" Until then set OMP_NUM_THREADS={each}"
                )
        else:
            who = "Threads spin while they wait"
            fix = (
                "Have them block while they wait, on a condition or a pipe, and not yield in a loop"
            )
        return Words(
            f"{who} for {self.share:.0%} of the CPU time: {wasted(self.core_seconds)}.",
            f"Of the {account.total(account.cores, self.cost):.1f} cores that looked busy, "
            f"{account.total(account.cores_in(*USEFUL), self.cost):.1f} did useful work."
            + (f" Most of the waiting is in {library}." if library else ""),
            fix,
            line,
        )


def _runtime(case: Case, process: Process | None) -> tuple[str | None, str]:
    """Which kind of library spins, and its name. Yielding is in the C library, on its behalf."""
    for row in sorted(native.libraries(case.run), key=lambda row: -(row.spinning_seconds or 0.0)):
        for runtime, pattern in _RUNTIMES if row.spinning_seconds and row.path else ():
            if re.match(rf"(lib|mca_)\w*?({pattern})|mca_(?={pattern})", row.library) or (
                runtime == "MPI" and row.library.startswith("mca_")
            ):
                return runtime, row.library
    loaded = set(process.loaded_libraries or ()) if process else set()
    if process and process.mpi:
        return "MPI", ""
    for runtime, names in (("BLAS", BLAS), ("OpenMP", OPENMP)):
        if found := sorted(loaded & names):
            return runtime, found[0]
    return None, ""
