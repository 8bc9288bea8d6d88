"""Rebuilds a GraphDef node by node with definite input shapes, and counts as it goes.

TensorFlow infers each new node's shape, so the inputs' sizes reach the inside of functions, loops
and branches, where its own counter does not look. The model is never run.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import tensorflow as tf

from hpcprof.errors import HpcprofError
from hpcprof.ml.formulas import Uncounted, operation_flops
from hpcprof.ml.loops import count_passes, refine_list_shape, static_value
from hpcprof.ml.model import Operation
from hpcprof.ml.nodes import in_order, output_names, source_name, unchanged_arguments

Tensor = Any

# TensorFlow 1 has no bodies: a node is in a loop or a branch when it lies between these. A loop
# passes Enter, Merge, Switch and Exit, and a branch Switch and Merge, so either adds up to zero.
_NESTING = {"Enter": 2, "Merge": -1, "Switch": 1, "Exit": -2}
_PASSED_THROUGH = ("Enter", "Exit", "LoopCond", "NextIteration", "PlaceholderWithDefault")


@dataclass
class _Scope:
    """The graph itself, or one call of a function."""

    path: str
    tensors: dict[str, Tensor]
    operations: list[Operation] = field(default_factory=list)
    nesting: dict[str, int] = field(default_factory=dict)

    def define(self, name: str, outputs: Sequence[Tensor], labels: Sequence[str] = ()) -> None:
        for index, output in enumerate(outputs):
            label = labels[index] if labels else f"output:{index}"
            self.tensors[f"{name}:{index}"] = self.tensors[f"{name}:{label}"] = output
        if outputs:
            self.tensors[name] = outputs[0]


class Replay:
    """Use it inside an empty default graph, in which ``feeds`` stand for the inputs."""

    def __init__(self, graph_def: Any, *, resized: bool) -> None:
        self._functions = {each.signature.name: each for each in graph_def.library.function}
        # The shapes saved with a graph are stale once a size that it declared has been changed.
        self._resized = resized

    def count(self, nodes: Sequence[Any], feeds: Mapping[str, Tensor]) -> list[Operation]:
        scope = _Scope("", {})
        for node in nodes:
            if node.name in feeds:
                scope.define(node.name, [feeds[node.name]])
            else:
                self._add(node, scope)
        return scope.operations

    def _add(self, node: Any, scope: _Scope) -> None:
        # In a loop or branch that was traced from Python, a node's name has its path already.
        name = scope.path + node.name.removeprefix(scope.path)
        references = [reference for reference in node.input if not reference.startswith("^")]
        inputs = [scope.tensors.get(reference) for reference in references]
        labels: Sequence[str] = ()
        if any(tensor is None for tensor in inputs):
            outputs, found = self._without_inputs(node, name)
        elif node.op in _PASSED_THROUGH:
            outputs, found = inputs, []
        elif node.op in ("PartitionedCall", "StatefulPartitionedCall"):
            outputs, found = self._call(node.attr["f"].func.name, inputs, name)
        elif node.op in self._functions:
            outputs, found = self._call(node.op, inputs, name)
            labels = [f"{arg.name}:0" for arg in self._functions[node.op].signature.output_arg]
        elif node.op in ("While", "StatelessWhile"):
            outputs, found = self._loop(node, inputs, name)
        elif node.op in ("If", "StatelessIf", "Case", "StatelessCase"):
            outputs, found = self._branch(node, inputs, name)
        else:
            outputs, found, labels = self._primitive(node, inputs, name)
        scope.define(node.name, outputs, labels)

        sources = node.input[:1] if node.op == "Switch" else node.input
        nesting = max((scope.nesting.get(source_name(each), 0) for each in sources), default=0)
        scope.nesting[node.name] = nesting + _NESTING.get(node.op, 0)
        if nesting > 0:
            found = _repeated(found, None, "it is in a TensorFlow 1 loop or branch")
        scope.operations += found

    def _primitive(
        self, node: Any, inputs: list[Tensor], name: str
    ) -> tuple[list[Tensor], list[Operation], list[str]]:
        attributes = {key: value for key, value in node.attr.items() if not key.startswith("_")}
        try:
            op = tf.compat.v1.get_default_graph().create_op(node.op, inputs, attrs=attributes)
        except (RuntimeError, tf.errors.NotFoundError):
            return [], [Operation(name, node.op, None, 1, "this TensorFlow lacks it")], []
        except (ValueError, tf.errors.OpError) as error:
            reason = str(error).partition(" for '")[0].splitlines()[0]
            raise HpcprofError(
                f"{name} cannot take its input: {reason}. Check the shapes."
            ) from error
        if node.op == "ReadVariableOp" or not self._resized:
            for output, shape in zip(op.outputs, _saved_shapes(node), strict=False):
                if output.shape.is_compatible_with(shape):
                    output.set_shape(shape)
        refine_list_shape(op)
        try:
            flops = operation_flops(op)
            found = [Operation(name, node.op, flops)] if flops else []
        except Uncounted as reason:
            found = [Operation(name, node.op, None, 1, str(reason))]
        return op.outputs, found, output_names(op)

    def _without_inputs(self, node: Any, name: str) -> tuple[list[Tensor], list[Operation]]:
        """A node at the head of a TensorFlow 1 loop, or after one that could not be rebuilt."""
        outputs = []
        if node.op == "Merge":
            shapes = [] if self._resized else _saved_shapes(node)
            dtype = tf.as_dtype(node.attr["T"].type)
            outputs = [tf.compat.v1.placeholder(dtype, shapes[0] if shapes else None)]
        if outputs or node.op in ("Identity", "NoOp"):
            return outputs, []
        return [], [Operation(name, node.op, None, 1, "it follows an unknown operation")]

    def _call(
        self, function_name: str, inputs: Sequence[Tensor], name: str
    ) -> tuple[list[Tensor], list[Operation]]:
        function = self._functions[function_name]
        arguments = [argument.name for argument in function.signature.input_arg]
        # Wrappers nest deeply in a SavedModel, and their names tell a reader nothing.
        path = name.rpartition("/")[0] if "PartitionedCall" in name.rpartition("/")[2] else name
        scope = _Scope(path and path + "/", dict(zip(arguments, inputs, strict=True)))
        results = [function.ret[result.name] for result in function.signature.output_arg]
        for node in in_order(function.node_def, [*results, *function.control_ret.values()]):
            self._add(node, scope)
        return [scope.tensors.get(result) for result in results], scope.operations

    def _loop(
        self, node: Any, first: list[Tensor], name: str
    ) -> tuple[list[Tensor], list[Operation]]:
        body = node.attr["body"].func.name
        variables = [
            # A handle carries the shape of what it holds, which a placeholder would lose.
            tensor if unchanged or _is_handle(tensor) else _stand_in(tensor, [tensor])
            for tensor, unchanged in zip(
                first, unchanged_arguments(self._functions[body]), strict=True
            )
        ]
        while True:
            following, found = self._call(body, variables, name)
            changing = [
                place
                for place, (now, then) in enumerate(zip(variables, following, strict=True))
                if not _is_handle(now) and not _common_shape([then]).is_subtype_of(now.shape)
            ]
            if not changing:
                break
            for place in changing:
                variables[place] = _stand_in(variables[place], [variables[place], following[place]])
        (condition,), tests = self._call(node.attr["cond"].func.name, variables, name)
        passes = count_passes(condition, variables, first, following)
        why = "it is in a loop whose length is only known at run time"
        found = _repeated(found, passes, why)
        found += _repeated(tests, None if passes is None else passes + 1, why)
        pairs = zip(variables, following, strict=True)
        return [then if _is_handle(now) else now for now, then in pairs], found

    def _branch(
        self, node: Any, inputs: list[Tensor], name: str
    ) -> tuple[list[Tensor], list[Operation]]:
        if node.op.endswith("If"):
            branches = [node.attr["else_branch"].func, node.attr["then_branch"].func]
        else:
            branches = list(node.attr["branches"].list.func)
        choice = static_value(inputs[0])
        if choice is not None:
            # An index out of range means the last branch.
            branches = [branches[choice if 0 <= choice < len(branches) else -1]]
        calls = [self._call(branch.name, inputs[1:], name) for branch in branches]
        outputs = [
            each[0] if len(each) == 1 or each[0] is None else _stand_in(each[0], each)
            for each in zip(*(results for results, _ in calls), strict=True)
        ]
        # Whichever branch runs costs at least what the cheapest does.
        cheapest, *others = sorted((found for _, found in calls), key=_total)
        if any(_total(found) > _total(cheapest) or _has_gaps(found) for found in others):
            why = "the data picks its branch, so only the cheapest is counted"
            cheapest.append(Operation(name, node.op, None, 1, why))
        return outputs, cheapest


def _saved_shapes(node: Any) -> list[Any]:
    saved = node.attr["_output_shapes"].list.shape if "_output_shapes" in node.attr else []
    return [tf.TensorShape(shape) for shape in saved]


def _is_handle(tensor: Tensor) -> bool:
    return tensor.dtype in (tf.resource, tf.variant)


def _common_shape(tensors: Sequence[Tensor | None]) -> Any:
    first, *rest = (tf.TensorShape(None) if each is None else each.shape for each in tensors)
    return first.most_specific_common_supertype(rest)


def _stand_in(like: Tensor, values: Sequence[Tensor | None]) -> Tensor:
    """A tensor that might hold any of ``values``."""
    return tf.compat.v1.placeholder(like.dtype, _common_shape(values))


def _total(operations: list[Operation]) -> int:
    return sum(operation.flops or 0 for operation in operations)


def _has_gaps(operations: list[Operation]) -> bool:
    return any(operation.flops is None for operation in operations)


def _repeated(operations: list[Operation], times: int | None, why: str) -> list[Operation]:
    if times is None:
        return [replace(each, flops=None, calls=None, why_uncounted=why) for each in operations]
    return [
        replace(
            each, flops=each.flops and each.flops * times, calls=each.calls and each.calls * times
        )
        for each in operations
        if times
    ]
