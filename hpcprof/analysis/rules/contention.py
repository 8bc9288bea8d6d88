"""The job's threads were ready to run, but something else had its CPUs."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.text import plural


def check(case: Case) -> Finding | None:
    wanted, busy = case.wanted_efficiency * case.cpus, case.activity.mean_cores
    if wanted < 0.5 or 1 - busy / wanted < case.limits.contention_share:
        return None
    usable = case.cpu.usable or case.cpus
    if usable < wanted:
        cause = f"only {plural(usable, 'CPU')} of the {case.cpus} allocated could be used"
    else:
        cause = "other processes, or a CPU quota, held it back"
    return Finding(
        "contention",
        "info",
        f"The job had work for {wanted:.1f} cores but got {busy:.1f}: {cause}.",
        f"Its threads waited for a CPU for {1 - busy / wanted:.0%} of the time that they were "
        "ready to run. With its CPUs to itself, efficiency would be about "
        f"{case.wanted_efficiency:.0%}.",
        "That loss is not the code's doing. Measure again on a quiet machine, or tell the "
        "cluster's staff if jobs are not meant to share CPUs.",
    )
