"""Serving: building a request, and a whole call over the loopback interface."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from timeit import timeit

import grpc
import numpy as np
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

import tfproto
from benchmarks.timing import Row, race
from tfproto import serving
from tfproto.formats.tensors import from_numpy

SIZES = [("16 float32", (1, 16), 300), ("64 images of float32, 39 MB", (64, 224, 224, 3), 1)]


def official_request(array: np.ndarray) -> object:
    request = predict_pb2.PredictRequest()
    request.model_spec.name = "m"
    request.inputs["x"].CopyFrom(tf.make_tensor_proto(array))
    return request


def official_call(stub: object, array: np.ndarray) -> np.ndarray:
    return tf.make_ndarray(stub.Predict(official_request(array), timeout=30).outputs["y"])


def start_server() -> tuple[grpc.Server, str]:
    """The server parses nothing, so that the time is the client's and gRPC's. It answers with the request's size."""
    signature = {"inputs": {"x": {"dtype": "DT_FLOAT"}}, "outputs": {"y": {"dtype": "DT_INT64"}}}
    metadata = tfproto.GetModelMetadataResponse()
    metadata.metadata["signature_def"].Pack(
        tfproto.SignatureDefMap(signature_def={"serving_default": signature})
    )

    def predict(request: bytes, context: object) -> bytes:
        return tfproto.PredictResponse(outputs={"y": from_numpy(len(request) >> 10)}).to_bytes()

    handlers = {
        "GetModelMetadata": grpc.unary_unary_rpc_method_handler(lambda request, context: metadata.to_bytes()),
        "Predict": grpc.unary_unary_rpc_method_handler(predict),
    }
    service = grpc.method_handlers_generic_handler("tensorflow.serving.PredictionService", handlers)
    server = grpc.server(ThreadPoolExecutor(1), [service], options=[("grpc.max_receive_message_length", -1)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    return server, f"127.0.0.1:{port}"


def run(folder: Path) -> Iterator[Row]:
    def timed(ours, peer, calls):
        return race(partial(timeit, ours, number=calls), partial(timeit, peer, number=calls), per=calls)

    server, address = start_server()
    with grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel:
        client, stub = (
            serving.Client(channel, "m"),
            prediction_service_pb2_grpc.PredictionServiceStub(channel),
        )
        for size, shape, calls in SIZES:
            array = np.random.default_rng(0).random(shape, np.float32)
            ours, peer = partial(serving.predict_request, "m", {"x": array}), partial(official_request, array)
            assert ours().to_bytes() == peer().SerializeToString()
            yield Row(
                f"`predict_request`, {size}", "`make_tensor_proto` and `CopyFrom`", *timed(ours, peer, calls)
            )

            ours, peer = partial(client.predict, {"x": array}), partial(official_call, stub, array)
            assert ours()["y"] == peer()
            yield Row(
                f"`Client.predict`, {size}", "The official stub, with no checks", *timed(ours, peer, calls)
            )
    server.stop(0)
