"""The report on an audit of many jobs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import partial

from hpcprof.analysis.model import Finding
from hpcprof.audit.model import Audit, FollowUp, JobRow, Pattern, Skipped, Tally, Week
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.resources import JUDGED, format_hours
from hpcprof.report.cells import Span, amount, cost, known, number, ratio
from hpcprof.report.charts import Chart, Series
from hpcprof.report.document import (
    Block,
    Card,
    Document,
    Figure,
    Figures,
    OnPage,
    Paragraph,
    Section,
)
from hpcprof.report.subjects import audit_data, audit_rankings, common
from hpcprof.report.subjects.audit_rankings import MOST_ROWS
from hpcprof.report.tables import Column, Table
from hpcprof.text import listed, plural
from hpcprof.units import UNKNOWN, format_bytes, format_core_hours, format_duration, format_percent

_WORST_JOBS = 5  # shown under another ranking, and of the profiled ones
_WEEKS = 13
_SKIPPED = 10
_ABOUT = {"cpu": "CPU use", "memory": "memory use", "gpu": "GPU use", "lost": "time not lost"}
_CAUTIONS = {kind.id: kind.caution for kind in KINDS}


def document(audit: Audit, top: int) -> Document:
    """``top`` is how many rows the leading ranking has in text."""
    days = dict.fromkeys(str(day) for day in (audit.first_day, audit.last_day) if day)
    few = top if audit.by == "job" else min(top, _WORST_JOBS)
    rankings = {by: audit_rankings.groups(audit, by, top) for by in audit.rankings}
    rankings["job"] = audit_rankings.jobs(audit, few)
    leading, jobs = rankings.pop(audit.by), rankings.pop("job", None)
    first = {kind.id for kind in KINDS if kind.resource == audit.lead}
    patterns = sorted(audit.patterns, key=lambda pattern: pattern.id not in first)
    return Document(
        title="Audit",
        name=f"of {' to '.join(days)}" if days else None,
        facts=[plural(audit.total.jobs, "job"), *_facts(audit)],
        verdict=audit.verdict,
        sections=[
            Section("Totals", [Figures(_figures(audit))]),
            leading,
            audit_rankings.reasons(audit, top),
            _running(audit.running_jobs, top),
            _follow_ups(audit.follow_ups, top),
            *([jobs] if jobs else []),
            Section("Patterns", list(map(_pattern, patterns))),
            _states(audit),
            _weeks(audit),
            *rankings.values(),
            _profiled(audit.profiled_jobs, few),
            _tallies("Unknown CPU efficiency", "in no CPU sum", audit.unknown),
            _tallies("Exempt by the policy", "in no ranking or sum", audit.exempted),
            _tallies("Flagged", "", audit.flags),
            Section("", audit_data.tables(audit), shown="if named"),
        ],
        notes=caveats(audit),
        data=audit_data.totals(audit),
        main_table="rows",
        how_to_see_more="--top shows more" if audit.by == "job" else "more with --top or --by job",
    )


def _facts(audit: Audit) -> Iterator[str | Span]:
    total = audit.total
    if audit.lead in ("gpu", "memory"):
        name, share = "GPU", total.gpu_efficiency
        if audit.lead == "memory":
            name, share = "Memory", total.memory_efficiency
        yield Span(f"{name} efficiency {format_percent(share)}", common.efficiency_tone(share))
    elif audit.lead == "lost" and total.lost_core_hours:
        yield Span(f"{format_core_hours(total.lost_core_hours)} lost", "critical")
    yield from common.efficiency_facts(total.cpu_efficiency, None)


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


def _figures(audit: Audit) -> list[Figure]:
    """Those of the leading waste come first."""
    total = audit.total
    figures = [(name, it) for name in (*JUDGED, "billing") for it in _figures_of(audit, name)]
    shown = [it for _, it in sorted(figures, key=lambda pair: pair[0] != audit.lead)]
    if total.wasted_cost is not None:
        lost = total.wastes["lost"].cost if "lost" in total.wastes else None
        detail = f"unused; {cost(lost, audit.currency)} for jobs that died" if lost else ""
        shown.append(Figure("Cost of the waste", cost(total.wasted_cost, audit.currency), detail))
    if (time := total.time_efficiency) is not None:
        shown.append(
            Figure("Time", format_percent(time), "of completed jobs' limits", time, "wall")
        )
    return shown


def _figures_of(audit: Audit, resource: str) -> Iterator[Figure]:
    total, waste = audit.total, audit.total.waste(resource)
    wasted = f"{known(partial(format_hours, resource), waste)} wasted"
    if resource == "cpu":
        rated, of = (
            f"over {plural(total.rated_jobs, 'job')}",
            f"of {format_core_hours(total.core_hours)}",
        )
        seconds = waste and 3600 * waste
        for figure in common.efficiency_figures(total.cpu_efficiency, rated, seconds, of, "Wasted"):
            is_new = audit.lead != "cpu" and figure.label == "Wasted"
            yield figure._replace(label="CPU time wasted", said_above=False) if is_new else figure
    elif resource == "memory" and (share := total.memory_efficiency) is not None:
        yield Figure(
            "Peak memory", format_percent(share), f"of the requests; {wasted}", share, "memory"
        )
    elif resource == "gpu" and total.gpu_hours:
        share, rated_hours = total.gpu_efficiency, total.gpu_hours - total.unrated_gpu_hours
        detail = f"of {format_hours('gpu', rated_hours)}; {wasted}"
        if share is None:
            detail = (
                f"for {plural(total.gpu_jobs, 'GPU job')}, {format_hours('gpu', total.gpu_hours)}"
            )
        yield Figure("GPU use", format_percent(share), detail, share)
    elif resource == "lost" and waste:
        detail, share = (
            f"in {plural(total.lost_jobs, 'job')} that died",
            1 - total.wastes["lost"].efficiency,
        )
        yield Figure("Lost", format_core_hours(waste), detail, share, "idle")
    elif resource == "billing" and waste is not None and (billed := total.rated_billing_hours):
        share, of = ratio(waste, billed), format_hours("billing", billed)
        yield Figure("Billing wasted", format_percent(share), f"of {of}", share, "idle")


def _running(jobs: Sequence[JobRow], top: int) -> Section:
    def pattern(job: JobRow) -> str:
        return audit_rankings.pattern_of(job, "gpu" if job.gpus else "cpu")

    columns = (
        Column("Job", "job_id", kind="label"),
        Column("User", "user", kind="text"),
        Column("CPU used", "cpu_efficiency", format_percent),
        Column("CPUs", "cpus", number),
        Column("GPU used", "gpu_efficiency", format_percent),
        Column("So far", "elapsed_seconds", format_duration),
        Column("Pattern", pattern, kind="label", optional=True),
        Column("Limit", "time_limit_seconds", format_duration, optional=True),
        Column("Name", "name", kind="text", optional=True),
    )
    table = Table(None, jobs, columns, usual=top, most=MOST_ROWS)
    return Section("Running now", [table], "under the aim so far, and can still be stopped")


def _follow_ups(rows: Sequence[FollowUp], top: int) -> Section:
    def outcome(row: FollowUp) -> Span:
        if row.improved is None:
            return Span(UNKNOWN)
        return Span("improved", "good") if row.improved else Span("no better")

    def saved(row: FollowUp) -> str | None:
        return format_hours(row.resource, row.saved_hours) if row.saved_hours else None

    columns = (
        Column("User", "user", kind="text"),
        Column("Note", "noted", kind="label"),
        Column("About", "resource", _ABOUT.__getitem__, "label"),
        Column("Before", "efficiency_before", format_percent),
        Column("Since", "efficiency_since", format_percent),
        Column("Outcome", outcome, kind="label"),
        Column("Saved", saved),
        Column("Jobs", "jobs", number, optional=True),
    )
    sums = {name: sum(r.saved_hours or 0 for r in rows if r.resource == name) for name in JUDGED}
    sums["cpu"] += sums.pop("lost")
    amounts = [format_hours(name, hours) for name, hours in sums.items() if hours]
    users, better = {row.user for row in rows}, {row.user for row in rows if row.improved}
    summary = f"{len(better):,} of {plural(len(users), 'user')} improved"
    summary += f", which saved about {listed(amounts)}." if amounts else "."
    if unknown := users - {row.user for row in rows if row.improved is not None}:
        summary += f" The outcome is unknown for {plural(len(unknown), 'user')}."
    blocks: list[Block] = [
        Paragraph(summary),
        Table(None, rows, columns, usual=top, most=MOST_ROWS),
    ]
    return Section("Since their notes", blocks if rows else [])


def _states(audit: Audit) -> Section:
    rows = [row for row in audit.states if row.core_hours]
    columns = (
        Column("State", "state", kind="label", unknown=UNKNOWN),
        Column("Core-h", "core_hours", amount, bar="time"),
        Column("GPU-h", lambda row: row.gpu_hours or None, amount),
        Column("Jobs", "jobs", number),
        Column("Counts as", lambda row: "lost" * row.lost, kind="label"),
    )
    tells_more = any(row.state not in ("COMPLETED", None) for row in rows)
    return Section("By final state", [Table(None, rows if tells_more else [], columns, usual=20)])


def _pattern(pattern: Pattern) -> Card:
    message = f"{pattern.title}, with {amount(pattern.amount)} {pattern.unit}."
    worst = f"Worst: {', '.join(pattern.users)}." if pattern.users else ""
    fix = f"{pattern.fix} {_CAUTIONS.get(pattern.id, '')}".strip()
    finding = Finding(pattern.id, "warning", message, worst, fix)
    return Card(finding, label=Span(plural(pattern.jobs, "job"), "strong"))


def _weeks(audit: Audit) -> Section:
    def monday(week: Week) -> str:
        return f"{week.monday}{'*' * audit.is_partial(week)}"

    def note(shown: Sequence[Week]) -> str:
        return "* The audit covers only part of this week." * any(map(audit.is_partial, shown))

    weeks = audit.weeks if len(audit.weeks) > 1 else ()
    columns = [Column("Monday", monday, kind="label"), *audit_rankings.usage_columns(audit, weeks)]
    table = Table(None, weeks, columns, usual=weeks[-_WEEKS:], note=note)
    charts = OnPage(
        lambda: _weekly_charts(audit, [week for week in weeks if week.usage.core_hours])
    )
    return Section("By week", [charts, table], "" if audit.clipped else "in which a job ended")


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
    return Section("Profiled jobs", [Table(None, jobs, columns, usual=top, most=MOST_ROWS)])


def _tallies(title: str, aside: str, tallies: Sequence[Tally]) -> Section:
    def sentence(tally: Tally) -> Paragraph:
        size = plural(tally.jobs, "job")
        if tally.core_hours:
            size += f", {format_core_hours(tally.core_hours)}"
        if tally.wasted_core_hours is not None:
            size += f" ({format_core_hours(tally.wasted_core_hours)} wasted)"
        return Paragraph(f"{size}: {tally.reason}.")

    return Section(title, list(map(sentence, tallies)), aside)
