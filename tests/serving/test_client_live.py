"""The client, against a server that is built on the official classes and runs SavedModels in TensorFlow."""

import asyncio

import grpc
import numpy as np
import pytest

from tests import corpus
from tfproto import serving

pytestmark = pytest.mark.live


def test_each_kind_of_call_runs_the_model(model_server, tf):
    theirs = tf.train.Example(features={"feature": {"x": {"float_list": {"value": [4]}}}})
    with serving.Client(model_server.address, "half_plus_two") as client:
        assert client.signature.inputs["x"].shape == (None,)
        result = client.predict({"x": [1, 2, 5]})
        assert (result["y"].tolist(), result["y"].dtype, result["size"]) == ([2.5, 3, 4.5], np.float32, 3)
        assert list(client.predict(tf.constant([1]), outputs=["size", "size"])) == ["size"]
        assert client.regress([{"x": 2.0}, theirs]).tolist() == [3, 4]
        assert client.classify(theirs) == [[("up", 4), ("down", -4)]]
        assert [(each.version, each.state) for each in client.status()] == [(1, 30)]


def test_examples_go_to_a_signature_that_parses_them(model_server):
    with serving.Client(model_server.address, "half_plus_two", signature="regression") as client:
        assert client.predict([{"x": 2.0}, {"x": 4.0}])["outputs"].tolist() == [3, 4]
        with pytest.raises(grpc.RpcError, match="required") as caught:
            client.predict([{"z": 2.0}])
    assert caught.value.code() == grpc.StatusCode.INVALID_ARGUMENT


def test_an_input_with_a_default_may_be_left_out(model_server):
    with serving.Client(model_server.address, "half_plus_two", signature="scaled") as client:
        assert [client.predict(inputs)["y"] for inputs in ({"x": 2}, {"x": 2, "scale": 5})] == [6, 10]


def test_the_client_follows_a_new_version_unless_it_is_pinned(model_server, versions):
    model_server.load("rolling", 1, versions / "1")
    model_server.labels["stable"] = 1

    async def calls():
        options = [{}, {"version": 1}, {"label": "stable"}]
        clients = [serving.AsyncClient(model_server.address, "rolling", **each) for each in options]

        async def answers():
            return [(await client.predict([4]))["y"].item() for client in clients]

        assert await answers() == [4, 4, 4]
        model_server.load("rolling", 2, versions / "2")
        assert await answers() == [-4, 4, 4]
        model_server.labels["stable"] = 2
        assert await answers() == [-4, 4, -4]
        for client in clients:
            await client.close()

    asyncio.run(calls())


@pytest.mark.shared
@corpus.needs_shared
def test_servings_own_test_models(model_server):
    model_server.load("two", 123, corpus.SHARED / "public/half_plus_two_tf2")
    model_server.load("counter", 123, corpus.SHARED / "public/counter")

    def client(model, signature=None):
        return serving.Client(model_server.address, model, signature=signature)

    with client("two") as predictor, client("two", "regress_x_to_y") as regressor:
        assert predictor.predict([5])["y"].tolist() == [4.5]
        assert regressor.regress({"x": 5.0}).tolist() == [4.5]
    with client("two", "classify_x_to_y") as classifier:
        assert classifier.classify({"x": 5.0}) == [[("", 4.5)]]
    with client("counter", "incr_counter_by") as counter:
        assert [counter.predict({"delta": 3})["output"] for _ in range(2)] == [3, 6]
