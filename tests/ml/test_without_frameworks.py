"""The parts of `hpcprof model` that need neither TensorFlow nor ONNX."""

import sys

import numpy as np
import pytest

from hpcprof.cli.main import main
from hpcprof.errors import HpcprofError
from hpcprof.ml.agreement import compare_outputs
from hpcprof.ml.input_files import read_inputs
from hpcprof.ml.model import Runtime
from hpcprof.ml.shapes import pin_shapes
from hpcprof.ml.verdict import runtime_verdict


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["gone.onnx"], "gone.onnx: there is no such file"),
        (["m.pkl"], "m.pkl: a pickle runs code"),
        (["."], "not a kind of model"),
        (["m.keras"], "pip install 'hpcprof[tensorflow]'"),
        (["m.onnx"], "pip install 'hpcprof[onnx]'"),
        (["m.onnx", "--shape", "1,-3"], "not whole numbers"),
        (["m.onnx", "--table", "types"], "--format csv"),
    ],
)
def test_mistakes_get_one_message(args, message, tmp_path, monkeypatch, capsys):
    for name in ("m.pkl", "m.keras", "m.onnx"):
        (tmp_path / name).touch()
    for module in ("tensorflow", "onnx"):
        monkeypatch.setitem(sys.modules, module, None)
    assert main(["model", *args]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line


def test_a_batch_size_fills_open_first_dimensions_only():
    declared = {"x": [None, 3], "table": [10, 3], "rate": []}
    assert pin_shapes(declared, 8, None) == {"x": (8, 3), "table": (10, 3), "rate": ()}
    with pytest.raises(HpcprofError, match="no input has an open batch dimension"):
        pin_shapes({"x": [1, 3]}, 8, None)
    with pytest.raises(HpcprofError, match="say which input"):
        pin_shapes(declared, None, [1, 3])
    with pytest.raises(HpcprofError, match="whole numbers"):
        pin_shapes({"x": [None]}, None, [1.5])


def test_ways_to_give_shapes():
    declared, pinned = {"x": [None, None], "y:0": None}, {"x": (8, 3), "y:0": (2,)}
    for given in ([(None, 3), (2,)], {"x:0": [8, 3], "y": [2]}, {"x": [8, 3], "y:0": [2]}):
        assert pin_shapes(declared, 8, given) == pinned
    assert pin_shapes({"x": None}, None, [(4, 3)], ordered=False) == {"x": (4, 3)}
    assert pin_shapes({"x": None}, None, []) == {"x": ()}
    with pytest.raises(HpcprofError, match="by its name"):
        pin_shapes(declared, None, [(8, 3), (2,)], ordered=False)
    for given in (4, "4,3"):
        with pytest.raises(HpcprofError, match="whole numbers"):
            pin_shapes({"x": None}, None, given)


def test_inputs_are_never_unpickled(tmp_path):
    np.save("objects.npy", np.array([{}], dtype=object))
    with pytest.raises(HpcprofError, match="numbers or text"):
        read_inputs(tmp_path / "objects.npy")


@pytest.mark.parametrize(
    ("expected", "actual", "agrees"),
    [
        (np.float32([[1 / 3], [2e6]]), [1 / 3, 2e6], True),
        ([1e-9, 2e-9], [2e-9, 1e-9], False),
        ([1e6] + [1.0] * 999, [1e6, 2.0] + [1.0] * 998, False),
        ([1_000_000], [1_000_001], False),
        ([1.0, np.nan], [1.0, np.nan], True),
        ([1.0, 2.0], [1.0, np.nan], False),
        ([np.nan], [np.nan], None),
        ([1.0, 1.0], [1.0], False),
        (["a", "b"], ["a", "c"], False),
        ([{"b": 0.25, "a": 0.75}], [[0.75, 0.25]], True),
        ([1.0], None, None),
    ],
)
def test_agreement(expected, actual, agrees):
    assert compare_outputs([expected], [actual]).agrees is agrees


def threaded(threads, wall, busy=None):
    busy = busy or threads
    return Runtime(f"T{threads}", threads, 9, wall, wall * busy, busy, agrees=True)


@pytest.mark.parametrize(("wall", "busy"), [(7.7, 0.8), (7.0, 1.0), (9.0, 0.3)])
def test_threads_that_bring_nothing_are_not_advised(wall, busy):
    assert runtime_verdict([threaded(1, 7.3), threaded(16, wall, busy)]) == (
        "Use T1: 7.3 s a call. More threads bring little or nothing."
    )


def test_the_verdict_weighs_speed_against_core_hours():
    assert runtime_verdict([threaded(1, 8), threaded(2, 4), threaded(4, 3.9)]) == (
        "Use T2: 4.0 s a call. More threads bring little or nothing."
    )
    assert runtime_verdict([threaded(1, 8), threaded(4, 4)]) == (
        "Use T4: 4.0 s a call. To save core-hours, use T1: it takes 2.0x the time, "
        "and 50% less CPU time."
    )
