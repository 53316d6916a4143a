"""Both clients, against a small server that sends its inputs back."""

import asyncio
import inspect
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import tfproto
from tfproto import serving
from tfproto.errors import UsageError
from tfproto.formats import examples, tensors


def signature(outputs=None, **inputs):
    infos = {
        key: {"name": key, "dtype": dtype, "tensor_shape": shape} for key, (dtype, shape) in inputs.items()
    }
    return tfproto.SignatureDef.from_dict(
        {"inputs": infos, "outputs": {key: {} for key in outputs or inputs}}
    )


class Echo(tfproto.PredictionServiceServicer, tfproto.ModelServiceServicer):
    def __init__(self):
        self.version = 1
        self.signatures = {
            "serving_default": signature(x=("float32", [None, 2]), n=("int8", [])),
            "parse": signature(records=("string", [None])),
            "classification": signature(["scores"], inputs=("string", [None])),
            "regression": signature(["outputs"], inputs=("string", [None])),
        }
        self.calls = []
        self.may_answer = threading.Event()
        self.may_answer.set()

    def _spec(self, method, request, context):
        self.calls.append(method)
        self.may_answer.wait(10)
        if request.model_spec.name != "m":
            context.abort(grpc.StatusCode.NOT_FOUND, "Servable not found")
        return {"name": "m", "version": {"value": self.version}}

    def GetModelMetadata(self, request, context):
        response = tfproto.GetModelMetadataResponse(model_spec=self._spec("metadata", request, context))
        response.metadata["signature_def"].Pack(tfproto.SignatureDefMap(signature_def=self.signatures))
        return response

    def Predict(self, request, context):
        spec = self._spec("predict", request, context)
        wanted = self.signatures[request.model_spec.signature_name].inputs
        if any(key not in wanted or wanted[key].dtype != each.dtype for key, each in request.inputs.items()):
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "wrong input")
        outputs = {key: request.inputs[key] for key in request.output_filter or request.inputs}
        return tfproto.PredictResponse(model_spec=spec, outputs=outputs)

    def _values(self, request):
        return [float(examples.to_dict(each)["x"][0]) for each in request.input.example_list.examples]

    def Classify(self, request, context):
        name = request.model_spec.signature_name
        rows = [{"classes": [{"label": name, "score": x}]} for x in self._values(request)]
        return tfproto.ClassificationResponse(result={"classifications": rows})

    def Regress(self, request, context):
        return tfproto.RegressionResponse(
            result={"regressions": [{"value": x} for x in self._values(request)]}
        )

    def GetModelStatus(self, request, context):
        self._spec("status", request, context)
        return tfproto.GetModelStatusResponse(
            model_version_status=[{"version": self.version, "state": "LOADING"}]
        )


@pytest.fixture
def echo():
    servicer = Echo()
    server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", -1)])
    tfproto.add_PredictionServiceServicer_to_server(servicer, server)
    tfproto.add_ModelServiceServicer_to_server(servicer, server)
    servicer.address = f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}"
    credentials = grpc.local_server_credentials()
    servicer.secure_address = f"127.0.0.1:{server.add_secure_port('127.0.0.1:0', credentials)}"
    server.start()
    yield servicer
    servicer.may_answer.set()
    server.stop(0)


class Blocking:
    """Lets one test drive an AsyncClient as it does a Client."""

    def __init__(self, client, loop):
        self._client, self._loop = client, loop

    def __getattr__(self, name):
        member = getattr(self._client, name)
        if inspect.isawaitable(member):
            return self._loop.run_until_complete(member)
        return lambda *arguments, **options: self._loop.run_until_complete(member(*arguments, **options))


@pytest.fixture(params=["Client", "AsyncClient"])
def connect(request, echo):
    loop, clients = asyncio.new_event_loop(), []

    def connect(model="m", address=echo.address, **options):
        client = getattr(serving, request.param)(address, model, **options)
        clients.append(client if request.param == "Client" else Blocking(client, loop))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()
    loop.close()


INPUTS = {"x": [[1, 2]], "n": 3}


@pytest.mark.parametrize(
    "x",
    [[[1, 2]], np.array([[1.0, 2.0]]), tensors.from_numpy([[1, 2]]), tensors.from_numpy([[1, 2]], "float32")],
)
def test_inputs_are_cast_to_the_signatures_dtypes(connect, x):
    result = connect().predict({"x": x, "n": 3.0})
    assert [(key, each.dtype, each.tolist()) for key, each in result.items()] == [
        ("n", np.int8, 3),
        ("x", np.float32, [[1, 2]]),
    ]


def test_the_signature_is_fetched_once(connect, echo):
    client = connect()
    assert list(client.predict(INPUTS, outputs="n")) == ["n"]
    assert client.signature.inputs["x"].shape == (None, 2)
    client.predict(INPUTS)
    assert echo.calls == ["metadata", "predict", "predict"]


def test_concurrent_first_calls_share_one_fetch(echo):
    async def gather():
        async with serving.AsyncClient(echo.address, "m") as client:
            await asyncio.gather(*(client.predict(INPUTS) for _ in range(4)))

    asyncio.run(gather())
    with serving.Client(echo.address, "m") as client, ThreadPoolExecutor(4) as pool:
        list(pool.map(client.predict, [INPUTS] * 4))
    assert (echo.calls.count("metadata"), echo.calls.count("predict")) == (2, 8)


@pytest.mark.parametrize(
    ("inputs", "outputs", "words"),
    [
        (INPUTS | {"y": 1}, None, "there is no input 'y'"),
        ({"x": [[1, 2]]}, None, "input 'n' is missing"),
        (INPUTS | {"x": [1, 2]}, None, r"input 'x' has the shape \[2\]"),
        (INPUTS | {"x": np.zeros((20_000, 3))}, None, r"input 'x' has the shape \[20000,3\]"),
        (INPUTS | {"n": 300}, None, "input 'n'.*300 is out of range"),
        (INPUTS | {"n": 0.5}, None, "input 'n'.*not a whole number"),
        (INPUTS | {"n": "3"}, None, "input 'n'.*from string"),
        (INPUTS | {"x": [[1, 2], [3]]}, None, "input 'x'"),
        ([[1, 2]], None, "as a dict"),
        (INPUTS, ["z"], "there is no output 'z'"),
    ],
)
def test_a_wrong_request_is_refused_with_the_signature_and_not_sent(connect, echo, inputs, outputs, words):
    with pytest.raises(UsageError, match=words + r".*takes \{'n': int8\[\], 'x': float32\[\?,2\]\}"):
        connect().predict(inputs, outputs=outputs)
    assert echo.calls == ["metadata"]


def test_a_signature_that_states_no_shape_takes_any(connect, echo):
    echo.signatures["serving_default"].inputs["x"].ClearField("tensor_shape")
    assert connect().predict(INPUTS)["x"].shape == (1, 2)


def test_an_unknown_signature_suggests_the_nearest(connect):
    with pytest.raises(UsageError, match="no signature 'prase'; did you mean 'parse'"):
        connect(signature="prase").predict(["a"])


def test_examples_and_dicts_are_serialized(connect):
    example = examples.from_dict({"x": 1.5})
    client = connect(signature="parse")
    rows = [example, example.to_builder(), {"x": 1.5}, example.to_bytes()]
    assert client.predict({"records": rows})["records"].tolist() == [example.to_bytes()] * 4
    assert client.predict(example)["records"].tolist() == [example.to_bytes()]


def test_classify_and_regress_find_their_signatures(connect):
    client = connect()
    rows = [{"x": 1.5}, examples.from_dict({"x": 2.0}), examples.from_dict({"x": 3.0}).to_bytes()]
    assert client.regress(iter(rows)).tolist() == [1.5, 2, 3]
    assert client.classify(rows[0]) == [[("classification", 1.5)]]
    with pytest.raises(UsageError, match=r"not an Example.*index 1"):
        client.regress([rows[0], 7])
    with pytest.raises(UsageError, match="no examples"):
        client.regress([])
    with pytest.raises(UsageError, match="so use predict"):
        connect(signature="parse").classify(rows)


@pytest.mark.parametrize(
    ("new", "inputs", "calls"),
    [
        (signature(x=("int64", None), n=("int8", [])), INPUTS, ["predict", "metadata", "predict"]),
        (signature(image=("uint8", None)), {"image": 1}, ["metadata", "predict"]),
        (signature(x=("float32", None), n=("int8", [])), INPUTS, ["predict", "metadata"]),
    ],
    ids=["the server refuses", "the client refuses", "only the answer tells"],
)
def test_a_new_version_is_followed_without_a_failed_call(connect, echo, new, inputs, calls):
    client = connect()
    client.predict(INPUTS)
    echo.version, echo.signatures, echo.calls = 2, {"serving_default": new}, []
    assert set(client.predict(inputs)) == set(inputs)
    assert client.signature.inputs[max(inputs)].shape is None
    assert echo.calls == calls


def test_there_is_no_limit_of_4_mb(connect):
    x = np.random.default_rng(0).random((700_000, 2))
    np.testing.assert_array_equal(connect().predict({"x": x[::-1], "n": 0})["x"], np.float32(x[::-1]))


def test_an_error_keeps_its_status_code(connect, echo):
    with pytest.raises(grpc.RpcError) as caught:
        connect("absent").predict(INPUTS)
    assert caught.value.code() == grpc.StatusCode.NOT_FOUND
    echo.may_answer.clear()
    with pytest.raises(grpc.RpcError) as caught:
        connect(timeout=0.05).status()
    assert caught.value.code() == grpc.StatusCode.DEADLINE_EXCEEDED


def test_status_works_over_a_secure_channel(connect, echo):
    (status,) = connect(address=echo.secure_address, credentials=grpc.local_channel_credentials()).status()
    assert (status.version, status.state) == (1, tfproto.ModelVersionStatus.LOADING)


def test_a_callers_channel_stays_open(echo):
    with grpc.insecure_channel(echo.address) as channel:
        with serving.Client(channel, "m") as first:
            first.predict(INPUTS)
        assert serving.Client(channel, "m").predict(INPUTS)["n"] == 3
        with pytest.raises(UsageError, match="closed"):
            first.predict(INPUTS)
        with pytest.raises(TypeError, match=r"grpc\.aio\.Channel"):
            serving.AsyncClient(channel, "m")
        with pytest.raises(UsageError, match="credentials"):
            serving.Client(channel, "m", credentials=grpc.local_channel_credentials())


def test_the_address_of_the_rest_api_is_refused():
    with pytest.raises(UsageError, match="gRPC port"):
        serving.Client("http://127.0.0.1:8501", "m")
