import pytest


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1,localhost")


@pytest.fixture(scope="package")
def versions(tf, tmp_path_factory):
    """A folder with two versions of a model. The second takes another dtype."""
    folder = tmp_path_factory.mktemp("half_plus_two")
    module = tf.Module()
    module.a, module.b = tf.Variable(0.5), tf.Variable(2.0)

    def parsed(inputs):
        return tf.io.parse_example(inputs, {"x": tf.io.FixedLenFeature([], tf.float32)})["x"]

    def predict(x):
        return {"y": x * module.a + module.b, "size": tf.size(x)}

    def regress(inputs):
        return {"outputs": predict(parsed(inputs))["y"]}

    def classify(inputs):
        x = parsed(inputs)
        return {"scores": tf.stack([x, -x], 1), "classes": tf.tile([["up", "down"]], [tf.size(x), 1])}

    three = tf.constant(3.0)

    def scaled(x, scale=three):
        return {"y": x * scale}

    def traced(function, *specs):
        return tf.function(function, input_signature=specs)

    signatures = {
        "serving_default": traced(predict, tf.TensorSpec([None])),
        "regression": traced(regress, tf.TensorSpec([None], tf.string)),
        "classification": traced(classify, tf.TensorSpec([None], tf.string)),
        "scaled": traced(scaled, tf.TensorSpec([]), tf.TensorSpec([])),
    }
    tf.saved_model.save(module, str(folder / "1"), signatures)
    negated = traced(lambda x: {"y": -x}, tf.TensorSpec([None], tf.int64))
    tf.saved_model.save(module, str(folder / "2"), negated)
    return folder


@pytest.fixture(scope="package")
def model_server(versions):
    from tests.serving.model_server import ModelServer

    server = ModelServer()
    server.load("half_plus_two", 1, versions / "1")
    yield server
    server.stop()
