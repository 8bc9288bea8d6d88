"""The job does one thing at a time: throughout, or for a phase."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, Mask, ratio
from hpcprof.analysis.blame import Place
from hpcprof.analysis.case import ONE_CORE, Case
from hpcprof.analysis.causes.pools import waiting_for_workers
from hpcprof.analysis.causes.serial_code import SerialCode, called_from, held_by, serial_id
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.remedies import Remedy
from hpcprof.analysis.wording import sentences, where
from hpcprof.analysis.workers import (
    OPENMP,
    START_UP_CPU_SECONDS,
    Worker,
    is_pool_worker,
    is_python,
    lifetime,
    ready_seconds,
)
from hpcprof.collect.model import Floats, Process

# A thread that is busy for this much of its process's life is what the others wait for.
_SATURATED = 0.8


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    # Where a pool does the work, the code is not serial: its workers wait for each other.
    when = case.is_serial & (case.judged > 1) & (waiting_for_workers(case) <= ONE_CORE * case.lanes)
    # A node with nothing to do is idle for the serial code only while the others are serial too.
    when &= (account.useful >= 0.3) | (account.elsewhere <= ONE_CORE * max(case.tasks / 2, 1))
    starved = [worker for worker in case.leaves if _is_starved_by_one_thread(worker)]
    threads = account.alive((w.process for w in starved), (w.threads for w in starved))
    when |= account.engaged < 0.8 * np.minimum(threads, case.judged)
    # Any job's first moments are serial.
    if not when.all() and account.cores @ (account.seconds * when) < 2 * START_UP_CPU_SECONDS:
        left.excuse(IDLE, left.of(*IDLE) * when)
    spins = account.cores_in("spinning")
    all_others_spin = spins >= 0.8 * np.maximum(spins + account.useful - case.lanes, 1)
    cost = left.take_share(IDLE, when) + left.take_share(["spinning"], when & all_others_spin)
    cost += left.take(IDLE, _at_its_edges(case, when))
    share = np.minimum(
        ratio(cost, np.maximum(case.judged - account.useful, 1e-3) * account.seconds), 1
    )
    yield Serial(serial_id(case, when), cost, np.where(share > 0.7, 1.0, share))


def _at_its_edges(case: Case, when: Mask) -> Floats:
    """Without lines, the interval in which serial code starts or ends is a blend of both sides."""
    account = case.account
    low, high = np.sort(account.either_side(account.engaged), axis=0)
    is_edge = (
        (account.stack < 0) & ~when & (account.either_side(when.astype(float)).max(axis=0) > 0.5)
    )
    share = np.clip(ratio(high - account.engaged, high - low), 0, 1) * (account.engaged > low)
    return np.asarray(is_edge * share * (case.judged - low) * account.seconds)


def _is_starved_by_one_thread(worker: Worker) -> bool:
    process, seconds = worker.process, worker.process.thread_cpu_seconds
    if worker.threads < 2 or len(seconds) < 2:
        return False
    ready = seconds[0] * ready_seconds(process) / process.cpu_seconds
    return ready >= _SATURATED * lifetime(process) and seconds[1] < 0.6 * seconds[0]


@dataclass(frozen=True, eq=False)
class Serial(SerialCode):
    def words(self, case: Case) -> Words:
        account, place = case.account, blame.leading_place(case, self.cost)
        line, program = place.line, blame.busiest_program(case, self.cost)
        if line and not line.shell and (line.running_share or 1) > 0.5:
            program = [p for p in case.processes if is_python(p) and not is_pool_worker(p)][:1]
        name = program[0].name if program and not is_python(program[0]) else None
        remedy = _remedy(case, place, program, self.id == "serial")
        working = self.when * (account.useful >= 0.3)
        cores = account.total(np.minimum(case.lanes, account.useful / 0.8), working)
        return Words(
            self.runs_on(case, place, cores, name),
            sentences(
                f"The longest line in that time is {where(line)}."
                if line and not place.dominates
                else "",
                called_from(place),
                self.the_rest(case),
                held_by(remedy),
            ),
            remedy.text,
            line,
        )


def _remedy(case: Case, place: Place, program: Sequence[Process], throughout: bool) -> Remedy:
    if place.line and re.match(r"\s*(import|from) ", place.line.source or ""):
        return Remedy("Give each job more work, or import less: modules load on one core")
    worker = next((each for each in case.workers if each.process in program[:1]), None)
    if worker and not is_python(worker.process) and _is_starved_by_one_thread(worker):
        return _for_one_thread(worker)
    if worker and worker.process.mpi and case.tasks > 1 and worker.threads == 1:
        if case.cpus_per_task == 1:
            return Remedy("Share that work among the ranks, since one does it and the others wait")
        if throughout:
            options = f"--ntasks={case.cpus} --cpus-per-task=1"
            return Remedy(f"Turn on each rank's threads, or run a rank on each core with {options}")
    return case.remedies.more_cores(blame.suspect(case, place, program))


def _for_one_thread(worker: Worker) -> Remedy:
    process, seconds = worker.process, worker.process.thread_cpu_seconds
    row = max(process.named_threads, key=lambda each: each.busiest_cpu_seconds, default=None)
    name = f" ({row.name})" if row and row.name and row.name != process.name else ""
    reason = (
        f"Its threads are on, but one thread{name} does {seconds[0] / sum(seconds):.0%} of the "
        "work, and the others wait for it."
    )
    fix = (
        "Move that thread's work, such as reading or parsing, into the other threads, or run "
        "several copies on parts of the input"
    )
    if not OPENMP.isdisjoint(process.loaded_libraries or ()):
        fix = (
            "Parallelise the serial code between its OpenMP loops, and use schedule(dynamic) "
            "where a loop's iterations are uneven"
        )
    return Remedy(fix, reason=reason)
