import asyncio
import shutil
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


@pytest.fixture
def address(model_server):
    return model_server.address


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
            tfproto.GetModelMetadataRequest(model_spec=REQUEST.model_spec, metadata_field=["signature_def"]),
            timeout=60,
        )
    signatures = tfproto.SignatureDefMap()
    assert response.metadata["signature_def"].Unpack(signatures)
    assert signatures.signature_def["serving_default"].inputs["x"].name == "serving_default_x:0"
    assert '_x:0"' in response.to_text() and '_x:0"' in response.to_json()


@pytest.mark.live
def test_a_config_reload_changes_the_status(address, versions, tmp_path):
    (tmp_path / "models.config").write_text(
        f'model_config_list {{ config {{ name: "new" base_path: "{versions}" }} }}'
    )
    reload = tfproto.ReloadConfigRequest(
        config=tfproto.load(tmp_path / "models.config", tfproto.ModelServerConfig)
    )
    status = tfproto.GetModelStatusRequest(model_spec={"name": "new"})
    with grpc.insecure_channel(address) as channel:
        stub = ModelServiceStub(channel)
        assert stub.GetModelStatus.future(status).code() == grpc.StatusCode.NOT_FOUND
        stub.HandleReloadConfigRequest(reload)
        assert (
            stub.GetModelStatus(status).model_version_status[0].state == tfproto.ModelVersionStatus.AVAILABLE
        )


@pytest.mark.live
def test_the_example_client(address, tmp_path):
    np.save(tmp_path / "x.npy", np.array([4.0, 6.0]))
    client = [ROOT / "examples/serving_client.py", address]
    assert "'y': array([2.5, 3. ], dtype=float32)\n" in run(*client, "half_plus_two", "x=[1, 2]").stdout
    assert (
        "'y': array([4., 5.], dtype=float32)\n" in run(*client, "half_plus_two", f"x={tmp_path}/x.npy").stdout
    )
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


def half_plus_two(request):
    return tfproto.PredictResponse(outputs={"y": from_numpy(to_numpy(request.inputs["x"]) / 2 + 2)})


@pytest.mark.live
def test_our_servicers_answer_the_official_client():
    class Sync(tfproto.PredictionServiceServicer):
        def Predict(self, request, context):
            if "x" not in request.inputs:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no x")
            return half_plus_two(request)

    class Async(tfproto.PredictionServiceServicer):
        async def Predict(self, request, context):
            if "x" not in request.inputs:
                await context.abort(grpc.StatusCode.INVALID_ARGUMENT, "no x")
            return half_plus_two(request).to_builder()

    async def serve():
        sync_server, async_server, addresses = grpc.server(ThreadPoolExecutor(1)), grpc.aio.server(), []
        for servicer, server in [(Sync(), sync_server), (Async(), async_server)]:
            tfproto.add_PredictionServiceServicer_to_server(servicer, server)
            addresses.append(f"127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}")
        sync_server.start()
        await async_server.start()
        try:
            return await asyncio.to_thread(run, Path(__file__).with_name("official_client.py"), *addresses)
        finally:
            sync_server.stop(0)
            await async_server.stop(0)

    assert asyncio.run(serve()).stdout.splitlines() == ["[2.5, 3.0]", "INVALID_ARGUMENT", "UNIMPLEMENTED"] * 2


def test_the_example_of_a_service_of_ones_own(tmp_path):
    folder = shutil.copytree(ROOT / "examples/own_service", tmp_path / "service")
    run("-m", "tfproto.codegen", "embed.proto", "-I", ".", "--out", ".", cwd=folder)
    assert run("main.py", cwd=folder).stdout == "[[3. 0. 0. 0. 0.]\n [0. 2. 0. 0. 2.]]\n"


def test_server_configs_load_from_text():
    platforms = tfproto.PlatformConfigMap.from_text("""
        platform_configs { key: "tensorflow" value { source_adapter_config {
          [type.googleapis.com/tensorflow.serving.SavedModelBundleSourceAdapterConfig] {
            legacy_config { batching_parameters { max_batch_size { value: 16 } } } } } } }""")
    # legacy_config is field 1000, batching_parameters 3, and the other two are 1.
    assert platforms.platform_configs["tensorflow"].source_adapter_config.value.hex() == "c23e061a040a020810"
    assert (
        tfproto.MonitoringConfig.from_text("prometheus_config { enable: true }").to_bytes() == b"\n\2\x08\1"
    )
    assert tfproto.SSLConfig.from_text("client_verify: true").to_bytes() == b"\x20\1"
    assert tfproto.SavedModelConfig.from_text("critical: true").to_bytes() == b"\x18\1"
