"""From a recorded run to everything that its report says."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hpcprof.analysis import overrequest, usage
from hpcprof.analysis.case import build_case
from hpcprof.analysis.code import summarize_code
from hpcprof.analysis.code_model import CodeSummary
from hpcprof.analysis.commands import build_commands
from hpcprof.analysis.core_time import core_time
from hpcprof.analysis.diagnosis import diagnose, in_words
from hpcprof.analysis.memory_lines import with_lines
from hpcprof.analysis.model import CpuUsage, Finding, Recommendation, Summary
from hpcprof.analysis.notes import usage_notes
from hpcprof.analysis.remedies import Remedies
from hpcprof.analysis.sizing import Need, need_of, recommend, smaller_request
from hpcprof.analysis.thresholds import Thresholds, thresholds_from
from hpcprof.analysis.timeline import build_timeline
from hpcprof.analysis.verdict import verdict
from hpcprof.collect.model import Run


@dataclass(frozen=True)
class Assessment:
    findings: tuple[Finding, ...]
    recommendation: Recommendation
    need: Need | None
    gap: str | None = None  # what the record lacks, if that is much


def summarize(
    run: Run, thresholds: Mapping[str, float] | None = None, remedies: Remedies | None = None
) -> Summary:
    """``thresholds`` holds a site's changes to the defaults, by name."""
    limits = thresholds_from(thresholds)
    cpu = usage.cpu_usage(run)
    timeline = build_timeline(run)
    parts = core_time(run, cpu, timeline)
    cpu = replace(cpu, useful_efficiency=parts.useful_efficiency)
    code = summarize_code(run)
    assessment = assess(run, cpu, code, limits, remedies)
    answer = verdict(run, cpu, code, assessment.findings, limits, assessment.gap)
    return Summary(
        run=run,
        verdict=answer.text,
        lead=answer.lead,
        healthy=answer.healthy,
        core_time=parts,
        commands=build_commands(run),
        cpu=cpu,
        cores=usage.core_usage(run),
        memory=with_lines(usage.memory_usage(run, timeline), run, code, timeline),
        nodes=usage.node_usage(run),
        timeline=timeline,
        code=code,
        findings=assessment.findings,
        recommendation=assessment.recommendation,
        notes=tuple(dict.fromkeys([*run.notes, *code.notes, *usage_notes(run, cpu, limits)])),
    )


def assess(
    run: Run, cpu: CpuUsage, code: CodeSummary, limits: Thresholds, remedies: Remedies | None = None
) -> Assessment:
    case = build_case(run, cpu, code, limits, remedies)
    if case is None:
        return Assessment((), Recommendation(), None)
    ranked = diagnose(case)
    need = need_of(case, ranked)
    advice = recommend([need], limits, need.doubt)
    causes = [in_words(case, each, smaller_request(need, advice)) for each in ranked]
    # These two quote the advice, which in turn depends on the causes.
    rules = () if need.doubt else (overrequest.of_memory, overrequest.of_time)
    excess = [finding for rule in rules if (finding := rule(case, advice))]
    findings = sorted([*causes, *excess], key=lambda finding: finding.severity == "info")
    return Assessment(tuple(findings), advice, need, case.gap)
