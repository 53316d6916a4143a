import importlib
import importlib.metadata

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

import tfproto
from tests.programs import run
from tfproto.pb._descriptors import FILES
from tfproto_codegen import wheels

pytestmark = pytest.mark.live


def test_every_descriptor_equals_tensorflows_own():
    theirs = {}
    for distribution in ("tensorflow-cpu", "tensorflow-serving-api"):
        for path in importlib.metadata.files(distribution):
            if path.name.endswith("_pb2.py"):
                file = wheels.embedded_descriptor(path.name, path.read_binary())
                theirs[file.name] = file.SerializeToString()
    ours = {FileDescriptorProto.FromString(data).name: data for data in FILES}
    assert len(theirs) == 148
    assert {name: data for name, data in ours.items() if not name.startswith("google/")} == theirs


@pytest.mark.parametrize(
    "other",
    ["tensorflow.core.example.example_pb2", "tensorboard.compat.proto.event_pb2", "tfrecord.example_pb2"],
)
@pytest.mark.parametrize("first", [True, False])
def test_either_import_order_is_silent(other, first):
    ours = "with warnings.catch_warnings():\n warnings.simplefilter('error'); import tfproto"
    steps = [ours, f"import {other}"] if first else [f"import {other}", ours]
    program = "\n".join(["import warnings", *steps, "print(tfproto.OpDef(name='A').to_bytes().hex())"])
    assert run("-c", program).stdout == "0a0141\n"


@pytest.mark.parametrize(
    "module", ["tensorflow.core.framework.tensor_pb2", "tensorboard.compat.proto.tensor_pb2"]
)
def test_convert_goes_both_ways(module):
    their_class = importlib.import_module(module).TensorProto
    ours = tfproto.TensorProto(dtype=1, float_val=[1.5])
    theirs = tfproto.convert(ours, their_class)
    assert theirs == their_class(dtype=1, float_val=[1.5])
    assert tfproto.convert(theirs, tfproto.TensorProto) == ours
    assert tfproto.AttrValue.new_builder().set_tensor(theirs).tensor == ours
    assert [list(batch) for batch in tfproto.read_delimited_batches(b"\x02\x08\x01", their_class)] == [
        [their_class(dtype=1)]
    ]
