"""What is said of work that is still going on."""

from __future__ import annotations

import math

from hpcprof.analysis.array_model import ArraySummary
from hpcprof.analysis.model import Summary
from hpcprof.analysis.scaling_model import Study
from hpcprof.report.blocks import Paragraph
from hpcprof.report.cells import duration, size
from hpcprof.report.options import Options
from hpcprof.report.tables import Subject
from hpcprof.report.written import array, run, study, usage
from hpcprof.report.written.code import CodeSections
from hpcprof.report.written.common import Blocks
from hpcprof.text import plural


def screenful(subject: Subject) -> Blocks:
    """What matters most comes first, since a small window cuts the rest off."""
    options = Options()
    if isinstance(subject, Summary):
        yield run.title(subject)
        yield Paragraph(_now(subject), label="Now:")
        yield from usage.totals(subject, heading="")
        yield from usage.timeline(subject, every_series=False, height=3)
        yield from CodeSections(subject, Options(top=4)).line_table()
        yield from usage.each_cpu(subject, options)
    elif isinstance(subject, ArraySummary):
        yield array.title(subject)
        yield from array.sections(subject, options).parts["tasks"]()
    elif isinstance(subject, Study):
        yield study.title(subject)
        yield from study.sections(subject, options).parts["runs"]()


def one_line(subject: Subject) -> str:
    if isinstance(subject, Summary):
        job = subject.run.job
        return f"{job.id} {job.state} {duration(job.elapsed_seconds or 0)}: {_now(subject)}"
    if isinstance(subject, ArraySummary):
        return f"{subject.array_job_id}: {array.task_counts(subject)}"
    return study.run_counts(subject) if isinstance(subject, Study) else subject.verdict


def _now(summary: Summary) -> str:
    """The latest reading."""
    line, code = summary.timeline, summary.code
    if line is None or not len(line.cores_mean) or math.isnan(line.cores_mean[-1]):
        return "waiting for a reading"
    words = f"{line.cores_mean[-1]:.1f} of {plural(summary.cpu.observed or 0, 'core')} busy"
    if not math.isnan(line.memory_bytes[-1]):
        words += f", {size(line.memory_bytes[-1])}"
    if code.windows and code.windows[-1].lines:
        current = code.lines[code.windows[-1].lines[0].index]
        words += f", at {CodeSections(summary, Options()).place(current)}"
    return words
