import importlib
import inspect
from importlib import metadata

import pytest

import tfproto
from tests.programs import run

pytestmark = pytest.mark.live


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


def test_copy_from_and_merge_from_take_tensorflows_messages(tf):
    theirs, request = tf.make_tensor_proto([1.5, 2.5]), tfproto.PredictRequest()
    request.inputs["x"].CopyFrom(theirs)
    request.inputs["y"].MergeFrom(theirs)
    assert [tensor.to_bytes() for tensor in request.inputs.values()] == [theirs.SerializeToString()] * 2


def test_compat_has_each_module_of_tensorflow_with_its_names(tf):
    paths = [path for name in ("tensorflow-cpu", "tensorflow-serving-api") for path in metadata.files(name)]
    names = [".".join(path.with_suffix("").parts) for path in paths if path.name.endswith("_pb2.py")]
    assert "tensorflow.compiler.xla.xla_data_pb2" in names
    for name in names:
        theirs, ours = importlib.import_module(name), importlib.import_module(f"tfproto.compat.{name}")
        public = {
            each for each, value in vars(theirs).items() if each[0] != "_" and not inspect.ismodule(value)
        }
        assert public <= set(vars(ours)), name
        assert ours.DESCRIPTOR.name == theirs.DESCRIPTOR.name
