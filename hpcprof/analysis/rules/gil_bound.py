"""Several Python threads work, but they take turns on one core."""

from __future__ import annotations

import re

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.workers import is_pool_worker, label


def check(case: Case) -> Finding | None:
    bound = [worker for worker in case.workers if worker.is_gil_bound]
    seconds = sum(worker.process.cpu_seconds for worker in bound)
    if case.cpus < 2 or not case.wasteful or case.share_of_work(seconds) < 0.6:
        return None
    process = bound[0].process
    # The count leaves out a main thread that did no more than start the others.
    threads = sum(s >= 0.25 * process.thread_cpu_seconds[0] for s in process.thread_cpu_seconds)
    # A process pool's feeder threads are not the user's, and "use processes" would be no fix.
    feeds_pool = any(p.parent_pid == process.pid and is_pool_worker(p) for p in case.processes)
    if feeds_pool or case.activity.share(case.activity.cores > 1.25 * len(bound)) >= 0.15:
        return None
    busiest = process.thread_cpu_seconds[0] / sum(process.thread_cpu_seconds)
    how = "ProcessPoolExecutor or multiprocessing.Pool"
    if any(re.search(r"^\s*(import|from) dask", text, re.M) for text in case.run.sources.values()):
        how = f"in Dask, n_workers={case.cpus_per_task} and threads_per_worker=1"
    finding = Finding(
        "gil-bound",
        case.severity,
        f"{max(threads, 2)} threads take turns on one core, because Python runs one thread "
        f"at a time (the GIL): {phrases.idle(case.idle_core_seconds)}.",
        f"The threads of {label(process)} shared its work, the busiest doing {busiest:.0%}, "
        f"yet the job kept {case.activity.mean_cores:.1f} of {case.cpus} cores "
        "busy.",
        f"Use processes instead of threads ({how})",
    )
    return phrases.at(case.idlest_line, phrases.or_fewer(case, finding))
