"""More threads want to run than a node has cores. That is a fault only where it costs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, Mask
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.core_time import sees_spinning
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.model import Severity
from hpcprof.analysis.wording import sentences, wasted
from hpcprof.analysis.workers import Worker, has_spinning_threads, is_python, most_at_once, span
from hpcprof.collect.model import Node
from hpcprof.text import plural

_CROWDED_SHARE, _ROOMY_SHARE = 0.3, 0.1  # of a node's time


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    crowded = account.cores > account.cpus if case.cpu.beyond_allocation else _crowded(case)
    shares = account.by_node(crowded)
    if shares.max() < _CROWDED_SHARE and not case.cpu.beyond_allocation:
        return
    node = account.nodes[int(shares.argmax())]
    workers = [w for w in case.leaves if w.process.node == node.name]
    workers = [w for w in workers if w.process.cpu_seconds >= 0.25 * workers[0].process.cpu_seconds]
    threads = account.mean(account.runnable, crowded & account.on([node.name]))
    spins = any(has_spinning_threads(w.process) or w.process.mpi for w in workers)
    # Yielding to the thread that it waits for is kernel time.
    cost = left.take_share(["spinning"], crowded) + left.take(
        ["overhead"], account.kernel * crowded * spins
    )
    has_room = shares < _ROOMY_SHARE
    if has_room.any():
        # The other nodes wait for the one that is slowed.
        then = np.minimum(
            account.covered(np.column_stack([account.start, account.end])[crowded]), 1
        )
        then *= has_room[account.node]
        most = (1 - node.allocated_cpus / threads) * float(then @ (account.cpus * account.seconds))
        room = then * left.of("spinning", *IDLE)
        cost += left.take(("spinning", *IDLE), spread(most, room, room))
    crowd = _Crowd(node, workers, threads, float(shares.max()), bool(has_room.any()))
    yield Oversubscribed("oversubscribed", cost, crowd, spins and not sees_spinning(case.run))


def _crowded(case: Case) -> Mask:
    account = case.account
    # One extra thread, such as a parent that feeds its pool, is not worth a word. And if the job
    # does not fill its CPUs, its threads may be queueing behind others', so it takes more.
    least = np.where(account.cores > 0.85 * account.cpus, account.cpus + 1.3, 1.9 * account.cpus)
    least = np.where(account.cpus == 1, 1.6, least)
    return account.runnable > np.maximum(case.limits.threads_per_core * account.cpus, least)


class _Crowd(NamedTuple):
    node: Node  # the most crowded
    workers: list[Worker]
    threads: float
    share: float  # of the time
    is_lopsided: bool  # other nodes had room


@dataclass(frozen=True, eq=False)
class Oversubscribed(Explanation):
    kind = "waste"
    crowd: _Crowd
    is_unseen: bool  # its threads spin as they wait, and that could not be sampled

    def severity(self, case: Case) -> Severity | None:
        efficiency = 1 - self.core_seconds / float(case.account.cpus @ case.account.seconds)
        if efficiency < case.limits.cpu_critical:
            return "critical"
        is_a_fault = self.is_unseen or self.crowd.is_lopsided or case.cpu.beyond_allocation
        return "warning" if is_a_fault or efficiency < case.limits.cpu_warning else "info"

    def words(self, case: Case) -> Words:
        crowd, cpus = self.crowd, self.crowd.node.allocated_cpus
        who = "Each node" if len(case.run.nodes) > 1 else "The job"
        each = f"{crowd.threads / cpus:.1f}"
        evidence = f"For {crowd.share:.0%} of the job there were {each} runnable threads a core."
        cause, fix, line = _too_many_ranks(case, crowd) or _too_many_workers(case, crowd)
        if case.cpu.beyond_allocation:
            effect = "and takes CPUs that were not allocated to it"
            evidence = f"It kept {case.cpu.cores_busy_mean:.1f} cores busy, since nothing binds it."
            wanted = round(crowd.threads * len(case.account.nodes) / case.tasks)
            fix += f". To use that many cores, request --cpus-per-task={wanted}"
        elif self.severity(case) == "info":
            effect = "at little or no cost that could be measured"
        elif self.is_unseen:
            effect = "where each spins while the one that it waits for has no CPU"
            evidence += " What that costs could not be sampled here."
        else:
            effect = f"so they keep each other waiting: {wasted(self.core_seconds)}"
        return Words(
            f"{crowd.node.name if crowd.is_lopsided else who} runs about {crowd.threads:.0f} "
            f"threads on {plural(cpus, 'core')}, {effect}.",
            sentences(evidence, cause),
            fix,
            line or blame.leading_place(case, self.cost).line,
        )


_Source = tuple[str, str, "Line | None"]  # the evidence, the fix and its line


def _too_many_ranks(case: Case, crowd: _Crowd) -> _Source | None:
    cpus = crowd.node.allocated_cpus
    ranks = len({worker.process.rank for worker in crowd.workers} - {None})
    if ranks <= (1 if crowd.is_lopsided else cpus):
        return None
    fix = f"Start no more than {plural(cpus, 'rank')} on a node"
    if (each := math.ceil(case.launched_tasks / len(case.run.nodes))) <= cpus:
        fix = f"Spread the ranks evenly: use srun --ntasks-per-node={each}, and no host file"
    return f"{ranks} ranks ran there.", fix, blame.origin_of(case, "srun")


def _too_many_workers(case: Case, crowd: _Crowd) -> _Source:
    cpus, machine = crowd.node.allocated_cpus, crowd.node.machine_cpus
    if not crowd.workers:
        return "", f"Start {plural(case.cpus_per_task, 'worker')} at a time", None
    process, threads = crowd.workers[0].process, crowd.workers[0].threads
    processes = most_at_once(span(worker.process) for worker in crowd.workers)
    whole = ""
    if machine in (processes, threads) and machine != cpus:
        whole = (
            f" That is {'os.cpu_count(), ' * is_python(process)}the whole node's {machine} CPUs."
        )
    if threads == 1 or (processes == 1 and not has_spinning_threads(process)):
        what = f"{processes} processes" if threads == 1 else f"{threads} threads"
        count = ", with len(os.sched_getaffinity(0))" * is_python(process)
        fix = f"Start {plural(case.cpus_per_task, 'worker')}, one for each CPU{count}"
        return f"{what} worked at once.{whole}" * (processes * threads > cpus), fix, None
    each = max(cpus // processes, 1)
    fix = f"give each {plural(each, 'thread')}"
    if has_spinning_threads(process) or process.loaded_libraries is None:
        given = {n: value for n, value in process.variables.items() if n.endswith("_NUM_THREADS")}
        names = [name for name, value in given.items() if value != str(each)] or ["OMP_NUM_THREADS"]
        fix = f"export {' '.join(f'{name}={each}' for name in names)} before the program starts"
    ran = (
        f"{processes} processes ran {threads} threads each"
        if processes > 1
        else f"One process ran {threads} threads"
    )
    return (
        f"{ran}.{whole}",
        f"Keep processes times threads at {cpus}: {fix}"
        + f", and start {cpus} workers" * (processes > cpus),
        blame.line_matching(case, r"_NUM_THREADS\b.*=|set_num_threads\("),
    )
