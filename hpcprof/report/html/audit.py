"""The page for an audit of many jobs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import timedelta
from functools import partial

from hpcprof.audit.model import Audit, GroupRow, JobRow
from hpcprof.report.cells import amount, cost, number
from hpcprof.report.html import charts
from hpcprof.report.html.charts import Chart
from hpcprof.report.html.page import Figure, render_page
from hpcprof.report.html.tables import BarChart, BarRow, Column, Table, table
from hpcprof.text import plural
from hpcprof.units import UNKNOWN, format_core_hours, format_duration, format_percent

_BARS = 10
_MOST_ROWS = 500
_CHART_TITLE = "The most core-hours wasted"
_SERIES = {"Wasted": "idle solid", "Used": "busy"}


@dataclass(frozen=True)
class Ranking:
    chart: BarChart
    table: Table


def audit_page(audit: Audit) -> str:
    rankings = {
        by: _groups(audit, by, rows)
        for by, rows in audit.rankings.items()
        if any(row.name is not None for row in rows)
    }
    rankings["job"] = _jobs(audit)
    in_order = [rankings[by] for by in sorted(rankings, key=lambda by: by != audit.by)]
    return render_page(
        "audit.html",
        audit=audit,
        figures=list(_figures(audit)),
        rankings=[ranking for ranking in in_order if ranking.table.rows],
        weekly=list(_weekly(audit)) if len(audit.weeks) > 1 else [],
        profiled=_profiled(audit),
        set_apart=_set_apart(audit),
        skipped=_skipped(audit),
    )


def _figures(audit: Audit) -> Iterator[Figure]:
    total = audit.total
    rated, efficiency = plural(total.rated_jobs, "job"), total.cpu_efficiency
    yield Figure("CPU efficiency", format_percent(efficiency), f"over {rated}", efficiency)
    of = f"of {format_core_hours(total.core_hours)}"
    part = None if efficiency is None else 1 - efficiency
    yield Figure("Wasted", format_core_hours(total.wasted_core_hours), of, part, "idle")
    if total.wasted_cost is not None:
        yield Figure("Cost of the waste", cost(total.wasted_cost, audit.currency))
    memory, wasted = total.memory_efficiency, total.wasted_gib_hours
    detail = "" if wasted is None else f"{amount(wasted)} GiB-hours wasted"
    yield Figure("Memory efficiency", format_percent(memory), detail, memory, "memory")
    time = total.time_efficiency
    yield Figure("Time limits used", format_percent(time), "weighted by core-hours", time, "wall")


def _bar(label: str, wasted: float | None, allocated: float | None, detail: str = "") -> BarRow:
    used = (allocated or 0) - (wasted or 0)
    text = f"{amount(wasted or 0)} of {amount(allocated or 0)}"
    return BarRow(label, [(wasted, UNKNOWN if wasted is None else text), (used, "")], detail)


def _groups(audit: Audit, by: str, rows: Sequence[GroupRow]) -> Ranking:
    columns = (
        Column("Rank", "rank"),
        Column(by.capitalize(), "name", kind="text"),
        Column("Wasted core-hours", "usage.wasted_core_hours", amount),
        Column("Cost", "usage.wasted_cost", partial(cost, currency=audit.currency)),
        Column("CPU efficiency", "usage.cpu_efficiency", format_percent, bar="fraction"),
        Column("Memory used", "usage.memory_efficiency", format_percent),
        Column("Limit used", "usage.time_efficiency", format_percent),
        Column("Jobs", "usage.jobs", number),
        Column("Core-hours", "usage.core_hours", amount),
        Column("Patterns", lambda row: ", ".join(row.usage.patterns), kind="text"),
    )
    bars = [
        _bar(row.name or UNKNOWN, row.usage.wasted_core_hours, row.usage.core_hours)
        for row in rows[:_BARS]
        if row.rank is not None
    ]
    chart = BarChart(_CHART_TITLE, _SERIES, bars if len(bars) > 1 else [], stacked=True)
    return Ranking(chart, table(f"By {by}", rows, columns, _MOST_ROWS))


def _job_name(job: JobRow) -> str:
    return job.job_id if job.tasks == 1 else f"{job.job_id} ({plural(job.tasks, 'task')})"


def _jobs(audit: Audit) -> Ranking:
    columns = (
        Column("Rank", "rank"),
        Column("Job", _job_name, kind="text"),
        Column("Wasted core-hours", "wasted_core_hours", amount),
        Column("CPU efficiency", "cpu_efficiency", format_percent),
        Column("Name", "name", kind="text"),
        Column("User", "user", kind="text"),
        Column("State", "state", kind="text"),
        Column("CPUs", "cpus", number),
        Column("Time", "elapsed_seconds", format_duration),
        Column("Patterns", lambda job: ", ".join(job.patterns + job.flags), kind="text"),
    )
    bars = [
        _bar(_job_name(job), job.wasted_core_hours, job.core_hours, job.user or "")
        for job in audit.top_jobs[:_BARS]
        if job.rank is not None
    ]
    chart = BarChart(_CHART_TITLE, _SERIES, bars if len(bars) > 1 else [], stacked=True)
    return Ranking(chart, table("By job", audit.top_jobs, columns, _MOST_ROWS))


def _weekly(audit: Audit) -> Iterator[Chart]:
    first, last = audit.weeks[0].monday, audit.weeks[-1].monday
    # A week without jobs keeps its place.
    mondays = [first + timedelta(weeks=n) for n in range((last - first).days // 7 + 1)]
    x = charts.category_axis([f"{monday:%d %b %Y}".lstrip("0") for monday in mondays])
    most = charts.highest([week.usage.core_hours or 0 for week in audit.weeks])
    hours = Chart(
        "Core-hours",
        "Used and wasted core-hours, by week.",
        x,
        charts.number_axis(most * 1.05),
        legend=dict(_SERIES),
    )
    efficiency = Chart("CPU efficiency", "CPU efficiency, by week.", x, charts.percent_axis(1.05))
    trend = []
    for week in audit.weeks:
        usage, at = week.usage, (week.monday - first).days // 7
        if usage.core_hours and usage.wasted_core_hours is not None:
            span, wasted = (at + 0.12, at + 0.88), usage.wasted_core_hours
            of = format_core_hours(usage.core_hours)
            title = f"Week of {week.monday}: {amount(wasted)} of {of} wasted"
            hours.box(span, (0, wasted), "idle solid", title)
            hours.box(span, (wasted, usage.core_hours), "busy", title)
        if usage.cpu_efficiency is not None:
            title = f"Week of {week.monday}: {format_percent(usage.cpu_efficiency)}"
            efficiency.dot(at + 0.5, usage.cpu_efficiency, "busy", title)
            trend.append((at + 0.5, usage.cpu_efficiency))
    if trend:
        efficiency.line([at for at, _ in trend], [value for _, value in trend], "busy")
        yield from (hours, efficiency)


def _profiled(audit: Audit) -> Table:
    def diagnosis(job: JobRow) -> str | None:
        found = job.profiled
        sentences = [found.cause, found.fix, found.difference] if found else []
        return " ".join(filter(None, sentences)) or None

    columns = (
        Column("Job", "job_id", kind="text"),
        Column("User", "user", kind="text"),
        Column("Measured", "profiled.cpu_efficiency", format_percent),
        Column("Slurm's", "profiled.slurm_cpu_efficiency", format_percent),
        Column("Wasted core-hours", "wasted_core_hours", amount),
        Column("Cause and fix", diagnosis, kind="prose"),
    )
    return table("Profiled jobs", audit.profiled_jobs, columns, _MOST_ROWS)


def _set_apart(audit: Audit) -> Table:
    groups = {"Not rated": audit.unknown, "Exempt": audit.exempted, "Flagged": audit.flags}
    columns = (
        Column("Kind", lambda row: row[0], kind="text"),
        Column("Reason", lambda row: row[1].reason, kind="prose"),
        Column("Jobs", lambda row: row[1].jobs, number),
        Column("Core-hours", lambda row: row[1].core_hours, amount),
        Column("Wasted", lambda row: row[1].wasted_core_hours, amount),
    )
    rows = [(kind, tally) for kind, tallies in groups.items() for tally in tallies]
    return table("Jobs set apart", rows, columns)


def _skipped(audit: Audit) -> Table:
    columns = (
        Column("Source", "source", kind="code"),
        Column("Reason", "reason", kind="prose"),
        Column("Rows", "rows", number),
        Column("First at line", "first_line", number),
    )
    return table("Skipped input", audit.skipped, columns, _MOST_ROWS)
