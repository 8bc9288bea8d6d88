"""Jobs of a known kind, by name. Each is a function of the cores a node and the nodes.

They take about five minutes on a quiet machine, whatever their size.
"""

from tests.simulator.shapes import busy, healthy, launch, serial, waiting, workers
from tests.simulator.shapes.catalogue import SHAPES

__all__ = ["SHAPES", "busy", "healthy", "launch", "serial", "waiting", "workers"]
