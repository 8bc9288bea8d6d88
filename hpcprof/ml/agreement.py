"""Whether two runtimes gave the same answer."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

# ONNX models mostly compute in float32, and their originals in float64.
_TOLERANCE = 1e-4
_HALF_PRECISION_TOLERANCE = 1e-2


class Agreement(NamedTuple):
    agrees: bool | None
    max_difference: float | None = None
    problem: str | None = None


def compare_outputs(expected: Sequence[Any], actual: Sequence[Any]) -> Agreement:
    if len(actual) != len(expected):
        if len(actual) != 1:
            return Agreement(None, None, f"it gave {len(actual)} outputs, not {len(expected)}")
        # predict() or predict_proba() gives one of the outputs of a converted classifier.
        return min((compare_outputs([each], actual) for each in expected), key=_distance)
    results = [_compare(_array(a), _array(b)) for a, b in zip(expected, actual, strict=True)]
    return max(results, key=_distance)


def _distance(result: Agreement) -> tuple[int, bool, float]:
    rank = {True: 0, False: 1, None: 2}[result.agrees]
    return rank, result.problem is not None, result.max_difference or 0.0


def _array(output: Any) -> NDArray[Any] | None:
    if isinstance(output, list) and output and isinstance(output[0], Mapping):
        # A classifier gives its probabilities as one dictionary for each row.
        output = [[row[label] for label in sorted(row)] for row in output]
    try:
        return None if output is None else np.squeeze(np.asarray(output))
    except (TypeError, ValueError, RuntimeError):
        return None


def _compare(expected: NDArray[Any] | None, actual: NDArray[Any] | None) -> Agreement:
    if expected is None or actual is None:
        return Agreement(None, None, "its output is not an array")
    if expected.shape != actual.shape:
        problem = f"its output has the shape {list(actual.shape)}, not {list(expected.shape)}"
        return Agreement(False, None, problem)
    if not {expected.dtype.kind, actual.dtype.kind} <= set("biuf"):
        return Agreement(expected.tolist() == actual.tolist())
    tolerance = 0.0
    if expected.dtype.kind == "f":
        half = np.float16 in (expected.dtype, actual.dtype)
        tolerance = _HALF_PRECISION_TOLERANCE if half else _TOLERANCE
    expected, actual = expected.astype(float), actual.astype(float)
    finite = np.isfinite(expected) & np.isfinite(actual)
    if not np.array_equal(expected[~finite], actual[~finite], equal_nan=True):
        return Agreement(False, None, "only one of the two outputs is NaN or infinite in places")
    if not finite.any():
        return Agreement(None, None, "the outputs hold no numbers to compare")
    expected, actual = expected[finite], actual[finite]
    # Relative to each value, or to the typical one where a sum has cancelled to nearly nothing.
    scale = np.maximum(np.abs(expected), np.abs(expected).mean())
    difference = np.abs(actual - expected)
    return Agreement(bool((difference <= tolerance * scale).all()), float(difference.max()))
