"""Nodes were allocated, but nothing was started on them."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.gaps import uncounted_seconds
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.usage import observed, total
from hpcprof.collect.model import Node
from hpcprof.text import listed


def idle_nodes(case: Case) -> list[Node]:
    """Only nodes that were observed can be called idle, and only beside one that worked."""
    seconds = [(node, total(log.cpu_seconds)) for node, log in observed(case.run)]
    most = max((value or 0.0 for _, value in seconds), default=0.0)
    floor = min(0.02 * case.elapsed, 0.1 * most)
    with_tasks = {process.node for task in case.ranks for process in task.processes}
    return [
        node
        for node, value in seconds[1:]
        if value is not None
        and value < floor
        and not uncounted_seconds(case.run, node)
        and not any(node.name == w.process.node for w in case.workers)
        and (node.name not in with_tasks or case.tasks == 1)
    ]


def check(case: Case) -> Finding | None:
    unused = idle_nodes(case)
    if not unused:
        return None
    used = len(case.run.nodes) - len(unused)
    cpus = sum(node.allocated_cpus for node in unused)
    request = f"--nodes={used}" + " --ntasks=1" * (case.tasks == 1)
    return Finding(
        "unused-nodes",
        "critical",
        f"{len(unused)} of the job's {len(case.run.nodes)} nodes did nothing: "
        f"{phrases.idle(cpus * case.elapsed)}.",
        f"{listed([node.name for node in unused])} ran no work, and the job kept "
        f"{case.cpu.cores_busy_mean:.1f} of its {case.allocated} cores busy. "
        "Slurm starts the script on the first node only, and threads and process pools stay there.",
        f"Request {request}, or start a program that can span nodes (MPI, Dask, Ray) with srun.",
    )
