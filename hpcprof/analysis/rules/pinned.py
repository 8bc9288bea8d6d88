"""Something narrowed the CPUs that the job's processes may run on."""

from __future__ import annotations

from collections import defaultdict

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.usage import observed
from hpcprof.analysis.workers import label
from hpcprof.collect.model import Node, Process
from hpcprof.text import listed, plural

_BINDING = ("OMP_PROC_BIND", "OMP_PLACES", "KMP_AFFINITY", "GOMP_CPU_AFFINITY")


def check(case: Case) -> Finding | None:
    if not case.wasteful and (case.cpu.efficiency or 1.0) >= case.limits.cpu_warning:
        return None
    by_node: dict[str, list[Process]] = defaultdict(list)
    for worker in case.workers:
        if worker.process.affinity or not worker.process.unread:
            by_node[worker.process.node].append(worker.process)
    lost = {
        node.name: _out_of_reach(case, node, by_node[node.name]) for node, _ in observed(case.run)
    }
    reach = case.allocated - sum(lost.values())
    if reach >= case.limits.cpu_warning * case.cpus:
        return None
    process = by_node[max(lost, key=lambda name: lost[name])][0]
    allowed = _usual_affinity(process)
    waited = case.activity.share(case.activity.demand - case.activity.cores)
    evidence = phrases.sentences(
        f"The busiest process, {label(process)}, may run only on "
        f"{'CPU' if len(allowed) == 1 else 'CPUs'} {listed(allowed, 8)}.",
        f"On average {waited:.1f} threads were waiting for a CPU." * (waited >= 0.3),
    )
    return Finding(
        "pinned",
        "critical" if reach < case.limits.cpu_critical * case.cpus else "warning",
        f"The job is pinned to {reach} of its {plural(case.cpus, 'CPU')} and cannot use the rest: "
        f"{phrases.idle((case.cpus - reach) * case.elapsed)}.",
        evidence,
        f"{_fix(case, process)} Keep the CPU request as it is, and measure again.",
    )


def _out_of_reach(case: Case, node: Node, workers: list[Process]) -> int:
    """How many of a node's CPUs are closed to the processes that do nine tenths of its work."""
    remaining = 0.9 * sum(process.cpu_seconds for process in workers)
    reach: set[int] = set()
    for process in workers:
        reach.update(_usual_affinity(process) or node.cpu_ids)
        remaining -= process.cpu_seconds
        if remaining <= 0:
            break
    # Slurm can be configured with more CPUs than a node has, so the real count may be lower. A
    # batch script's affinity gives that count, but `hpcprof run` may itself be pinned by srun.
    existing = None if case.run.job.batch else node.machine_cpus
    real = min(node.allocated_cpus, existing or len(node.cpu_ids))
    if len(reach) >= real or not reach:
        return 0
    # Where each worker is pinned to its own CPU, the CPUs of the lightest are in reach too.
    narrow = [cpus for p in workers if 0 < len(cpus := _usual_affinity(p)) < real]
    return max(real - len(reach.union(*narrow)), 0)


def _usual_affinity(process: Process) -> tuple[int, ...]:
    """The affinity that the process had for longest."""
    if not process.affinity:
        return ()
    seconds: dict[tuple[int, ...], float] = defaultdict(float)
    ends = [*(later.since_seconds for later in process.affinity[1:]), process.end_seconds]
    for affinity, end in zip(process.affinity, ends, strict=True):
        seconds[affinity.cpu_ids] += end - affinity.since_seconds
    return max(reversed(seconds), key=lambda cpus: seconds[cpus])


def _fix(case: Case, process: Process) -> str:
    variables = process.variables
    if binding := [f"{name}={variables[name]}" for name in _BINDING if name in variables]:
        return (
            f"Unset {listed(binding)}: OpenMP pins the first thread, and workers inherit its CPU."
        )
    if "OMPI_COMM_WORLD_RANK" in variables:
        return "mpirun binds each rank to one core: add --bind-to none, or --map-by slot:PE=N."
    if process.step is not None and len(process.affinity) == 1:
        request = case.run.request
        if case.launched_tasks < (request.tasks or 1) or not request.cpus_per_task:
            each = min(case.cpus // max(case.launched_tasks, 1), case.run.nodes[0].allocated_cpus)
            return f"Pass --cpus-per-task={each} to srun, and remove any taskset or --cpu-bind."
        return (
            "Pass --cpus-per-task=$SLURM_CPUS_PER_TASK to srun, which does not always inherit it, "
            "and remove any taskset or --cpu-bind."
        )
    return (
        "Remove the taskset, numactl or os.sched_setaffinity call. If a library does it on import, "
        "save os.sched_getaffinity(0) before that and restore it after."
    )
