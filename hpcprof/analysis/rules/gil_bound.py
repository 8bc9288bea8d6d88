"""Several Python threads work, but they take turns on one core."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.workers import Worker, is_python, label

# A thread gives up the GIL every 5 ms when another wants it. Threads that truly run side by side,
# or one after another, hardly ever give up their CPU.
_SWITCHES_PER_CPU_SECOND = 60


def check(case: Case) -> Finding | None:
    bound = [worker for worker in case.workers if _takes_turns(case, worker)]
    seconds = sum(worker.process.cpu_seconds for worker in bound)
    if case.cpus < 2 or not case.wasteful or not bound or seconds < 0.6 * (case.cpu.seconds or 0):
        return None
    process, threads = bound[0].process, bound[0].threads
    busy = case.activity.share(case.activity.cores)
    if not _one_core_each(case, threads):
        return None
    finding = Finding(
        "gil-bound",
        case.severity,
        f"{threads} threads take turns on one core, because Python runs one thread at a time "
        f"(the GIL): {phrases.idle((1 - case.wanted) * case.cpus * case.elapsed)}.",
        f"{threads} threads of {label(process)} shared its work, the busiest doing "
        f"{process.thread_cpu_seconds[0] / process.cpu_seconds:.0%}, yet the job kept {busy:.2f} "
        f"of {case.cpus} cores busy.",
        "Use processes instead of threads (ProcessPoolExecutor, multiprocessing.Pool, joblib's "
        "default backend)" + phrases.or_fewer(case),
    )
    return phrases.at(case.serial.line or case.idlest_line, finding)


def _takes_turns(case: Case, worker: Worker) -> bool:
    process = worker.process
    sampled = any((p.node, p.pid) == (process.node, process.pid) for p in case.code.processes)
    if worker.threads < 2 or not process.thread_cpu_seconds or not (sampled or is_python(process)):
        return False
    switches = process.voluntary_switches
    contended = switches is None or switches >= _SWITCHES_PER_CPU_SECOND * process.cpu_seconds
    return contended and process.thread_cpu_seconds[0] <= 0.7 * process.cpu_seconds


def _one_core_each(case: Case, threads: int) -> bool:
    """Cores busy decides, since threads that wake to ask for the GIL add to the demand."""
    activity = case.activity
    return activity.share(activity.cores > 1.25 * case.lanes) < 0.15 and (
        case.wanted * case.cpus < case.lanes * (1 + 0.6 * min(threads - 1, 1))
    )
