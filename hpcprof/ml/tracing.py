"""Turns a Keras model into the graph of one inference."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from hpcprof.errors import HpcprofError
from hpcprof.ml.frameworks import error_summary
from hpcprof.ml.model import Shape
from hpcprof.ml.shapes import OpenShape, Shapes, describe_inputs, pin_shapes, shape_list


def is_keras(model: Any) -> bool:
    """True for a model of Keras 3 or of tf_keras, which share no base class."""
    return hasattr(model, "count_params") and callable(model)


def trace_keras(
    model: Any, batch_size: int | None, input_shapes: Shapes | None
) -> tuple[Any, dict[str, Shape]]:
    if (backend := tf.keras.backend.backend()) != "tensorflow":
        raise HpcprofError(
            f"Keras is using {backend}, and FLOPs are counted on TensorFlow's graph. "
            "Set KERAS_BACKEND=tensorflow, or save the model and run `hpcprof model` on the file."
        )
    if tensors := getattr(model, "inputs", None):
        shapes = pin_shapes({each.name: each.shape for each in tensors}, batch_size, input_shapes)
        specs = [tf.TensorSpec(shapes[each.name], each.dtype) for each in tensors]
        layout = getattr(model, "input", None)
        arguments = specs[0] if layout is None else tf.nest.pack_sequence_as(layout, specs)
        # Not model(), which refuses an input of another size even when every layer would take it.
        forward = model.call
    else:
        shapes = pin_shapes(_built_shapes(model, input_shapes), batch_size, input_shapes)
        specs = [tf.TensorSpec(shape, model.input_dtype) for shape in shapes.values()]
        arguments, forward = specs[0] if len(specs) == 1 else specs, model
    try:
        function = tf.function(lambda inputs: forward(inputs, training=False))
        return function.get_concrete_function(arguments).graph, shapes
    except Exception as error:
        raise HpcprofError(
            f"{model.name} cannot take {describe_inputs(shapes)}: {error_summary(error)}"
        ) from error


def _built_shapes(model: Any, given: Shapes | None) -> dict[str, OpenShape]:
    """A subclassed model declares no inputs, but remembers the shape that it was built for."""
    if isinstance(given, Mapping):
        return dict.fromkeys(given)
    if given is not None and (count := len(shape_list(given))) > 1:
        return {f"input_{number}": None for number in range(1, count + 1)}
    shape = (model.get_build_config() or {}).get("input_shape")
    if isinstance(shape, list | tuple) and all(isinstance(size, int | None) for size in shape):
        return {"input": [None, *shape[1:]]}
    return {"input": None}
