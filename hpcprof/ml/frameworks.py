"""Which framework a model file belongs to, and short messages from the frameworks' errors."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from hpcprof.errors import HpcprofError

KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")
_PICKLE_SUFFIXES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".sav")
# Each is named after the extra that installs it.
_MODULES = {"tensorflow": ("tensorflow",), "onnx": ("onnx", "onnxruntime")}


def framework_of(path: Path) -> str:
    """Goes by the name alone, so that a wrong file is refused before any slow import."""
    suffix = path.suffix.lower()
    if not path.exists():
        raise HpcprofError("there is no such file.")
    if suffix == ".onnx" and path.is_file():
        return "onnx"
    if suffix in (*KERAS_SUFFIXES, ".pb", ".pbtxt") or (path / "saved_model.pb").is_file():
        return "tensorflow"
    if suffix in _PICKLE_SUFFIXES:
        raise HpcprofError(
            "a pickle runs code when it is loaded, so hpcprof does not open one. Convert the "
            "model to ONNX, with skl2onnx or torch.onnx.export."
        )
    raise HpcprofError(
        "it is not a kind of model that hpcprof reads. Give a .keras, .h5, .pb, .pbtxt or .onnx "
        "file, or a SavedModel folder."
    )


def require(framework: str) -> None:
    for module in _MODULES[framework]:
        if importlib.util.find_spec(module) is None:
            raise HpcprofError(
                f"this needs {module}, which is not installed: pip install 'hpcprof[{framework}]'"
            )


@contextmanager
def about(model: object) -> Iterator[None]:
    """Starts an error's message with the file that it is about, if ``model`` is one."""
    try:
        yield
    except HpcprofError as error:
        if isinstance(model, Path):
            error.args = (f"{model}: {error}",)
        raise


def error_summary(error: BaseException) -> str:
    """The line that matters in a framework's long, coloured message."""
    lines = [line.strip() for line in re.sub(r"\x1b\[\d*m", "", str(error)).splitlines()]
    # TensorFlow's tracer puts the user's stack first, and the error after it.
    raised = [line for line in lines if re.match(r"\w+Error: ", line)]
    noise = re.compile(r"(\w+Error: )?(in user code:|Exception encountered when calling|$)")
    after = lines[lines.index(raised[0]) :] if raised else lines
    line = next((line for line in after if not noise.match(line)), type(error).__name__)
    line = re.sub(r"^(\w+Error: |\[ONNXRuntimeError\] : \d+ : \w+ : )", "", line)
    line = line.removesuffix(" in")  # ONNX follows this with a list of every operator that it has
    return line if len(line) <= 300 else line[:300] + "..."
