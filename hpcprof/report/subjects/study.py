"""The report on a scaling study."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from hpcprof.analysis.scaling_model import LineScaling, RegionScaling, ScalePoint, Study
from hpcprof.collect.study import Size
from hpcprof.report.cells import Places, Span, amount, state, time_and_share, times
from hpcprof.report.charts import Chart, Series, Unit
from hpcprof.report.document import Card, Document, Figure, Figures, Section
from hpcprof.report.subjects import common
from hpcprof.report.tables import Column, Records, Table, pick
from hpcprof.text import plural
from hpcprof.units import format_bytes, format_core_hours, format_duration, format_percent

_SPEEDUP = Column("Speed-up", "speedup", times)


def document(study: Study) -> Document:
    cards = list(map(Card, study.findings))
    findings = Table("findings", study.findings, fields=common.FINDING_FIELDS)
    done = study.curve if len(study.curve) > 1 else []
    completed = sum(point.completed_runs for point in study.points)
    return Document(
        title="Scaling study",
        name=study.name,
        facts=[
            f"{completed} of {plural(len(study.runs), 'run')} completed",
            *_sizes_tried(study),
        ],
        verdict=study.verdict,
        lead=common.lead_card(cards, study.lead),
        request=study.recommendation,
        sections=[
            Section("How it scales", [Figures(list(_figures(study, done)) if done else ())]),
            Section("With more CPUs", list(_curves(study, done)) if done else (), shown="in full"),
            _points(study),
            _regions(study),
            _lines(study),
            *common.finding_sections(cards, study.lead, findings),
            runs(study),
        ],
        notes=study.notes,
        data={
            "kind": "study",
            "verdict": study.verdict,
            "study": _data(study),
            "amdahl": study.amdahl and asdict(study.amdahl),
            "recommendation": common.recommendation_data(study.recommendation),
            "notes": study.notes,
        },
        main_table="points",
    )


def _data(study: Study) -> dict[str, Any]:
    sizes = {
        f"{which}_{field}": size and getattr(size, field)
        for field in Size._fields
        for which, size in (("baseline", study.baseline), ("efficient", study.efficient))
    }
    return {**pick(study, "name efficiency_threshold"), **sizes}


def _dimensions(study: Study) -> dict[str, str]:
    """The heading of each field of a size that tells the sizes apart."""
    if all(point.size.is_cpus_only for point in study.points):
        return {"cpus": "CPUs"}
    headings = {"nodes": "Nodes", "tasks": "Tasks", "cpus": "CPUs a task"}
    return {field: heading for field, heading in headings.items() if _values(study, field)[1:]}


def _values(study: Study, field: str) -> list[int]:
    return sorted({getattr(point, field) or 0 for point in study.points})


def _sizes_tried(study: Study) -> Iterator[str]:
    for field, heading in _dimensions(study).items():
        unit = heading if field == "cpus" else heading.lower()
        yield f"{', '.join(map(str, _values(study, field)))} {unit}"


def _figures(study: Study, done: Sequence[ScalePoint]) -> Iterator[Figure]:
    if study.efficient:
        detail = f"the largest at {format_percent(study.efficiency_threshold)} efficiency or more"
        yield Figure("Efficient size", study.efficient.label, detail, said_above=True)
    best = max(done, key=lambda point: point.speedup or 0)
    detail = f"on {best.size.label}, against {done[0].size.short}"
    yield Figure("Best speed-up", times(best.speedup or 0), detail, said_above=True)
    if (fit := study.amdahl) and fit.holds:
        test = (
            "which two sizes always fit"
            if fit.error is None
            else f"within {max(fit.error, 0.01):.0%}"
        )
        said = study.lead is not None  # its evidence gives the fit
        serial = format_percent(fit.serial_fraction)
        yield Figure("Serial part", serial, f"by Amdahl's law, {test}", said_above=said)
        if fit.max_speedup:
            yield Figure(
                "Ceiling", times(fit.max_speedup), "on any number of CPUs", said_above=said
            )


def _curves(study: Study, done: Sequence[ScalePoint]) -> Iterator[Chart]:
    sizes = [point.scale for point in done]
    aside = "by CPUs per task" if done[0].size.is_cpus_only else "by CPUs over all tasks"

    def line(field: str, style: str, label: str = "") -> Series:
        return Series("line", style, sizes, [getattr(p, field) or 0.0 for p in done], label)

    def curve(title: str, field: str, y: Unit, show: Callable[[Any], str], *more: Series) -> Chart:
        measured = line(field, "busy")
        readings = [f"{p.size.label}: {show(v)}" for p, v in zip(done, measured.y, strict=True)]
        dots = measured._replace(kind="dots", label="Measured" * bool(more), readings=readings)
        return Chart(title, "cpus", y, [dots, *more, measured], aside=aside)

    references = [line("ideal_speedup", "wall dashed", "Ideal")]
    if study.amdahl and study.amdahl.holds:
        references.append(line("amdahl_speedup", "idle dotted", "Amdahl fit"))
    yield curve("Speed-up", "speedup", "speedup", times, *references)
    yield curve("Cost in core-hours", "core_hours", "count", format_core_hours)
    repeats = [
        Series("line", "wall", [point.scale] * 2, [fastest, slowest], "Fastest to slowest repeat")
        for point in done
        if (fastest := point.elapsed_min_seconds or 0) < (slowest := point.elapsed_max_seconds or 0)
    ]
    yield curve("Time", "elapsed_seconds", "seconds", format_duration, *repeats)
    efficiency = curve("Parallel efficiency", "parallel_efficiency", "fraction", format_percent)
    yield efficiency._replace(limit=(study.efficiency_threshold, "Efficient"))


def _points(study: Study) -> Section:
    def count(field: str, point: ScalePoint) -> Span:
        return Span(
            str(getattr(point, field)), "good" if point.size == study.efficient else "plain"
        )

    def repeats(point: ScalePoint) -> str | None:
        ends = point.elapsed_min_seconds, point.elapsed_max_seconds
        return " to ".join(map(format_duration, ends)) if point.completed_runs > 1 else None

    columns = (
        *(Column(name, partial(count, field)) for field, name in _dimensions(study).items()),
        Column("Time", lambda point: point.elapsed_seconds or state(point.state), format_duration),
        _SPEEDUP,
        Column("Of ideal", "parallel_efficiency", format_percent, bar="fraction"),
        Column("Core-hours", "core_hours", amount),
        Column("CPU used", "cpu_efficiency", format_percent),
        Column("Range of repeats", repeats, optional=True),
        Column("Memory", "peak_memory_bytes", format_bytes, optional=True),
        Column("CPU time", "cpu_seconds", format_duration, optional=True),
    )
    fields = (
        "cpus state completed_runs elapsed_seconds elapsed_min_seconds elapsed_max_seconds speedup "
        "ideal_speedup amdahl_speedup parallel_efficiency cpu_seconds cpu_efficiency core_hours "
        "peak_memory_bytes tasks nodes total_cpus"
    )
    base = study.baseline
    aside = f"medians; speed-up is over {base.label}" if base else ""
    return Section("Scaling", [Table("points", study.points, columns, fields, study.points)], aside)


def _at_each_size(
    study: Study, read: Callable[[int, Any], Any], show: Callable[[Any], str] = str
) -> Iterator[Column]:
    """A column for each size that was measured. A narrow terminal keeps the two ends."""
    measured = [index for index, point in enumerate(study.points) if point.completed_runs]
    for index in measured:
        heading = study.points[index].size.label
        yield Column(heading, partial(read, index), show, optional=index in measured[1:-1])


def _regions(study: Study) -> Section:
    def at(index: int, region: RegionScaling) -> str | None:
        return time_and_share(region.seconds[index], region.efficiency[index])

    def records() -> Records:
        rows = (
            (
                region.name,
                point.cpus,
                region.seconds[at],
                region.efficiency[at],
                region.speedup,
                point.tasks,
                point.nodes,
            )
            for region in study.regions
            for at, point in enumerate(study.points)
        )
        return Records(("name", "cpus", "seconds", "efficiency", "speedup", "tasks", "nodes"), rows)

    columns = (Column("Region", "name", kind="text"), *_at_each_size(study, at), _SPEEDUP)
    table = Table("regions", study.regions, columns, records, common.MOST_REGIONS)
    return Section("Regions", [table], "time and CPU efficiency")


def _lines(study: Study) -> Section:
    def at(index: int, line: LineScaling) -> float | None:
        return line.seconds[index]

    def records() -> Records:
        names = ("file", "line", "function", "source", "cpus", "seconds", "speedup", "scales")
        rows = (
            (
                it.file,
                it.line,
                it.function,
                it.source,
                point.cpus,
                took,
                it.speedup,
                it.scales,
                point.tasks,
                point.nodes,
            )
            for it in study.lines
            for point, took in zip(study.points, it.seconds, strict=True)
        )
        return Records((*names, "tasks", "nodes"), rows)

    places = Places(line.file for line in study.lines)
    columns = (
        Column("Line", lambda line: places.of(line.file, line.line), kind="text"),
        *_at_each_size(study, at, format_duration),
        _SPEEDUP,
        Column("Scales", "scales", lambda yes: "yes" if yes else Span("no", "warning"), "label"),
        common.SOURCE,
    )
    table = Table("lines", study.lines, columns, records, 8, most=200)
    return Section("Lines", [table], "each one's own time")


def runs(study: Study) -> Section:
    columns = (
        *(Column(name, field) for field, name in _dimensions(study).items()),
        Column("Repeat", "repeat"),
        Column("Job", "job_id", kind="label"),
        Column("State", "state", state, "label"),
        Column("Time", "elapsed_seconds", format_duration),
    )
    fields = "cpus repeat job_id state elapsed_seconds folder tasks nodes"
    return Section(
        "Runs", [Table("runs", study.runs, columns, fields, study.runs)], shown="in full"
    )
