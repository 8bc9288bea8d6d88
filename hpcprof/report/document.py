"""What ``--format json`` holds."""

from __future__ import annotations

from dataclasses import asdict
from typing import Any

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.comparison import Comparison
from hpcprof.analysis.model import Recommendation, Summary
from hpcprof.analysis.scaling_model import Study
from hpcprof.report.export import FORMAT_VERSION
from hpcprof.report.table import Table, same
from hpcprof.report.tables import Subject, tables

Document = dict[str, Any]


def document(subject: Subject, sort: str | None = None) -> Document:
    if isinstance(subject, Summary):
        kind, facts = "run", _run(subject)
    elif isinstance(subject, ArraySummary):
        kind, facts = "array", _array(subject)
    elif isinstance(subject, Study):
        kind, facts = "study", _study(subject)
    else:
        kind, facts = "comparison", _comparison(subject)
    return {
        "format_version": FORMAT_VERSION,
        "kind": kind,
        "verdict": subject.verdict,
        **facts,
        **{name: table for name, table in tables(subject, sort).items() if name not in facts},
        "notes": subject.notes,
    }


def _pick(item: object, names: str) -> Document:
    return Table.of([item], same(names)).records()[0]


def _recommendation(recommendation: Recommendation) -> Document:
    return _pick(recommendation, "cpus_per_task mem time directives core_hours_saved explanation")


def _run(summary: Summary) -> Document:
    run = summary.run
    return {
        "job": {
            **_pick(run.job, "id name state exit_code elapsed_seconds"),
            "nodes": len(summary.nodes) or None,
            **_pick(run.job, "signal started_at command workdir user cluster account partition"),
            **_pick(run.job, "array_job_id array_task_id attempt"),
            **_pick(run.request, "tasks cpus_per_task time_limit_seconds"),
            "folder": run.path and str(run.path),
        },
        "cpu": _pick(
            summary.cpu,
            "requested allocated seconds efficiency cores_busy_mean usable observed "
            "system_seconds idle_core_seconds core_hours beyond_allocation",
        ),
        "memory": _pick(summary.memory, "peak_bytes requested_bytes efficiency"),
        "profile": _pick(
            summary,
            "run.profiler run.interval_seconds code.traced code.distorted code.cpu_coverage "
            "code.idle_outside_python_seconds",
        ),
        "recommendation": _recommendation(summary.recommendation),
    }


def _array(array: ArraySummary) -> Document:
    """With the keys of a run too, so that one reader serves any job id."""
    return {
        "job": {
            "id": array.array_job_id,
            **_pick(array, "name state"),
            "exit_code": array.largest("exit_code"),
            "elapsed_seconds": array.largest("elapsed_seconds"),
            "nodes": None,
        },
        "array": {
            "id": array.array_job_id,
            **_pick(array, "name states expected_tasks missing_tasks time_limit_seconds"),
            **_pick(array, "missing_task_ids failed_task_ids"),
        },
        "cpu": {
            "requested": array.requested_cpus,
            "allocated": array.largest("cpus"),
            "seconds": array.cpu_seconds,
            "cores_busy_mean": array.cores_busy_mean,
            **_pick(array, "efficiency idle_core_seconds core_hours"),
        },
        "cores": [],
        "memory": {
            "peak_bytes": array.largest("peak_memory_bytes"),
            "requested_bytes": array.requested_memory_bytes,
        },
        "recommendation": _recommendation(array.recommendation),
    }


def _study(study: Study) -> Document:
    return {
        "study": _pick(study, "name baseline_cpus efficient_cpus efficiency_threshold"),
        "amdahl": study.amdahl and asdict(study.amdahl),
        "recommendation": _recommendation(study.recommendation),
    }


def _comparison(comparison: Comparison) -> Document:
    return {"before": asdict(comparison.before), "after": asdict(comparison.after)}
