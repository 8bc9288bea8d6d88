"""The job is parallel, but starts fewer workers than it has cores."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.workers import is_pool_worker, label, most_at_once, span
from hpcprof.text import plural


def check(case: Case) -> Finding | None:
    peak = case.activity.peak_demand() - case.sampler_cores
    count, enough = round(peak), case.limits.cpu_warning * case.cpus
    if not case.wasteful or count <= case.serial_cores or peak > enough:
        return None
    if max(count, case.most_workers) >= case.cpus or case.most_workers > 1.5 * count + 0.5:
        # There are enough workers, but they wait.
        return None
    return _finding(
        case,
        count,
        f"For nine tenths of the work, no more than {peak:.1f} threads were ready to run.",
    )


def single_worker(case: Case) -> Finding | None:
    """A pool of one looks serial, but it needs only more workers, and no rewrite."""
    if case.cpus < 2 or not case.wasteful or not case.processes:
        return None
    busiest = case.processes[0]
    if not is_pool_worker(busiest) or case.share_of_work(busiest.cpu_seconds) < 0.7:
        return None
    siblings = [p for p in case.processes if p.parent_pid == busiest.parent_pid]
    pool = [p for p in siblings if p.command == busiest.command]
    if most_at_once(map(span, pool)) > 1:
        return None
    return _finding(case, 1, f"One worker, {label(busiest)}, did the work while its parent waited.")


def _finding(case: Case, count: int, evidence: str) -> Finding:
    idle = (case.cpus - count) * case.elapsed
    size = f"{phrases.CPU_COUNT} in Python" + ", $SLURM_CPUS_PER_TASK in the script" * bool(
        case.run.request.cpus_per_task
    )
    finding = Finding(
        "too-few-workers",
        case.severity,
        f"The job runs {plural(count, 'worker')} on {case.cpus} cores, so "
        f"{plural(case.cpus - count, 'core has', 'cores have')} nothing to do: "
        f"{phrases.idle(idle)}.",
        evidence,
        f"Size the pool or thread count from the allocation ({size})",
    )
    return phrases.at(case.parallel.line or case.idlest_line, phrases.or_fewer(case, finding))
