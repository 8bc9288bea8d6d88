"""From a recorded run to everything that its report says."""

from __future__ import annotations

from collections.abc import Mapping

from hpcprof.analysis import usage
from hpcprof.analysis.code import summarize_code
from hpcprof.analysis.model import Recommendation, Summary
from hpcprof.analysis.notes import usage_notes
from hpcprof.analysis.thresholds import thresholds_from
from hpcprof.analysis.timeline import build_timeline
from hpcprof.analysis.verdict import verdict
from hpcprof.collect.model import Run


def summarize(run: Run, thresholds: Mapping[str, float] | None = None) -> Summary:
    limits = thresholds_from(thresholds)
    cpu = usage.cpu_usage(run)
    timeline = build_timeline(run)
    code = summarize_code(run)
    return Summary(
        run=run,
        verdict=verdict(run, cpu, code, (), limits),
        cpu=cpu,
        cores=usage.core_usage(run),
        memory=usage.memory_usage(run, timeline),
        nodes=usage.node_usage(run),
        timeline=timeline,
        code=code,
        findings=(),
        recommendation=Recommendation(),
        notes=tuple(dict.fromkeys([*run.notes, *code.notes, *usage_notes(run, cpu, limits)])),
    )
