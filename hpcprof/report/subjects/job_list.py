"""Several jobs, a row each: those that `list` finds, or that `report` was given."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import fields
from datetime import datetime

from hpcprof.analysis.job_list import ListedJob
from hpcprof.report.cells import Span, state
from hpcprof.report.document import Document, Paragraph, Section
from hpcprof.report.tables import Column, Table
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_duration, format_percent

_FIELDS = " ".join(field.name for field in fields(ListedJob))


def of_runs(jobs: Sequence[ListedJob], name: str | None, verdict: str, older: int) -> Document:
    notes = [f"{plural(older, 'older run')} left out; --all shows them."] * bool(older)
    facts = [f"named {name}"] * bool(name) + ["newest first"] * (len(jobs) > 1)
    return _document(plural(len(jobs) + older, "run"), facts, verdict, jobs, [], notes)


def of_ids(jobs: Sequence[ListedJob], notes: Sequence[str]) -> Document:
    verdicts = [Paragraph(_with_advice(job), f"Job {job.id}:") for job in jobs]
    if unrecorded := sum(not job.recorded for job in jobs):
        notes = [
            *notes,
            f"The figures of {plural(unrecorded, 'job')} are from Slurm's accounting alone. To "
            "record a job, submit it with `hpcprof sbatch` in place of `sbatch`.",
        ]
    verdict = f"`hpcprof report {jobs[0].id}` shows one job in full."
    sections = [Section("Each job's verdict", verdicts)]
    return _document(plural(len(jobs), "job"), [], verdict, jobs, sections, notes)


def _document(
    title: str,
    facts: Sequence[str],
    verdict: str,
    jobs: Sequence[ListedJob],
    sections: Sequence[Section],
    notes: Sequence[str],
) -> Document:
    columns = (
        Column("Job", _label, kind="label"),
        Column("Name", "name", kind="text"),
        Column("Started", "started_at", _date, "label"),
        Column("State", _state, kind="label"),
        Column("CPUs", _size),
        Column("Time", "elapsed_seconds", format_duration, optional=True),
        Column("Eff.", "cpu_efficiency", format_percent),
        Column("Cause", "cause", kind="label"),
        Column("Memory", "peak_memory_bytes", format_bytes, optional=True),
    )
    table = Table("jobs", jobs, columns, _FIELDS, usual=jobs)
    data = {"kind": "jobs", "verdict": verdict, "notes": notes}
    return Document(
        title,
        None,
        facts,
        verdict,
        [Section("", [table]), *sections],
        notes,
        data=data,
        main_table="jobs",
    )


def _with_advice(job: ListedJob) -> str:
    options = " ".join(directive.removeprefix("#SBATCH ") for directive in job.directives)
    return f"{job.verdict} Request {options}." if options else job.verdict


def _label(job: ListedJob) -> str | None:
    """What `report` takes to show this row. One job can have several folders."""
    return os.path.basename(job.folder) if job.folder and not job.array_tasks else job.id


def _date(started_at: float) -> str:
    started = datetime.fromtimestamp(started_at)
    return f"{started:%m-%d %H:%M}" if started.year == datetime.now().year else f"{started:%F}"


def _state(job: ListedJob) -> Span | None:
    return Span("attached") if job.window else state(job.state) if job.state else None


def _size(job: ListedJob) -> str | None:
    if job.cpus is None:
        return None
    return f"{job.array_tasks:,} x {job.cpus:,}" if job.array_tasks else f"{job.cpus:,}"
