"""The wiring of TensorFlow's NodeDef messages, in a GraphDef or a FunctionDef."""

from __future__ import annotations

import graphlib
from collections.abc import Iterable, Sequence
from typing import Any


def source_name(reference: str) -> str:
    """The node behind ``node``, ``node:1``, ``node:output:1`` or ``^node``."""
    return reference.lstrip("^").partition(":")[0]


def in_order(nodes: Iterable[Any], outputs: Sequence[str]) -> list[Any]:
    """The nodes that ``outputs`` need, each after its inputs."""
    by_name = {node.name: node for node in nodes}
    needs: dict[str, list[str]] = {}
    pending = [name for name in map(source_name, outputs) if name in by_name]
    while pending:
        name = pending.pop()
        if name not in needs:
            sources = [
                source for source in map(source_name, by_name[name].input) if source in by_name
            ]
            pending += sources
            # A TensorFlow 1 loop is a cycle, which is cut where it turns back.
            needs[name] = [source for source in sources if by_name[source].op != "NextIteration"]
    return [by_name[name] for name in graphlib.TopologicalSorter(needs).static_order()]


def final_nodes(nodes: Sequence[Any]) -> list[str]:
    """The nodes whose results nothing reads, less those that initialize variables."""
    read = {source_name(name) for node in nodes for name in node.input if name[:1] != "^"}
    return [
        node.name
        for node in nodes
        if node.name not in read and node.op != "NoOp" and not _initializes(node)
    ]


def _initializes(node: Any) -> bool:
    return node.op in ("Assign", "AssignVariableOp") and node.name == f"{node.input[0]}/Assign"


def unchanged_arguments(body: Any) -> list[bool]:
    """For each argument of a loop's body, whether it is returned as it came."""
    copies = {node.name: node.input[0] for node in body.node_def if node.op == "Identity"}
    unchanged = []
    for argument, result in zip(body.signature.input_arg, body.signature.output_arg, strict=True):
        name = source_name(body.ret[result.name])
        while name in copies:
            name = source_name(copies.pop(name))
        unchanged.append(name == argument.name)
    return unchanged


def output_names(op: Any) -> list[str]:
    """What a FunctionDef calls each output of an operation, after the node's name."""
    names = []
    for output in op.op_def.output_arg:
        count = op.get_attr(output.number_attr) if output.number_attr else 1
        if output.type_list_attr:
            count = len(op.get_attr(output.type_list_attr))
        names += [f"{output.name}:{index}" for index in range(count)]
    return names
