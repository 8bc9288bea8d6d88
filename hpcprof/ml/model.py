"""What is known about the cost of a model. Unknown is None."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Operation:
    """A node of a TensorFlow graph that does arithmetic, or might."""

    name: str
    type: str
    flops: int | None  # over all its calls
    calls: int | None = 1  # more than one inside a loop
    why_uncounted: str | None = None


@dataclass(frozen=True)
class OperationType:
    type: str
    operations: int
    flops: int
    share: float


@dataclass(frozen=True)
class ModelFlops:
    name: str
    inputs: Mapping[str, Shape]
    parameters: int | None  # known for Keras models
    total: int
    types: tuple[OperationType, ...]  # costliest first
    operations: tuple[Operation, ...]  # costliest first
    uncounted: tuple[Operation, ...]

    @property
    def lower_bound(self) -> bool:
        return bool(self.uncounted)


@dataclass(frozen=True)
class Operator:
    """A node of an ONNX graph, as onnxruntime runs it after fusing what it can."""

    name: str
    type: str
    calls: float  # in one run of the model
    seconds: float  # its share of an unprofiled run
    share: float


@dataclass(frozen=True)
class OperatorType:
    type: str
    operators: int
    seconds: float
    share: float


@dataclass(frozen=True)
class Runtime:
    """One way to run a model. Times are for one call."""

    name: str
    threads: int | None = None
    calls: int = 0  # how many were timed
    wall_seconds: float | None = None  # the median
    cpu_seconds: float | None = None
    cores_busy: float | None = None
    agrees: bool | None = None  # with the outputs of the first runtime
    max_difference: float | None = None
    problem: str | None = None  # why a figure is missing, or outputs cannot match


@dataclass(frozen=True)
class ModelTimes:
    name: str
    inputs: Mapping[str, Shape]
    verdict: str
    runtimes: tuple[Runtime, ...]
    types: tuple[OperatorType, ...]  # slowest first
    operators: tuple[Operator, ...]  # slowest first
    notes: tuple[str, ...]
