"""The report on whatever a job id or a folder turned out to be, ended or still running."""

from __future__ import annotations

import math

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.loading import Subject
from hpcprof.analysis.model import Summary
from hpcprof.report.cells import Places
from hpcprof.report.document import Document, Section
from hpcprof.report.subjects import array, run, run_code, run_usage, study
from hpcprof.text import plural
from hpcprof.units import format_bytes


def document(subject: Subject, sort: str | None = None) -> Document:
    if isinstance(subject, Summary):
        return run.document(subject, sort)
    return array.document(subject) if isinstance(subject, ArraySummary) else study.document(subject)


def progress(subject: Subject) -> Document:
    """What matters most comes first, since a small window cuts the rest off."""
    now = ""
    if isinstance(subject, Summary):
        now, charts = _latest_reading(subject), list(run_usage.time_charts(subject))
        sections = [
            run_usage.totals(subject),
            Section("", [chart._replace(rows=3) for chart in charts[:1]]),
            run_code.lines(subject, most_usual=4)._replace(shown="always"),
            Section("", [run_usage.cpu_use(subject), *charts[1:]]),
        ]
    elif isinstance(subject, ArraySummary):
        sections = [array.tasks(subject)]
    else:
        sections = [study.runs(subject)._replace(shown="always")]
    whole = document(subject)
    return Document(whole.title, whole.name, whole.facts, now, sections)


def _latest_reading(summary: Summary) -> str:
    line, code = summary.timeline, summary.code
    if line is None or not len(line.cores_mean) or math.isnan(line.cores_mean[-1]):
        return "Waiting for a reading"
    words = f"Now: {line.cores_mean[-1]:.1f} of {plural(summary.cpu.observed or 0, 'core')} busy"
    if not math.isnan(line.memory_bytes[-1]):
        words += f", {format_bytes(line.memory_bytes[-1])}"
    if code.windows and code.windows[-1].lines:
        current = code.lines[code.windows[-1].lines[0].index]
        words += f", at {Places(each.file for each in code.lines).of(current.file, current.line)}"
    return words
