"""``hpcprof model``: what a model should cost, and which runtime should run it."""

from __future__ import annotations

import argparse
import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpcprof.cli.output import add_output_options, chosen_format, deliver, write_report
from hpcprof.cli.parser import Parser
from hpcprof.errors import HpcprofError

if TYPE_CHECKING:
    from hpcprof.ml.shapes import Shapes
    from hpcprof.report.subjects.model import ModelCost

_ONNX_OPTIONS = ("input", "threads", "reference", "seconds")


def build_parser() -> Parser:
    parser = Parser(
        "model",
        "Count the FLOPs of a Keras or TensorFlow model. For an ONNX model, time each\n"
        "operator and compare runtimes and thread counts.",
        examples=[
            "hpcprof model resnet.keras --batch-size 32",
            "hpcprof model saved_model/ --shape tokens=1,512",
            "hpcprof model forest.onnx --input rows.npy --threads 1,4,16",
        ],
    )
    add = parser.add_argument
    kinds = ".keras, .h5, a SavedModel folder, a GraphDef (.pb, .pbtxt), or .onnx"
    add("files", nargs="+", type=Path, metavar="FILE", help=kinds)
    add("-b", "--batch-size", type=int, metavar="N", help="for open first dimensions (default: 1)")
    shape = "an input's whole shape, as in 8,224,224,3; repeat it for each input"
    add("--shape", action="append", type=_shape, metavar="[NAME=]SIZES", help=shape)
    add_output_options(parser)
    add = parser.add_argument_group("for ONNX models").add_argument
    add("--input", type=Path, metavar="FILE", help="a .npy or .npz file (default: random values)")
    add("--threads", type=_sizes, metavar="N,N", help="default: 1, 2, 4, ... up to all your CPUs")
    reference = "time ONNX's reference evaluator too (default: for small models)"
    add("--reference", action=argparse.BooleanOptionalAction, help=reference)
    add("--seconds", type=float, help="how long to time each runtime (default: 0.5)")
    return parser


def main(argv: Sequence[str]) -> int:
    options = build_parser().parse_intermixed_args(argv)
    format = chosen_format(options, inputs=[*options.files, options.input])
    if options.table and format not in ("csv", "json"):
        raise HpcprofError("--table goes with --format csv or json.")

    from hpcprof.ml.frameworks import about, framework_of, require

    frameworks = {}
    for path in options.files:
        with about(path):
            frameworks[path] = framework_of(path)
            require(frameworks[path])
    timing = {name: value for name in _ONNX_OPTIONS if (value := vars(options)[name]) is not None}
    if timing and "onnx" not in frameworks.values():
        raise HpcprofError(f"--{next(iter(timing))} is for ONNX models. Leave it out.")
    shapes = _shapes(options.shape)
    # Whatever the user's Keras is set up for, FLOPs are counted on TensorFlow, and need no GPU.
    os.environ.update(KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="")
    costs: dict[Path, ModelCost] = {}
    with _output_discarded():
        # Timing comes first, before TensorFlow has started threads of its own.
        for path in sorted(frameworks, key=lambda path: frameworks[path] != "onnx"):
            with about(path):
                costs[path] = _cost(path, frameworks[path], options.batch_size, shapes, timing)
    _write([costs[path] for path in frameworks], format, options)
    return 0


def _cost(
    path: Path,
    framework: str,
    batch_size: int | None,
    shapes: Shapes | None,
    timing: dict[str, Any],
) -> ModelCost:
    if framework == "tensorflow":
        from hpcprof.ml.flops import count_flops

        return count_flops(path, batch_size, shapes)
    from hpcprof.ml.input_files import read_inputs
    from hpcprof.ml.runtimes import time_model

    settings = dict(timing)
    inputs = read_inputs(settings.pop("input")) if "input" in settings else None
    return time_model(path, inputs, batch_size=batch_size, input_shapes=shapes, **settings)


def _write(costs: Sequence[ModelCost], format: str, options: argparse.Namespace) -> None:
    from hpcprof.report.render.data import table_as
    from hpcprof.report.subjects import model

    if format == "csv" or options.table:
        deliver(table_as(format, model.joined_table(costs, options.table, options.top)), options)
    else:
        write_report(model.of_all(costs), options)


def _sizes(word: str) -> list[int]:
    sizes = re.split(r"\s*[,x]\s*", word.strip("[](), "))
    if not all(size.isdecimal() for size in sizes):
        raise argparse.ArgumentTypeError(f"'{word}' is not whole numbers with commas between")
    return [int(size) for size in sizes]


def _shape(word: str) -> tuple[str, list[int]]:
    name, _, sizes = word.rpartition("=")
    return name, [] if name and not sizes else _sizes(sizes)


def _shapes(given: list[tuple[str, list[int]]] | None) -> Shapes | None:
    if not given:
        return None
    if all(name for name, _ in given):
        return dict(given)
    if len(given) > 1:
        raise HpcprofError("with several shapes, name each one's input: --shape NAME=SIZES.")
    return given[0][1]


@contextmanager
def _output_discarded() -> Iterator[None]:
    """The frameworks log from C++, before any setting can stop them, and some of it to stdout."""
    saved = {descriptor: os.dup(descriptor) for descriptor in (1, 2)}
    try:
        with open(os.devnull, "wb") as nowhere:
            for descriptor in saved:
                os.dup2(nowhere.fileno(), descriptor)
        yield
    finally:
        sys.stdout.flush()
        sys.stderr.flush()
        for descriptor, copy in saved.items():
            os.dup2(copy, descriptor)
            os.close(copy)
