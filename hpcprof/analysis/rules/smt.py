"""The idle CPUs are the second hardware threads of busy cores."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.text import plural


def check(case: Case) -> Finding | None:
    physical = case.physical_cores
    demand = case.activity.share(case.activity.demand)
    if physical == case.allocated or demand >= case.limits.cpu_warning * case.allocated:
        return None
    rounded_up = case.cpus < case.allocated
    one_a_core = physical > 1 and case.activity.peak_demand() < 1.15 * physical
    if demand < case.limits.cpu_warning * physical or not (rounded_up or one_a_core):
        return None
    return Finding(
        "smt",
        "info",
        f"The job keeps its {plural(physical, 'physical core')} busy; what looks idle is "
        "the second hardware thread of each.",
        f"It asked for {plural(case.run.request.cpus or case.allocated, 'CPU')} and has "
        f"{case.allocated} hardware threads on {plural(physical, 'core')}, so seff's efficiency "
        f"stops at {physical / case.allocated:.0%} with one thread a core.",
        "Nothing to change: Slurm hands out whole cores, and a second thread adds little speed.",
    )
