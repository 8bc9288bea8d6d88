"""What a model should cost, from Python."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from hpcprof.api.frames import to_frame
from hpcprof.errors import HpcprofError
from hpcprof.ml import model as costs
from hpcprof.ml.frameworks import about, framework_of, require
from hpcprof.ml.shapes import Shapes
from hpcprof.report.formats import render
from hpcprof.report.subjects.model import document


class FlopCount:
    """The cost of one call of a model. Printing it gives the report of ``hpcprof model``."""

    total: int
    """Floating-point operations, with a multiply-add as two."""
    lower_bound: bool
    """True when some operations could not be counted; ``operations`` says which, and why."""
    parameters: int | None
    """The number of weights, for a Keras model."""
    inputs: dict[str, tuple[int, ...]]
    """The shapes that were counted for."""
    operations: pd.DataFrame
    """name, type, calls, flops, why_uncounted; the costliest first."""
    types: pd.DataFrame
    """type, operations, flops, share."""

    def __init__(self, cost: costs.ModelFlops) -> None:
        self._cost = cost
        self.total, self.lower_bound = cost.total, cost.lower_bound
        self.parameters, self.inputs = cost.parameters, dict(cost.inputs)
        tables = document(cost).tables
        self.operations, self.types = to_frame(tables["operations"]), to_frame(tables["types"])

    def __repr__(self) -> str:
        return "".join(render(document(self._cost), "text")).rstrip()


class ModelTiming:
    """Runtimes side by side. Printing it gives the report of ``hpcprof model``."""

    verdict: str
    """Which runtime to use."""
    runtimes: pd.DataFrame
    """name, threads, calls, wall_seconds, cpu_seconds, cores_busy, agrees, max_difference,
    problem. Times are for one call, and outputs are compared with those of the first row."""
    operators: pd.DataFrame
    """name, type, calls, seconds, share; in the first of ``runtimes``, the slowest first."""
    types: pd.DataFrame
    """type, operators, seconds, share."""
    notes: tuple[str, ...]

    def __init__(self, cost: costs.ModelTimes) -> None:
        self._cost = cost
        self.verdict, self.notes = cost.verdict, cost.notes
        tables = document(cost).tables
        self.runtimes, self.operators = to_frame(tables["runtimes"]), to_frame(tables["operators"])
        self.types = to_frame(tables["types"])

    def __repr__(self) -> str:
        return "".join(render(document(self._cost), "text")).rstrip()


def count_flops(
    model: object, *, batch_size: int | None = None, input_shapes: Shapes | None = None
) -> FlopCount:
    """Count the floating-point operations of one call of a model, without running it.

    ``model`` is a Keras model, a tf.Graph, a GraphDef, a concrete function, or the path of a
    saved model. ``batch_size`` fills each open first dimension, and is 1 by default.
    ``input_shapes`` gives whole shapes: one, a list of them, or a mapping from input names.
    """
    model = _as_path(model)
    with about(model):
        _check(model, "tensorflow", "FLOPs are counted for TensorFlow only; try time_model().")
        from hpcprof.ml import flops

        return FlopCount(flops.count_flops(model, batch_size, input_shapes))


def time_model(
    model: object,
    inputs: object = None,
    *,
    batch_size: int | None = None,
    input_shapes: Shapes | None = None,
    threads: Sequence[int] | None = None,
    reference: bool | None = None,
    others: Mapping[str, Callable[..., Any]] | None = None,
    seconds: float = 0.5,
) -> ModelTiming:
    """Time an ONNX model's operators, and several ways to run it, for ``seconds`` each.

    ``model`` is a ModelProto, its bytes or its path. ``inputs`` is an array, or a mapping from
    input names to arrays; without it, random values fill ``batch_size`` or ``input_shapes``.
    ``threads`` are the counts to give onnxruntime: by default 1, 2, 4, ... up to all usable CPUs.
    ``reference`` adds ONNX's reference evaluator, which by default runs for small models.
    ``others`` names more functions to time, such as the original model's ``predict``; each is
    called with the inputs as positional arguments.
    """
    model = _as_path(model)
    with about(model):
        _check(model, "onnx", "only ONNX models are timed; try count_flops().")
        from hpcprof.ml import runtimes

        times = runtimes.time_model(
            model,
            inputs,
            batch_size=batch_size,
            input_shapes=input_shapes,
            threads=threads,
            reference=reference,
            others=others,
            seconds=seconds,
        )
        return ModelTiming(times)


def _as_path(model: object) -> object:
    return Path(model) if isinstance(model, str | os.PathLike) else model


def _check(model: object, framework: str, otherwise: str) -> None:
    if isinstance(model, Path) and framework_of(model) != framework:
        raise HpcprofError(otherwise)
    require(framework)
