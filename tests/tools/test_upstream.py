"""The vendored schemas, against the projects that they come from."""

import importlib.metadata

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

import tfproto
from tests.corpus import ROOT
from tfproto.codegen import _descriptors, _editions, _schema
from tfproto.pb._descriptors import FILES
from tools import libraries, wheels
from tools.lock import Lock

LOCK = Lock.read(ROOT / "protos")
OURS = {FileDescriptorProto.FromString(data).name: data for data in FILES}
DOCUMENTED = """SavedTensorSlices TensorProto BundleHeaderProto BundleEntryProto TensorMetadata OpList GraphDef
    SignatureDef Example SequenceExample Event PredictRequest PredictResponse ModelServerConfig"""


@pytest.mark.live
@pytest.mark.parametrize("source", wheels.PROJECTS)
def test_every_python_descriptor_is_ours_byte_for_byte(source):
    project, theirs = wheels.PROJECTS[source], {}
    for path in importlib.metadata.files(project.distribution):
        if path.name.endswith("_pb2.py"):
            file = _descriptors.embedded_descriptor(path.name, path.read_binary())
            if file and file.name.startswith(project.folder):
                theirs[file.name] = file.SerializeToString()
    entries = {name: entry for name, entry in LOCK.files.items() if entry["source"] == source}
    assert {name: OURS[name] for name in entries if entries[name]["found_in"].endswith(".py")} == theirs


@pytest.mark.live
def test_every_other_descriptor_in_tensorflows_libraries_is_ours():
    found = {}
    for path in importlib.metadata.files("tensorflow-cpu"):
        if libraries.FILE_NAME.fullmatch(path.name):
            found |= {file.name: file for file in libraries.scan(path.locate())}
    closed = _editions.closed_enums(found.values())
    names = {
        name
        for name in found
        if name.startswith(("tensorflow/", "tsl/", "xla/")) and "/testdata/" not in name
    }
    assert names >= {name for name, entry in LOCK.files.items() if ".so" in entry.get("found_in", "")}
    for name in names:
        assert (found[name].syntax == "editions") == ("lowered" in LOCK.files[name])
        _editions.lower(found[name], closed)
        assert found[name].SerializeToString() == OURS[name], name


@pytest.mark.live
def test_a_tf_data_dispatcher_answers_our_stub(tf, monkeypatch):
    import grpc

    monkeypatch.setenv("no_grpc_proxy", "127.0.0.1")
    dispatcher = tf.data.experimental.service.DispatchServer()
    with grpc.insecure_channel(f"127.0.0.1:{dispatcher.target.rpartition(':')[2]}") as channel:
        answer = tfproto.DispatcherServiceStub(channel).GetVersion(tfproto.GetVersionRequest(), timeout=60)
    dispatcher.stop()
    assert answer.version > 0


def test_every_file_has_a_stated_source():
    assert LOCK.files.keys() == {name for name in OURS if not name.startswith("google/protobuf/")}
    notice = (ROOT / "protos/NOTICE").read_text()
    for name, entry in LOCK.files.items():
        source = LOCK.sources[entry["source"]]
        assert (name if "repository" in source else f"{source['distribution']} {source['version']}") in notice
    assert not [name for name in OURS if "testdata" in name]


def test_servings_configs_have_the_numbers_of_its_source():
    config = tfproto.SessionBundleConfig(in_graph_batching_parameters={"max_batch_size": 16})
    assert config.to_bytes() == bytes.fromhex("3a02 1010")
    adapter = tfproto.TfrtSavedModelSourceAdapterConfig.from_text("saved_model_config { enable_mlrt: true }")
    assert adapter.to_bytes() == bytes.fromhex("0a03 b04001")
    assert tfproto.ThreadPoolFactoryConfig(thread_pool_factory_config={}).to_bytes() == bytes.fromhex("0a00")


def test_names_that_came_first_keep_their_meaning():
    assert tfproto.WorkerHeartbeatRequest.DESCRIPTOR.full_name == "tensorflow.WorkerHeartbeatRequest"
    assert tfproto.TensorMetadata.DESCRIPTOR.full_name == "tensorflow.data.experimental.TensorMetadata"


def test_the_messages_that_people_touch_are_documented_throughout():
    from tfproto.pb._descriptors import COMMENTS

    pending, seen = [getattr(tfproto, name).DESCRIPTOR for name in DOCUMENTED.split()], set()
    while pending:
        message = pending.pop()
        if message.full_name in seen or message.full_name.startswith("google."):
            continue
        seen.add(message.full_name)
        pending += [field.message_type for field in message.fields if field.message_type]
        if not message.GetOptions().map_entry:
            enums = [field.enum_type for field in message.fields if field.enum_type]
            parts = [message, *message.fields, *enums]
            assert not [part.full_name for part in parts if part.full_name not in COMMENTS]
    assert len(seen) > 80


def test_over_1100_fields_are_documented():
    from tfproto.pb._descriptors import COMMENTS

    files = map(FileDescriptorProto.FromString, FILES)
    fields = [f"{name}.{f.name}" for file in files for name, m in _schema.messages(file) for f in m.field]
    assert sum(name in COMMENTS for name in fields) > 1100
