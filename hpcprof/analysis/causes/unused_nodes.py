"""Nodes were allocated, but nothing was started on them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from hpcprof.analysis.account import IDLE
from hpcprof.analysis.case import Case
from hpcprof.analysis.explanation import Explanation, Words
from hpcprof.analysis.gaps import uncounted_seconds
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Severity
from hpcprof.analysis.usage import observed, total
from hpcprof.analysis.wording import idle
from hpcprof.collect.model import Node
from hpcprof.text import listed


def idle_nodes(case: Case) -> list[Node]:
    """Only nodes that were observed can be called idle, and only beside one that worked."""
    seconds = [(node, log, total(log.cpu_seconds)) for node, log in observed(case.run)]
    most = max((value or 0.0 for _, _, value in seconds), default=0.0)
    floor = min(0.02 * case.elapsed, 0.1 * most)
    with_tasks = {process.node for task in case.ranks for process in task.processes}
    with_workers = {worker.process.node for worker in case.workers}
    return [
        node
        for node, log, value in seconds[1:]
        if value is not None
        and value < floor
        and log.seconds[-1] > 0.9 * case.logged_seconds
        and not uncounted_seconds(case.run, node)
        and node.name not in with_workers
        and (node.name not in with_tasks or case.tasks == 1)
    ]


def explain(case: Case, left: Ledger) -> Iterator[Explanation]:
    if names := [node.name for node in idle_nodes(case)]:
        yield UnusedNodes("unused-nodes", left.take_share(IDLE, case.account.on(names)), names)


@dataclass(frozen=True, eq=False)
class UnusedNodes(Explanation):
    names: list[str]

    def severity(self, case: Case) -> Severity:
        return "critical"

    def words(self, case: Case) -> Words:
        nodes = len(case.run.nodes)
        request = f"--nodes={nodes - len(self.names)}"
        if case.tasks < (case.run.request.tasks or 1):
            request += f" --ntasks={case.tasks} --cpus-per-task={case.cpus_per_task}"
        return Words(
            f"{len(self.names)} of the job's {nodes} nodes did nothing: {idle(self.core_seconds)}.",
            f"{listed(self.names)} ran no work, and the job kept "
            f"{case.cpu.cores_busy_mean:.1f} of its {case.allocated} cores busy. Slurm starts the "
            "script on the first node only, and threads and process pools stay there.",
            "Start a program that can span nodes with srun, such as one that uses MPI",
            request=request,
        )
