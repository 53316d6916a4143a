"""Random messages of every class print as protobuf prints them, and parse as protobuf and protoc parse them."""

import json
import random
import struct
import subprocess
import sys

import pytest
from google.protobuf import json_format, text_format
from google.protobuf.internal import api_implementation

import tfproto
from tests._codec.random_messages import random_message
from tests._facade import every_message
from tfproto import FloatList, TensorProto
from tfproto._wire import _spans, _varint

KINDS = ["Scalars", "Maps", "Groups", "Extendable", "Set", "Required", "WellKnown"]
PROTOBUF = tuple(int(part) for part in sys.modules["google.protobuf"].__version__.split(".")[:2])


def check_against_python(message):
    cls, pool = type(message), message.DESCRIPTOR.file.pool
    text, written = message.to_text(), message.to_json()
    assert cls.from_text(text) == message == cls.from_json(written)
    assert written == json.dumps(json.loads(written), indent=2)
    assert message.to_json(indent=None) == json.dumps(json.loads(written))
    if PROTOBUF >= (5, 26):  # Before that, protobuf escaped more characters, and named its options otherwise.
        assert text == text_format.MessageToString(message, descriptor_pool=pool)
        assert json.loads(written) == json_format.MessageToDict(message, descriptor_pool=pool)
        ours = message.to_json(defaults=True, proto_names=True, enums_as_ints=True)
        assert json.loads(ours) == json_format.MessageToDict(message, True, True, True, pool)
    terse = text_format.MessageToString(
        message,
        as_one_line=True,
        pointy_brackets=True,
        use_short_repeated_primitives=True,
        descriptor_pool=pool,
    )
    assert cls.from_text(terse) == message


@pytest.mark.parametrize("name", KINDS)
def test_every_kind_of_field(kinds, name):
    generator = random.Random(name)
    for _ in range(30):
        check_against_python(random_message(getattr(kinds, name), generator))


def test_every_class():
    generator = random.Random(0)
    step = 1 if api_implementation.Type() == "upb" else 10
    for cls in every_message.vendored()[::step]:
        check_against_python(random_message(cls, generator, depth=1))


def test_floats_get_the_digits_that_protobuf_gives_them():
    generator = random.Random(0)
    powers_of_two = [exponent << 23 for exponent in range(255)]
    bits = powers_of_two + [each - 1 for each in powers_of_two[1:]]
    bits += [generator.randrange(0x7F000000) for _ in range(5000)]
    values = list(struct.unpack(f"<{len(bits)}f", struct.pack(f"<{len(bits)}I", *bits)))
    values += [10.0**power for power in range(-44, 39)] + [number / 8 + 2**20 for number in range(100)]
    message = FloatList(value=values)
    assert message.to_text() == text_format.MessageToString(message)
    assert FloatList.from_text(message.to_text()) == message == FloatList.from_json(message.to_json())


def test_decimals_are_read_as_python_reads_them():
    generator = random.Random(0)
    numbers = []
    for _ in range(3000):
        value = generator.uniform(-1, 1) * 10 ** generator.randint(-3, 14)
        numbers.append(f"{value:.{generator.randint(0, 16)}f}")
    expected = [float(number) for number in numbers]
    assert TensorProto.from_text(f"double_val: [{', '.join(numbers)}]").double_val == expected
    assert TensorProto.from_json(f'{{"doubleVal": [{", ".join(numbers)}]}}').double_val == expected


def test_entries_that_repeat_in_a_large_graph_print_alike_at_every_depth():
    attr = {"T": {"type": "DT_FLOAT"}, "f": {"func": {"attr": {"T": {"type": "DT_FLOAT"}}}}}
    nodes = [{"name": f"n{number}", "attr": attr | {"N": {"i": number}}} for number in range(2500)]
    graph = tfproto.GraphDef(node=nodes, library={"function": [{"node_def": nodes[:2], "attr": attr}]})
    assert graph.to_text() == text_format.MessageToString(graph)


def test_a_long_string_of_every_byte_survives():
    message = tfproto.BytesList(value=[random.Random(0).randbytes(40_000)])
    assert message.to_text() == text_format.MessageToString(message)
    assert message.from_text(message.to_text()) == message


@pytest.mark.parametrize("form", ["text", "json"])
def test_minus_zero_and_nan_survive(form):
    message = TensorProto(float_val=[-0.0, float("nan")], double_val=[-0.0, float("nan")])
    again = getattr(TensorProto, f"from_{form}")(getattr(message, f"to_{form}")().encode())
    assert repr([*again.float_val, *again.double_val]) == "[-0.0, nan, -0.0, nan]"
    assert repr(FloatList.from_json('{"value": [-0, "-0"]}').value[:]) == "[-0.0, -0.0]"


@pytest.mark.live
def test_protoc_reads_our_text_and_we_read_its(tmp_path):
    """One message with a field of every class lets protoc do them all in one call."""
    classes = every_message.vendored()
    imports = sorted({f'import "{cls.DESCRIPTOR.file.name}";' for cls in classes})
    fields = [f"optional .{cls.DESCRIPTOR.full_name} f{n} = {n};" for n, cls in enumerate(classes, 1)]
    (tmp_path / "all.proto").write_text(
        "\n".join(['syntax = "proto2";', *imports, "message All {", *fields, "}"])
    )

    def protoc(option, data):
        command = [
            sys.executable,
            "-m",
            "grpc_tools.protoc",
            f"-I{tfproto.get_include()}",
            "-I.",
            option,
            "all.proto",
        ]
        return subprocess.run(command, input=data, cwd=tmp_path, stdout=subprocess.PIPE, check=True).stdout

    generator = random.Random(1)
    messages = [random_message(cls, generator, depth=2) for cls in classes]

    our_text = "".join(f"f{n} {{\n{message.to_text()}}}\n" for n, message in enumerate(messages, 1))
    wire = protoc("--encode=All", our_text.encode())
    for message, span in zip(messages, _spans.spans(wire, 0, len(wire)), strict=True):
        assert message.parse_from(wire[span.value_start : span.value_end]) == message

    payloads = [message.to_bytes() for message in messages]
    wire = b"".join(
        _varint.encode(n << 3 | 2) + _varint.encode(len(each)) + each for n, each in enumerate(payloads, 1)
    )
    blocks = protoc("--decode=All", wire).split(b"\n}\n")[:-1]
    for message, block in zip(messages, blocks, strict=True):
        assert message.from_text(block.partition(b"{")[2]) == message
