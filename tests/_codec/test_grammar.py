"""Text is accepted when protobuf's C++ parser accepts it, and JSON when the standard does."""

import subprocess
import sys
from pathlib import Path

import pytest

import tfproto
from tfproto import DecodeError, GraphOptions, OpDef

HERE = Path(__file__).parent

# Text for rare.Scalars, and the fields that protoc makes of it.
ACCEPTED = {
    "an_int32: 0x1F": {"an_int32": 31},
    "an_int32: 017": {"an_int32": 15},
    "an_int32: - # comment\n 2147483648": {"an_int32": -(2**31)},
    "an_int32: -0": {"an_int32": 0},
    "a_uint64: 18446744073709551615": {"a_uint64": 2**64 - 1},
    "a_sint64: -0x8000000000000000;": {"a_sint64": -(2**63)},
    "a_float: 1f, a_double: .5e+1F": {"a_float": 1.0, "a_double": 5.0},
    "a_float: 1e39 a_double: -Infinity": {"a_float": float("inf"), "a_double": float("-inf")},
    "a_double: 5.": {"a_double": 5.0},
    "a_double: 99999999999999999999999": {"a_double": 1e23},
    "a_bool: t": {"a_bool": True},
    "a_bool: False": {"a_bool": False},
    "a_bool: 0x1": {"a_bool": True},
    "colour: CRIMSON": {"colour": "RED"},
    "colours: [-2, 1] colours: [] colours: NONE": {"colours": ["BLACK", "RED", "NONE"]},
    "a_string: 'a\"' \"'b\"\n'c'": {"a_string": "a\"'bc"},
    '\va_string:\f"x\ry"\r\n': {"a_string": "x\ry"},
    "removed: 1 removed { a: [1, {b: -inf}] [x.y] <> } removed: 'a' 'b'": {},
}
REFUSED = [
    *("an_int32: 10_000", "an_int32: +16", "an_int32:\xa01", "\xa0an_int32: 1", "an_int32: \u0661"),
    *("an_int32: 08", "an_int32: 0x", "an_int32: 1.0", "an_int32: 1e3", "an_int32: 1f", "an_int32: 2147483648"),
    *("a_uint32: -0", "a_uint64: 18446744073709551616", "a_uint64: " + "9" * 5000, "an_int32: '1'"),
    *("a_float: 0x1", "a_float: 01", "a_float: 1e", "a_float: 1.2.3", "a_float: .", "a_float: inff", "a_float: 1_0"),
    *("a_bool: TRUE", "a_bool: 2", "a_bool: -0", "colour: 7", "colour: red", "colour: 'RED'"),
    *("an_int32 1", "an_int32: 1 an_int32: 1", "an_int32: [1]", "an_int32: 1;;", "an_int32: 1a_bool: t"),
    *("colours: [RED,]", "colours: [RED RED]", "colours [RED]", "a_string: 'a\nb'", "a_string: 'a", "a_string: a"),
    *("a_string: 'a\0'", "# a\0", "}", "9: 1", "anInt32: 1", "// comment"),
    *("removed 1", "removed: -x", "removed { 1: 2 }"),
]  # fmt: skip


@pytest.mark.parametrize(("text", "fields"), ACCEPTED.items())
def test_text_that_cpp_accepts(kinds, text, fields):
    assert kinds.Scalars.from_text(text) == kinds.Scalars.from_dict(fields)


@pytest.mark.parametrize("text", REFUSED, ids=lambda text: ascii(text[:40]))
def test_text_that_cpp_refuses(kinds, text):
    with pytest.raises(DecodeError, match="line 1, column"):
        kinds.Scalars.from_text(text)


@pytest.mark.live
def test_protoc_agrees(kinds):
    def encode(text):
        command = [
            sys.executable,
            "-m",
            "grpc_tools.protoc",
            "-I.",
            "--encode=rare.Scalars",
            "rare_fields.proto",
        ]
        return subprocess.run(command, input=text.encode(), cwd=HERE, capture_output=True)

    for text, fields in ACCEPTED.items():
        done = encode(text)
        assert not done.returncode, text
        assert kinds.Scalars.parse_from(done.stdout) == kinds.Scalars.from_dict(fields), text
    assert [text for text in REFUSED if not encode(text).returncode] == []


def test_a_default_that_leaves_no_trace_may_be_given_again():
    assert OpDef.from_text('name: "" name: "Add"') == OpDef(name="Add")
    with pytest.raises(DecodeError, match="given twice"):
        OpDef.from_text('name: "Add" name: ""')


def test_a_field_that_tensorflow_removed_is_skipped():
    text = "skip_common_subexpression_elimination: true infer_shapes: true"
    assert GraphOptions.from_text(text) == GraphOptions(infer_shapes=True)


def test_a_required_field_is_required(kinds):
    with pytest.raises(DecodeError, match=r"column 14, next\.id: this required field is missing"):
        kinds.Required.from_text("id: 1 next { }")
    with pytest.raises(DecodeError, match="id: this required field is missing"):
        kinds.Required.from_json("{}")


def test_a_group_has_its_types_name_or_its_own(kinds):
    assert kinds.Groups.from_text("Part { size: 1 }") == kinds.Groups.from_text("part { size: 1 }")


@pytest.mark.parametrize("written", ["1e2", '"100"', "100.000", '"1e+2"', "1000e-1", "0.1E3"])
def test_json_may_spell_a_whole_number_in_any_way(kinds, written):
    assert kinds.Scalars.from_json(f'{{"anInt64": {written}}}').an_int64 == 100


def test_json_reads_large_whole_numbers_exactly(kinds):
    assert kinds.Scalars.from_json('{"aUint64": 1.8446744073709551615e19}').a_uint64 == 2**64 - 1


@pytest.mark.parametrize(
    "text",
    [
        *('{"anInt32": 1.5}', '{"anInt32": 01}', '{"anInt32": " 1"}', '{"anInt32": ""}', '{"anInt32": 1e999999999}'),
        *('{"aFloat": NaN}', '{"aFloat": "1_0"}', '{"aBool": "true"}', '{"aBool": truely}', '{"colour": 7}'),
        *('{"aString": "\\ud800"}', '{"aString": "a\tb"}', '{"aString": "\\x41"}', '{"colours": [null]}'),
        *('{"aBool": true,}', "{} {}", "", "null", "{'aBool': true}", "{} /* open", '{"novel": [1,]}'),
    ],
)  # fmt: skip
def test_json_that_the_standard_refuses(kinds, text):
    with pytest.raises(DecodeError, match="line 1, column"):
        kinds.Scalars.from_json(text, ignore_unknown=True)


@pytest.mark.parametrize("keys", ['"1": "a", "1": "b"', '"1": "a", "1.0": "b"'])
def test_json_may_not_give_a_key_twice(kinds, keys):
    with pytest.raises(DecodeError, match=r"by_sint32\[1\]: this key is given twice"):
        kinds.Maps.from_json(f'{{"bySint32": {{{keys}}}}}')


@pytest.mark.parametrize("wrap", [bytes, bytearray, memoryview])
def test_bytes_are_read_as_utf8(wrap):
    assert OpDef.from_text(wrap('\ufeffname: "é"'.encode())) == OpDef.from_json(
        wrap('{"name": "é"}'.encode())
    )
    with pytest.raises(DecodeError, match="not UTF-8 text at line 2, column 8"):
        OpDef.from_text(wrap('\nname: "é"'.encode("latin-1")))


def test_only_unknown_fields_give_an_empty_message():
    assert (
        tfproto.ConfigProto.from_json('{"future": {"a": [1]}}', ignore_unknown=True) == tfproto.ConfigProto()
    )
    assert tfproto.ConfigProto.from_text("future: true 9: 1", ignore_unknown=True) == tfproto.ConfigProto()


@pytest.mark.parametrize("field", ["colour", "colours", "packed_colours"])
def test_a_value_that_a_closed_enum_lacks_is_an_unknown_field(kinds, field):
    number = kinds.Scalars.DESCRIPTOR.fields_by_name[field].number
    message = kinds.Scalars.parse_from(bytes([number << 3 | 0x80, 1, 7]) + b"\x68\x01")
    with pytest.raises(tfproto.errors.UsageError, match=f"field {number} of rare"):
        message.to_json()
    assert message.to_text(ignore_unknown=True) == "a_bool: true\n"
    assert message.to_text(show_unknown=True) == f"a_bool: true\n{number}: 7\n"
