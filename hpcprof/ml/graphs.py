"""One form for the several things that TensorFlow calls a graph."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import tensorflow as tf

from hpcprof.errors import HpcprofError


@dataclass(frozen=True)
class ModelGraph:
    graph_def: Any
    outputs: Sequence[str] = ()  # if empty, the whole graph is counted
    input_names: Mapping[str, str] = field(default_factory=dict)  # where not the node's own
    # For each tensor that a function closed over, a function that makes one of its type and shape.
    captures: Mapping[str, Callable[[], Any]] = field(default_factory=dict)


def model_graph(model: Any) -> ModelGraph:
    if isinstance(model, tf.compat.v1.GraphDef):
        return ModelGraph(model)
    if getattr(model, "input_signature", None) and hasattr(model, "get_concrete_function"):
        model = model.get_concrete_function()
    graph = getattr(model, "graph", model)
    if not isinstance(graph, tf.Graph):
        raise HpcprofError(
            f"cannot count the FLOPs of a {type(model).__name__}. Pass a Keras model, a tf.Graph, "
            "a GraphDef, or what a tf.function's get_concrete_function() returns."
        )
    # TensorFlow runs only what a function's results and side effects need.
    results = [*getattr(graph, "outputs", ()), *getattr(graph, "control_outputs", ())]
    outputs = [result.name for result in results]
    return ModelGraph(graph.as_graph_def(add_shapes=True), outputs, captures=_captures(graph))


def _captures(graph: Any) -> dict[str, Callable[[], Any]]:
    variables = {id(each.handle): each for each in getattr(graph, "variables", ())}
    makers: dict[str, Callable[[], Any]] = {}
    for outside, inside in getattr(graph, "captures", ()):
        if (variable := variables.get(id(outside))) is not None:
            maker = partial(tf.raw_ops.VarHandleOp, dtype=variable.dtype, shape=variable.shape)
        elif inside.op.type == "Placeholder":
            maker = partial(tf.compat.v1.placeholder, inside.dtype, inside.shape)
        else:
            continue
        makers[inside.op.name] = maker
    return makers
