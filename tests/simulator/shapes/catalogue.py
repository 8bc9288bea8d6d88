"""The list of shapes, with what a report should say of each."""

from collections.abc import Callable
from typing import NamedTuple

CORES, NODES = (2, 4, 16, 64, 128), (1, 8)
ANY_WARNING = "*"


class Shape(NamedTuple):
    build: Callable
    first: tuple[str, ...]  # the first warning is one of these; a healthy job has none
    also: str | None  # and this is among the warnings
    sizes: tuple[tuple[int, int], ...]  # at which the shape makes sense


SHAPES: dict[str, Shape] = {}


def shape(*first, also=None, cores=CORES, nodes=NODES):
    def add(build):
        sizes = tuple((each, count) for count in nodes for each in cores)
        SHAPES[build.__name__.replace("_", "-")] = Shape(build, first, also, sizes)
        return build

    return add
