"""`from_dict` encodes the kinds of field that TensorFlow's schemas lack as protobuf itself stores them."""

import importlib
import sys
from datetime import datetime, timedelta

import pytest

from tests.programs import run

PROTO = """
syntax = "proto2";
package every_kind;
import "google/protobuf/duration.proto";
import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto";
enum Sign { ZERO = 0; MINUS = -5; }
message Kinds {
  optional sint32 zigzag = 1;
  repeated sint64 zigzags = 2;
  optional fixed32 narrow = 3;
  repeated sfixed64 wides = 4;
  optional uint64 unsigned = 5;
  repeated bool flags = 6;
  optional group One = 7 { optional bytes data = 1; }
  repeated group Many = 8 { optional string text = 1; }
  map<sint32, Sign> signs = 9;
  map<bool, bytes> blobs = 10;
  map<fixed64, double> reals = 11;
  optional google.protobuf.Duration wait = 12;
  repeated google.protobuf.Timestamp times = 13;
  optional google.protobuf.Struct extra = 14;
  optional int32 replace = 536870911;
  extensions 100 to 200;
}
extend Kinds { optional bytes note = 100; optional Kinds inner = 101; }
"""
LARGE = b"z" * 20_000


@pytest.fixture(scope="module")
def module(tmp_path_factory):
    folder = tmp_path_factory.mktemp("every_kind")
    (folder / "every_kind.proto").write_text(PROTO)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        run("-m", "tfproto.codegen", "every_kind.proto", "--out", "generated")
        patch.setattr(sys, "path", [str(folder / "generated"), *sys.path])
        return importlib.import_module("every_kind_pb2")


def test_from_dict_gives_what_the_constructor_does(module):
    fields = {
        "zigzag": -(2**31),
        "zigzags": [-1, 2**63 - 1, -(2**63)],
        "narrow": 2**32 - 1,
        "wides": [-1, 5],
        "unsigned": 2**64 - 1,
        "flags": [True, False],
        "one": {"data": LARGE},
        "many": [{"text": "é"}, {}],
        "signs": {-3: -5},
        "blobs": {False: LARGE, True: b""},
        "reals": {2**64 - 1: 1.5},
        "replace": -1,
    }
    assert module.Kinds.from_dict(fields) == module.Kinds(**fields)


def test_extensions_with_large_values(module):
    kinds = module.Kinds.from_dict(
        {"[every_kind.note]": LARGE, "[every_kind.inner]": {"blobs": {True: LARGE}}}
    )
    assert kinds.Extensions[module.note] == kinds.Extensions[module.inner].blobs[True] == LARGE


def test_a_builder_takes_plain_values_for_protobufs_own_types(module):
    builder = module.Kinds.new_builder().set_wait(timedelta(seconds=-1.5)).add_times(datetime(1970, 1, 2))
    assert builder.set_extra({"a": [None]}).build().to_dict() == {
        "wait": {"seconds": -1, "nanos": -500_000_000},
        "times": [{"seconds": 86_400}],
        "extra": {"fields": {"a": {"list_value": {"values": [{"null_value": "NULL_VALUE"}]}}}},
    }


def test_a_field_named_replace_keeps_its_name(module):
    assert module.Kinds(replace=1).replace_(replace=2).replace == 2
