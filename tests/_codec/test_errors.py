"""An error names its place, and the remedy that it gives works."""

import io

import pytest

import tfproto
from tfproto import DecodeError, FullTypeDef, GraphDef, LimitError, MetaGraphDef, ModelServerConfig, OpDef

ANY = "type.googleapis.com/tensorflow.OpDef"


def error_of(parse, *arguments):
    with pytest.raises(DecodeError) as caught:
        parse(*arguments)
    return caught.value


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (
            'node {}\n\nnode { attr { key: "T" value { type: 1.5 } } }',
            "line 3, column 38, node[1].attr['T'].type:",
        ),
        ('node { attr { value { i: x } key: "T" } }', "line 1, column 26, node[0].attr[0].value.i:"),
        ('node { name: "é東" input: ["a", 2] }', "line 1, column 32, node[0].input[1]:"),
        ('node { op: "a" op: "b" }', "line 1, column 16, node[0].op: this field is given twice"),
        ("node { attr { value { i: 1 b: true } } }", "column 28, node[0].attr[0].value.b: i is given too"),
        ("node {\n", "line 2, column 1, node[0]: expected a field's name or '}', not the end of the input"),
        ("version:\xa01", "column 9, version: expected an integer, not the character U+00A0 NO-BREAK SPACE"),
        ('node { name: "\\xff" }', "column 14, node[0].name: the escapes in this string do not give UTF-8"),
    ],
)
def test_text_gives_the_line_the_column_and_the_path(text, place):
    assert place in str(error_of(GraphDef.from_text, text))


@pytest.mark.parametrize(
    ("text", "place"),
    [
        (
            '{"node": [{},\n{"attr": {"T": {"list": {"f": [1, null]}}}}]}',
            "line 2, column 35, node[1].attr['T'].list.f[1]:",
        ),
        (
            '{"node": [{"attr": {"T": [1]}}]}',
            "column 26, node[0].attr['T']: expected an object for tensorflow.AttrValue",
        ),
        ('/* a\nb */ {"node": {}}', "line 2, column 15, node: expected a list"),
    ],
)
def test_json_gives_the_line_the_column_and_the_path(text, place):
    assert place in str(error_of(GraphDef.from_json, text))


def test_the_path_goes_into_an_any():
    path = "meta_info_def.any_info[tensorflow.OpDef].name:"
    assert path in str(
        error_of(MetaGraphDef.from_text, f"meta_info_def {{ any_info {{ [{ANY}] {{ name: 1 }} }} }}")
    )
    json = f'{{"metaInfoDef": {{"anyInfo": {{"name": 1, "@type": "{ANY}"}}}}}}'
    assert path in str(error_of(MetaGraphDef.from_json, json))


@pytest.mark.parametrize(
    ("parse", "text", "nearest"),
    [
        (ModelServerConfig.from_text, 'model_config_list { config { basepath: "/a" } }', "base_path"),
        (OpDef.from_text, "isStateful: true", "is_stateful"),
        (OpDef.from_json, '{"inputArgs": []}', "inputArg"),
        (OpDef.ArgDef.from_text, "type: DT_FLAOT", "DT_FLOAT"),
        (OpDef.ArgDef.from_json, '{"type": "int32"}', "DT_INT32"),
    ],
)
def test_a_mistyped_name_gets_the_nearest_and_no_advice_to_drop_it(parse, text, nearest):
    error = error_of(parse, text)
    assert str(error).endswith(f"did you mean {nearest!r}?")
    assert not error.remedies


def test_an_error_stays_short_and_printable():
    error = error_of(OpDef.from_json, '{"\\u001b[31m' + "x" * 10_000 + '": 1}')
    assert len(str(error)) < 300 and str(error).isprintable()


def broken_graph():
    nodes = [
        {"name": f"n{n}", "attr": {"T": {"placeholder": "bad" if n == 1500 else "ok"}}} for n in range(2000)
    ]
    return GraphDef.from_dict({"node": nodes}).to_bytes().replace(b"bad", b"ba\xff")


def test_binary_names_the_field_and_the_byte():
    data = broken_graph()
    place = f"byte {data.index(b'ba') - 2:,}, node[1500].attr['T'].placeholder: this string is not UTF-8"
    assert str(error_of(GraphDef.parse_from, data)).endswith(place)
    stream = io.BytesIO(
        b"\0" + bytes([len(data) & 0x7F | 0x80, len(data) >> 7 & 0x7F | 0x80, len(data) >> 14]) + data
    )
    error = error_of(list, tfproto.read_delimited(stream, GraphDef))
    assert (error.reason.endswith(place), error.index, error.offset) == (True, 1, 1)


@pytest.mark.parametrize(
    ("data", "place"),
    [
        (b"\n\x00\n\x05\n\x01", "byte 2, node[1].name: this field is cut short"),
        (b"\n\x00\x00\n\x00", "byte 2: no field can start with these bytes"),
        (b"\n\x01\x0f", "byte 2, node[0]: no field can start with these bytes"),
        (b"\x22\x03\x1a\x01\x80", "byte 2, versions.bad_consumers: this field is malformed"),
    ],
)
def test_damaged_binary_names_its_place(data, place):
    assert place in str(error_of(GraphDef.parse_from, data))


@pytest.mark.parametrize("form", ["text", "json"])
def test_messages_nest_as_deeply_as_binary_allows(form):
    innermost = outermost = FullTypeDef()
    for _ in range(99):
        innermost = innermost.args.add()
    assert getattr(FullTypeDef, f"from_{form}")(getattr(outermost, f"to_{form}")()) == outermost
    innermost.args.add().args.add()
    with pytest.raises(LimitError):
        getattr(outermost, f"to_{form}")()


@pytest.mark.parametrize(
    ("parse", "text"),
    [
        (OpDef.from_text, "x {" * 9999),
        (OpDef.from_text, "x: " + "[" * 9999),
        (OpDef.from_json, '{"x": ' + "[" * 9999),
    ],
    ids=["text messages", "text lists", "json"],
)
def test_what_is_skipped_may_not_nest_without_end(parse, text):
    with pytest.raises(LimitError):
        parse(text, ignore_unknown=True)


def test_unknown_fields_are_shown_as_protoc_shows_them():
    unknown = b"\xf8\x07\x05" + b"\xfd\x07\x01\x00\x00\x00" + b"\xfa\x07\x02\x08\x01" + b"\xfa\x07\x02\xff\n"
    expected = 'name: "A"\n127: 5\n127: 0x00000001\n127 {\n  1: 1\n}\n127: "\\377\\n"\n'
    assert OpDef.parse_from(b"\n\x01A" + unknown).to_text(show_unknown=True) == expected
    assert OpDef.from_text(expected, ignore_unknown=True) == OpDef(name="A")
