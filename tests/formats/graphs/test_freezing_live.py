"""TensorFlow and OpenCV run the frozen graphs, and must give the results of the models' signatures."""

import numpy as np
import pytest

from tests import corpus
from tests.formats.graphs import zoo
from tests.formats.graphs.building import dense_parts
from tfproto.errors import UnsupportedError
from tfproto.formats import graphs, models, ops

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def made(tf, tmp_path_factory):
    """Build a model of the zoo, once. Return its folder, some inputs, and its signature's results."""
    cache = {}

    def made(name):
        if name not in cache:
            folder = tmp_path_factory.mktemp(name) / "model"
            inputs = zoo.MAKERS[name](tf, folder)
            cache[name] = folder, inputs, zoo.run_signature(tf, folder, inputs)
        return cache[name]

    return made


def assert_same(results, expected):
    for key, array in expected.items():
        result, array = np.asarray(results[key]), np.asarray(array)
        assert (result.dtype, result.shape) == (array.dtype, array.shape)
        if array.dtype.kind == "f":
            np.testing.assert_allclose(result, array, rtol=1e-4, atol=1e-5)
        else:
            np.testing.assert_array_equal(result, array)


@pytest.mark.parametrize("name", zoo.MAKERS)
def test_a_frozen_graph_gives_the_signatures_results(tf, made, name):
    folder, inputs, expected = made(name)
    frozen = graphs.freeze(folder)
    assert ops.check(models.open(folder)) == ops.check(frozen) == []
    assert_same(zoo.run_graph(tf, frozen, inputs, expected), expected)


@pytest.mark.parametrize("name", [name for name in zoo.MAKERS if "cnn" in name])
def test_opencv_runs_a_frozen_cnn(made, name):
    import cv2

    if not hasattr(cv2.dnn, "readNetFromTensorflow"):
        pytest.skip("OpenCV 5.1 removed its importer for TensorFlow's graphs")
    folder, inputs, expected = made(name)
    network = cv2.dnn.readNetFromTensorflow(np.frombuffer(graphs.freeze(folder).to_bytes(), np.uint8))
    network.setInput(np.ascontiguousarray(inputs["x"].transpose(0, 3, 1, 2)))
    assert_same(dict.fromkeys(expected, network.forward()), expected)


def test_an_assertion_still_runs(tf, made):
    folder, inputs, _ = made("module_with_every_kind_of_read")
    with pytest.raises(tf.errors.InvalidArgumentError, match="x >= 0"):
        zoo.run_graph(tf, graphs.freeze(folder, outputs=["same"]), inputs | {"ids": [-1] * 4}, ["same"])


def test_a_subset_of_the_outputs_leaves_out_the_branches_of_the_others(tf, made):
    folder, inputs, expected = made("module_with_nested_control_flow")
    frozen = graphs.freeze(folder, outputs="again")
    assert "Case" not in ops.used(frozen)
    assert_same(zoo.run_graph(tf, frozen, inputs, ["again"]), {"again": expected["again"]})


def test_a_meta_file_gives_its_trained_values(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        x, weight = v1.placeholder(tf.float32, [None, 3], name="x"), v1.Variable(zoo.floats(3, 4))
        top = tf.math.top_k(x @ weight, 2, name="top")
        train = v1.train.AdamOptimizer(1.0).minimize(tf.reduce_sum(top.values))
        session.run(v1.global_variables_initializer())
        session.run(train, {x: zoo.floats(2, 3)})
        prefix = v1.train.Saver({"another_key": weight}).save(session, str(tmp_path / "model.ckpt"), 7)
        expected = session.run({"top:0": top.values, "top:1": top.indices}, {x: zoo.floats(5, 3)})
    frozen = graphs.freeze(f"{prefix}.meta", outputs=expected.keys())
    assert_same(zoo.run_graph(tf, frozen, {"x": zoo.floats(5, 3)}, expected), expected)


def test_a_keras_model_that_was_saved_as_a_module_freezes(tf, tmp_path):
    """No session can run it, because its saver restores copies of the variables."""
    layers, x = tf.keras.layers, zoo.floats(8, 4)
    model = tf.keras.Sequential(
        [tf.keras.Input([4]), layers.Dense(4), layers.BatchNormalization(), layers.Dense(4)]
    )
    model.compile("adam", "mse")
    model.train_on_batch(x, x)
    tf.saved_model.save(model, str(tmp_path))
    expected = tf.saved_model.load(str(tmp_path)).signatures["serving_default"](inputs=x)
    assert_same(zoo.run_graph(tf, graphs.freeze(tmp_path), {"inputs": x}, expected), expected)


def test_state_that_the_signature_needs_is_refused(tf, tmp_path):
    count = tf.Variable(0.0)
    table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2.0]), 0.0)
    dropout = tf.keras.layers.Dropout(0.5)

    def counted_in_a_loop(x):
        return tf.while_loop(lambda y: y < 3, lambda y: [y + count.assign_add(1)], [x])

    cases = {
        "assigns variable": counted_in_a_loop,
        "table that needs initializing": lambda x: tf.cond(
            x > 0, lambda: table.lookup(tf.constant(1)), lambda: x
        ),
        "assigns variable.*seed_generator_state": lambda x: dropout(x, training=True),
    }
    held = [count, table, [each.value for each in dropout.variables]]
    for number, (words, function) in enumerate(cases.items()):
        zoo.export_module(tf, tmp_path / str(number), held, function, x=tf.TensorSpec([]))
        with pytest.raises(UnsupportedError, match=words):
            graphs.freeze(tmp_path / str(number))


def stored_models():
    yield from sorted(corpus.FIXTURES.rglob("saved_model.pb*"))
    for path in sorted(corpus.SHARED.rglob("saved_model.pb*")) if corpus.SHARED else ():
        yield pytest.param(path, marks=pytest.mark.shared)


def sample(tf, spec):
    shape = [2 if size is None else size for size in spec.shape or ()]
    if spec.dtype != "string":
        return abs(zoo.floats(*shape)).astype(spec.dtype)
    example = tf.train.Example(features={"feature": {"x": {"float_list": {"value": [3]}}}})
    return np.full(shape, example.SerializeToString(), object)


@pytest.mark.parametrize("path", list(stored_models()), ids=lambda path: path.parent.name)
def test_each_signature_of_a_stored_model_freezes(tf, path):
    for model in models.open_all(path):
        for key, signature in model.signatures.items():
            if key.startswith(("__saved_model", "incr_counter", "reset_counter")):
                continue
            inputs = {name: sample(tf, spec) for name, spec in dense_parts(signature.inputs).items()}
            expected = zoo.run_signature(tf, path.parent, inputs, key, model.tags)
            assert_same(zoo.run_graph(tf, graphs.freeze(model, signature=key), inputs, expected), expected)
