"""Gives every input of a model a definite shape, without which no cost is defined."""

from __future__ import annotations

import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from hpcprof.errors import HpcprofError
from hpcprof.ml.model import Shape

# None stands for an open dimension, or for the whole shape when even the rank is open.
OpenShape = Sequence[int | None] | None
_Sizes = Sequence[int | None]
# By input name, or in the order of the inputs, or the shape of the only input.
Shapes = Mapping[str, _Sizes] | Sequence[_Sizes] | _Sizes


def pin_shapes(
    declared: Mapping[str, OpenShape],
    batch_size: int | None,
    given: Shapes | None,
    *,
    ordered: bool = True,
) -> dict[str, Shape]:
    """``given`` replaces ``declared``; ``batch_size`` then fills each open first dimension.

    Unless the user knows the order of ``declared``, several inputs must be given by name.
    """
    if batch_size is not None and batch_size < 1:
        raise HpcprofError(f"the batch size must be 1 or more, not {batch_size}.")
    shapes = {**declared, **_by_name(given, list(declared), ordered)}
    firsts = {shape[0] for shape in shapes.values() if shape}
    if batch_size is not None and not firsts & {None, batch_size}:
        raise HpcprofError(
            f"no input has an open batch dimension to set to {batch_size} "
            f"({describe_inputs(shapes) or 'there are no inputs'}). "
            "Leave the batch size out, or give whole shapes instead."
        )
    return {name: _pin(name, shape, batch_size or 1) for name, shape in shapes.items()}


def describe_inputs(shapes: Mapping[str, OpenShape]) -> str:
    return ", ".join(f"{name} {_describe(shape)}" for name, shape in shapes.items())


def _describe(shape: OpenShape) -> str:
    if shape is None:
        return "of any shape"
    return "[" + ", ".join("?" if size is None else str(size) for size in shape) + "]"


def shape_list(given: Any) -> list[OpenShape]:
    """Unnamed shapes: a list of them, or one alone."""
    if not isinstance(given, Iterable) or isinstance(given, str):
        raise HpcprofError(f"a shape is a list of whole numbers such as [1, 100], not {given!r}.")
    items = list(given)
    return items if items and all(isinstance(each, Iterable) for each in items) else [items]


def _by_name(given: Shapes | None, names: list[str], ordered: bool) -> Mapping[str, OpenShape]:
    if given is None:
        return {}
    known = f"The model's inputs are: {', '.join(names) or 'none'}."
    if not isinstance(given, Mapping):
        shapes = shape_list(given)
        if len(shapes) != len(names) or (len(names) > 1 and not ordered):
            raise HpcprofError(f"say which input each shape is for, by its name. {known}")
        return dict(zip(names, shapes, strict=True))
    # TensorFlow calls a node x and its tensor x:0, and converters to ONNX keep either.
    spellings = {other: name for name in names for other in (f"{name}:0", name.removesuffix(":0"))}
    spellings |= {name: name for name in names}
    for name in given:
        if name not in spellings:
            raise HpcprofError(f"there is no input '{name}'. {known}")
    return {spellings[name]: shape for name, shape in given.items()}


def _pin(name: str, shape: OpenShape, batch_size: int) -> Shape:
    if shape is None or None in shape[1:]:
        sizes = [str(size or ("N" if at else batch_size)) for at, size in enumerate(shape or "")]
        example = ",".join(sizes or ["N", "N"])
        raise HpcprofError(
            f"the cost depends on the size of {name} {_describe(shape)}. Give it: "
            f"--shape {name}={example}, or input_shapes={{'{name}': [{example}]}} in Python."
        )
    try:
        pinned = tuple(batch_size if size is None else operator.index(size) for size in shape)
        if all(size >= 0 for size in pinned):
            return pinned
    except TypeError:
        pass
    raise HpcprofError(f"the shape of input {name} must be whole numbers, not {shape}.")
