"""The report on what models cost: their FLOPs, or their operators' times."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from hpcprof.errors import HpcprofError
from hpcprof.groups import grouped
from hpcprof.ml.model import ModelFlops, ModelTimes, Runtime
from hpcprof.ml.shapes import describe_inputs
from hpcprof.report.cells import Span, number, ratio, tenths
from hpcprof.report.document import Document, Paragraph, Section
from hpcprof.report.tables import Column, Records, Table, pick
from hpcprof.text import listed, plural
from hpcprof.units import format_duration, format_percent

ModelCost = ModelFlops | ModelTimes


def _share(fraction: float) -> str:
    return "<1%" if 0 < fraction < 0.01 else format_percent(fraction)


_NAME, _TYPE = Column("Name", "name", kind="code"), Column("Type", "type", kind="label")
_CALLS = Column("Calls", "calls", lambda calls: "" if calls == 1 else number(calls))
_SHARE = Column("Share", "share", _share, bar="fraction")
_FLOPS, _TIME = Column("FLOPs", "flops", number), Column("Time", "seconds", format_duration)


def document(cost: ModelCost) -> Document:
    described = _flops(cost) if isinstance(cost, ModelFlops) else _times(cost)
    return replace(described, how_to_see_more="--all shows the rest")


def of_all(costs: Sequence[ModelCost]) -> Document:
    """Its JSON has each model's tables under that model, and its text one model after another."""
    each = list(map(document, costs))
    sections = [
        section._replace(
            blocks=[replace(b, name=None) if isinstance(b, Table) else b for b in section.blocks]
        )
        for one in each
        for section in (one.sections if len(each) == 1 else _in_turn(one))
    ]
    data = {"models": list(map(_data, each))}
    if len(each) == 1:
        return replace(each[0], sections=sections, data=data)
    title = plural(len(each), "model")
    return Document(
        title, None, (), "", sections, data=data, how_to_see_more=each[0].how_to_see_more
    )


def _in_turn(one: Document) -> Iterator[Section]:
    opening = [Paragraph(one.verdict, tone="strong"), *(Paragraph(n, "-") for n in one.notes)]
    yield Section(one.title, opening, ", ".join(map(str, one.facts)))
    yield from (section._replace(title=f"{one.title}: {section.title}") for section in one.sections)


def _data(one: Document) -> dict[str, Any]:
    records = {name: table.records() for name, table in one.tables.items()}
    return dict(one.data) | {
        name: [dict(zip(names, row, strict=True)) for row in rows]
        for name, (names, rows) in records.items()
    }


def joined_table(costs: Sequence[ModelCost], name: str | None, top: int | None) -> Records:
    """One table of all the models that have it, with a column that says whose each row is."""
    if name in (None, "types") and len({type(cost) for cost in costs}) > 1:
        raise HpcprofError(
            "ONNX and TensorFlow models have different tables. Give one kind at a time, or "
            "choose --table operations, operators or runtimes."
        )
    each = list(map(document, costs))
    name = name or each[0].main_table
    having = [(one.title, one.tables[name].records()) for one in each if name in one.tables]
    if not having:
        raise HpcprofError(f"there is no table '{name}' here. Try: {', '.join(each[0].tables)}.")
    rows = ((model, *row) for model, records in having for row in islice(records.rows, top))
    return Records(("model", *having[0][1].names), rows)


def _flops(cost: ModelFlops) -> Document:
    at_least = "at least " if cost.lower_bound else ""
    parameters = [] if cost.parameters is None else [plural(cost.parameters, "parameter")]
    inputs = f" on {describe_inputs(cost.inputs)}" if cost.inputs else ""
    verdict = (
        f"One call{inputs} takes {at_least}{plural(cost.total, 'floating-point operation')}, "
        "counting a multiply-add as two."
    )
    uncounted = grouped(cost.uncounted, lambda operation: (operation.type, operation.why_uncounted))
    reasons = [
        Paragraph(f"{why} ({listed([each.name for each in same], 1)})", f"{kind}:")
        for (kind, why), same in uncounted.items()
    ]
    by_type = (_TYPE, Column("Operations", "operations", number), _FLOPS, _SHARE)
    share = _SHARE._replace(read=lambda operation: ratio(operation.flops, cost.total))
    everything, fields = (*cost.operations, *cost.uncounted), "name type calls flops why_uncounted"
    operations = Table(
        "operations",
        [operation for operation in cost.operations if operation.flops],
        (_NAME, _TYPE, _CALLS, _FLOPS, share),
        lambda: Records.of(everything, fields),
    )
    sections = (
        Section(
            "Not counted",
            reasons,
            f"{plural(len(cost.uncounted), 'operation')}, so the total is a lower bound",
        ),
        Section("By type", [Table("types", cost.types, by_type)]),
        Section("By operation", [operations]),
    )
    facts = [at_least + _flop_count(cost.total), *parameters]
    data = pick(cost, "name inputs flops=total lower_bound parameters")
    return Document(cost.name, None, facts, verdict, sections, data=data, main_table="operations")


def _times(cost: ModelTimes) -> Document:
    def outputs(runtime: Runtime) -> str | Span:
        if runtime.cores_busy is None:
            return Span("did not run", "warning")
        if runtime.agrees is None:
            return "the baseline" if runtime is cost.runtimes[0] else "not compared"
        amount = f" by {runtime.max_difference:.2g}" if runtime.max_difference else ""
        return Span("agree", "good") if runtime.agrees else Span("DIFFER" + amount, "critical")

    columns = (
        Column("Runtime", "name", kind="label"),
        Column("Wall time", "wall_seconds", format_duration),
        Column("CPU time", "cpu_seconds", format_duration),
        Column("Cores busy", "cores_busy", tenths),
        Column("Outputs", outputs, kind="label"),
    )
    fields = "name threads calls wall_seconds cpu_seconds cores_busy agrees max_difference problem"
    runtimes = Table("runtimes", cost.runtimes, columns, fields, cost.runtimes)
    problems = [Paragraph(it.problem, f"{it.name}:") for it in cost.runtimes if it.problem]
    types = Table(
        "types", cost.types, (_TYPE, Column("Operators", "operators", number), _TIME, _SHARE)
    )
    operators = Table("operators", cost.operators, (_NAME, _TYPE, _CALLS, _TIME, _SHARE))
    where, repeats = f"in {cost.runtimes[0].name}", len(cost.types) < len(cost.operators)
    sections = (
        Section("Runtimes", [runtimes, *problems], "for one call"),
        Section("By type", [types], where, "always" if repeats else "if named"),
        Section("By operator", [operators], where),
    )
    facts, data = [describe_inputs(cost.inputs)], pick(cost, "name inputs verdict notes")
    return Document(
        cost.name, None, facts, cost.verdict, sections, cost.notes, data=data, main_table="runtimes"
    )


def _flop_count(flops: int) -> str:
    for prefix, size in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6)):
        if flops >= 0.9995 * size:
            return f"{flops / size:.3g} {prefix}FLOPs"
    return plural(flops, "FLOP")
