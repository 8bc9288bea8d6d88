"""The report on a scaling study."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from typing import Any

from hpcprof.analysis.scaling_model import LineScaling, RegionScaling, ScalePoint, Study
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
    done = [point for point in study.points if point.speedup is not None]
    done = done if len(done) > 1 else []
    completed = sum(point.completed_runs for point in study.points)
    return Document(
        title="Scaling study",
        name=study.name,
        facts=[
            f"{completed} of {plural(len(study.runs), 'run')} completed",
            f"{', '.join(str(point.cpus) for point in study.points)} CPUs",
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
            "study": pick(study, "name baseline_cpus efficient_cpus efficiency_threshold"),
            "amdahl": study.amdahl and asdict(study.amdahl),
            "recommendation": common.recommendation_data(study.recommendation),
            "notes": study.notes,
        },
        main_table="points",
    )


def _figures(study: Study, done: Sequence[ScalePoint]) -> Iterator[Figure]:
    if study.efficient_cpus:
        detail = f"the largest at {format_percent(study.efficiency_threshold)} efficiency or more"
        yield Figure("Efficient size", plural(study.efficient_cpus, "CPU"), detail, said_above=True)
    best = max(done, key=lambda point: point.speedup or 0)
    detail = f"on {plural(best.cpus, 'CPU')}, against {study.baseline_cpus}"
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
    sizes = [point.cpus for point in done]

    def line(field: str, style: str, label: str = "") -> Series:
        return Series("line", style, sizes, [getattr(p, field) or 0.0 for p in done], label)

    def curve(title: str, field: str, y: Unit, show: Callable[[Any], str], *more: Series) -> Chart:
        measured = line(field, "busy")
        readings = [
            f"{plural(n, 'CPU')}: {show(v)}" for n, v in zip(sizes, measured.y, strict=True)
        ]
        dots = measured._replace(kind="dots", label="Measured" * bool(more), readings=readings)
        return Chart(title, "cpus", y, [dots, *more, measured], aside="by CPUs per task")

    references = [line("ideal_speedup", "wall dashed", "Ideal")]
    if study.amdahl and study.amdahl.holds:
        references.append(line("amdahl_speedup", "idle dotted", "Amdahl fit"))
    yield curve("Speed-up", "speedup", "speedup", times, *references)
    yield curve("Cost in core-hours", "core_hours", "count", format_core_hours)
    repeats = [
        Series("line", "wall", [point.cpus] * 2, [fastest, slowest], "Fastest to slowest repeat")
        for point in done
        if (fastest := point.elapsed_min_seconds or 0) < (slowest := point.elapsed_max_seconds or 0)
    ]
    yield curve("Time", "elapsed_seconds", "seconds", format_duration, *repeats)
    efficiency = curve("Parallel efficiency", "parallel_efficiency", "fraction", format_percent)
    yield efficiency._replace(limit=(study.efficiency_threshold, "Efficient"))


def _points(study: Study) -> Section:
    def size(cpus: int) -> Span:
        return Span(str(cpus), "good" if cpus == study.efficient_cpus else "plain")

    def repeats(point: ScalePoint) -> str | None:
        ends = point.elapsed_min_seconds, point.elapsed_max_seconds
        return " to ".join(map(format_duration, ends)) if point.completed_runs > 1 else None

    columns = (
        Column("CPUs", "cpus", size),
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
        "peak_memory_bytes"
    )
    base = study.baseline_cpus
    aside = f"medians; speed-up is over {plural(base, 'CPU')}" if base else ""
    return Section("Scaling", [Table("points", study.points, columns, fields, study.points)], aside)


def _at_each_size(
    study: Study, read: Callable[[int, Any], Any], show: Callable[[Any], str] = str
) -> Iterator[Column]:
    """A column for each size that was measured. A narrow terminal keeps the two ends."""
    measured = [index for index, point in enumerate(study.points) if point.completed_runs]
    for index in measured:
        heading = plural(study.points[index].cpus, "CPU")
        yield Column(heading, partial(read, index), show, optional=index in measured[1:-1])


def _regions(study: Study) -> Section:
    def at(index: int, region: RegionScaling) -> str | None:
        return time_and_share(region.seconds[index], region.efficiency[index])

    def records() -> Records:
        rows = (
            (region.name, point.cpus, region.seconds[at], region.efficiency[at], region.speedup)
            for region in study.regions
            for at, point in enumerate(study.points)
        )
        return Records(("name", "cpus", "seconds", "efficiency", "speedup"), rows)

    columns = (Column("Region", "name", kind="text"), *_at_each_size(study, at), _SPEEDUP)
    table = Table("regions", study.regions, columns, records, common.MOST_REGIONS)
    return Section("Regions", [table], "time and CPU efficiency")


def _lines(study: Study) -> Section:
    def at(index: int, line: LineScaling) -> float | None:
        return line.seconds[index]

    def records() -> Records:
        names = ("file", "line", "function", "source", "cpus", "seconds", "speedup", "scales")
        rows = (
            (it.file, it.line, it.function, it.source, point.cpus, took, it.speedup, it.scales)
            for it in study.lines
            for point, took in zip(study.points, it.seconds, strict=True)
        )
        return Records(names, rows)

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
        Column("CPUs", "cpus"),
        Column("Repeat", "repeat"),
        Column("Job", "job_id", kind="label"),
        Column("State", "state", state, "label"),
        Column("Time", "elapsed_seconds", format_duration),
    )
    fields = "cpus repeat job_id state elapsed_seconds folder"
    return Section(
        "Runs", [Table("runs", study.runs, columns, fields, study.runs)], shown="in full"
    )
