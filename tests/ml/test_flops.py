"""FLOP counts, held against formulas worked out from each model's definition."""

import json
import os

import numpy as np
import pytest

import hpcprof as api
from hpcprof.errors import HpcprofError
from tests.support import hpcprof, need_modules


@pytest.fixture(scope="module")
def tf():
    need_modules("tensorflow")
    import tensorflow

    return tensorflow


@pytest.fixture(scope="module")
def keras(tf):
    import keras

    return keras


@pytest.fixture(scope="module")
def count(tf):
    from hpcprof.ml.flops import count_flops

    return count_flops


@pytest.fixture
def traced(tf, count):
    def trace(function, *shapes, **options):
        specs = [tf.TensorSpec(shape) for shape in shapes]
        return count(tf.function(function).get_concrete_function(*specs), **options)

    return trace


def stack(keras, shape, *layers, **options):
    return keras.Sequential([keras.Input(shape, **options), *layers])


def of_type(result, *kinds):
    return sum(each.flops for each in result.types if each.type in kinds)


def exact(result):
    assert result.uncounted == ()
    return result.total


def test_dense(keras, count):
    model = stack(keras, [100], keras.layers.Dense(50), name="input")
    result = count(model)
    assert exact(result) == 2 * 100 * 50 + 50 == 10_050
    assert [(each.type, each.flops) for each in result.operations] == [
        ("MatMul", 10_000),
        ("BiasAdd", 50),
    ]
    assert (result.parameters, result.inputs) == (5_050, {"input": (1, 100)})
    assert exact(count(model, batch_size=32)) == 32 * 10_050


def test_conv2d_at_its_own_size_and_another(keras, count):
    model = stack(keras, [32, 32, 3], keras.layers.Conv2D(16, 3))
    assert exact(count(model)) == 30 * 30 * 16 * (2 * 3 * 3 * 3 + 1) == 792_000
    assert exact(count(model, input_shapes=[2, 64, 48, 3])) == 2 * 62 * 46 * 16 * 55


@pytest.mark.parametrize(
    ("layer", "options", "flops"),
    [
        ("Conv2D", {"filters": 6, "strides": 2, "padding": "same"}, 4 * 4 * 6 * 2 * 9 * 4),
        ("Conv2D", {"filters": 6, "groups": 2}, 6 * 6 * 6 * 2 * 9 * 2),
        ("DepthwiseConv2D", {"depth_multiplier": 2}, 6 * 6 * 8 * 2 * 9),
        ("SeparableConv2D", {"filters": 6}, 6 * 6 * (4 * 2 * 9 + 6 * 2 * 4)),
        ("Conv2DTranspose", {"filters": 6, "strides": 2}, 8 * 8 * 4 * 2 * 9 * 6),
    ],
)
def test_other_convolutions(keras, count, layer, options, flops):
    layer = getattr(keras.layers, layer)(kernel_size=3, use_bias=False, **options)
    assert exact(count(stack(keras, [8, 8, 4], layer))) == flops


def test_attention(keras, count):
    tokens, width, heads, size = 16, 32, 4, 8
    x = keras.Input([tokens, width])
    result = count(keras.Model(x, keras.layers.MultiHeadAttention(heads, size)(x, x)))
    projections = 4 * 2 * tokens * width * heads * size
    scores_and_mixing = 2 * 2 * heads * tokens * tokens * size
    products = of_type(result, "Einsum", "MatMul", "BatchMatMulV2")
    assert products == projections + scores_and_mixing == 163_840
    assert of_type(result, "Softmax") == 5 * heads * tokens * tokens
    assert not result.lower_bound


@pytest.mark.parametrize(
    ("equation", "shapes", "flops"),
    [
        ("ij,jk->ik", [(2, 3), (3, 5)], 2 * 2 * 3 * 5),
        ("...ij,...jk->...ik", [(7, 1, 2, 3), (4, 3, 5)], 7 * 4 * 2 * 2 * 3 * 5),
        ("i,j->ij", [(2,), (3,)], 6),
        ("ij,k->ik", [(2, 3), (5,)], 2 * 2 + 2 * 5),
        ("ij->ji", [(2, 3)], 0),
        ("ij->i", [(2, 3)], 2 * 2),
        ("ii->", [(4, 4)], 3),
    ],
)
def test_einsum(tf, traced, equation, shapes, flops):
    result = traced(lambda *xs: tf.raw_ops.Einsum(inputs=xs, equation=equation), *shapes)
    assert exact(result) == flops


@pytest.mark.parametrize(("layer", "gates"), [("LSTM", 4), ("GRU", 3), ("SimpleRNN", 1)])
def test_recurrent_layers_count_every_step(keras, count, layer, gates):
    model = stack(keras, [None, 8], getattr(keras.layers, layer)(16))
    result = count(model, input_shapes=[3, 20, 8])
    assert not result.lower_bound
    assert of_type(result, "MatMul") == 3 * 20 * 2 * (8 + 16) * gates * 16


def test_nested_loops_multiply(tf, traced):
    def power(x):
        for _ in tf.range(3):
            for _ in tf.range(2, 12, 2):
                x = x @ x
        return x

    (product,) = traced(power, (4, 4)).operations
    assert product.name == "while/while/matmul"
    assert (product.calls, product.flops) == (15, 15 * 2 * 4**3)


def test_a_loop_that_the_data_ends_makes_a_lower_bound(tf, traced):
    def settle(x):
        x = x + 1
        while x[0, 0] < 100:
            x = x @ x
        return x

    result = traced(settle, (4, 4))
    assert (result.total, result.lower_bound) == (16, True)
    assert {each.type for each in result.uncounted} == {"MatMul", "Less"}


def test_a_tensor_that_grows_in_a_loop_is_not_counted_at_its_first_size(tf, traced):
    def grow(x):
        invariants = [tf.TensorShape([]), tf.TensorShape([None])]
        step = lambda i, x: (i + 1, tf.concat([x, x * 2], 0))  # noqa: E731
        return tf.while_loop(lambda i, x: i < 3, step, (0, x), tuple(invariants))[1] + 1

    result = traced(grow, (4,))
    assert (result.total, [each.type for each in result.uncounted]) == (0, ["Mul", "AddV2"])


def test_only_the_cheapest_branch_is_certain(tf, traced):
    result = traced(lambda x: tf.cond(x[0, 0] > 0, lambda: x @ x, lambda: -x), (4, 4))
    assert (result.total, result.lower_bound) == (1 + 16, True)
    fixed = traced(lambda x: tf.cond(tf.shape(x)[0] > 2, lambda: x @ x, lambda: -x), (4, 4))
    assert exact(fixed) == 128


def test_operations_without_a_formula_are_listed(tf, traced):
    result = traced(lambda x: tf.linalg.inv(x @ x), (4, 4))
    assert (result.total, result.lower_bound) == (128, True)
    assert [each.type for each in result.uncounted] == ["MatrixInverse"]


def test_a_batch_size_reaches_into_nested_functions_and_variables(tf, traced):
    weights = tf.Variable(tf.ones([100, 50]))
    inner = tf.function(lambda x: x @ weights, input_signature=[tf.TensorSpec([None, 100])])
    assert exact(traced(lambda x: inner(x) * 2, (None, 100), batch_size=8)) == 8 * 10_050


@pytest.fixture
def graph(tf):
    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 100], name="x")
        weights = tf.Variable(tf.random.normal([100, 50]))
        tf.nn.bias_add(x @ weights, np.zeros(50, "float32"))
        tf.compat.v1.global_variables_initializer()
    return graph


def test_graph_and_graph_def_leave_out_initializers(count, graph):
    before = graph.as_graph_def()
    assert exact(count(graph)) == 10_050
    assert exact(count(before, input_shapes={"x": [4, 100]})) == 4 * 10_050
    assert graph.as_graph_def() == before


def test_a_frozen_loop_makes_a_lower_bound(tf, count):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    @tf.function(input_signature=[tf.TensorSpec([4, 4])])
    def power(x):
        x = x + 1
        for _ in tf.range(3):
            x = x @ x
        return -tf.reshape(x, [16])

    frozen = convert_variables_to_constants_v2(power.get_concrete_function())
    result = count(frozen.graph.as_graph_def(add_shapes=True))
    assert (result.total, [each.type for each in result.uncounted]) == (32, ["MatMul"])


def test_an_unknown_operation_makes_a_lower_bound(count, graph):
    graph_def = graph.as_graph_def()
    graph_def.node.add(name="custom", op="SiteOwnKernel", input=["BiasAdd"])
    graph_def.node.add(name="after", op="Relu", input=["custom"])
    result = count(graph_def)
    assert (result.total, [each.name for each in result.uncounted]) == (10_050, ["custom", "after"])


def test_named_inputs_and_embeddings(keras, count):
    words = keras.Input([None], dtype="int32", name="words")
    extra = keras.Input([4], name="extra")
    pooled = keras.layers.GlobalAveragePooling1D()(keras.layers.Embedding(100, 4)(words))
    model = keras.Model({"words": words, "extra": extra}, pooled + extra)
    with pytest.raises(HpcprofError, match="--shape words=1,N"):
        count(model)
    result = count(model, batch_size=2, input_shapes={"words": [None, 10]})
    assert exact(result) == 2 * 10 * 4 + 2 * 4


def test_subclassed_model(keras, count):
    class Net(keras.Model):
        def __init__(self):
            super().__init__()
            self.dense = keras.layers.Dense(50)

        def call(self, x):
            return self.dense(x)

    model = Net()
    with pytest.raises(HpcprofError, match="input_shapes"):
        count(model)
    model(np.zeros((7, 100), "float32"))
    assert exact(count(model, batch_size=2)) == 2 * 10_050


def test_a_layer_or_model_that_was_never_called(keras, count):
    for model in (keras.layers.Dense(50), keras.Sequential([keras.layers.Dense(50)])):
        assert exact(count(model, input_shapes=[1, 100])) == 10_050


def test_the_graph_def_of_a_traced_model(tf, keras, count):
    model = stack(keras, [100], keras.layers.Dense(50))
    graph = tf.function(model).get_concrete_function(tf.TensorSpec([None, 100])).graph
    result = count(graph.as_graph_def(add_shapes=True), batch_size=2)
    assert (exact(result), list(result.inputs.values())) == (2 * 10_050, [(2, 100)])
    # Without add_shapes, the sizes of the weights may not be in the GraphDef at all.
    bare = count(graph.as_graph_def())
    assert bare.lower_bound or bare.total == 10_050


def test_a_quantized_model_is_not_called_nearly_free(keras, count):
    model = stack(keras, [100], keras.layers.Dense(50))
    model.quantize("int8")
    assert [each.why_uncounted for each in count(model).uncounted] == ["it works on integers"]


def test_a_malformed_graph(count, graph):
    graph_def = graph.as_graph_def()
    graph_def.node.add(name="again", op="AddV2", input=["again", "BiasAdd"])
    graph_def.node.add(name="end", op="Relu", input=["again"])
    with pytest.raises(HpcprofError, match="malformed"):
        count(graph_def)


def test_shapes_that_do_not_fit(keras, count, graph):
    with pytest.raises(HpcprofError, match=r"cannot take \w+ \[1, 99\]: .*100"):
        count(stack(keras, [100], keras.layers.Dense(50)), input_shapes=[1, 99])
    with pytest.raises(HpcprofError, match=r"cannot take its input: .*99 and 100"):
        count(graph, input_shapes=[1, 99])


def test_shapes_as_keras_and_tensorflow_write_them(keras, count, traced):
    narrow, wide = keras.Input([10], name="b"), keras.Input([100], name="a")
    layers = keras.layers.Dense(50), keras.layers.Dense(50)
    model = keras.Model([narrow, wide], [layers[0](narrow), layers[1](wide)])
    assert exact(count(model, input_shapes=[(None, 10), (4, 100)])) == 1_050 + 4 * 10_050

    class Product(keras.Model):
        def call(self, pair):
            return pair[0] @ pair[1]

    product = Product()
    product([np.ones((1, 1), "float32")] * 2)
    assert exact(count(product, input_shapes=[(2, 3), (3, 4)])) == 2 * 2 * 3 * 4
    assert exact(traced(lambda x: x * x, None, input_shapes=[(3, 5)])) == 15
    [name] = traced(lambda x: x * x, [1]).inputs
    assert exact(traced(lambda x: x * x, None, input_shapes={f"{name}:0": (3, 5)})) == 15


def test_files(tf, keras, count, graph, tmp_path):
    model = stack(keras, [100], keras.layers.Dense(50))
    model.save("m.keras")
    model.save("m.h5")
    model.export("saved", verbose=False)
    tf.io.write_graph(graph, ".", "g.pb", as_text=False)
    tf.io.write_graph(graph, ".", "g.pbtxt")
    for name in ("m.keras", "m.h5", "saved", "saved/saved_model.pb", "g.pb", "g.pbtxt"):
        assert exact(count(tmp_path / name, batch_size=3)) == 3 * 10_050, name


def test_an_exported_recurrent_model_counts_as_the_original_does(keras, count, tmp_path):
    recurrent = keras.layers.LSTM(16, return_sequences=True)
    layers = keras.layers.Embedding(50, 8), recurrent, keras.layers.Dense(2)
    model = stack(keras, [None], *layers, dtype="int32")
    model.export("saved", verbose=False)
    exported = count(tmp_path / "saved", input_shapes=[3, 20])
    assert exact(exported) == 3 * exact(count(model, input_shapes=[1, 20]))


@pytest.mark.parametrize("name", ["m.keras", "m.h5"])
def test_code_in_a_keras_file_is_not_run(keras, count, tmp_path, name):
    layer = keras.layers.Lambda(lambda x: (open("ran", "w").close(), x)[1])
    stack(keras, [4], layer).save(name)
    (tmp_path / "ran").unlink(missing_ok=True)
    with pytest.raises(HpcprofError, match="does not run from a file"):
        count(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["m.keras", "m.h5", "g.pb", "g.pbtxt", "saved_model.pb"])
@pytest.mark.parametrize("content", [b"", b"\xff not a model"])
def test_damaged_files(count, tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(HpcprofError) as error:
        count(tmp_path / name)
    assert "File not found" not in str(error.value)


def test_the_printed_count_says_when_it_is_a_lower_bound(tf):
    function = tf.function(lambda x: tf.linalg.inv(x @ x), input_signature=[tf.TensorSpec([4, 4])])
    result = api.count_flops(function)
    assert "at least 128 FLOPs" in str(result) and "MatrixInverse: there is no" in str(result)
    assert result.operations.flops.isna().tolist() == [False, True]


def test_the_command_prints_its_report_and_nothing_else(keras):
    stack(keras, [100], keras.layers.Dense(50)).save("m.keras")
    command = ("model", "m.keras", "--shape", "2x100", "--format", "json")
    done = hpcprof(*command, env={**os.environ, "KERAS_BACKEND": "jax"})
    (model,) = json.loads(done.stdout)["models"]
    assert (model["flops"], model["lower_bound"], done.stderr) == (20_100, False, "")
