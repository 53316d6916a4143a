import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import numpy as np
import pytest

import tfproto
from tests.corpus import ROOT
from tests.programs import run
from tfproto import ModelServiceStub, PredictionServiceStub
from tfproto.formats.tensors import from_numpy, to_numpy

REQUEST = tfproto.PredictRequest(
    model_spec={"name": "half_plus_two"}, inputs={"x": from_numpy([1, 2], "float32")}
)


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")


@pytest.fixture(scope="module")
def address():
    command = [sys.executable, Path(__file__).with_name("serving_server.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as server:
        yield f"127.0.0.1:{int(server.stdout.readline())}"


@pytest.mark.live
def test_predict(address):
    with grpc.insecure_channel(address) as channel:
        response = PredictionServiceStub(channel).Predict(REQUEST.to_builder(), timeout=60)
    assert to_numpy(response.outputs["y"]).tolist() == [2.5, 3]


@pytest.mark.live
def test_predict_with_asyncio(address):
    async def predict():
        async with grpc.aio.insecure_channel(address) as channel:
            return await PredictionServiceStub(channel).Predict(REQUEST, timeout=60)

    assert to_numpy(asyncio.run(predict()).outputs["y"]).tolist() == [2.5, 3]


@pytest.mark.live
def test_model_metadata_unpacks(address):
    with grpc.insecure_channel(address) as channel:
        response = PredictionServiceStub(channel).GetModelMetadata(
            tfproto.GetModelMetadataRequest(), timeout=60
        )
    signatures = tfproto.SignatureDefMap()
    assert response.metadata["signature_def"].Unpack(signatures)
    assert signatures.signature_def["serving_default"].inputs["x"].name == "x:0"
    assert '"x:0"' in response.to_text() and '"x:0"' in response.to_json()


@pytest.mark.live
def test_a_config_reload_changes_the_status(address, tmp_path):
    (tmp_path / "models.config").write_text(
        'model_config_list { config { name: "new" base_path: "/models/new" } }'
    )
    reload = tfproto.ReloadConfigRequest(
        config=tfproto.load(tmp_path / "models.config", tfproto.ModelServerConfig)
    )
    status = tfproto.GetModelStatusRequest(model_spec={"name": "new"})
    with grpc.insecure_channel(address) as channel:
        stub = ModelServiceStub(channel)
        assert stub.GetModelStatus(status).model_version_status[0].state == tfproto.ModelVersionStatus.UNKNOWN
        stub.HandleReloadConfigRequest(reload)
        assert (
            stub.GetModelStatus(status).model_version_status[0].state == tfproto.ModelVersionStatus.AVAILABLE
        )


@pytest.mark.live
def test_the_example_client(address, tmp_path):
    np.save(tmp_path / "x.npy", np.array([4.0, 6.0]))
    client = [ROOT / "examples/serving_client.py", address]
    assert run(*client, "half_plus_two", "x=[1, 2]").stdout == "'y': array([2.5, 3. ], dtype=float32)\n"
    assert run(*client, "half_plus_two", f"x={tmp_path}/x.npy").stdout == "'y': array([4., 5.])\n"
    assert "NOT_FOUND" in run(*client, "absent", "x=1", check=False).stderr


def test_stubs_use_the_services_paths_and_call_kinds():
    handlers = {
        "SendEvents": grpc.stream_stream_rpc_method_handler(lambda events, context: (b"" for _ in events)),
        "SendSourceFiles": grpc.unary_unary_rpc_method_handler(lambda request, context: b""),
    }
    server = grpc.server(
        ThreadPoolExecutor(1), [grpc.method_handlers_generic_handler("tensorflow.EventListener", handlers)]
    )
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    try:
        with grpc.insecure_channel(f"127.0.0.1:{port}") as channel:
            stub = tfproto.EventListenerStub(channel)
            assert (
                list(stub.SendEvents(iter([tfproto.Event()] * 2), timeout=60)) == [tfproto.EventReply()] * 2
            )
            assert stub.SendSourceFiles(tfproto.DebuggedSourceFiles(), timeout=60) == tfproto.EventReply()
    finally:
        server.stop(0)
