"""Equal messages have one hash, in every process and on every back end, and others seldom do."""

import io
import os
import struct
import subprocess
import sys
from random import Random

import pytest

import tfproto
from tests._codec.random_messages import random_message
from tfproto import AttrValue, FloatList, GraphDef, NodeDef, OpDef, TensorProto
from tfproto.pb.google.protobuf import Any, DoubleValue, FloatValue

NANS = [0x7FC00000, 0xFFC00000, 0x7FC00001]


def packed(message, data=None, host="type.googleapis.com"):
    return Any(type_url=f"{host}/{message.DESCRIPTOR.full_name}", value=data or message.to_bytes())


@pytest.mark.parametrize(
    "make",
    [
        lambda zero: AttrValue(f=zero),
        lambda zero: FloatValue(value=zero),
        lambda zero: DoubleValue(value=zero),
        lambda zero: TensorProto(float_val=[1, zero], double_val=[zero]),
        lambda zero: tfproto.Summary(value=[{"histo": {"min": zero}}]),
        lambda zero: packed(DoubleValue(value=zero)),
    ],
)
def test_the_sign_of_zero_does_not_count(make):
    assert make(0.0).hash_code() == make(-0.0).hash_code() != make(1.0).hash_code()


def test_all_nans_agree():
    hashes = {FloatList.parse_from(b"\x0d" + struct.pack("<I", bits)).hash_code() for bits in NANS}
    assert len(hashes) == 1
    assert FloatList(value=[float("inf")]).hash_code() not in hashes


def test_unknown_fields_do_not_count():
    op = OpDef(name="Add")
    assert OpDef.parse_from(b"\xf8\x07\x01" + op.to_bytes()).hash_code() == op.hash_code()


def test_an_any_is_hashed_by_its_message_and_not_by_its_bytes():
    first, second = NodeDef(attr={"a": {"i": 1}}), NodeDef(name="n", attr={"b": {"i": 2}})
    one = packed(first, first.to_bytes() + second.to_bytes())
    other = packed(first, second.to_bytes() + first.to_bytes(), "example.com")
    assert one.hash_code() == other.hash_code() != packed(first).hash_code()


def test_an_any_that_cannot_be_opened_is_hashed_by_its_type():
    anys = [Any(), Any(type_url="a/b.C", value=b"\xff"), packed(OpDef(), b"\xff")]
    assert len({each.hash_code() for each in anys}) == 3


def test_near_messages_differ():
    texts = ["", "\0", "\0\0", "a", "a\0", "\0a", "abcd", "abcde", "x" * 64, "x" * 65, "x" * 64 + "y"]
    nodes = [NodeDef(input=[one, other]) for one in texts for other in texts]
    nodes += [NodeDef(name=one, op=other) for one in texts for other in texts]
    values = [
        {},
        {"i": 0},
        {"i": 1},
        {"b": False},
        {"list": {}},
        {"list": {"i": [0]}},
        {"list": {"i": [0, 0]}},
    ]
    nodes += [NodeDef(attr={"a": one, "b": other}) for one in values for other in values]
    nodes += [NodeDef(name=f"layer_{number}/kernel") for number in range(3000)]
    assert len({GraphDef(node=[node]).hash_code() for node in nodes}) == len(nodes)


@pytest.mark.parametrize("name", ["Scalars", "Maps", "Groups", "Extendable", "Required", "WellKnown"])
def test_every_kind_of_field_is_hashed(kinds, name):
    cls, random = getattr(kinds, name), Random(0)
    messages = [random_message(cls, random) for _ in range(20)]
    for message in messages:
        assert cls.parse_from(message.to_bytes(deterministic=True)).hash_code() == message.hash_code()
        assert (message.hash_code() == cls().hash_code()) == (message == cls())


def test_the_back_end_and_the_compiler_do_not_count():
    random = Random(0)
    messages = [random_message(tfproto.MetaGraphDef, random, depth=4) for _ in range(5)]
    program = """
import sys, tfproto
print([each.hash_code() for each in tfproto.read_delimited(sys.stdin.buffer, tfproto.MetaGraphDef)])
"""
    stream = io.BytesIO()
    tfproto.write_delimited(stream, messages)
    plain = os.environ | {"PROTOCOL_BUFFERS_PYTHON_IMPLEMENTATION": "python", "TFPROTO_NO_KERNEL": "1"}
    output = subprocess.check_output([sys.executable, "-c", program], input=stream.getvalue(), env=plain)
    assert output.decode().strip() == str([message.hash_code() for message in messages])
