"""Something narrowed the CPUs that the job's processes may run on."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpcprof.analysis import blame
from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.code_model import Line
from hpcprof.analysis.core_time import reach_at, wants_cpus
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.wording import idle, sentences, where
from hpcprof.analysis.workers import Worker, is_python, label, most_at_once, span
from hpcprof.collect.model import Process
from hpcprof.groups import grouped
from hpcprof.text import listed, plural

_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY")


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    account = case.account
    closed, narrowed = np.zeros_like(account.seconds), []
    known = (w for w in case.leaves if w.process.affinity or not w.process.unread)
    by_node = grouped(known, lambda worker: worker.process.node)
    for index, node in enumerate(account.nodes):
        # Slurm can be configured with more CPUs than a node has, so the real count may be lower. A
        # batch script's affinity gives that count, but `hpcprof run` may itself be pinned by srun.
        existing = None if case.run.job.batch else node.machine_cpus
        real = min(node.allocated_cpus, existing or len(node.cpu_ids))
        free, bound = [], []
        for step in grouped(by_node.get(node.name, []), lambda each: each.process.step).values():
            if _is_one_to_a_core(case, step, real):
                free += [replace(w.process, affinity=()) for w in step if wants_cpus(w.process)]
            else:
                bound += [worker.process for worker in step]
        if bound:
            here = account.node == index
            times, at_time = np.unique((account.start + account.end)[here] / 2, return_inverse=True)
            # Each is taken to live to the end of its last interval, which no reading shows.
            longer = [replace(p, end_seconds=p.end_seconds + 0.5) for p in (*free, *bound)]
            reach = reach_at(node, longer, times)[at_time]
            is_narrow = reach < case.limits.cpu_warning * np.minimum(real, case.judged[here])
            closed[here] = (real - reach) * is_narrow
            narrowed += bound if is_narrow.any() else []
    if narrowed:
        cost = left.take(("queued", "spinning", *IDLE), closed * account.seconds)
        process = max(narrowed, key=lambda each: each.cpu_seconds)
        reach_in_all = case.cpus - round(account.total(closed, closed > 0))
        yield Pinned("pinned", cost, process, max(reach_in_all, 1))


def _is_one_to_a_core(case: Case, step: Sequence[Worker], cpus: int) -> bool:
    """Whether each worker has a core of its own, because its task or its program meant it so."""
    masks = [frozenset(_usual_affinity(worker.process)) for worker in step]
    reach = len(frozenset().union(*masks))
    threads = most_at_once((span(w.process) for w in step), [w.peers for w in step])
    if not all(masks) or threads > case.limits.threads_per_core * reach:
        return False
    ranks = {worker.process.rank for worker in step} - {None}
    given = len(ranks) * (case.run.request.cpus_per_task or 1) if ranks else cpus
    each_its_own = len(set(masks)) > max(len(ranks), 1)
    by_openmp = step[0].threads > 1 and any(name in step[0].process.variables for name in _BINDING)
    return reach >= case.limits.cpu_warning * given or each_its_own or by_openmp


def _usual_affinity(process: Process) -> tuple[int, ...]:
    """The affinity that the process had for longest."""
    seconds: dict[tuple[int, ...], float] = defaultdict(float)
    ends = [*(later.since_seconds for later in process.affinity[1:]), process.end_seconds]
    for affinity, end in zip(process.affinity, ends, strict=False):
        seconds[affinity.cpu_ids] += end - affinity.since_seconds
    return max(reversed(seconds), key=seconds.__getitem__, default=())


@dataclass(frozen=True, eq=False)
class Pinned(Explanation):
    kind = "waste"
    process: Process
    reach: int

    def words(self, case: Case) -> Words:
        account, allowed = case.account, _usual_affinity(self.process)
        waited = account.total(np.maximum(account.runnable - account.cores, 0), self.cost > 0)
        share = account.share_of_time(self.cost > 0)
        return Words(
            f"The job is pinned to {self.reach} of its {plural(case.cpus, 'CPU')} and cannot use"
            f" the rest{f' for {share:.0%} of its time' * (share < 0.8)}:"
            f" {idle(self.core_seconds)}.",
            sentences(
                f"The busiest process, {label(self.process)}, may run only on "
                f"{'CPU' if len(allowed) == 1 else 'CPUs'} {listed(allowed or ['?'], 8)}.",
                f"On average {waited:.1f} threads were waiting for a CPU." * (waited >= 0.3),
            ),
            f"{self._fix(case)}. Keep the CPU request as it is, and measure again",
            self._line(case),
        )

    def _line(self, case: Case) -> Line | None:
        """One that sets the affinity, or else the one that started the process."""
        found = blame.line_matching(case, r"\b(taskset|numactl|sched_setaffinity|cpu_affinity)\b")
        return found or blame.origin_of(case, self.process.name)

    def _fix(self, case: Case) -> str:
        process, request = self.process, case.run.request
        if found := blame.line_matching(
            case, r"\b(taskset|numactl|sched_setaffinity|cpu_affinity)\b"
        ):
            name = re.findall(r"taskset|numactl|sched_setaffinity|cpu_affinity", found.source or "")
            return (
                f"Remove the {name[0]} at {where(found)}: Slurm has already chosen the job's CPUs"
            )
        variables = process.variables
        if binding := [f"{name}={variables[name]}" for name in _BINDING if name in variables]:
            return (
                f"Unset {listed(binding)}: OpenMP pins the first thread, and other threads and "
                "workers inherit its CPU"
            )
        if "OMPI_COMM_WORLD_RANK" in variables:
            each = case.cpus // max(case.launched_tasks, 1)
            return (
                "mpirun binds each rank to one core: add --bind-to none, or --map-by"
                f" slot:PE={each}"
            )
        if process.step is not None and len(process.affinity) == 1:
            count = '"$SLURM_CPUS_PER_TASK"'
            if case.launched_tasks < (request.tasks or 1) or not request.cpus_per_task:
                most = case.run.nodes[0].allocated_cpus
                count = str(min(case.cpus // max(case.launched_tasks, 1), most))
            return (
                f"Pass --cpus-per-task={count} to srun, which does not always inherit it, and "
                "remove any --cpu-bind"
            )
        if is_python(process):
            return (
                "Remove any taskset or os.sched_setaffinity call. If a library does it on import, "
                "save os.sched_getaffinity(0) before that and restore it after"
            )
        return "Remove the taskset or numactl, or turn off the program's own binding of threads"
