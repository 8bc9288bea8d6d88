"""Cores were idle, and no other rule can say why."""

from __future__ import annotations

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import phrases
from hpcprof.analysis.wording import where
from hpcprof.text import plural


def check(case: Case) -> Finding | None:
    if not case.wasteful:
        return None
    line, busy = case.idlest_line, case.activity.mean_cores
    if case.most_workers > 1:
        evidence = f"{case.most_workers} workers shared the work, but seldom ran all at once."
        action = "Look for a lock that they share, uneven or tiny tasks, or large arguments"
    else:
        evidence = "No single cause stands out in the record."
        action = "Start with the lines that leave the most cores idle"
    finding = Finding(
        "low-efficiency",
        case.severity,
        f"The job keeps only {busy:.1f} of {plural(case.cpus, 'core')} busy: "
        f"{phrases.idle(case.idle_core_seconds)}.",
        phrases.sentences(evidence, f"The most idle time is at {where(line)}." if line else ""),
        action,
    )
    return phrases.at(line, phrases.or_fewer(case, finding))
