"""An audit's rankings of groups and of jobs, each led by the waste that the audit leads with."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

from hpcprof.audit.model import Audit, GroupRow, JobRow, Usage, Week
from hpcprof.audit.patterns import KINDS
from hpcprof.audit.reasons import reason
from hpcprof.audit.resources import RESOURCES
from hpcprof.report.cells import amount, cost, number
from hpcprof.report.charts import BarRow, Bars
from hpcprof.report.document import OnPage, Section, Shown
from hpcprof.report.tables import Column, Table
from hpcprof.units import UNKNOWN, format_duration, format_percent

MOST_ROWS = 500
_BARS = 10
_REASONS_FOR_OTHER_WASTE = 5
_HEADINGS = {
    "cpu": "Wasted core-h",
    "memory": "Wasted GiB-h",
    "gpu": "Wasted GPU-h",
    "billing": "Wasted billing-h",
    "lost": "Lost core-h",
}
_USED = {
    "cpu": ("CPU used", "cpu_efficiency"),
    "gpu": ("GPU used", "gpu_efficiency"),
    "memory": ("Mem used", "memory_efficiency"),
}


def _leading_columns(lead: str, path: str) -> tuple[Column, Column]:
    heading, field = _USED.get(lead, _USED["cpu"])
    return (
        Column(_HEADINGS[lead], path + RESOURCES[lead].key, amount, bar="idle" if path else None),
        Column(heading, path + field, format_percent, unknown=UNKNOWN),
    )


def _other_use(lead: str, path: str) -> list[Column]:
    shown = lead if lead in _USED else "cpu"
    return [
        Column(heading, path + field, format_percent, optional=True)
        for resource, (heading, field) in _USED.items()
        if resource != shown
    ]


def usage_columns(audit: Audit, rows: Sequence[GroupRow | Week]) -> list[Column]:
    def unless_zero(figure: float) -> str:
        return amount(figure) if figure else ""

    def blamed_cost(row: GroupRow | Week) -> float | None:
        waste = row.usage.wastes.get(audit.lead)
        return waste.cost if waste else None

    dearest = max((blamed_cost(row) or 0 for row in rows), default=0)
    price = partial(cost, currency=audit.currency, largest=dearest)
    waste, used = _leading_columns(audit.lead, "usage.")
    return [
        waste,
        Column("Cost", blamed_cost, price),
        used,
        *_other_use(audit.lead, "usage."),
        Column("Limit used", "usage.time_efficiency", format_percent, optional=True),
        Column("Jobs", "usage.jobs", number, optional=True),
        *(
            Column(heading, f"usage.{RESOURCES[resource].key}", unless_zero, optional=True)
            for resource, heading in _HEADINGS.items()
            if resource not in (audit.lead, "billing")
        ),
    ]


def _waste_bars(lead: str, rows: Sequence[tuple[str, str, Usage | JobRow]]) -> OnPage:
    """Each row is a label, a detail, and the figures."""
    bars = []
    for label, detail, figures in rows:
        wasted = getattr(figures, RESOURCES[lead].key) or 0
        if (whole := _whole(lead, figures, wasted)) is not None:
            parts = [(wasted, f"{amount(wasted)} of {amount(whole)}"), (whole - wasted, "")]
            bars.append(BarRow(label, detail, parts))
    word, rest = ("Lost", "Other") if lead == "lost" else ("Wasted", "Used")
    title = f"{RESOURCES[lead].unit} {word.lower()}"
    colours = {word: "idle solid", rest: "busy"}
    shown = bars if len(bars) > 1 else []
    return OnPage(lambda: [Bars(title[0].upper() + title[1:], colours, shown, stacked=True)])


def _whole(lead: str, figures: Usage | JobRow, wasted: float) -> float | None:
    if isinstance(figures, Usage) and lead in ("memory", "gpu", "lost"):
        return figures.wastes[lead].held_hours if lead in figures.wastes else None
    if isinstance(figures, Usage) and lead == "billing":
        return figures.rated_billing_hours
    if lead == "memory":
        unused = 1 - (figures.memory_efficiency or 0)
        return wasted / unused if unused > 0 else None
    return {"gpu": figures.gpu_hours, "billing": figures.billing_hours}.get(
        lead, figures.core_hours
    )


def _worst_first(audit: Audit, by: str) -> list[GroupRow]:
    """Those that miss the aim come before those that are only large."""
    lead = audit.lead
    rows = [row for row in audit.rankings[by] if row.usage.reaches(audit.floor_core_hours, lead)]

    def badness(row: GroupRow) -> tuple[float, bool, float]:
        usage = row.usage
        waste = round(usage.waste(lead) or 0, 7)
        return round(usage.at_fault(lead), 7), bool(usage.over_aim), waste

    return sorted(rows, key=badness, reverse=True)


def groups(audit: Audit, by: str, top: int) -> Section:
    def note(shown: Sequence[GroupRow]) -> str:
        wastes = [round(row.usage.waste(audit.lead) or 0, 7) for row in shown]
        reordered = wastes != sorted(wastes, reverse=True)
        return "Ordered by blamed waste; those that meet the aims come last." * reordered

    rows = _worst_first(audit, by)
    if by != audit.by:
        # A ranking of one cluster or one QOS would only repeat the totals.
        least = 2 if by in ("qos", "cluster") else 1
        rows = rows if sum(bool(row.name) for row in rows) >= least else []
    columns = [_name(by), *usage_columns(audit, rows)]
    table = Table(None, rows, columns, usual=top, note=note, most=MOST_ROWS)
    worst = [(row.name or UNKNOWN, "", row.usage) for row in rows[:_BARS]]
    shown: Shown = "always" if by == audit.by else "in full"
    title = "By QOS" if by == "qos" else f"By {by}"
    return Section(title, [_waste_bars(audit.lead, worst), table], shown=shown)


def _name(by: str) -> Column:
    return Column("QOS" if by == "qos" else by.capitalize(), "name", kind="text", unknown=UNKNOWN)


def reasons(audit: Audit, top: int) -> Section:
    """For each row of the leading ranking, and for the worst in the other resources."""
    if audit.by == "job":
        return Section("", [])
    rows = _worst_first(audit, audit.by)[:top]
    listed = {row.name for row in rows}
    others = [
        row
        for row in audit.rankings[audit.by]
        if row.name not in listed
        and _worth(row, audit.lead) >= audit.floor_core_hours
        and (_worth(row, audit.lead) or (row.usage.unrated_gpu_hours and len(rows) < top))
    ]
    others.sort(key=lambda row: -_worth(row, audit.lead))
    rows += others[: max(_REASONS_FOR_OTHER_WASTE, top - len(rows))]
    rows.sort(key=lambda row: not row.usage.over_aim)
    columns = (_name(audit.by), Column("Reason", lambda row: reason(row.usage), kind="prose"))
    return Section("Why", [Table(None, rows, columns, usual=len(rows), most=MOST_ROWS)])


def _worth(row: GroupRow, besides: str) -> float:
    return sum(waste.worth for waste in row.usage.over_aim if waste.resource != besides)


def job_name(job: JobRow) -> str:
    return f"{job.job_id} ({job.tasks:,})" if job.tasks > 1 else job.job_id


def pattern_of(job: JobRow, lead: str) -> str:
    """The one word that best says what is wrong with it, or why nothing is."""
    if lead == "cpu" and "first-node-only" in job.flags:
        return "first node?"
    if lead == "cpu" and job.excused_core_hours:
        return "GPU job" if job.gpus else "for memory"
    leading = [kind.id for kind in KINDS if kind.resource == lead and kind.id in job.patterns]
    return next(iter((*leading, *job.patterns)), "GPU job" * bool(job.gpus))


def jobs(audit: Audit, top: int) -> Section:
    def blamed_cost(job: JobRow) -> float | None:
        return job.wasted_cost if lead == "cpu" and not job.excused_core_hours else None

    rows, lead = audit.worst_jobs(audit.lead, audit.by != "job"), audit.lead
    dearest = max((job.wasted_cost or 0 for job in rows), default=0)
    state = Column("State", "state", kind="label", optional=lead != "lost")
    columns = (
        Column("Job", job_name, kind="label"),
        Column("User", "user", kind="text"),
        *_leading_columns(lead, ""),
        Column("GPUs", "gpus", number) if lead == "gpu" else Column("CPUs", "cpus", number),
        state if lead == "lost" else None,
        Column("Pattern", partial(pattern_of, lead=lead), kind="label", optional=True),
        Column("Elapsed", "elapsed_seconds", format_duration, optional=True),
        Column(
            "Cost",
            blamed_cost,
            partial(cost, currency=audit.currency, largest=dearest),
            optional=True,
        ),
        *_other_use(lead, ""),
        None if lead == "lost" else state,
        Column("Name", "name", kind="text", optional=True),
    )

    def note(shown: Sequence[JobRow]) -> str:
        return "An array is one row, with its number of tasks." * any(j.tasks > 1 for j in shown)

    worst = [(job_name(job), job.user or "", job) for job in rows[:_BARS]]
    table = Table(None, rows, columns, usual=top, note=note, most=MOST_ROWS)
    # The audit keeps only the worst, so their number must not pass for that of all jobs.
    is_cut = len(rows) > 1 and sum(job.tasks for job in rows) < audit.total.rated_jobs
    title = f"The {len(rows):,} worst jobs" if is_cut else "Worst jobs"
    return Section(title, [_waste_bars(lead, worst), table])
