"""An ONNX model, its inputs, and the runtimes that can run it."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from numpy.typing import NDArray
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

from hpcprof.errors import HpcprofError
from hpcprof.ml.frameworks import error_summary
from hpcprof.ml.shapes import OpenShape, Shapes, describe_inputs, pin_shapes

Feeds = dict[str, NDArray[Any]]


class ZipMap(OpRun):  # type: ignore[misc]
    """A converted classifier ends with this operator, which the reference evaluator lacks."""

    op_domain = "ai.onnx.ml"

    def _run(
        self, scores: NDArray[Any], classlabels_int64s: Any = None, classlabels_strings: Any = None
    ) -> tuple[list[dict[object, float]]]:
        labels = classlabels_strings or classlabels_int64s
        return ([dict(zip(labels, row, strict=True)) for row in scores.tolist()],)


class OnnxModel:
    def __init__(self, model: Any) -> None:
        """``model`` is a path, a ModelProto, or the bytes of one."""
        try:
            if isinstance(model, Path):
                self._source: str | bytes = os.fspath(model)
                proto = onnx.load(self._source, format="protobuf", load_external_data=False)
            elif isinstance(model, bytes | onnx.ModelProto):
                self._source = model if isinstance(model, bytes) else model.SerializeToString()
                proto = onnx.load_from_string(self._source)
            else:
                raise HpcprofError(
                    f"cannot time a {type(model).__name__}. Pass an ONNX model or its path, and "
                    "the original's predict function in `others`."
                )
        except DecodeError:
            proto = onnx.ModelProto()
        if not proto.graph.output:
            raise HpcprofError("it is not an ONNX model, or is cut short. Export or copy it again.")
        self.name: str = str(model) if isinstance(model, Path) else proto.graph.name or "model"
        weights = {each.name for each in proto.graph.initializer}
        self._inputs = {
            each.name: each.type for each in proto.graph.input if each.name not in weights
        }

    def feeds(self, given: Any, batch_size: int | None, input_shapes: Shapes | None) -> Feeds:
        """``given`` in the model's types, or else seeded random values."""
        declared = {name: _declared_shape(kind) for name, kind in self._inputs.items()}
        if given is None:
            shapes = pin_shapes(declared, batch_size, input_shapes)
            random = np.random.default_rng(0)
            feeds = {
                name: _random(random, name, shapes[name], self._dtype(name)) for name in shapes
            }
        elif batch_size is None and input_shapes is None:
            feeds = self._converted(given)
        else:
            raise HpcprofError(
                "inputs bring their own shapes. Leave out the batch size and shapes."
            )
        for name, array in feeds.items():
            if not _fits(array.shape, declared[name]):
                wanted = describe_inputs({name: declared[name]})
                raise HpcprofError(f"the model takes {wanted}, not {list(array.shape)}.")
        return feeds

    def _converted(self, given: Any) -> Feeds:
        if not isinstance(given, Mapping) and len(self._inputs) == 1:
            given = dict.fromkeys(self._inputs, given)
        if not isinstance(given, Mapping) or given.keys() != self._inputs.keys():
            raise HpcprofError(f"give an array by name for each input: {', '.join(self._inputs)}.")
        return {name: _convert(name, given[name], self._dtype(name)) for name in self._inputs}

    def session(self, threads: int, profile_prefix: str | None = None) -> Any:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 4  # whatever it would log, it also raises
        if profile_prefix:
            options.enable_profiling, options.profile_file_prefix = True, profile_prefix
        try:
            return onnxruntime.InferenceSession(self._source, options, ["CPUExecutionProvider"])
        except Exception as error:
            raise HpcprofError(f"onnxruntime cannot load it: {error_summary(error)}") from error

    def reference(self) -> Callable[[None, Feeds], Any]:
        load = onnx.load if isinstance(self._source, str) else onnx.load_from_string
        run: Callable[[None, Feeds], Any] = ReferenceEvaluator(
            load(self._source), new_ops=[ZipMap]
        ).run
        return run

    def _dtype(self, name: str) -> np.dtype[Any]:
        if not (kind := self._inputs[name].tensor_type.elem_type):
            raise HpcprofError(f"input {name} is not a tensor, and hpcprof feeds only tensors.")
        dtype: np.dtype[Any] = onnx.helper.tensor_dtype_to_np_dtype(kind)
        return dtype


def _declared_shape(kind: Any) -> OpenShape:
    if not kind.tensor_type.HasField("shape"):
        return None
    return [dim.dim_value if dim.dim_value > 0 else None for dim in kind.tensor_type.shape.dim]


def _fits(shape: tuple[int, ...], declared: OpenShape) -> bool:
    if declared is None:
        return True
    return len(shape) == len(declared) and all(
        wanted in (None, size) for size, wanted in zip(shape, declared, strict=True)
    )


def _random(
    random: np.random.Generator, name: str, shape: tuple[int, ...], dtype: np.dtype[Any]
) -> NDArray[Any]:
    if dtype.kind in "OUS":
        raise HpcprofError(f"input {name} is text, which cannot be made up. Give it with --input.")
    try:
        # Whole numbers are often indexes or masks, for which 0 and 1 are nearly always valid.
        values = random.integers(0, 2, shape) if dtype.kind in "iub" else random.normal(size=shape)
        return np.asarray(values, dtype)
    except (MemoryError, ValueError) as error:
        raise HpcprofError(f"input {name} {list(shape)} is too large for memory.") from error


def _convert(name: str, values: Any, dtype: np.dtype[Any]) -> NDArray[Any]:
    try:
        array = np.asarray(values)
        converted = array.astype(dtype, order="C", copy=False)
        if dtype.kind in "fO" or np.array_equal(array, converted):
            return converted
    except (TypeError, ValueError):
        pass
    raise HpcprofError(f"input {name} takes {dtype} values, and those given are of another kind.")
