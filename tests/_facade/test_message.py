import copy
import pickle

import pytest
from google.protobuf import any_pb2, message

import tfproto
from tests.programs import run
from tfproto import AttrValue, MetaGraphDef, NodeDef, OpDef, OpList, ResourceHandleProto


def test_every_package_is_under_pb_and_four_are_at_the_top():
    assert tfproto.pb.xla.HloModuleProto.DESCRIPTOR.full_name == "xla.HloModuleProto"
    assert tfproto.StatusProto.DESCRIPTOR.full_name == "tensorflow.StatusProto"
    assert tfproto.PredictRequest is tfproto.pb.tensorflow.serving.PredictRequest
    assert tfproto.DataType.Name(tfproto.DT_FLOAT) == "DT_FLOAT"
    assert pickle.loads(pickle.dumps(OpDef.ArgDef)) is OpDef.ArgDef


def test_a_field_keeps_its_name_against_a_method():
    handle = ResourceHandleProto.new_builder().set_hash_code(7).build()
    assert handle.hash_code == 7
    assert handle.hash_code_() == ResourceHandleProto(hash_code=7).hash_code_()


def test_the_hash_ignores_map_order_and_the_process():
    one = NodeDef(attr={name: AttrValue(s=name.encode()) for name in "abcdef"})
    other = NodeDef(attr={name: AttrValue(s=name.encode()) for name in "fedcba"})
    assert one.hash_code() == other.hash_code()
    program = f"import tfproto; print(tfproto.NodeDef.parse_from({one.to_bytes()!r}).hash_code())"
    assert int(run("-c", program).stdout) == one.hash_code()
    assert AttrValue(f=0.0).hash_code() == AttrValue(f=-0.0).hash_code()


def test_any_works_in_text_json_equality_and_pickles():
    packed = any_pb2.Any(type_url="type.googleapis.com/tensorflow.OpDef", value=b"\x0a\x01A")
    info = MetaGraphDef.MetaInfoDef.new_builder().set_any_info(packed).build()
    assert "[type.googleapis.com/tensorflow.OpDef]" in info.to_text()
    assert '"name": "A"' in info.to_json()
    assert type(info).from_text(info.to_text()) == type(info).from_json(info.to_json()) == info
    assert pickle.loads(pickle.dumps(info.any_info)) == copy.copy(info.any_info) == info.any_info
    op = OpDef()
    assert info.any_info.Unpack(op) and op.name == "A"


def test_a_stored_pickle_still_loads():
    stored = b"ctfproto._pool\nunpickle\n(Vtensorflow.OpDef\nC\x03\n\x01AtR."
    assert pickle.loads(stored) == OpDef(name="A")


def test_convert_refuses_another_message_of_the_same_short_name():
    with pytest.raises(TypeError, match=r"tensorflow\.serving\.StatusProto"):
        tfproto.convert(tfproto.StatusProto(), tfproto.pb.tensorflow.serving.StatusProto)


def test_bad_utf8_is_a_decode_error():
    with pytest.raises(tfproto.DecodeError):
        OpDef.parse_from(b"\x0a\x01\xff")


def test_text_and_json_are_protobufs():
    ops = OpList(op=[OpDef(name="é", is_stateful=True)])
    assert ops.to_text() == 'op {\n  name: "é"\n  is_stateful: true\n}\n'
    assert OpList.from_json('{"op": [{"name": "\\u00e9", "isStateful": true}]}') == ops


@pytest.mark.parametrize("text", ["[]", '""', "3", "null", "{", '{"op": 3}', '{"op": [3]}'])
def test_json_that_is_not_the_message_is_refused(text):
    with pytest.raises(tfproto.DecodeError):
        OpList.from_json(text)


@pytest.mark.parametrize("cls", [tfproto.TruncatedError, tfproto.ChecksumError, tfproto.LimitError])
def test_errors_carry_their_place_and_pickle(cls):
    error = pickle.loads(pickle.dumps(cls("bad", index=0).at("a.bin", index=5, offset=9)))
    assert isinstance(error, tfproto.Error) and isinstance(error, message.DecodeError)
    assert (type(error), error.path, error.index, error.offset) == (cls, "a.bin", 0, 9)
    assert str(error) == "a.bin: bad (index 0, offset 9)"


def test_importing_is_silent_and_loads_no_extra():
    program = """
import gc, sys, tfproto
from google.protobuf import descriptor_pool
gc.collect()
assert tfproto.OpDef().deprecation.to_bytes() == b""
assert not {"numpy", "grpc", "fsspec", "typer", "tensorflow"} & set(sys.modules)
try:
    descriptor_pool.Default().FindMessageTypeByName("tensorflow.OpDef")
except KeyError:
    print("private")
"""
    result = run("-c", program)
    assert (result.stdout, result.stderr) == ("private\n", "")
