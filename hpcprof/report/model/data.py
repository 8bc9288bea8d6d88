"""A model's costs as data: the tables behind JSON, CSV and DataFrames."""

from __future__ import annotations

from collections.abc import Sequence

from hpcprof.errors import HpcprofError
from hpcprof.ml.model import ModelFlops, ModelTimes
from hpcprof.report.export import FORMAT_VERSION
from hpcprof.report.table import Table, same

ModelCost = ModelFlops | ModelTimes

_RUNTIME = "name threads calls wall_seconds cpu_seconds cores_busy agrees max_difference problem"


def model_tables(cost: ModelCost) -> dict[str, Table]:
    """The main table comes first."""
    if isinstance(cost, ModelTimes):
        return {
            "runtimes": Table.of(cost.runtimes, same(_RUNTIME)),
            "operators": Table.of(cost.operators, same("name type calls seconds share")),
            "types": Table.of(cost.types, same("type operators seconds share")),
        }
    everything = (*cost.operations, *cost.uncounted)
    return {
        "operations": Table.of(everything, same("name type calls flops why_uncounted")),
        "types": Table.of(cost.types, same("type operations flops share")),
    }


def model_document(costs: Sequence[ModelCost]) -> dict[str, object]:
    models = [
        {"name": cost.name, "inputs": cost.inputs, **_totals(cost), **model_tables(cost)}
        for cost in costs
    ]
    return {"format_version": FORMAT_VERSION, "models": models}


def joined_table(costs: Sequence[ModelCost], name: str | None, top: int | None) -> Table:
    """One table of all the models that have it, with a column that says whose each row is."""
    every = [(cost.name, model_tables(cost)) for cost in costs]
    if name in (None, "types") and len({type(cost) for cost in costs}) > 1:
        raise HpcprofError(
            "ONNX and TensorFlow models have different tables. Give one kind at a time, or "
            "choose --table operations, operators or runtimes."
        )
    name = name or next(iter(every[0][1]))
    having = [(model, tables[name]) for model, tables in every if name in tables]
    if not having:
        raise HpcprofError(f"there is no table '{name}' here. Try: {', '.join(every[0][1])}.")
    rows = [(model, *row) for model, table in having for row in table.rows[:top]]
    return Table(("model", *having[0][1].columns), rows)


def _totals(cost: ModelCost) -> dict[str, object]:
    if isinstance(cost, ModelTimes):
        return {"verdict": cost.verdict, "notes": cost.notes}
    return {"flops": cost.total, "lower_bound": cost.lower_bound, "parameters": cost.parameters}
