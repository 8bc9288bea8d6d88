"""More threads want to run than the job has cores."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.workers import Worker, most_at_once, span
from hpcprof.text import plural


def check(case: Case) -> Finding | None:
    activity, cpus = case.activity, case.allocated
    # One extra thread, such as a parent that feeds its pool, is not worth a warning.
    crowded = activity.runnable > max(case.limits.threads_per_core * cpus, cpus + 0.6)
    share = activity.share(crowded)
    if share < 0.3 and not case.cpu.beyond_allocation:
        return None
    demand = activity.mean(activity.runnable, crowded) or activity.share(activity.runnable)
    # If the job does not fill its CPUs, its threads may be queueing behind other processes, so it
    # takes more demand to blame the job.
    fills_its_cpus = activity.mean(activity.cores, crowded) > 0.85 * cpus
    least = cpus + 1.3 if fills_its_cpus else 1.9 * cpus
    if demand < least and cpus > 1 and not case.cpu.beyond_allocation:
        return None
    cause, fix = _cause_and_fix(case)
    if case.cpu.beyond_allocation:
        effect = "and takes CPUs that were not allocated to it"
        evidence = f"It kept {case.cpu.cores_busy_mean:.1f} cores busy, since nothing binds it."
        fix += f" To use that many cores, request --cpus-per-task={round(demand / case.tasks)}."
    else:
        effect = "so they have to queue: a cost that CPU efficiency does not show"
        waiting = 1 - activity.mean(activity.cores, crowded) / demand
        evidence = (
            f"For {share:.0%} of the job there were {demand / cpus:.1f} runnable threads a core, "
            f"each waiting {waiting:.0%} of the time."
        )
    finding = Finding(
        "oversubscribed",
        "critical" if demand >= 3 * cpus else "warning",
        f"The job runs about {demand:.0f} threads on {plural(cpus, 'core')}, {effect}.",
        phrases.sentences(evidence, cause),
        fix,
    )
    return phrases.at(case.phases.with_demand(0.8 * min(cpus, demand)).line, finding)


def _cause_and_fix(case: Case) -> tuple[str, str]:
    workers = _main_workers(case)
    processes = most_at_once(span(worker.process) for worker in workers)
    threads = workers[0].threads if workers else 1
    node = case.run.nodes[0]
    sized_to_node = ""
    if node.machine_cpus in (processes, threads) and node.machine_cpus != node.allocated_cpus:
        sized_to_node = f" That is os.cpu_count(), the whole node's {node.machine_cpus} CPUs."
    if processes > 1 and threads > 1:
        each = max(case.allocated // processes, 1)
        return (
            f"{processes} processes ran {threads} threads each.{sized_to_node}",
            f"Keep processes times threads at {case.allocated}: export OMP_NUM_THREADS={each} "
            f"(and MKL_ and OPENBLAS_NUM_THREADS, if set) before Python starts"
            + (f", and start {case.allocated} workers." if processes > case.allocated else "."),
        )
    if threads > 1:
        return (
            f"One process ran {threads} working threads.{sized_to_node}",
            f"Set the program's thread count (or OMP_NUM_THREADS) to {case.cpus_per_task}.",
        )
    return (
        f"{processes} processes worked at once.{sized_to_node}" * (processes > case.allocated),
        f"Start {plural(case.cpus_per_task, 'worker')}: size the pool with {phrases.CPU_COUNT} or "
        "$SLURM_CPUS_PER_TASK, not os.cpu_count().",
    )


def _main_workers(case: Case) -> list[Worker]:
    """The busy workers, leaving out a parent that only hands out the work."""
    floor = 0.25 * case.workers[0].process.cpu_seconds if case.workers else 0.0
    busy = [worker for worker in case.workers if worker.process.cpu_seconds >= floor]
    parents = {(worker.process.node, worker.process.parent_pid) for worker in busy}
    return [w for w in busy if (w.process.node, w.process.pid) not in parents]
