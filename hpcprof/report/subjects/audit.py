"""The report on an audit of many jobs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from hpcprof.analysis.model import Finding
from hpcprof.audit.model import Audit, GroupRow, JobRow, Pattern, Skipped, Tally, Week
from hpcprof.report.cells import Span, amount, cost, known, number
from hpcprof.report.charts import BarRow, Bars, Chart, Series
from hpcprof.report.document import (
    Card,
    Document,
    Figure,
    Figures,
    OnPage,
    Paragraph,
    Section,
    Shown,
)
from hpcprof.report.subjects import audit_data, common
from hpcprof.report.tables import Column, Table
from hpcprof.text import plural
from hpcprof.units import UNKNOWN, format_bytes, format_core_hours, format_duration, format_percent

_WORST_JOBS = 5  # shown under another ranking, and of the profiled ones
_WEEKS = 13
_SKIPPED = 10
_BARS = 10
_MOST_ROWS = 500
_COLOURS = {"Wasted": "idle solid", "Used": "busy"}


def document(audit: Audit, top: int) -> Document:
    """``top`` is how many rows the leading ranking has in text."""
    days = dict.fromkeys(str(day) for day in (audit.first_day, audit.last_day) if day)
    few = top if audit.by == "job" else min(top, _WORST_JOBS)
    rankings = {by: _groups(audit, by, top) for by in audit.rankings} | {"job": _jobs(audit, few)}
    leading, jobs = rankings.pop(audit.by), rankings.pop("job", None)
    return Document(
        title="Audit",
        name=f"of {' to '.join(days)}" if days else None,
        facts=[
            plural(audit.total.jobs, "job"),
            *common.efficiency_facts(audit.total.cpu_efficiency, None),
        ],
        verdict=audit.verdict,
        sections=[
            Section("Totals", [Figures(list(_figures(audit)))]),
            leading,
            *([jobs] if jobs else []),
            Section("Patterns", list(map(_pattern, audit.patterns))),
            _weeks(audit),
            *rankings.values(),
            _profiled(audit.profiled_jobs, few),
            _tallies("Unknown CPU efficiency", "in no ranking or CPU sum", audit.unknown),
            _tallies("Exempt by the policy", "in no ranking or sum", audit.exempted),
            _tallies("Flagged", "", audit.flags),
            Section("", audit_data.tables(audit), shown="if named"),
        ],
        notes=caveats(audit),
        data=audit_data.totals(audit),
        main_table="rows",
        how_to_see_more="--top shows more" if audit.by == "job" else "more with --top or --by job",
    )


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


def _figures(audit: Audit) -> Iterator[Figure]:
    total = audit.total
    rated = f"over {plural(total.rated_jobs, 'job')}"
    of = f"of {format_core_hours(total.core_hours)}"
    wasted = total.wasted_core_hours and 3600 * total.wasted_core_hours
    yield from common.efficiency_figures(total.cpu_efficiency, rated, wasted, of, "Wasted")
    if total.wasted_cost is not None:
        yield Figure("Cost of the waste", cost(total.wasted_cost, audit.currency))
    if (memory := total.memory_efficiency) is not None:
        detail = f"of the requests; {known(amount, total.wasted_gib_hours)} GiB-hours wasted"
        yield Figure("Peak memory", format_percent(memory), detail, memory, "memory")
    if (time := total.time_efficiency) is not None:
        yield Figure("Time", format_percent(time), "of completed jobs' limits", time, "wall")


def _usage_columns(audit: Audit, rows: Sequence[GroupRow | Week]) -> tuple[Column, ...]:
    dearest = max((row.usage.wasted_cost or 0 for row in rows), default=0)
    return (
        Column("Wasted core-h", "usage.wasted_core_hours", amount, bar="idle"),
        Column(
            "Cost", "usage.wasted_cost", partial(cost, currency=audit.currency, largest=dearest)
        ),
        Column("CPU used", "usage.cpu_efficiency", format_percent, unknown=UNKNOWN),
        Column("Mem used", "usage.memory_efficiency", format_percent, optional=True),
        Column("Limit used", "usage.time_efficiency", format_percent, optional=True),
        Column("Jobs", "usage.jobs", number, optional=True),
        Column("Core-h", "usage.core_hours", amount, optional=True),
        Column("Wasted GiB-h", "usage.wasted_gib_hours", amount, optional=True),
        Column("Patterns", "usage.patterns", ", ".join, "text", optional=True),
    )


def _waste_bars(rows: Sequence[tuple[str, str, float | None, float | None]]) -> OnPage:
    """Each row is a label, a detail, and the core-hours wasted and allocated."""
    bars = [
        BarRow(
            label, detail, [(wasted, f"{amount(wasted)} of {amount(hours)}"), (hours - wasted, "")]
        )
        for label, detail, wasted, hours in rows
        if wasted is not None and hours is not None
    ]
    title = "The most core-hours wasted"
    return OnPage(lambda: [Bars(title, _COLOURS, bars if len(bars) > 1 else [], stacked=True)])


def _groups(audit: Audit, by: str, top: int) -> Section:
    rows = [row for row in audit.rankings[by] if row.rank]
    rows = rows if by == audit.by or any(row.name for row in rows) else []
    name = Column(by.capitalize(), "name", kind="text", unknown=UNKNOWN)
    table = Table(None, rows, [name, *_usage_columns(audit, rows)], usual=top, most=_MOST_ROWS)
    worst = [
        (r.name or UNKNOWN, "", r.usage.wasted_core_hours, r.usage.core_hours) for r in rows[:_BARS]
    ]
    shown: Shown = "always" if by == audit.by else "in full"
    return Section(f"By {by}", [_waste_bars(worst), table], shown=shown)


def _job_name(job: JobRow) -> str:
    return f"{job.job_id} ({job.tasks:,})" if job.tasks > 1 else job.job_id


def _jobs(audit: Audit, top: int) -> Section:
    def pattern(job: JobRow) -> str:
        return "first node?" if "first-node-only" in job.flags else "".join(job.patterns[:1])

    jobs = audit.top_jobs
    price = partial(
        cost, currency=audit.currency, largest=(jobs[0].wasted_cost or 0) if jobs else 0
    )
    columns = (
        Column("Job", _job_name, kind="label"),
        Column("User", "user", kind="text"),
        Column("Wasted core-h", "wasted_core_hours", amount),
        Column("CPU used", "cpu_efficiency", format_percent, unknown=UNKNOWN),
        Column("CPUs", "cpus", number),
        Column("Pattern", pattern, kind="label", optional=True),
        Column("Elapsed", "elapsed_seconds", format_duration, optional=True),
        Column("Cost", "wasted_cost", price, optional=True),
        Column("Mem used", "memory_efficiency", format_percent, optional=True),
        Column("State", "state", kind="label", optional=True),
        Column("Name", "name", kind="text", optional=True),
    )

    def note(shown: Sequence[JobRow]) -> str:
        return "An array is one row, with its number of tasks." * any(j.tasks > 1 for j in shown)

    worst = [
        (_job_name(j), j.user or "", j.wasted_core_hours, j.core_hours) for j in jobs if j.rank
    ]
    table = Table(None, jobs, columns, usual=top, note=note, most=_MOST_ROWS)
    # The audit keeps only the worst, so their number must not pass for that of all jobs.
    is_cut = len(jobs) > 1 and sum(job.tasks for job in jobs) < audit.total.rated_jobs
    title = f"The {len(jobs):,} worst jobs" if is_cut else "Worst jobs"
    return Section(title, [_waste_bars(worst[:_BARS]), table])


def _pattern(pattern: Pattern) -> Card:
    message = f"{pattern.title}, with {amount(pattern.amount)} {pattern.unit}."
    worst = f"Worst: {', '.join(pattern.users)}." if pattern.users else ""
    finding = Finding(pattern.id, "warning", message, worst, pattern.fix)
    return Card(finding, label=Span(plural(pattern.jobs, "job"), "strong"))


def _weeks(audit: Audit) -> Section:
    def monday(week: Week) -> str:
        return f"{week.monday}{'*' * audit.is_partial(week)}"

    def note(shown: Sequence[Week]) -> str:
        return "* The audit covers only part of this week." * any(map(audit.is_partial, shown))

    weeks = audit.weeks if len(audit.weeks) > 1 else ()
    columns = [Column("Monday", monday, kind="label"), *_usage_columns(audit, weeks)]
    table = Table(None, weeks, columns, usual=weeks[-_WEEKS:], note=note)
    charts = OnPage(
        lambda: _weekly_charts(audit, [week for week in weeks if week.usage.core_hours])
    )
    return Section("By week", [charts, table], "in which a job ended")


def _weekly_charts(audit: Audit, weeks: Sequence[Week]) -> Iterator[Chart]:
    days = [week.monday.toordinal() for week in weeks]
    wasted, hours, shares = (
        [getattr(week.usage, field) or 0 for week in weeks]
        for field in ("wasted_core_hours", "core_hours", "cpu_efficiency")
    )
    faded = list(map(audit.is_partial, weeks))
    readings = [
        f"Week of {week.monday}{' (partial)' * is_partial}: {amount(part)} of "
        f"{format_core_hours(whole)} wasted, CPU efficiency {format_percent(share)}"
        for week, is_partial, part, whole, share in zip(
            weeks, faded, wasted, hours, shares, strict=True
        )
    ]
    aside = "a partial week is faded" * any(faded)
    bars = (
        Series("bars", "busy", days, hours, "Used", wasted, readings, faded),
        Series("bars", "idle solid", days, wasted, "Wasted", faded=faded),
    )
    dots = Series("dots", "busy", days, shares, readings=readings, faded=faded)
    if weeks:
        yield Chart("Core-hours", "day", "count", bars, aside=aside)
        yield Chart("CPU efficiency", "day", "fraction", [dots, dots._replace(kind="line")])


def _profiled(jobs: Sequence[JobRow], top: int) -> Section:
    def measured(job: JobRow) -> str | None:
        if (run := job.profiled) is None:
            return None
        cpu, memory = format_percent(run.cpu_efficiency), format_bytes(run.peak_memory_bytes)
        if run.slurm_cpu_efficiency is not None:
            cpu += f" (Slurm: {format_percent(run.slurm_cpu_efficiency)})"
        if run.slurm_peak_memory_bytes is not None:
            memory += f" (Slurm: {format_bytes(run.slurm_peak_memory_bytes)})"
        sentences = (f"CPU {cpu}, memory {memory}.", run.difference, run.cause, run.fix)
        return " ".join(filter(None, sentences))

    columns = (
        Column("Job", "job_id", kind="label"),
        Column("User", "user", kind="label"),
        Column("What hpcprof measured", measured, kind="prose"),
    )
    return Section("Profiled jobs", [Table(None, jobs, columns, usual=top, most=_MOST_ROWS)])


def _tallies(title: str, aside: str, tallies: Sequence[Tally]) -> Section:
    def sentence(tally: Tally) -> Paragraph:
        size = plural(tally.jobs, "job")
        if tally.core_hours:
            size += f", {format_core_hours(tally.core_hours)}"
        if tally.wasted_core_hours is not None:
            size += f" ({format_core_hours(tally.wasted_core_hours)} wasted)"
        return Paragraph(f"{size}: {tally.reason}.")

    return Section(title, list(map(sentence, tallies)), aside)
