"""Reads a TensorFlow or Keras model without running any code that came with it."""

from __future__ import annotations

import re
import zipfile
from pathlib import Path
from typing import Any

import tensorflow as tf
from google.protobuf import message, text_format
from tensorflow.core.protobuf import saved_model_pb2

from hpcprof.errors import HpcprofError
from hpcprof.ml.frameworks import KERAS_SUFFIXES, error_summary
from hpcprof.ml.graphs import ModelGraph
from hpcprof.ml.nodes import source_name

# Before this release, a crafted file could run code in spite of safe_mode.
_SAFE_KERAS = (3, 11, 3)


def load_model(path: Path) -> Any:
    """A Keras model, or a ModelGraph."""
    if path.suffix.lower() in KERAS_SUFFIXES:
        return _load_keras(path)
    if path.is_dir():
        path /= "saved_model.pb"
    if path.stem == "saved_model":
        # tf.saved_model.load would run the model's initializers, which can read and write files.
        return _serving_graph(path, _parse(path, saved_model_pb2.SavedModel()))
    return ModelGraph(_parse(path, tf.compat.v1.GraphDef()))


def _load_keras(path: Path) -> Any:
    import keras

    if tuple(map(int, re.findall(r"\d+", keras.__version__))) < _SAFE_KERAS:
        raise HpcprofError(
            f"Keras {keras.__version__} cannot open a model file safely. Upgrade it, or load a "
            "model that you trust yourself and pass it to hpcprof.count_flops()."
        )
    # For such a file, Keras's own message wrongly says that it does not exist.
    if path.suffix.lower() == ".keras" and path.is_file() and not zipfile.is_zipfile(path):
        raise HpcprofError(
            "it is not the zip archive that Keras 3 saves, or is cut short. Save or copy it again; "
            "if it is from Keras 2, rename it to .h5."
        )
    try:
        # An absolute path, since Keras would fetch one that looks like an address.
        return keras.saving.load_model(path.absolute(), compile=False, safe_mode=True)
    except Exception as error:
        if re.search("safe_mode|Could not locate|Unknown layer", str(error)):
            raise HpcprofError(
                "it needs Python code of its own (a Lambda or a custom layer), which hpcprof does "
                "not run from a file. If you trust it, load it in Python and pass it to "
                "hpcprof.count_flops()."
            ) from error
        raise HpcprofError(
            f"Keras cannot read it as a whole model, as model.save() writes: {error_summary(error)}"
        ) from error


def _parse(path: Path, proto: Any) -> Any:
    try:
        if path.suffix.lower() == ".pbtxt":
            return text_format.Parse(path.read_text(encoding="utf-8-sig"), proto)
        proto.ParseFromString(path.read_bytes())
    except (message.DecodeError, text_format.ParseError, UnicodeError) as error:
        raise HpcprofError(
            f"it is not a {type(proto).__name__}, or is cut short. Export or copy it again."
        ) from error
    return proto


def _serving_graph(path: Path, saved: Any) -> ModelGraph:
    for graph in saved.meta_graphs:
        names = sorted(name for name in graph.signature_def if not name.startswith("__"))
        if "serving_default" in names or len(names) == 1:
            signature = graph.signature_def["serving_default" if len(names) > 1 else names[0]]
            return ModelGraph(
                graph.graph_def,
                outputs=[tensor.name for tensor in signature.outputs.values()],
                input_names={source_name(each.name): key for key, each in signature.inputs.items()},
            )
    raise HpcprofError(
        f"{path.name} has no serving_default signature to count. Export the model with one."
    )
