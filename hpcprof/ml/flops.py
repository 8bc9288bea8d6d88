"""The FLOPs of one call of a Keras model, a tf.function, a tf.Graph or a GraphDef."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from graphlib import CycleError
from pathlib import Path
from typing import Any

import tensorflow as tf

from hpcprof.errors import HpcprofError
from hpcprof.groups import grouped
from hpcprof.ml.graphs import ModelGraph, model_graph
from hpcprof.ml.model import ModelFlops, Operation, OperationType, Shape
from hpcprof.ml.nodes import final_nodes, in_order
from hpcprof.ml.replay import Replay
from hpcprof.ml.shapes import OpenShape, Shapes, pin_shapes
from hpcprof.ml.tensorflow_files import load_model
from hpcprof.ml.tracing import is_keras, trace_keras


def count_flops(
    model: Any, batch_size: int | None = None, input_shapes: Shapes | None = None
) -> ModelFlops:
    """``model`` may also be the path of one."""
    name = getattr(model, "name", None) or type(model).__name__
    if isinstance(model, Path):
        name, model = str(model), load_model(model)
    if is_keras(model):
        graph, inputs = trace_keras(model, batch_size, input_shapes)
        _, found = _count(model_graph(graph), None, None)
        parameters = int(model.count_params())
    else:
        source = model if isinstance(model, ModelGraph) else model_graph(model)
        try:
            inputs, found = _count(source, batch_size, input_shapes)
        except (CycleError, LookupError, RecursionError) as error:
            raise HpcprofError(f"the graph is malformed ({error!r}). Export it again.") from error
        parameters = None
    counted = sorted((each for each in found if each.flops), key=lambda each: -(each.flops or 0))
    total = sum(each.flops or 0 for each in counted)
    return ModelFlops(
        name=str(name),
        inputs=inputs,
        parameters=parameters,
        total=total,
        types=_by_type(counted, total),
        operations=tuple(counted),
        uncounted=tuple(each for each in found if each.flops is None),
    )


def _count(
    source: ModelGraph, batch_size: int | None, input_shapes: Shapes | None
) -> tuple[dict[str, Shape], list[Operation]]:
    every_node = source.graph_def.node
    nodes = in_order(every_node, source.outputs or final_nodes(every_node))
    if not nodes:
        raise HpcprofError("the graph has no operations to count.")
    placeholders = {
        source.input_names.get(node.name, node.name): node
        for node in nodes
        if _is_input(node) and node.name not in source.captures
    }
    declared = {name: _declared_shape(node) for name, node in placeholders.items()}
    inputs = pin_shapes(declared, batch_size, input_shapes, ordered=False)
    with tf.Graph().as_default():
        feeds = {name: make() for name, make in source.captures.items()}
        for name, node in placeholders.items():
            feeds[node.name] = tf.compat.v1.placeholder(node.attr["dtype"].type, inputs[name])
        replay = Replay(source.graph_def, resized=_resized(declared, inputs))
        return inputs, replay.count(nodes, feeds)


def _is_input(node: Any) -> bool:
    if node.op != "Placeholder" or node.attr["dtype"].type == tf.resource:
        return False
    # Freezing a graph leaves placeholders of this name where its loops' variables were.
    return "unused_control_flow_input" not in node.name


def _declared_shape(node: Any) -> OpenShape:
    shape = tf.TensorShape(node.attr["shape"].shape if "shape" in node.attr else None)
    return None if shape.rank is None else list(shape)


def _resized(declared: Mapping[str, OpenShape], pinned: Mapping[str, Shape]) -> bool:
    return not all(
        tf.TensorShape(declared[name]).is_compatible_with(pinned[name]) for name in pinned
    )


def _by_type(operations: Sequence[Operation], total: int) -> tuple[OperationType, ...]:
    types = []
    for kind, same in grouped(operations, lambda operation: operation.type).items():
        flops = sum(operation.flops or 0 for operation in same)
        types.append(OperationType(kind, len(same), flops, flops / total))
    return tuple(sorted(types, key=lambda each: -each.flops))
