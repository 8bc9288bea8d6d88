"""The FLOPs of one TensorFlow operation. A multiply-add is two, as in TensorFlow's counter."""

from __future__ import annotations

from collections.abc import Callable
from math import prod
from typing import Any

from hpcprof.ml.model import Shape


class Uncounted(Exception):
    """The reason that an operation has no count."""


_MOVES_DATA = """
    Assert Assign AssignVariableOp BatchToSpaceND Bitcast BroadcastTo Cast CheckNumerics Concat
    ConcatV2 Const DepthToSpace Diag DiagPart DynamicPartition DynamicStitch EnsureShape ExpandDims
    ExtractImagePatches Fill Gather GatherNd GatherV2 Identity IdentityN MatrixBandPart
    MatrixDiagPartV3 MatrixDiagV3 Merge MirrorPad OneHot OnesLike Pack Pad PadV2 Placeholder
    PreventGradient Rank ReadVariableOp Reshape ResizeNearestNeighbor ResourceGather
    ResourceGatherNd RestoreV2 ReverseSequence ReverseV2 Roll SaveV2 Select SelectV2 Shape ShapeN
    Size Slice Snapshot SpaceToBatchND SpaceToDepth Split SplitV Squeeze StopGradient StridedSlice
    StridedSliceGrad Switch TensorScatterUpdate Tile Transpose Unpack Variable VariableV2 ZerosLike
"""
_ONE_PER_ELEMENT = """
    Abs Acos Add AddV2 Asin Atan Atan2 BiasAdd Ceil Cos Cosh Div DivNoNan Elu Equal Erf Erfc Exp
    Expm1 Floor FloorDiv FloorMod Greater GreaterEqual IsFinite IsInf IsNan LeakyRelu Less
    LessEqual Log Log1p Maximum Minimum Mul MulNoNan Neg NotEqual Pow RealDiv Reciprocal Relu Relu6
    ReluGrad Rint Round Rsqrt Selu Sigmoid Sign Sin Sinh Softplus Softsign Sqrt Square Sub Tan Tanh
"""
_FREE = frozenset(_MOVES_DATA.split())


def operation_flops(op: Any) -> int:
    """Raises Uncounted where the count would be a guess."""
    if op.type in _FREE or op.type.startswith(("TensorList", "TensorArray")):
        return 0
    dtypes = [tensor.dtype for tensor in (*op.inputs, *op.outputs)]
    if any(dtype.is_complex for dtype in dtypes):
        raise Uncounted("it works on complex numbers")
    if not any(dtype.is_floating or dtype.is_quantized for dtype in dtypes):
        # Index arithmetic is no part of the cost, but the products of a quantized layer are.
        if op.type.startswith(("BatchMatMul", "Conv", "Einsum", "MatMul")):
            raise Uncounted("it works on integers")
        return 0
    if op.type not in _FORMULAS:
        raise Uncounted("there is no formula for it")
    return _FORMULAS[op.type](op)


def _shape(tensor: Any) -> Shape:
    if not tensor.shape.is_fully_defined():
        raise Uncounted("its shape cannot be told from the graph")
    return tuple(tensor.shape)


def _size(tensor: Any) -> int:
    return prod(_shape(tensor))


def _per_element(flops: int) -> Callable[[Any], int]:
    return lambda op: flops * _size(op.outputs[0])


def _matrix_product(transposed: str) -> Callable[[Any], int]:
    return lambda op: (
        2 * _size(op.outputs[0]) * _shape(op.inputs[0])[-2 if op.get_attr(transposed) else -1]
    )


def _convolution(filters: Any, outputs: Any, channel_axes: int = 1) -> int:
    """Each output is a dot product with one filter."""
    return 2 * _size(outputs) * prod(_shape(filters)[:-channel_axes])


def _reduction(op: Any) -> int:
    return max(_size(op.inputs[0]) - _size(op.outputs[0]), 0)


def _window(op: Any) -> int:
    size: int = prod(op.get_attr("ksize"))
    return size


def _batch_norm(op: Any) -> int:
    if op.get_attr("is_training"):
        raise Uncounted("there is no formula for it in training")
    return 2 * _size(op.inputs[0])


def _einsum(op: Any) -> int:
    """As TensorFlow runs it: sum out what only one operand has, then multiply."""
    terms, result = op.get_attr("equation").decode().replace(" ", "").split("->")
    operands = [
        _label(term, _shape(tensor))
        for term, tensor in zip(terms.split(","), op.inputs, strict=True)
    ]
    kept = _label(result, _shape(op.outputs[0]))
    shared = operands[0].keys() & operands[1].keys() if len(operands) == 2 else set()
    flops = sum(
        prod(sizes.values()) - prod(sizes[label] for label in sizes.keys() & {*kept, *shared})
        for sizes in operands
    )
    if len(operands) == 1:
        return flops
    contracted = [operands[0][label] for label in shared - kept.keys()]
    return flops + prod(kept.values()) * (2 * prod(contracted) if contracted else 1)


def _label(term: str, shape: Shape) -> dict[str, int]:
    """The size of each label; those under an ellipsis are numbered from the right."""
    before, _, after = term.partition("...")
    unnamed = map(str, range(len(shape) - len(before) - len(after), 0, -1))
    return dict(zip([*before, *unnamed, *after], shape, strict=True))


_GROUPS: dict[str, Callable[[Any], int]] = {
    _ONE_PER_ELEMENT: _per_element(1),
    "ClipByValue SquaredDifference": _per_element(2),
    "LogSoftmax Softmax": _per_element(5),
    "AddN": lambda op: (len(op.inputs) - 1) * _size(op.outputs[0]),
    "MatMul": _matrix_product("transpose_a"),
    "BatchMatMul BatchMatMulV2 BatchMatMulV3": _matrix_product("adj_x"),
    "Einsum": _einsum,
    "Conv Conv2D Conv3D": lambda op: _convolution(op.inputs[1], op.outputs[0]),
    "DepthwiseConv2dNative": lambda op: _convolution(op.inputs[1], op.outputs[0], 2),
    # A transposed convolution, or a gradient: the products of the convolution that it reverses.
    "Conv2DBackpropInput Conv3DBackpropInputV2": lambda op: _convolution(*op.inputs[1:]),
    "Conv2DBackpropFilter Conv3DBackpropFilterV2": lambda op: _convolution(
        op.outputs[0], op.inputs[2]
    ),
    "AvgPool AvgPool3D MaxPool MaxPool3D": lambda op: _window(op) * _size(op.outputs[0]),
    "ArgMax ArgMin BiasAddGrad Max Min Prod Sum": _reduction,
    "Mean": lambda op: _size(op.inputs[0]),
    "FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3": _batch_norm,
}
_FORMULAS = {kind: formula for kinds, formula in _GROUPS.items() for kind in kinds.split()}
