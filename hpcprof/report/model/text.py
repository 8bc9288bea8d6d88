"""A model's costs, written out."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from hpcprof.ml.model import ModelFlops, ModelTimes, Operation, Runtime
from hpcprof.ml.shapes import describe_inputs
from hpcprof.report.blocks import (
    Bar,
    Block,
    Cell,
    Column,
    Gap,
    Grid,
    Heading,
    Paragraph,
    Span,
    Title,
)
from hpcprof.report.model.data import ModelCost
from hpcprof.text import listed, plural
from hpcprof.units import format_duration, format_percent

_NAME, _TYPE = Column("Name", "path"), Column("Type", "label")
_SHARE = (Column("Share"), Column(optional=True))


@dataclass(frozen=True)
class Number(Span):
    """A cell that a page can sort by."""

    value: float | None = None


def model_blocks(cost: ModelCost, top: int | None = 10) -> list[Block]:
    """``top`` is the most rows of each ranked table."""
    return [*(_flops(cost, top) if isinstance(cost, ModelFlops) else _times(cost, top)), Gap()]


def _flops(cost: ModelFlops, top: int | None) -> Iterator[Block]:
    at_least = "at least " if cost.lower_bound else ""
    parameters = [] if cost.parameters is None else [plural(cost.parameters, "parameter")]
    yield Title([cost.name, at_least + _flop_count(cost.total), *parameters])
    inputs = f" on {describe_inputs(cost.inputs)}" if cost.inputs else ""
    yield Paragraph(
        f"One call{inputs} takes {at_least}{plural(cost.total, 'floating-point operation')}, "
        "counting a multiply-add as two."
    )
    if cost.uncounted:
        count = plural(len(cost.uncounted), "operation")
        yield Paragraph(f"{count} could not be counted.", label=Span("Lower bound:", "warning"))
        yield Heading("Not counted")
        yield from _uncounted(cost.uncounted)
    yield from _ranked(
        "By type",
        [_TYPE, Column("Operations"), Column("FLOPs"), *_SHARE],
        [[t.type, _count(t.operations), _count(t.flops), *_share(t.share)] for t in cost.types],
        top,
    )
    yield from _ranked(
        "By operation",
        [_NAME, _TYPE, Column("Calls"), Column("FLOPs"), *_SHARE],
        [
            [op.name, op.type, _calls(op.calls), _count(op.flops), *_share(op.flops / cost.total)]
            for op in cost.operations
            if op.flops
        ],
        top,
    )


def _uncounted(operations: Sequence[Operation]) -> Iterator[Block]:
    groups = defaultdict(list)
    for operation in operations:
        groups[operation.type, operation.why_uncounted].append(operation.name)
    for (kind, why), names in groups.items():
        yield Paragraph(f"{why} ({listed(names, 1)})", label=f"{kind}:")


def _times(cost: ModelTimes, top: int | None) -> Iterator[Block]:
    yield Title([cost.name, describe_inputs(cost.inputs)])
    yield Paragraph(cost.verdict)
    yield Heading("Runtimes", "for one call")
    headings = ("Wall time", "CPU time", "Cores busy")
    yield Grid(
        [Column("Runtime", "label"), *map(Column, headings), Column("Outputs", "label")],
        [_runtime_row(runtime, runtime is cost.runtimes[0]) for runtime in cost.runtimes],
    )
    yield Gap()
    for runtime in cost.runtimes:
        if runtime.problem:
            yield Paragraph(runtime.problem, label=f"{runtime.name}:")
    yield from _ranked(
        f"By type, in {cost.runtimes[0].name}",
        [_TYPE, Column("Operators"), Column("Time"), *_SHARE],
        [
            [t.type, _count(t.operators), _time(t.seconds), *_share(t.share)]
            for t in (cost.types if len(cost.types) < len(cost.operators) else ())
        ],
        top,
    )
    yield from _ranked(
        f"By operator, in {cost.runtimes[0].name}",
        [_NAME, _TYPE, Column("Calls"), Column("Time"), *_SHARE],
        [
            [op.name, op.type, _calls(op.calls), _time(op.seconds), *_share(op.share)]
            for op in cost.operators
        ],
        top,
    )
    yield Gap()
    yield from (Paragraph(note, "faint") for note in cost.notes)


def _runtime_row(runtime: Runtime, is_baseline: bool) -> list[Cell]:
    if runtime.cores_busy is None:
        return [runtime.name, "", "", "", Span("did not run", "warning")]
    outputs: Cell = "the baseline" if is_baseline else "not compared"
    if runtime.agrees:
        outputs = Span("agree", "good")
    elif runtime.agrees is False:
        amount = f" by {runtime.max_difference:.2g}" if runtime.max_difference else ""
        outputs = Span("DIFFER" + amount, "critical")
    times = map(_time, (runtime.wall_seconds, runtime.cpu_seconds))
    return [
        runtime.name,
        *times,
        Number(f"{runtime.cores_busy:.1f}", value=runtime.cores_busy),
        outputs,
    ]


def _ranked(
    heading: str, columns: Sequence[Column], rows: Sequence[Sequence[Cell]], top: int | None
) -> Iterator[Block]:
    if shown := rows[:top]:
        yield Heading(heading, f"{len(shown):,} of {len(rows):,}" if len(shown) < len(rows) else "")
        yield Grid(columns, shown)


def _share(fraction: float) -> list[Cell]:
    text = "<1%" if 0 < fraction < 0.01 else format_percent(fraction)
    return [Number(text, value=fraction), Bar(fraction)]


def _count(count: float) -> Number:
    return Number(f"{round(count):,}", value=count)


def _time(seconds: float | None) -> Number:
    return Number(format_duration(seconds), value=seconds)


def _calls(calls: float | None) -> Cell:
    return "" if calls is None or calls == 1 else _count(calls)


def _flop_count(flops: int) -> str:
    for prefix, size in (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6)):
        if flops >= 0.9995 * size:
            return f"{flops / size:.3g} {prefix}FLOPs"
    return plural(flops, "FLOP")
