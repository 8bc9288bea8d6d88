"""Time per operator, from onnxruntime's own profiler."""

from __future__ import annotations

import json
import os
import statistics
import tempfile
import time
from collections import defaultdict
from typing import Any

from hpcprof.groups import grouped
from hpcprof.ml.model import Operator, OperatorType
from hpcprof.ml.onnx_model import Feeds, OnnxModel

# The profiler keeps each event in memory, and reading them back is slow.
_MOST_RUNS = 20


def time_operators(
    model: OnnxModel, feeds: Feeds, threads: int, seconds: float, unprofiled_seconds: float
) -> tuple[Operator, ...]:
    """Profiling slows a run severalfold, so it gives only each operator's share of a plain run."""
    runs = _runs(_record(model, feeds, threads, seconds))[1:]  # the first one warms up
    calls: dict[tuple[str, str], int] = defaultdict(int)
    durations: dict[tuple[str, str], list[float]] = defaultdict(lambda: [0.0] * len(runs))
    for index, run in enumerate(runs):
        for event, own in _own_times(run):
            key = event["name"].removesuffix("_kernel_time"), event["args"]["op_name"]
            calls[key] += 1
            durations[key][index] += own
    typical = {key: statistics.median_low(each) for key, each in durations.items()}
    if not (total := sum(typical.values())):
        return ()
    operators = [
        Operator(*key, calls[key] / len(runs), unprofiled_seconds * each / total, each / total)
        for key, each in typical.items()
    ]
    return tuple(sorted(operators, key=lambda operator: -operator.share))


def by_type(operators: tuple[Operator, ...]) -> tuple[OperatorType, ...]:
    types = [
        OperatorType(kind, len(ops), sum(op.seconds for op in ops), sum(op.share for op in ops))
        for kind, ops in grouped(operators, lambda op: op.type).items()
    ]
    return tuple(sorted(types, key=lambda each: -each.share))


def _record(model: OnnxModel, feeds: Feeds, threads: int, seconds: float) -> Any:
    with tempfile.TemporaryDirectory(prefix="hpcprof-") as folder:
        session = model.session(threads, os.path.join(folder, "profile"))
        session.run(None, feeds)
        deadline = time.monotonic() + seconds
        for _ in range(_MOST_RUNS):
            session.run(None, feeds)
            if time.monotonic() > deadline:
                break
        with open(session.end_profiling(), encoding="utf-8", errors="replace") as file:
            try:
                return json.load(file, strict=False)
            except ValueError:
                return []  # some releases do not escape the nodes' names


def _runs(events: list[Any]) -> list[list[Any]]:
    """The operators' events of each run. Each is written as it ends, so the run's comes last."""
    runs: list[list[Any]] = [[]]
    for event in events:
        if event["name"] == "model_run":
            runs.append([])
        elif event["cat"] == "Node" and event["name"].endswith("_kernel_time"):
            runs[-1].append(event)
    return runs[:-1]


def _own_times(run: list[Any]) -> list[tuple[Any, float]]:
    """Each event's duration, less that of the operators in its body if it is a loop or branch."""
    times = []
    outermost: list[Any] = []
    for event in run:
        own = event["dur"]
        if event["args"]["op_name"] in ("If", "Loop", "Scan"):
            while outermost and outermost[-1]["ts"] >= event["ts"]:
                own -= outermost.pop()["dur"]
        outermost.append(event)
        times.append((event, max(own, 0)))
    return times
