"""An audit for a terminal, a mail from cron, or a ticket."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from hpcprof.audit.model import Audit, JobRow, Skipped, Tally, Usage
from hpcprof.report.blocks import (
    Bar,
    Block,
    Cell,
    Code,
    Column,
    Grid,
    Heading,
    Paragraph,
    Span,
    Title,
)
from hpcprof.report.cells import amount, cost, percent
from hpcprof.text import plural
from hpcprof.units import (
    UNKNOWN,
    format_bytes,
    format_core_hours,
    format_duration,
    format_percent,
)

_WORST_JOBS = 5  # shown under another ranking, and of the profiled ones
_WEEKS = 13
_SKIPPED = 10


def blocks(audit: Audit, top: int) -> Iterator[Block]:
    total = audit.total
    days = dict.fromkeys(str(day) for day in (audit.first_day, audit.last_day) if day)
    yield Title(
        [
            f"Audit of {' to '.join(days)}" if days else "Audit",
            plural(total.jobs, "job"),
            f"CPU efficiency {format_percent(total.cpu_efficiency)}",
        ]
    )
    yield Paragraph(audit.verdict)
    if other_waste := " ".join(_other_waste(total, audit.currency)):
        yield Paragraph(other_waste)
    if audit.by != "job":
        yield from _groups(audit, top)
    yield from _jobs(audit, top if audit.by == "job" else min(top, _WORST_JOBS))
    yield from _patterns(audit)
    yield from _weeks(audit)
    yield from _profiled(audit.profiled_jobs, top if audit.by == "job" else min(top, _WORST_JOBS))
    yield from _tallies("Unknown CPU efficiency", "in no ranking or CPU sum", audit.unknown)
    yield from _tallies("Exempt by the policy", "in no ranking or sum", audit.exempted)
    yield from _tallies("Flagged", "", audit.flags)
    if sentences := caveats(audit):
        yield Heading("About the input")
    for sentence in sentences:
        first, *commands = sentence.split("\n")
        yield Paragraph(first)
        if commands:
            yield Code(commands)


def caveats(audit: Audit) -> list[str]:
    """What was skipped or assumed. A command to run follows on a line of its own."""
    sentences = [_skipped(entry) for entry in audit.skipped[:_SKIPPED]]
    if more := audit.skipped[_SKIPPED:]:
        sentences.append(f"{len(more):,} more were skipped; --format json lists them.")
    if audit.duplicate_jobs:
        sentences.append(f"Counted once: {plural(audit.duplicate_jobs, 'repeated job record')}.")
    return [*sentences, *audit.notes]


def _skipped(entry: Skipped) -> str:
    if entry.rows is None:
        return f"{entry.source} {entry.reason}"
    where = f", first at line {entry.first_line:,}" if entry.first_line else ""
    return f"Skipped {plural(entry.rows, 'row')} of {entry.source}{where}: {entry.reason}."


def _other_waste(total: Usage, currency: str) -> Iterator[str]:
    if total.wasted_cost is not None:
        yield f"That waste cost {cost(total.wasted_cost, currency)}."
    if total.memory_efficiency is not None:
        yield (
            f"Jobs peaked at {percent(total.memory_efficiency)} of the memory they requested "
            f"({amount(total.wasted_gib_hours)} GiB-hours wasted)."
        )
    if total.time_efficiency is not None:
        yield f"Completed jobs used {percent(total.time_efficiency)} of their time limits."


def _usage_grid(first: str, rows: Sequence[tuple[str, Usage]], currency: str) -> Grid:
    most = max((usage.wasted_core_hours or 0 for _, usage in rows), default=0)
    dearest = max((usage.wasted_cost or 0 for _, usage in rows), default=0)
    columns = [
        Column(first, "text"),
        Column("Wasted core-h"),
        Column("Cost"),
        Column("CPU used"),
        Column("Mem used"),
        Column("Limit used"),
        Column("Jobs"),
        Column(optional=True),
        Column("Core-h", optional=True),
        Column("Wasted GiB-h", optional=True),
    ]
    cells: list[list[Cell]] = [
        [
            name,
            Span(amount(usage.wasted_core_hours), "strong"),
            cost(usage.wasted_cost, currency, dearest),
            format_percent(usage.cpu_efficiency),
            percent(usage.memory_efficiency),
            percent(usage.time_efficiency),
            f"{usage.jobs:,}",
            Bar((usage.wasted_core_hours or 0) / most) if most and len(rows) > 1 else "",
            amount(usage.core_hours),
            amount(usage.wasted_gib_hours),
        ]
        for name, usage in rows
    ]
    return Grid(columns, cells)


def _groups(audit: Audit, top: int) -> Iterator[Block]:
    ranked = [row for row in audit.rankings[audit.by] if row.rank]
    if not ranked:
        return
    shown = f"the first {top} of {len(ranked):,}; --top shows more" if len(ranked) > top else ""
    yield Heading(f"By {audit.by}", shown)
    rows = [(row.name or UNKNOWN, row.usage) for row in ranked[:top]]
    yield _usage_grid(audit.by.capitalize(), rows, audit.currency)


def _job_label(job: JobRow) -> str:
    return f"{job.job_id} ({job.tasks:,})" if job.tasks > 1 else job.job_id


def _jobs(audit: Audit, top: int) -> Iterator[Block]:
    jobs = audit.top_jobs[:top]
    if not jobs:
        return
    folded = any(job.tasks > 1 for job in jobs)
    yield Heading("Worst jobs", "an array is one row, with its number of tasks" if folded else "")
    columns = [
        Column("Job", "label"),
        Column("User", "text"),
        Column("Wasted core-h"),
        Column("CPU used"),
        Column("CPUs"),
        Column("Pattern", "label", optional=True),
        Column("Elapsed", optional=True),
        Column("Cost", optional=True),
        Column("Mem used", optional=True),
        Column("State", "label", optional=True),
        Column("Name", "text", optional=True),
    ]
    cells: list[list[Cell]] = [
        [
            _job_label(job),
            job.user or "",
            Span(amount(job.wasted_core_hours), "strong"),
            format_percent(job.cpu_efficiency),
            f"{job.cpus:,}",
            "first node?" if "first-node-only" in job.flags else "".join(job.patterns[:1]),
            format_duration(job.elapsed_seconds),
            cost(job.wasted_cost, audit.currency, jobs[0].wasted_cost or 0),
            percent(job.memory_efficiency),
            job.state or "",
            job.name or "",
        ]
        for job in jobs
    ]
    yield Grid(columns, cells)


def _patterns(audit: Audit) -> Iterator[Block]:
    if audit.patterns:
        yield Heading("Patterns")
    for pattern in audit.patterns:
        most = f" Worst: {', '.join(pattern.users)}." if pattern.users else ""
        size = f"{plural(pattern.jobs, 'job')}, {amount(pattern.amount)} {pattern.unit}."
        yield Paragraph(f"{size}{most} {pattern.fix}", label=f"{pattern.title}:")


def _weeks(audit: Audit) -> Iterator[Block]:
    if len(audit.weeks) > 1:
        last = f"; the last {_WEEKS}" if len(audit.weeks) > _WEEKS else ""
        yield Heading("By week", f"a job counts in the week that it ended{last}")
        rows = [(str(week.monday), week.usage) for week in audit.weeks[-_WEEKS:]]
        yield _usage_grid("Monday", rows, audit.currency)


def _profiled(jobs: Sequence[JobRow], top: int) -> Iterator[Block]:
    shown = [(job, job.profiled) for job in jobs[:top] if job.profiled]
    if not shown:
        return
    yield Heading("Profiled jobs", f"{top} of {len(jobs):,}" if len(jobs) > top else "")
    for job, run in shown:
        cpu, memory = format_percent(run.cpu_efficiency), format_bytes(run.peak_memory_bytes)
        if run.slurm_cpu_efficiency is not None:
            cpu += f" (Slurm: {format_percent(run.slurm_cpu_efficiency)})"
        if run.slurm_peak_memory_bytes is not None:
            memory += f" (Slurm: {format_bytes(run.slurm_peak_memory_bytes)})"
        sentences = (f"Measured CPU {cpu}, memory {memory}.", run.difference, run.cause, run.fix)
        yield Paragraph(" ".join(filter(None, sentences)), label=f"Job {job.job_id}:")


def _tallies(heading: str, aside: str, tallies: Sequence[Tally]) -> Iterator[Block]:
    if tallies:
        yield Heading(heading, aside)
    for tally in tallies:
        size = plural(tally.jobs, "job")
        if tally.core_hours:
            size += f", {format_core_hours(tally.core_hours)}"
        if tally.wasted_core_hours is not None:
            size += f" ({format_core_hours(tally.wasted_core_hours)} wasted)"
        yield Paragraph(f"{size}: {tally.reason}.")
