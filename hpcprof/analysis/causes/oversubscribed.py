"""More threads want to run than a node has cores. That is a fault only where it costs."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE, ratio, sums
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.core_time import sees_spinning
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger, spread
from hpcprof.analysis.model import Severity
from hpcprof.analysis.wording import (
    sentences,
    wasted,
)
from hpcprof.analysis.workers import (
    Worker,
    has_spinning_threads,
    is_python,
    most_at_once,
    span,
)
from hpcprof.collect.model import Node
from hpcprof.text import plural


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    # One extra thread, such as a parent that feeds its pool, is not worth a word. And if the job
    # does not fill its CPUs, its threads may be queueing behind others', so it takes more.
    least = np.where(account.cores > 0.85 * account.cpus, account.cpus + 1.3, 1.9 * account.cpus)
    least = np.where(account.cpus == 1, 1.6, least)
    crowded = account.runnable > np.maximum(case.limits.threads_per_core * account.cpus, least)
    shares = ratio(
        sums(account.node, account.seconds * crowded),
        sums(account.node, account.seconds),
    )
    if case.cpu.beyond_allocation:
        crowded = account.cores > account.cpus
    elif shares.max() < 0.3:
        return
    node = account.nodes[int(shares.argmax())]
    workers = [w for w in case.leaves if w.process.node == node.name]
    workers = [w for w in workers if w.process.cpu_seconds >= 0.25 * workers[0].process.cpu_seconds]
    spins = any(has_spinning_threads(w.process) or w.process.mpi for w in workers)
    cost = left.take_share(["spinning"], crowded)
    if spins:  # yielding to the thread that it waits for is kernel time
        cost += left.take(["overhead"], account.kernel * crowded)
    threads = account.mean(account.runnable, crowded & account.on([node.name]))
    is_lopsided = shares.min() < 0.1
    if is_lopsided:
        # The other nodes wait for the one that is slowed.
        others = shares[account.node] < 0.1
        then = np.minimum(
            account.covered(list(zip(account.start[crowded], account.end[crowded], strict=True))), 1
        )
        slower = 1 - node.allocated_cpus / threads
        weights = then * others * left.of(*IDLE, "spinning")
        most = slower * float((account.cpus * account.seconds * others) @ then)
        cost += left.take(("spinning", *IDLE), spread(most, weights, weights))
    is_unseen = spins and not sees_spinning(case.run)
    yield Oversubscribed(
        "oversubscribed", cost, node, threads, float(shares.max()), workers, is_lopsided, is_unseen
    )


@dataclass(frozen=True, eq=False)
class Oversubscribed(Explanation):
    kind = "waste"
    node: Node
    threads: float
    share: float  # of the time
    workers: list[Worker]
    is_lopsided: bool  # other nodes had room
    is_unseen: bool  # its threads spin as they wait, and that could not be sampled

    def severity(self, case: Case) -> Severity | None:
        share = self.core_seconds / float(case.account.cpus @ case.account.seconds)
        if share > 1 - case.limits.cpu_critical:
            return "critical"
        is_costly = share > 1 - case.limits.cpu_warning or self.is_unseen or self.is_lopsided
        return "warning" if is_costly or case.cpu.beyond_allocation else "info"

    def words(self, case: Case) -> Words:
        cpus, (cause, fix, line) = self.node.allocated_cpus, self._cause(case)
        who = (
            self.node.name
            if self.is_lopsided
            else "Each node"
            if len(case.run.nodes) > 1
            else "The job"
        )
        evidence = (
            f"For {self.share:.0%} of the job there were {self.threads / cpus:.1f} runnable threads"
            " a core."
        )
        if case.cpu.beyond_allocation:
            effect = " and takes CPUs that were not allocated to it"
            evidence = f"It kept {case.cpu.cores_busy_mean:.1f} cores busy, since nothing binds it."
            each = round(self.threads * len(case.account.nodes) / case.tasks)
            fix += f". To use that many cores, request --cpus-per-task={each}"
        elif self.severity(case) == "info":
            effect = ", at no cost that could be measured"
        elif self.is_unseen:
            effect = ", where each spins while the one that it waits for has no CPU"
            evidence += " What that costs could not be sampled here."
        else:
            effect = f", so they keep each other waiting: {wasted(self.core_seconds)}"
        return Words(
            f"{who} runs about {self.threads:.0f} threads on {plural(cpus, 'core')}{effect}.",
            sentences(evidence, cause),
            fix,
            line or blame.leading_place(case, self.cost).line,
        )

    def _cause(self, case: Case) -> tuple[str, str, Line | None]:
        workers, cpus, machine = self.workers, self.node.allocated_cpus, self.node.machine_cpus
        processes = most_at_once(span(worker.process) for worker in workers)
        threads = workers[0].threads if workers else 1
        in_python = bool(workers) and is_python(workers[0].process)
        whole = ""
        if machine in (processes, threads) and machine != cpus:
            whole = f" That is {'os.cpu_count(), ' * in_python}the whole node's {machine} CPUs."
        ranks = len({worker.process.rank for worker in workers} - {None})
        if ranks > cpus or (ranks > 1 and self.is_lopsided):
            each = math.ceil(case.launched_tasks / len(case.run.nodes))
            fix = f"Start no more than {plural(cpus, 'rank')} on a node"
            if each <= cpus:
                fix = (
                    f"Spread the ranks evenly: pass --ntasks-per-node={each} to srun, and drop any"
                    " host file"
                )
            return f"{ranks} ranks ran there.", fix, blame.origin_of(case, "srun")
        if threads > 1 and (processes > 1 or has_spinning_threads(workers[0].process)):
            each = max(cpus // processes, 1)
            held = [
                n
                for n, value in workers[0].process.variables.items()
                if n.endswith("_NUM_THREADS") and value != str(each)
            ]
            setting = " ".join(f"{name}={each}" for name in held or ["OMP_NUM_THREADS"])
            fix = f"export {setting} before the program starts"
            if (
                not has_spinning_threads(workers[0].process)
                and workers[0].process.loaded_libraries is not None
            ):
                fix = f"give each {plural(each, 'thread')}"
            return (
                (
                    f"{plural(processes, 'process', 'processes')} ran {threads}"
                    f" threads{' each' * (processes > 1)}.{whole}"
                ),
                f"Keep processes times threads at {cpus}: {fix}"
                + f", and start {cpus} workers" * (processes > cpus),
                blame.line_matching(case, r"_NUM_THREADS\b.*=|set_num_threads\("),
            )
        count = "len(os.sched_getaffinity(0))" if in_python else "$(nproc)"
        what = f"{processes} processes" if threads == 1 else f"{threads} threads"
        return (
            f"{what} worked at once.{whole}" * (processes * threads > cpus),
            f"Start {plural(case.cpus_per_task, 'worker')}: take the count from {count}",
            None,
        )
