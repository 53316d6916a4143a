"""Text and JSON: what TensorFlow's C++ reads is read alike, and nothing is lost in silence."""

import base64
import json
import struct
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

import tfproto
from tfproto import ApiDefs, AttrValue, BytesList, DecodeError, FloatList, NodeDef, OpDef, OpList
from tfproto.errors import LimitError, Remedy, UsageError
from tfproto.pb.google.protobuf import Any, BytesValue, FloatValue, Struct

NEWER = OpList.parse_from(b"\n\x08\n\x03Add\xf8\x07\x01")  # The OpDef has a field 127.
FORMS = ["text", "json"]
ESCAPES = {
    r"\?": b"?",
    r"\\?": b"\\?",
    r"\a\b\f\n\r\t\v\'\"": b"\a\b\f\n\r\t\v'\"",
    r"\1\18\101\1010": b"\x01\x018AA0",
    r"\777": b"\xff",
    r"\x4\x41\x414": b"\x04AA4",
    r"\\x4": b"\\x4",
    r"\u00e9\U0001f600": "é😀".encode(),
    r"\ud83d\ude00": "😀".encode(),
    "é # <<END goo.gle/debugstr ": "é # <<END goo.gle/debugstr ".encode(),
}
NO_ESCAPES = [r"C:\models", r"\8", r"\x", r"\u12", r"\N{DASH}", r"\U99999999", r"\ "]


def packed(message):
    return Any(type_url=f"type.googleapis.com/{message.DESCRIPTOR.full_name}", value=message.to_bytes())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("message", [NEWER, packed(NEWER)])
def test_unknown_fields_are_refused_unless_ignored(message, form):
    write = getattr(message, f"to_{form}")
    with pytest.raises(UsageError, match=r"field 127 of tensorflow\.OpDef") as caught:
        write()
    (remedy,) = caught.value.remedies
    assert "Add" in write(**{remedy.argument: remedy.value})


@pytest.mark.parametrize(("written", "value"), ESCAPES.items())
def test_escapes_are_those_of_cpp(written, value):
    assert BytesList.from_text(f'value: "{written}"').value == [value]


@pytest.mark.parametrize("written", NO_ESCAPES)
def test_what_is_no_escape_is_refused_with_its_line(written):
    with pytest.raises(DecodeError, match="line 2"):
        BytesList.from_text(f'\nvalue: "{written}"')


@pytest.mark.live
def test_protoc_agrees_on_the_escapes():
    def encode(written):
        options = [f"-I{tfproto.get_include()}", "--encode=tensorflow.BytesList"]
        command = [
            sys.executable,
            "-m",
            "grpc_tools.protoc",
            *options,
            "tensorflow/core/example/feature.proto",
        ]
        return subprocess.run(command, input=f'value: "{written}"'.encode(), capture_output=True)

    for written, value in ESCAPES.items():
        assert BytesList.parse_from(encode(written).stdout).value == [value], written
    assert all(encode(written).returncode for written in NO_ESCAPES)


@pytest.mark.parametrize("marker", ["goo.gle/debugonly   ", "goo.gle/debugstr ", "goo.gle/debugproto  \n"])
def test_the_debug_marker_is_skipped(marker):
    assert OpDef.from_text(f'{marker}name: "goo.gle/debugstr "') == OpDef(name="goo.gle/debugstr ")


@pytest.mark.parametrize("body", ["", 'a "b" \\(c\\) # d\n\n  END é', "x: <<END"])
@pytest.mark.parametrize("tag", ["END", "END0"])
def test_a_block_holds_its_lines_as_they_are(body, tag):
    (op,) = ApiDefs.from_text(f'op {{\n description: <<{tag}\n{body}\n{tag} # note\n summary: "s" }}').op
    assert (op.description, op.summary) == (body, "s")


def test_errors_after_a_block_give_the_files_line():
    with pytest.raises(DecodeError, match="line 5, column 7"):
        OpDef.from_text("summary: <<END\na\nb\nEND\nname: 3")
    with pytest.raises(DecodeError, match="line 1, column 10, summary: no line starts with END"):
        OpDef.from_text("summary: <<END\na\n")


@given(st.binary(), st.text())
def test_any_string_survives_both_forms(data, text):
    node = NodeDef(name=text, attr={text: AttrValue(s=data)})
    assert NodeDef.from_text(node.to_text()) == node == NodeDef.from_json(node.to_json())


@given(st.binary(max_size=200))
def test_base64_may_have_either_alphabet_no_padding_and_line_breaks(data):
    forms = [base64.b64encode(data).decode(), base64.urlsafe_b64encode(data).decode().rstrip("=")]
    forms += [base64.encodebytes(data).decode(), base64.encodebytes(data).decode().replace("\n", "\r\n")]
    assert BytesList.from_json(json.dumps({"value": forms})).value == [data] * 4


@pytest.mark.parametrize("text", ["cat 01.jpg", "東京", "?", "a", "YQ==YQ==", "cat", "Y2F0 Y2F0", 3])
def test_what_is_not_base64_is_refused(text):
    for cls, value in [
        (BytesList, {"value": [text]}),
        (NodeDef, {"attr": {"a": {"s": text}}}),
        (BytesValue, text),
        (Any, {"@type": "type.googleapis.com/tensorflow.AttrValue", "s": text}),
    ]:
        with pytest.raises(DecodeError, match="base64"):
            cls.from_json(json.dumps(value))


@pytest.mark.parametrize("bits", [0x7F7FFFFF, 0xFF7FFFFF, 0x7F7FFFFE, 0x7F800000, 0x00800000, 1, 0x80000001])
def test_the_extremes_of_float32_read_back(bits):
    (value,) = struct.unpack("<f", struct.pack("<I", bits))
    for message in (FloatList(value=[value]), FloatValue(value=value), packed(AttrValue(f=value))):
        assert message.from_json(message.to_json()) == message == message.from_text(message.to_text())


def test_a_number_past_float32_is_refused():
    with pytest.raises(DecodeError):
        FloatList.from_json('{"value": [3.5e38]}')


def test_json_has_its_maps_in_order():
    keys = [f"k{number:02}" for number in range(20)]
    node = NodeDef(attr={key: AttrValue() for key in reversed(keys)})
    struct = Struct()
    struct.update(dict.fromkeys(reversed(keys), 1))
    assert list(json.loads(node.to_json())["attr"]) == keys
    assert list(json.loads(packed(node).to_json())["attr"]) == keys
    assert list(json.loads(struct.to_json())) == keys


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("text", "list { type: [DT_FLOAT, DT_NOVEL] }"),
        ("json", '{"list": {"type": ["DT_FLOAT", "DT_NOVEL"]}}'),
    ],
)
@pytest.mark.parametrize("ignore", [False, True])
def test_a_list_of_enums_is_never_shortened(form, text, ignore):
    with pytest.raises(DecodeError, match="DT_NOVEL") as caught:
        getattr(AttrValue, f"from_{form}")(text, ignore_unknown=ignore)
    assert not caught.value.remedies


@pytest.mark.parametrize(
    ("form", "text"),
    [
        ("text", 'node { name: "a" }'),
        ("text", 'op { graph_op_name: "A" }'),
        ("json", '{"modelTopology": {}}'),
        ("json", "[]"),
    ],
)
@pytest.mark.parametrize("ignore", [False, True])
def test_another_kind_of_file_is_never_an_empty_message(tmp_path, form, text, ignore):
    (tmp_path / "file").write_text(text)
    with pytest.raises(DecodeError) as caught:
        tfproto.load(tmp_path / "file", OpList, format=form, ignore_unknown=ignore)
    assert not caught.value.remedies


def test_skipping_is_advised_only_where_it_works():
    with pytest.raises(DecodeError) as caught:
        OpDef.from_text('name: "A" novel: 1')
    assert [each[:2] for each in caught.value.remedies] == [Remedy("ignore_unknown", True)[:2]]
    with pytest.raises(DecodeError) as caught:
        OpDef.from_text("novel: 1 name: {")
    assert not caught.value.remedies


@pytest.mark.parametrize(
    "message",
    [
        Any(type_url="type.googleapis.com/shop.Note", value=b"\n\x02v3"),
        Any(type_url="type.googleapis.com/tensorflow.OpDef", value=b"\xff"),
    ],
)
def test_an_any_that_cannot_be_expanded_stays_whole_in_text_and_is_refused_in_json(message):
    assert Any.from_text(message.to_text()) == message
    with pytest.raises(UsageError, match=message.type_url):
        message.to_json(ignore_unknown=True)


def test_json_with_an_any_of_an_unknown_type_is_refused():
    with pytest.raises(DecodeError, match=r"shop\.Note"):
        Any.from_json('{"@type": "type.googleapis.com/shop.Note", "a": 1}', ignore_unknown=True)


@pytest.mark.parametrize("form", FORMS)
def test_anys_nest_up_to_a_limit(form):
    message = OpDef(name="A")
    for _ in range(32):
        message = packed(message)
    assert getattr(Any, f"from_{form}")(getattr(message, f"to_{form}")()) == message
    with pytest.raises(LimitError):
        getattr(packed(message), f"to_{form}")()


def test_deep_anys_are_refused_on_reading():
    url = "type.googleapis.com/google.protobuf.Any"
    with pytest.raises(LimitError):
        Any.from_text(f"[{url}] {{" * 2000 + "}" * 2000)
    with pytest.raises(LimitError):
        Any.from_json(f'{{"@type": "{url}", "value": ' * 2000 + "{}" + "}" * 2000)


@pytest.mark.parametrize(
    "text",
    [
        '{"int64Val": [1], "int64_val": [2]}',
        '{"dtype": 1.5}',
        '{"dtype": true}',
        '{"doubleVal": [true]}',
        '{"doubleVal": ["1e999"]}',
        '{"floatVal": ["-1e999"]}',
    ],
)
@pytest.mark.parametrize("ignore_unknown", [False, True])
def test_json_that_would_be_read_as_something_else_is_refused(text, ignore_unknown):
    with pytest.raises(tfproto.DecodeError, match=r"cannot hold|given twice|not 'true"):
        tfproto.TensorProto.from_json(text, ignore_unknown=ignore_unknown)


def test_json_still_takes_infinity_and_a_whole_number_for_an_enum():
    tensor = tfproto.TensorProto.from_json('{"dtype": 2.0, "doubleVal": ["-Infinity"], "boolVal": [true]}')
    assert tensor.to_dict() == {"dtype": "DT_DOUBLE", "double_val": [float("-inf")], "bool_val": [True]}


def test_the_debug_marker_of_googles_own_builds_is_skipped_too():
    assert tfproto.OpDef.from_text('go/debugonly   name: "go/debugonly"').name == "go/debugonly"
