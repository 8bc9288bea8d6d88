from tests.analysis.real import number_of
from tests.support import WORKLOADS

SHAPES = WORKLOADS / "memory_shapes.py"


def line_of(mark):
    return number_of(SHAPES, f"  # {mark}")


def finding(report, name):
    return next(each for each in report["findings"] if each["id"] == name)
