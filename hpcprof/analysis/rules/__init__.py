"""One small rule for each cause, and which causes account for which symptoms.

A rule is a function of a Case that returns a Finding or None. docs/findings.md explains each.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from hpcprof.analysis.case import Case
from hpcprof.analysis.model import Finding
from hpcprof.analysis.rules import (
    contention,
    duplicate_tasks,
    gil_bound,
    gpu_idle,
    imbalance,
    io_wait,
    kernel_time,
    low_efficiency,
    memory,
    oversubscribed,
    pinned,
    serial,
    smt,
    stalled,
    time_limit,
    too_few_workers,
    unused_nodes,
    unused_tasks,
)

Rule = Callable[[Case], "Finding | None"]

# A shorter job is all start-up, so its use of the cores is not judged.
TOO_SHORT_SECONDS = 0.5

_ONE_CORE = {"serial", "serial-phase", "too-few-workers"}
# Findings about how the code leaves cores idle, as opposed to how the job was launched.
IDLE_CODE = frozenset(
    {"io-wait", "stalled", "gil-bound", "imbalance", "low-efficiency", *_ONE_CORE}
)

# Root causes first, each with the later findings that would only repeat it.
_RULES: tuple[tuple[Rule, frozenset[str] | set[str]], ...] = (
    (memory.out_of_memory, {"stalled", "imbalance", "low-efficiency"}),
    (stalled.hung, IDLE_CODE),
    (time_limit.timeout, set()),
    (gpu_idle.check, set()),
    (unused_nodes.check, {"unused-tasks", "pinned", "smt", *IDLE_CODE}),
    (unused_tasks.check, {"pinned", "smt", *IDLE_CODE}),
    (duplicate_tasks.check, {"oversubscribed", *IDLE_CODE}),
    (pinned.check, {"oversubscribed", "contention", "smt", *IDLE_CODE}),
    (oversubscribed.check, {"kernel-time", "contention", "too-few-workers"}),
    (smt.check, {"too-few-workers", "serial"}),
    (io_wait.check, {"stalled", "kernel-time", "gil-bound", "imbalance", *_ONE_CORE}),
    (stalled.asleep, {"too-few-workers"}),
    (stalled.short_sleeps, {"gil-bound", "imbalance", *_ONE_CORE}),
    (gil_bound.check, {"imbalance", *_ONE_CORE}),
    (imbalance.check, _ONE_CORE),
    (too_few_workers.single_worker, _ONE_CORE),
    (serial.throughout, _ONE_CORE),
    (serial.for_a_phase, set()),
    (too_few_workers.check, set()),
    (low_efficiency.check, set()),
    (kernel_time.check, set()),
    (contention.check, set()),
)
# These come from the threads' states, so they hold even if the job got very little CPU time.
_SEEN_DIRECTLY = {"io-wait", "gil-bound", "too-few-workers"}
_ENDINGS = (memory.out_of_memory, time_limit.timeout)


def diagnose(case: Case) -> list[Finding]:
    """Runs every rule, and returns the findings with the root cause first."""
    findings: list[Finding] = []
    explained = set(IDLE_CODE) if gpu_idle.gpu_does_the_work(case) else set()
    for rule, symptoms in _RULES:
        if case.elapsed < TOO_SHORT_SECONDS and rule not in _ENDINGS:
            continue
        finding = rule(case)
        if finding is None or finding.id in explained:
            continue
        findings.append(_downgraded_if_uncertain(case, finding))
        explained |= {finding.id, *symptoms}
        if finding.id in IDLE_CODE or finding.id == "smt":
            explained.add("low-efficiency")
    return findings


def _could_be_parallel(case: Case) -> bool:
    return sum(process.max_threads for process in case.processes) > 1


def _downgraded_if_uncertain(case: Case, finding: Finding) -> Finding:
    """Lowers a finding to info when the record cannot show that the idle cores are a fault."""
    if case.gap and finding.id in (*IDLE_CODE, "unused-nodes", "unused-tasks"):
        doubt = f"This is uncertain: {case.gap}."
    elif finding.id not in IDLE_CODE:
        return finding
    elif case.has_gpu and case.gpu_busy is None:
        doubt = "This may be fine: its GPU's use was not recorded, and the notes say why."
    elif case.starved and finding.id not in _SEEN_DIRECTLY and _could_be_parallel(case):
        doubt = "This is uncertain: other processes left the job under a second of CPU time."
    else:
        return finding
    return replace(finding, severity="info", evidence=f"{finding.evidence} {doubt}")
