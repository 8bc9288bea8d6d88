"""What constants and shapes alone tell of a graph's loop: its length, and its lists' shapes."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf
from tensorflow.python.framework.tensor_util import try_evaluate_constant

_MOST_PASSES = 1_000_000
_SCALAR_OPERATIONS: dict[str, Callable[..., int]] = {
    "Add": operator.add,
    "AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Maximum": max,
    "Minimum": min,
    "Equal": operator.eq,
    "NotEqual": operator.ne,
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "LogicalAnd": operator.and_,
    "LogicalOr": operator.or_,
    "LogicalNot": operator.not_,
    "Identity": int,
}

# The value of each loop variable, by the name of the tensor that stands for it.
State = dict[str, int]


class _DependsOnData(Exception):
    pass


def static_value(tensor: Any) -> int | None:
    """The value of an integer or boolean scalar that does not depend on the data."""
    try:
        return _compile(tensor, {}, set())({})
    except _DependsOnData:
        return None


def count_passes(
    condition: Any, variables: Sequence[Any], first: Sequence[Any], following: Sequence[Any]
) -> int | None:
    """Step the counters that ``condition`` reads from their ``first`` values until it fails."""
    places = {
        variable.name: place
        for place, variable in enumerate(variables)
        if variable is not first[place]
    }
    needed: set[str] = set()
    steps: dict[str, Callable[[State], int]] = {}
    try:
        goes_on = _compile(condition, places, needed)
        while pending := needed - steps.keys():
            steps |= {name: _compile(following[places[name]], places, needed) for name in pending}
        state = {name: _compile(first[places[name]], {}, set())({}) for name in needed}
    except _DependsOnData:
        return None
    for passes in range(_MOST_PASSES + 1):
        if not goes_on(state):
            return passes
        state = {name: step(state) for name, step in steps.items()}
        if any(abs(value) >= 1 << 31 for value in state.values()):
            break  # TensorFlow's integers may wrap here, and Python's do not
    return None


def refine_list_shape(op: Any) -> None:
    """A recurrent layer's lists keep the open sizes it was saved with, so look at their items."""
    if op.type not in ("TensorListGetItem", "TensorListStack"):
        return
    origin, item = op.inputs[0].op, None
    while origin.type in ("Identity", "TensorListSetItem"):
        item = origin.inputs[2] if origin.type == "TensorListSetItem" else item
        origin = origin.inputs[0].op
    if op.type == "TensorListGetItem" and origin.type == "TensorListFromTensor" and item is None:
        op.outputs[0].set_shape(origin.inputs[0].shape[1:])
    elif op.type == "TensorListStack" and origin.type == "TensorListReserve" and item is not None:
        length = tf.TensorShape([static_value(origin.inputs[1])])
        op.outputs[0].set_shape(length.concatenate(item.shape))


def _compile(tensor: Any, places: dict[str, int], needed: set[str]) -> Callable[[State], int]:
    """A function that gives the tensor's value; adds the variables it reads to ``needed``."""
    if tensor is None or tensor.shape.rank != 0:
        raise _DependsOnData
    if not (tensor.dtype.is_integer or tensor.dtype.is_bool):
        raise _DependsOnData
    if tensor.name in places:
        needed.add(tensor.name)
        return operator.itemgetter(tensor.name)
    # tf.get_static_value gives up on a size picked out of a shape, as a sequence's length is.
    if (value := try_evaluate_constant(tensor)) is not None:
        constant = int(value)
        return lambda _: constant
    if (apply := _SCALAR_OPERATIONS.get(tensor.op.type)) is None:
        raise _DependsOnData
    operands = [_compile(operand, places, needed) for operand in tensor.op.inputs]
    return lambda state: apply(*[operand(state) for operand in operands])
