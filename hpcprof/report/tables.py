"""The tables of every kind of report, each defined once for JSON, CSV and DataFrames."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import astuple, fields
from typing import Any

from hpcprof.analysis.array_model import ArraySummary, ArrayTask, Outlier, Spread
from hpcprof.analysis.comparison import Change, Comparison
from hpcprof.analysis.model import Summary
from hpcprof.analysis.scaling_model import ScalePoint, Study, StudyRun
from hpcprof.report.run_tables import FINDING_COLUMNS, LINE_COLUMNS, REGION_COLUMNS, run_tables
from hpcprof.report.table import Table, same

Subject = Summary | ArraySummary | Study | Comparison
TableMakers = dict[str, Callable[[], Table]]

_MEASURES = (
    "elapsed_seconds",
    "cpu_efficiency",
    "cpu_seconds",
    "core_hours",
    "idle_core_seconds",
    "peak_memory_bytes",
)


def tables(subject: Subject, sort: str | None = None) -> dict[str, Table]:
    """``sort`` orders a run's functions: by "own" time, or "cumulative"."""
    return {name: make() for name, make in table_makers(subject, sort).items()}


def table_makers(subject: Subject, sort: str | None = None) -> TableMakers:
    """As ``tables``, for a caller that needs only some of them."""
    if isinstance(subject, Summary):
        return run_tables(subject, sort)
    if isinstance(subject, ArraySummary):
        return _array_tables(subject)
    if isinstance(subject, Study):
        return _study_tables(subject)
    return _comparison_tables(subject)


def _fields(kind: Any) -> dict[str, str]:
    return {field.name: field.name for field in fields(kind)}


def _array_tables(array: ArraySummary) -> TableMakers:
    spreads = {
        "elapsed_seconds": array.elapsed_spread,
        "cpu_efficiency": array.efficiency_spread,
        "peak_memory_bytes": array.memory_spread,
    }
    finding = {name: f"finding.{name}" for name in FINDING_COLUMNS} | same("tasks job_id")
    return {
        "tasks": lambda: Table.of(array.tasks, _fields(ArrayTask)),
        "spread": lambda: Table(
            ("metric", *_fields(Spread)),
            [(metric, *astuple(spread)) for metric, spread in spreads.items() if spread],
        ),
        "outliers": lambda: Table.of(array.outliers, _fields(Outlier)),
        "findings": lambda: Table.of(array.findings, finding),
        "lines": lambda: Table.of(array.lines, LINE_COLUMNS),
        "regions": lambda: Table.of(array.regions, REGION_COLUMNS),
    }


def _study_tables(study: Study) -> TableMakers:
    columns = ("file", "line", "function", "source", "cpus", "seconds", "speedup", "scales")
    lines = [
        (line.file, line.line, line.function, line.source, at.cpus, took, line.speedup, line.scales)
        for line in study.lines
        for at, took in zip(study.points, line.seconds, strict=True)
    ]
    regions = [
        (region.name, at.cpus, took, efficiency, region.speedup)
        for region in study.regions
        for at, took, efficiency in zip(
            study.points, region.seconds, region.efficiency, strict=True
        )
    ]
    return {
        "points": lambda: Table.of(study.points, _fields(ScalePoint)),
        "lines": lambda: Table(columns, lines),
        "findings": lambda: Table.of(study.findings, FINDING_COLUMNS),
        "regions": lambda: Table(("name", "cpus", "seconds", "efficiency", "speedup"), regions),
        "runs": lambda: Table.of(study.runs, _fields(StudyRun)),
    }


def _sides(measures: str) -> dict[str, str]:
    return {
        f"{side}_{measure}": f"{measure}.{side}"
        for measure in measures.split()
        for side in ("before", "after", "difference")
    }


def _comparison_tables(comparison: Comparison) -> TableMakers:
    line = same("file function source before_source before_line after_line status")
    line |= _sides("seconds hits cores_busy idle_core_seconds")
    findings = {
        "resolved": comparison.resolved_findings,
        "new": comparison.new_findings,
        "remaining": comparison.remaining_findings,
    }
    return {
        "changes": lambda: Table(
            ("metric", *_fields(Change)),
            [(measure, *astuple(getattr(comparison, measure))) for measure in _MEASURES],
        ),
        "lines": lambda: Table.of(comparison.lines, line),
        "regions": lambda: Table.of(
            comparison.regions, same("name") | _sides("seconds efficiency")
        ),
        "findings": lambda: Table(
            (*FINDING_COLUMNS, "status"),
            [
                (*row, status)
                for status, found in findings.items()
                for row in Table.of(found, FINDING_COLUMNS).rows
            ],
        ),
    }
