"""Lets each cause explain what it can of the lost time, and ranks them by what they cost."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hpcprof.analysis.account import ratio
from hpcprof.analysis.case import Case
from hpcprof.analysis.causes import CAUSES, ENDINGS
from hpcprof.analysis.explanation import Explanation
from hpcprof.analysis.ledger import Ledger
from hpcprof.analysis.model import Finding, Severity
from hpcprof.analysis.wording import sentences
from hpcprof.groups import grouped
from hpcprof.text import listed

# A shorter job is all start-up, so its use of the cores is not judged.
TOO_SHORT_SECONDS = 0.5
# Of the loss. A cause that has less is only information beside the costliest.
_SECOND_CAUSE_SHARE = 0.25


@dataclass(frozen=True)
class Ranked:
    explanation: Explanation
    severity: Severity
    doubt: str | None = None  # why it is only information


def diagnose(case: Case) -> list[Ranked]:
    """What ended the job, then its faults with the costliest first, then information."""
    left = Ledger(case.account)
    causes = ENDINGS if case.elapsed < TOO_SHORT_SECONDS else CAUSES
    found = _merged([each for cause in causes for each in cause(case, left)])
    faults = [each for each in found if each.kind in ("idle", "waste")]
    faults.sort(key=lambda each: -each.core_seconds)
    ranked = [Ranked(e, e.severity(case) or "critical") for e in found if e.kind == "ending"]
    ranked += [_with_doubt(case, each) for each in _rank_faults(case, faults, left)]
    ranked += [Ranked(e, "info") for e in found if e.kind == "excuse" and e.is_notable(case)]
    return sorted(ranked, key=lambda each: each.severity == "info")


def _merged(explanations: Sequence[Explanation]) -> list[Explanation]:
    """One of each id, with the cost of them all and the facts of the costliest."""
    merged = []
    for same in grouped(explanations, lambda each: each.id).values():
        costliest = max(same, key=lambda each: each.core_seconds)
        merged.append(replace(costliest, cost=np.sum([each.cost for each in same], axis=0)))
    return merged


def _rank_faults(case: Case, faults: Sequence[Explanation], left: Ledger) -> Iterator[Ranked]:
    """Others' load stretches a job's parallel phases the most, which must not hide the rest."""
    account, limits, pace = case.account, case.limits, left.pace
    capacity = max(float(pace @ (account.cpus * account.seconds - left.excused)), 1e-9)
    shares = [float(pace @ each.cost) / capacity for each in faults]
    efficiency = 1 - sum(shares)
    usual: Severity = "info"
    if efficiency < limits.cpu_warning:
        usual = "critical" if efficiency < limits.cpu_critical else "warning"
    least = _SECOND_CAUSE_SHARE * (1 - efficiency)
    for each, share in zip(faults, shares, strict=True):
        is_large = share >= 1 - limits.cpu_target and each.is_notable(case)
        if own := each.severity(case):
            yield Ranked(each, own)
        elif usual != "info" and (each is faults[0] or (is_large and share >= least)):
            yield Ranked(each, usual)
        elif is_large and each.id != "low-efficiency":
            yield Ranked(each, "info")
        elif len(account.nodes) > 1 and usual == "info" and _wasted_nodes(case, each):
            yield Ranked(each, "warning")


def _wasted_nodes(case: Case, explanation: Explanation) -> list[str]:
    """Those on which it alone is critical, which the mean over many nodes would hide."""
    account = case.account
    shares = account.by_node(ratio(explanation.cost, account.cpus * account.seconds))
    least = 1 - case.limits.cpu_critical
    return [node.name for node, share in zip(account.nodes, shares, strict=True) if share > least]


def _with_doubt(case: Case, ranked: Ranked) -> Ranked:
    """Lowers a finding to info when the record cannot show that the idle cores are a fault."""
    if ranked.explanation.kind != "idle":
        return ranked
    if case.gap:
        doubt = f"This is uncertain: {case.gap}."
    elif case.has_gpu and case.gpu_busy is None:
        doubt = "This may be fine: its GPU's use was not recorded, and the notes say why."
    elif case.starved and ranked.explanation.id.startswith(("serial", "low")) and case.has_threads:
        doubt = "This is uncertain: other processes left the job under a second of CPU time."
    else:
        return ranked
    return Ranked(ranked.explanation, "info", doubt)


def in_words(case: Case, ranked: Ranked, smaller_request: str | None) -> Finding:
    explanation = ranked.explanation
    message, evidence, fix, line, request = explanation.words(case)
    nodes = _wasted_nodes(case, explanation) if explanation.id != "unused-nodes" else []
    if 0 < len(nodes) <= len(case.account.nodes) / 2:
        evidence = sentences(evidence, f"The loss is greatest on {listed(nodes)}.")
    may_size = explanation.kind == "idle" and not case.run.job.window
    offers = (smaller_request or request) if may_size else None
    return Finding(
        explanation.id,
        ranked.severity,
        message,
        sentences(evidence, ranked.doubt or ""),
        f"{fix}, or request {offers}." if offers else f"{fix}.",
        line.file if line else None,
        line.line if line else None,
        line.source if line else None,
        fix_at_any_size=f"{fix}." if offers else None,
        core_seconds=explanation.core_seconds or None,
    )
