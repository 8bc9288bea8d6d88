"""Operator times and runtimes side by side, on real onnxruntime."""

import csv
import json
import re
import runpy
import subprocess
import sys
import time

import numpy as np
import pytest

import hpcprof as api
from tests.support import ROOT, hpcprof, need_modules

QUICK = {"seconds": 0.02, "threads": [1]}
WEIGHTS = np.random.default_rng(1).normal(size=(256, 256)).astype("float32")


@pytest.fixture(scope="module")
def parse():
    need_modules("onnx", "onnxruntime")
    import onnx.parser

    return lambda graph: onnx.parser.parse_model(f'<ir_version: 8, opset_import: ["": 17]> {graph}')


@pytest.fixture
def layer(parse):
    import onnx

    model = parse("layer (float[N, 256] x) => (float[N, 256] y) { h = MatMul(x, w) y = Neg(h) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(WEIGHTS, "w"))
    model.graph.node[0].name, model.graph.node[1].name = "=product\x1b[31m", "flip"
    onnx.save(model, "layer.onnx")
    return model


def test_operators_share_out_an_unprofiled_run(layer):
    timing = api.time_model(layer, batch_size=512, **QUICK)
    assert list(timing.operators.type) == list(timing.types.type) == ["MatMul", "Neg"]
    assert list(timing.operators.calls) == [1, 1]
    assert timing.operators.seconds.sum() == pytest.approx(timing.runtimes.wall_seconds[0])


def test_a_loop_is_not_charged_for_its_body(parse):
    model = parse("""
        power (float[256, 256] x) => (float[256, 256] y) <int64 n = {5}, bool go = {1}> {
            y = Loop(n, go, x) <body = step (int64 i, bool c, float[256, 256] a)
                => (bool d, float[256, 256] b) { d = Identity(c) m = MatMul(a, x) b = Sign(m) }>
        }""")
    operators = api.time_model(model, reference=False, threads=[1], seconds=0.1).operators
    operators = operators.set_index("type")
    assert (operators.calls["MatMul"], operators.calls["Loop"]) == (5, 1)
    assert operators.share["Loop"] < operators.share["MatMul"]


def test_outputs_are_compared_and_a_wrong_runtime_never_wins(layer):
    others = {
        "numpy": lambda x: -(x.astype(float) @ WEIGHTS),
        "wrong": lambda x: x,
        "broken": lambda x: 1 / 0,
    }
    timing = api.time_model(
        layer, batch_size=64, others=others, reference=True, seconds=0.02, threads=[1, 2]
    )
    rows = timing.runtimes.set_index("name")
    assert rows.agrees.dropna().to_dict() == {
        "onnxruntime, 2 threads": True,
        "ONNX reference evaluator": True,
        "numpy": True,
        "wrong": False,
    }
    assert "ZeroDivisionError" in rows.problem["broken"]
    assert np.isnan(rows.wall_seconds["broken"])
    assert not timing.verdict.startswith("Use wrong")
    assert timing.verdict.endswith("differ from those of wrong.")


def test_cpu_time_is_the_callable_s_own_and_its_children_s(layer):
    spin = "import time\nwhile time.process_time() < 0.05: pass"
    others = {
        "sleeps": lambda x: time.sleep(0.05),
        "delegates": lambda x: subprocess.run([sys.executable, "-S", "-c", spin]),
    }
    rows = api.time_model(layer, others=others, reference=False, **QUICK).runtimes.set_index("name")
    assert rows.wall_seconds["sleeps"] >= 0.05 > 5 * rows.cpu_seconds["sleeps"]
    assert rows.cpu_seconds["delegates"] > 0.025


@pytest.mark.parametrize("method", ["predict", "predict_proba"])
def test_a_classifier_agrees_on_labels_and_probabilities(method):
    need_modules("onnxruntime", "skl2onnx", "sklearn")
    from skl2onnx import to_onnx
    from sklearn.linear_model import LogisticRegression

    x = WEIGHTS[:, :4]
    original = LogisticRegression().fit(x, np.where(x[:, 0] > 0, "up", "down"))
    others = {"original": getattr(original, method)}
    timing = api.time_model(to_onnx(original, x), x, others=others, reference=True, **QUICK)
    assert timing.runtimes.agrees[1:].tolist() == [True, True], str(timing)


def test_the_example(capsys, monkeypatch):
    need_modules("onnxruntime", "skl2onnx", "sklearn")
    time_model = api.time_model
    monkeypatch.setattr(api, "time_model", lambda *a, **k: time_model(*a, **k, **QUICK))
    runpy.run_path(ROOT / "examples" / "model_runtimes.py")
    out = capsys.readouterr().out
    assert "DecisionTreeRegressor" in out and "AdaBoostRegressor" in out
    assert out.count("  agree\n") == 4


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"input_shapes": [1, 7]}, r"takes x \[\?, 256\], not \[1, 7\]"),
        ({"input_shapes": {"z": [1]}}, "no input 'z'. The model's inputs are: x"),
        ({"inputs": {"z": WEIGHTS}}, "for each input: x"),
        ({"inputs": [["a"]]}, "takes float32"),
        ({"inputs": WEIGHTS, "batch_size": 2}, "their own shapes"),
        ({"batch_size": 10**15}, "too large"),
        ({"threads": [0]}, "from 1 to"),
        ({"seconds": float("nan")}, "above 0"),
    ],
)
def test_mistakes(layer, options, message):
    with pytest.raises(api.HpcprofError, match=f"^layer.onnx: .*{message}"):
        api.time_model("layer.onnx", **options)


@pytest.mark.parametrize("length", [0, 1000])
def test_a_file_cut_short(layer, tmp_path, length):
    (tmp_path / "cut.onnx").write_bytes(layer.SerializeToString()[:length])
    with pytest.raises(api.HpcprofError, match="cut short"):
        api.time_model("cut.onnx")


def test_weights_in_a_file_beside_the_model(layer, tmp_path):
    import onnx

    (tmp_path / "big").mkdir()
    onnx.save(layer, "big/m.onnx", save_as_external_data=True, location="weights")
    assert api.time_model("big/m.onnx", reference=True, **QUICK).runtimes.agrees[1]


def test_a_page_shows_a_node_s_name_as_text(layer, tmp_path):
    layer.graph.node[1].name = "<img src=x>"
    (tmp_path / "m.onnx").write_bytes(layer.SerializeToString())
    page = hpcprof("model", "m.onnx", "--no-reference", "--seconds=0.02", "--format=html").stdout
    assert "&lt;img src=x&gt;" in page and "<img" not in page
    # Times sort by their value, whatever their unit.
    assert page.count("<table") == page.count("data-first-rows=") > 1
    assert re.search(r'data-order="[\d.e-]+">[\d.]+ [mun]s<', page)


def test_the_command(layer, tmp_path):
    np.savez("rows.npz", x=np.ones((3, 256)))
    command = (
        "model",
        "layer.onnx",
        "--input",
        "rows.npz",
        "--threads",
        "1,2",
        "--seconds",
        "0.02",
    )
    done = hpcprof(*command)
    assert done.stdout.startswith("layer.onnx   x [3, 256]\n")
    assert (done.stderr, "\x1b" in done.stdout) == ("", False)
    (model,) = json.loads(hpcprof(*command, "--no-reference", "--format", "json").stdout)["models"]
    assert [(row["threads"], row["agrees"]) for row in model["runtimes"]] == [(1, None), (2, True)]
    hpcprof(*command, "--no-reference", "--table", "operators", "-o", "out.csv")
    names = {row["name"] for row in csv.DictReader((tmp_path / "out.csv").read_text().splitlines())}
    assert names == {"'=product\\x1b[31m", "flip"}
    assert {path.name for path in tmp_path.iterdir()} == {"layer.onnx", "out.csv", "rows.npz"}
