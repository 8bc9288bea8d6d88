"""Runs one ONNX model in several ways, side by side."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from hpcprof.agent.cpus import usable_cpus
from hpcprof.errors import HpcprofError
from hpcprof.ml.agreement import compare_outputs
from hpcprof.ml.frameworks import error_summary
from hpcprof.ml.model import ModelTimes, Runtime
from hpcprof.ml.onnx_model import Feeds, OnnxModel
from hpcprof.ml.operators import by_type, time_operators
from hpcprof.ml.shapes import Shapes, describe_inputs
from hpcprof.ml.stopwatch import time_calls, wait_until_quiet
from hpcprof.ml.verdict import runtime_verdict
from hpcprof.text import plural

_REFERENCE = "ONNX reference evaluator"
# The reference evaluator can be far slower than onnxruntime, and cannot be stopped in mid-call.
_SLOWEST_FOR_REFERENCE_SECONDS = 0.01
_MOST_THREADS = 1024


def time_model(
    source: Any,
    inputs: Any = None,
    *,
    batch_size: int | None = None,
    input_shapes: Shapes | None = None,
    threads: Sequence[int] | None = None,
    reference: bool | None = None,
    others: Mapping[str, Callable[..., Any]] | None = None,
    seconds: float = 0.5,
) -> ModelTimes:
    cpus = len(usable_cpus())
    counts = _thread_counts(threads, cpus)
    if not 0 < seconds < math.inf:
        raise HpcprofError(f"the time for each runtime must be above 0 seconds, not {seconds}.")
    model = OnnxModel(source)
    timer = _RuntimeTimer(model, model.feeds(inputs, batch_size, input_shapes), seconds)
    runtimes = [timer.onnxruntime(count) for count in counts]
    first_seconds = runtimes[0].wall_seconds or 0.0
    operators = time_operators(model, timer.feeds, counts[0], seconds, first_seconds)
    too_slow = reference is None and first_seconds > _SLOWEST_FOR_REFERENCE_SECONDS
    if reference is not False and not too_slow:
        runtimes.append(timer.reference())
    runtimes += [timer.other(name, function, inputs) for name, function in (others or {}).items()]
    notes = {
        "The inputs were random. Give real ones (--input) where the work depends on the values, "
        "as it does in trees and loops.": inputs is None,
        "The reference evaluator was left out, as it could take minutes on this model. "
        "--reference, or reference=True, includes it.": too_slow,
        f"This process may use only {plural(cpus, 'CPU')}, so threads beyond that took turns. "
        "Run it in an allocation with more.": max(counts) > cpus,
        "Other threads of this process were busy, and their CPU time is included.": timer.disturbed,
        "onnxruntime's profiler gave no times for this model's operators.": not operators,
    }
    return ModelTimes(
        name=model.name,
        inputs=timer.shapes,
        verdict=runtime_verdict(runtimes),
        runtimes=tuple(runtimes),
        types=by_type(operators),
        operators=operators,
        notes=tuple(note for note, applies in notes.items() if applies),
    )


def _thread_counts(threads: Sequence[int] | None, cpus: int) -> list[int]:
    if threads is None:
        return sorted({cpus, *(1 << power for power in range(cpus.bit_length()))})
    if not threads or not all(1 <= count <= _MOST_THREADS for count in threads):
        raise HpcprofError(f"thread counts must be from 1 to {_MOST_THREADS}, not {list(threads)}.")
    return sorted(set(threads))


class _RuntimeTimer:
    """Times each runtime on the same inputs, and compares its outputs with the first one's."""

    def __init__(self, model: OnnxModel, feeds: Feeds, seconds: float) -> None:
        self.feeds = feeds
        self.shapes = {name: array.shape for name, array in feeds.items()}
        self.disturbed = False
        self._model, self._seconds = model, seconds
        self._expected: Sequence[Any] | None = None

    def onnxruntime(self, threads: int) -> Runtime:
        # This comes before the session, since a session's many threads may spin for a long time.
        self.disturbed |= not wait_until_quiet()
        session = self._model.session(threads)
        name = f"onnxruntime, {plural(threads, 'thread')}"
        try:
            return replace(self._time(name, lambda: session.run(None, self.feeds)), threads=threads)
        except Exception as error:
            shapes, cause = describe_inputs(self.shapes), error_summary(error)
            raise HpcprofError(f"onnxruntime cannot run it on {shapes}: {cause}") from error

    def reference(self) -> Runtime:
        try:
            run = self._model.reference()
            return self._time(_REFERENCE, lambda: run(None, self.feeds))
        except Exception as error:
            return Runtime(_REFERENCE, problem=f"it cannot run this model: {error_summary(error)}")

    def other(self, name: str, function: Callable[..., Any], given: Any) -> Runtime:
        """Times a function on the inputs as the user gave them, such as a DataFrame."""
        values = self.feeds if given is None else given
        arguments = (
            [values[each] for each in self.feeds] if isinstance(values, Mapping) else [values]
        )

        def call() -> Sequence[Any]:
            result = function(*arguments)
            several = (
                isinstance(result, tuple | list) and len(result) == len(self._expected or ()) > 1
            )
            return result if several else [result]

        self.disturbed |= not wait_until_quiet()
        try:
            return self._time(name, call)
        except Exception as error:
            return Runtime(
                name, problem=f"it raised {type(error).__name__}: {error_summary(error)}"
            )

    def _time(self, name: str, call: Callable[[], Sequence[Any]]) -> Runtime:
        wait_until_quiet()
        outputs = call()
        if self._expected is None:
            self._expected = outputs
            return time_calls(name, call, self._seconds)
        agreement = compare_outputs(self._expected, outputs)
        return replace(time_calls(name, call, self._seconds), **agreement._asdict())
