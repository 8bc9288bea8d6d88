"""The report on a job array: one summary, however many tasks it has."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from hpcprof.analysis.array_model import ArraySummary, ArrayTask, Spread
from hpcprof.cpulist import format_cpu_list
from hpcprof.report.cells import Places, Span, number, ratio, state, tenths
from hpcprof.report.charts import Chart, Series, Unit
from hpcprof.report.document import Card, Document, Figure, Figures, Paragraph, Section
from hpcprof.report.subjects import common
from hpcprof.report.tables import Column, Table, pick
from hpcprof.text import plural
from hpcprof.units import (
    format_bytes,
    format_core_hours,
    format_core_time,
    format_duration,
    format_percent,
)

_FEW_TASKS = 12
_MOST_RANGES = 12
# A request further than this above every task would flatten a chart, so it is left off.
_FURTHEST_LIMIT = 3


class _Measure(NamedTuple):
    label: str
    metric: str  # the field of a task
    unit: Unit
    show: Callable[[float], str]
    spread: Spread | None
    request: float | None = None


def document(array: ArraySummary) -> Document:
    of_all = plural(len(array.tasks), "task")
    cards = [
        Card(each.finding, "" if each.finding == array.lead else where)
        for each in array.findings
        for where in [f"in {each.tasks:,} of {of_all}, such as {each.job_id}"]
    ]
    fields = " ".join(f"finding.{name}" for name in common.FINDING_FIELDS.split())
    findings = Table("findings", array.findings, fields=f"{fields} tasks job_id")
    outliers = [Column("", "message", kind="prose")]
    outlier_fields = "task_id job_id metric value median message"
    return Document(
        title=f"Array {array.array_job_id}",
        name=array.name,
        facts=[
            _counts(array),
            *common.efficiency_facts(array.efficiency, array.idle_core_seconds),
            *[Span("Not recorded", "faint")] * bool(array.accounting),
        ],
        verdict=array.verdict,
        lead=common.lead_card(cards, array.lead),
        healthy=array.healthy,
        request=array.recommendation,
        sections=[
            Section("Usage", [Figures(list(_figures(array)))], shown="in full"),
            Section("To submit again", list(_unfinished(array))),
            *common.finding_sections(cards, array.lead, findings),
            Section("By task number", list(_charts(array)), shown="in full"),
            _lines(array),
            _spread(array),
            _histogram(array),
            common.regions(array.regions, "over all tasks"),
            Section("Outliers", [Table("outliers", array.outliers, outliers, outlier_fields, 5)]),
            tasks(array),
            common.behind_the_request(cards),
        ],
        notes=array.notes,
        data=_data(array),
        main_table="tasks",
    )


def _counts(array: ArraySummary) -> Span:
    counts = [f"{count:,} {name}" for name, count in array.states.items()]
    if array.missing_tasks:
        counts.append(f"{array.missing_tasks:,} with no record")
    every = plural(len(array.tasks) + (array.missing_tasks or 0), "task")
    return Span(f"{every}: {', '.join(counts)}", "critical" if array.failed_task_ids else "strong")


def _figures(array: ArraySummary) -> Iterator[Figure]:
    done, count = array.states.get("COMPLETED", 0), array.expected_tasks or len(array.tasks)
    yield Figure(
        "Completed", number(done), f"of {plural(count, 'task')}", ratio(done, count), "wall"
    )
    idle, allocated = array.idle_core_seconds, f"of {format_core_hours(array.core_hours)} allocated"
    yield from common.efficiency_figures(array.efficiency, "over all tasks", idle, allocated)
    peak, requested = array.largest("peak_memory_bytes"), array.requested_memory_bytes
    yield common.against_request("Most memory", peak, requested, format_bytes, "memory")
    longest, limit = array.largest("elapsed_seconds"), array.time_limit_seconds
    yield common.against_request("Longest task", longest, limit, format_duration, "wall")


def _unfinished(array: ArraySummary) -> Iterator[Paragraph]:
    kinds = {"Did not complete:": array.failed_task_ids, "No record:": array.missing_task_ids}
    for label, ids in kinds.items():
        if ids:
            ranges = format_cpu_list(ids).split(",")
            more = f" and more; --format json lists all {len(ids):,}" * (len(ranges) > _MOST_RANGES)
            yield Paragraph(f"--array={','.join(ranges[:_MOST_RANGES])}{more}", label)


def _measures(array: ArraySummary) -> list[_Measure]:
    time = array.elapsed_spread, array.time_limit_seconds
    memory = array.memory_spread, array.requested_memory_bytes
    efficiency = array.efficiency_spread
    return [
        _Measure("Time", "elapsed_seconds", "seconds", format_duration, *time),
        _Measure("CPU efficiency", "cpu_efficiency", "fraction", format_percent, efficiency),
        _Measure("Peak memory", "peak_memory_bytes", "bytes", format_bytes, *memory),
    ]


def _charts(array: ArraySummary) -> Iterator[Chart]:
    styles = {"Completed": "busy", "Running": "wall", "Did not complete": "critical hollow"}
    labels = {"COMPLETED": "Completed", "RUNNING": "Running"}
    for label, metric, unit, show, _, request in _measures(array):
        dots: dict[str, list[tuple[int, float, str]]] = {name: [] for name in styles}
        for task in array.tasks:
            if task.task_id is not None and (value := getattr(task, metric)) is not None:
                reading = f"Task {task.task_id}: {show(value)}, {task.state}"
                kind = labels.get(task.state or "", "Did not complete")
                dots[kind].append((task.task_id, value, reading))
        series = [
            Series("dots", styles[name], x, y, name, readings=readings)
            for name, rows in dots.items()
            if rows
            for x, y, readings in [zip(*rows, strict=True)]
        ]
        near = request and request <= _FURTHEST_LIMIT * (array.largest(metric) or 0)
        limit = (request, f"{show(request)} requested") if request and near else None
        if series and len(array.tasks) > 1:
            yield Chart(f"{label} of each task", "count", unit, series, limit)


def _lines(array: ArraySummary) -> Section:
    places = Places(line.file for line in array.lines)
    columns = (
        Column("Line", lambda line: places.of(line.file, line.line), kind="text"),
        Column("Idle", "idle_core_seconds", format_core_time, bar="idle"),
        Column("Cores", "own_cores_busy", tenths, rough="is_rough"),
        Column("Time", "seconds", format_duration, optional=True, rough="has_rough_time"),
        Column("Hits", "hits", number, optional=True),
        common.SOURCE,
    )
    ranked = sorted(array.lines, key=lambda line: -(line.idle_core_seconds or 0.0))
    table = Table("lines", array.lines, columns, common.LINE_FIELDS, 3, ranked, most=200)
    return Section("Idlest lines", [table], "over all tasks")


def _spread(array: ArraySummary) -> Section:
    def column(heading: str, field: str) -> Column:
        def read(measure: _Measure) -> str:
            return measure.show(getattr(measure.spread, field))

        return Column(heading, read, optional="%" in heading)

    headings = {
        "minimum": "Least",
        "p10": "10%",
        "median": "Median",
        "p90": "90%",
        "maximum": "Most",
    }
    columns = (
        Column("", "label", kind="label"),
        *(column(heading, field) for field, heading in headings.items()),
        Column("Request", lambda measure: measure.show(measure.request) if measure.request else ""),
    )
    fields = " ".join(["metric", *(f"spread.{field}" for field in headings)])
    done = array.states.get("COMPLETED", 0)
    note = f"It leaves out the {plural(len(array.tasks) - done, 'task')} that did not complete."
    known = [measure for measure in _measures(array) if measure.spread]
    table = Table("spread", known, columns, fields, note=note * (0 < done < len(array.tasks)))
    return Section("Spread over the tasks", [table])


def _histogram(array: ArraySummary) -> Section:
    bins: Sequence[tuple[int, int]] = array.tasks_by_efficiency()
    columns = (
        Column("", itemgetter(0), lambda least: f"{least} to {least + 10}%", "label"),
        Column("", itemgetter(1), number, bar="time"),
    )
    tells = len(array.tasks) > _FEW_TASKS and len(bins) > 1
    return Section("Tasks by CPU efficiency", [Table(None, bins if tells else (), columns)])


def tasks(array: ArraySummary) -> Section:
    columns = (
        Column("Job", "job_id", kind="label"),
        Column("State", "state", state, "label"),
        Column("Time", "elapsed_seconds", format_duration),
        Column("Efficiency", "cpu_efficiency", format_percent, bar="fraction"),
        Column("Memory", "peak_memory_bytes", format_bytes),
        Column("Idle", "idle_core_seconds", format_core_time, optional=True),
        Column("Finding", "finding", kind="label", optional=True),
        Column("Exit", "exit_code", optional=True),
        Column("CPUs", "cpus", number, optional=True),
    )
    fields = (
        "task_id job_id state exit_code attempt elapsed_seconds cpus cpu_seconds cpu_efficiency "
        "idle_core_seconds peak_memory_bytes finding"
    )

    def note(shown: Sequence[ArrayTask]) -> str:
        return f"`hpcprof report {shown[0].job_id}` shows one task."

    if len(array.tasks) <= _FEW_TASKS:
        return Section(
            "Tasks", [Table("tasks", array.tasks, columns, fields, _FEW_TASKS, note=note)]
        )
    failed = set(array.failed_task_ids)
    idlest = sorted(array.tasks, key=lambda task: -(task.idle_core_seconds or 0))
    ranked = sorted(idlest, key=lambda task: task.task_id not in failed)
    usual = list(dict.fromkeys([*ranked[: min(len(failed), 2)], *idlest]))[:6]
    table = Table("tasks", array.tasks, columns, fields, usual, ranked, note)
    return Section(
        "Tasks", [table], "the failed, then the idlest" if failed else "the idlest first"
    )


def _data(array: ArraySummary) -> dict[str, Any]:
    """With the keys of a run too, so that one reader serves any job id."""
    return {
        "kind": "array",
        "verdict": array.verdict,
        "job": {
            **pick(array, "id=array_job_id name state"),
            "exit_code": array.largest("exit_code"),
            "elapsed_seconds": array.largest("elapsed_seconds"),
            "nodes": None,
            **common.recording_data(array.accounting),
        },
        "array": pick(
            array,
            "id=array_job_id name states expected_tasks missing_tasks time_limit_seconds "
            "missing_task_ids failed_task_ids",
        ),
        "cpu": {
            "requested": array.requested_cpus,
            "allocated": array.largest("cpus"),
            **pick(array, "seconds=cpu_seconds cores_busy_mean"),
            **pick(array, "efficiency idle_core_seconds core_hours"),
        },
        "cores": [],
        "memory": {
            "peak_bytes": array.largest("peak_memory_bytes"),
            "requested_bytes": array.requested_memory_bytes,
        },
        "recommendation": common.recommendation_data(array.recommendation),
        "notes": array.notes,
    }
