"""Gives every input of a model a definite shape, without which no cost is defined."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence

from hpcprof.errors import HpcprofError
from hpcprof.ml.model import Shape

# None stands for an open dimension, or for the whole shape when even the rank is open.
OpenShape = Sequence[int | None] | None
# By input name; a model with one input needs no name.
Shapes = Mapping[str, Sequence[int | None]] | Sequence[int | None]


def pin_shapes(
    declared: Mapping[str, OpenShape], batch_size: int | None, given: Shapes | None
) -> dict[str, Shape]:
    """``given`` replaces ``declared``; ``batch_size`` then fills each open first dimension."""
    if batch_size is not None and batch_size < 1:
        raise HpcprofError(f"the batch size must be 1 or more, not {batch_size}.")
    shapes = {**declared, **_by_name(given, list(declared))}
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


def _by_name(given: Shapes | None, names: list[str]) -> Mapping[str, OpenShape]:
    if given is None:
        return {}
    known = f"The model's inputs are: {', '.join(names) or 'none'}."
    if not isinstance(given, Mapping):
        if len(names) != 1:
            raise HpcprofError(f"say which input the shape is for. {known}")
        return {names[0]: given}
    for name in given:
        if name not in names:
            raise HpcprofError(f"there is no input '{name}'. {known}")
    return given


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
