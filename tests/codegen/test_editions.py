"""Files that use editions, against the classes that protobuf itself makes of them."""

import random
import re

import pytest
from google import protobuf
from google.protobuf import json_format, text_format
from google.protobuf.descriptor_pb2 import FileDescriptorSet
from google.protobuf.descriptor_pool import DescriptorPool
from google.protobuf.message_factory import GetMessageClass

import tfproto
from tests.programs import run
from tfproto.codegen import BuildError, _protoc
from tfproto.codegen.__main__ import main
from tools.render import render

MAJOR = int(protobuf.__version__.partition(".")[0])
IMPORTED = {
    "open.proto": 'edition = "2023"; enum Open { O0 = 0; O1 = 1; }',
    "closed.proto": 'edition = "2023"; enum Closed { option features.enum_type = CLOSED; C2 = 2; C1 = 1; }',
}
VALUES = {
    "int32": [0, 1, -1],
    "sint64": [0, -(2**40)],
    "fixed32": [0, 7],
    "double": [0.0, 1.5],
    "bool": [False, True],
    "string": ["", "é"],
    "bytes": [b"", b"\xff"],
    "Open": [0, 1, 9],
    "Closed": [1, 2],
    "M": None,
}


def lowered(folder, text, edition="2023"):
    for name, each in (IMPORTED | {"a.proto": f'edition = "{edition}"; {text}'}).items():
        (folder / name).write_text(each, encoding="utf-8")
    return _protoc.compile_files(["a.proto"], [".", tfproto.get_include()], folder)


def random_schema(rng, proto2):
    """Return the text of a file with a message M, and the kind and type of each of its fields."""
    presences = ["EXPLICIT"] if proto2 else ["EXPLICIT", "IMPLICIT"]
    encodings = ["PACKED", "EXPANDED"]
    head = f"""import "open.proto"; import "closed.proto";
        option features.field_presence = {rng.choice(presences)};
        option features.repeated_field_encoding = {rng.choice(encodings)};"""
    lines, fields = {"plain": [], "oneof": []}, {}
    for number in range(1, 41):
        kind = rng.choice(["single", "single", "repeated", "map", "oneof"]) if number > 1 else "oneof"
        type_ = rng.choice([each for each in VALUES if proto2 or each != "Closed"])
        if kind == "map" and type_ == "Closed":  # A map's enum must begin with zero.
            type_ = "Open"
        options = []
        if kind == "single" and type_ != "M" and rng.random() < 0.5:
            options.append(f"features.field_presence = {rng.choice(presences)}")
        if kind == "repeated" and type_ not in ("M", "string", "bytes") and rng.random() < 0.5:
            options.append(f"features.repeated_field_encoding = {rng.choice(encodings)}")
        if proto2 and kind == "single" and type_ == "int32":
            options.append("default = 1")
        if proto2 and type_ == "string" and rng.random() < 0.5:
            options.append("features.utf8_validation = NONE")
        spelled = {"repeated": f"repeated {type_}", "map": f"map<string, {type_}>"}.get(kind, type_)
        line = f"{spelled} f{number} = {number}" + (f" [{', '.join(options)}];" if options else ";")
        lines["oneof" if kind == "oneof" else "plain"].append(line)
        fields[f"f{number}"] = kind, type_
    body = f"{' '.join(lines['plain'])} oneof choice {{ {' '.join(lines['oneof'])} }}"
    if proto2:
        body += """ int32 id = 50 [features.field_presence = LEGACY_REQUIRED]; extensions 100 to 200;
            message Line { int32 n = 1; } Line line = 51 [features.message_encoding = DELIMITED];"""
    return f"{head} message M {{ {body} }}", fields


def random_values(rng, fields, proto2, depth=2):
    def one(type_):
        return rng.choice(VALUES[type_]) if VALUES[type_] else random_values(rng, fields, proto2, depth - 1)

    values = {"id": rng.choice([0, 5]), "line": {"n": rng.choice([0, 5])}} if proto2 else {}
    for name in rng.sample(sorted(fields), 8 * depth):
        kind, type_ = fields[name]
        if kind == "repeated":
            values[name] = [one(type_) for _ in range(rng.randrange(3))]
        else:
            values[name] = {"key": one(type_)} if kind == "map" else one(type_)
    return values


def fill(message, values):
    for name, value in values.items():
        held = getattr(message, name)
        if hasattr(held, "SetInParent"):
            held.SetInParent()
            fill(held, value)
        elif isinstance(value, dict):
            fill(held["key"], value["key"]) if isinstance(value["key"], dict) else held.update(value)
        elif isinstance(value, list):
            for item in value:
                fill(held.add(), item) if isinstance(item, dict) else held.append(item)
        else:
            setattr(message, name, value)
    return message


@pytest.mark.skipif(MAJOR < 5, reason="this protobuf has no class of an edition to compare with")
@pytest.mark.parametrize("seed", range(8))
def test_a_lowered_class_has_the_bytes_of_the_editions_own(tmp_path, seed):
    rng, proto2 = random.Random(seed), seed % 2 == 1
    text, fields = random_schema(rng, proto2)
    compiled = lowered(tmp_path, text)
    assert compiled.files[-1].syntax == ("" if proto2 else "proto3")
    flags = ["-I.", "--include_imports", "--descriptor_set_out=real.binpb"]
    run("-m", "grpc_tools.protoc", *flags, "a.proto", cwd=tmp_path)
    pool = DescriptorPool()
    for file in FileDescriptorSet.FromString((tmp_path / "real.binpb").read_bytes()).file:
        assert file.syntax == "editions"
        pool.AddSerializedFile(file.SerializeToString())
    real, ours = (GetMessageClass(each.FindMessageTypeByName("M")) for each in (pool, compiled.pool()))
    for field, twin in zip(real.DESCRIPTOR.fields, ours.DESCRIPTOR.fields, strict=True):
        assert (field.has_presence, field.default_value) == (twin.has_presence, twin.default_value)
    for _ in range(50):
        values = random_values(rng, fields, proto2)
        expected, message = fill(real(), values), fill(ours(), values)
        data = expected.SerializeToString()
        assert message.SerializeToString() == data and ours.FromString(data) == message
        assert text_format.Parse(text_format.MessageToString(message), real()) == expected
        assert json_format.MessageToDict(message) == json_format.MessageToDict(expected)


def test_a_generated_module_has_the_editions_presence_and_packing(tmp_path):
    """This one runs on protobuf 4.25 too, with bytes worked out from the format's rules."""
    lowered(
        tmp_path,
        """import "tensorflow/core/framework/types.proto";
        message M {
          // Zero is stored.
          int32 explicit = 1;
          int32 implicit = 2 [features.field_presence = IMPLICIT];
          repeated int32 packed = 3;
          repeated int32 expanded = 4 [features.repeated_field_encoding = EXPANDED];
          tensorflow.DataType dtype = 5;
        }""",
    )
    assert main(["a.proto", "-I", str(tmp_path), "--out", str(tmp_path)]) == 0
    program = """
from a_pb2 import M
m = M(explicit=0, implicit=0, packed=[1, 2], expanded=[1, 2], dtype=99)
print(m.to_bytes().hex(), m.has_explicit(), hasattr(m, "has_implicit"), "Zero is stored." in M.__doc__)
"""
    assert run("-c", program, cwd=tmp_path).stdout == "08001a020102200120022863 True False True\n"


@pytest.mark.parametrize(
    "text",
    [
        "message M { int32 _a = 1; int32 b = 2; oneof _b { int32 c = 3; } repeated bool d = 4; map<int32, M> e = 5; }",
        """message M { repeated int32 a = 1; string s = 2 [default = "x"]; extensions 9; }
           extend M { repeated bool e = 9; }""",
        """import "google/protobuf/descriptor.proto"; option features.field_presence = IMPLICIT;
           extend google.protobuf.FieldOptions { int32 unit = 50000; } message M { int32 a = 1; }""",
    ],
)
def test_a_lowered_file_is_what_protoc_makes_of_its_text(tmp_path, text):
    file = lowered(tmp_path, text).files[-1]
    (tmp_path / "a.proto").write_text(render(file, {}))
    assert _protoc.compile_files(["a.proto"], ["."], tmp_path).files[-1] == file


@pytest.mark.skipif(MAJOR < 7, reason="this protoc has no edition 2024")
def test_what_only_compilers_heed_is_dropped(tmp_path):
    (tmp_path / "unit.proto").write_text(
        'import "google/protobuf/descriptor.proto";'
        " extend google.protobuf.FieldOptions { optional int32 unit = 50000; }"
    )
    text = """import public "open.proto"; import option "google/protobuf/cpp_features.proto";
        import option "unit.proto";
        local message M { string s = 1 [features.(pb.cpp).string_type = VIEW]; int32 n = 2 [(unit) = 1]; }"""
    compiled = lowered(tmp_path, text, "2024")
    file = compiled.files[-1]
    assert (
        [each.name for each in compiled.imports(file)][::2]
        == list(file.dependency)
        == ["open.proto", "unit.proto"]
    )
    assert not re.search("features|visibility|edition|option_dependency", str(file))
    assert file.message_type[0].field[1].options.ByteSize() and compiled.pool().FindMessageTypeByName("M")


IMPLICIT = "int32 i = 1 [features.field_presence = IMPLICIT];"


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (f"{IMPLICIT} int32 x = 2 [default = 1];", "M.x has a default.*M.i has field_presence = IMPLICIT"),
        (f"{IMPLICIT} int32 x = 2 [features.field_presence = LEGACY_REQUIRED];", "M.x has .*LEGACY_REQUIRED"),
        (f"{IMPLICIT} string x = 2 [features.utf8_validation = NONE];", "M.x has utf8_validation = NONE"),
        (
            f"{IMPLICIT} map<string, M> x = 2 [features.utf8_validation = NONE];",
            "M.XEntry.key has utf8_validation",
        ),
        (f"{IMPLICIT} Closed x = 2;", "M.x has a type with enum_type = CLOSED"),
        ("enum E { A = 0; } extensions 9;", "M has a range for extensions.*M.E has enum_type = OPEN"),
        ("M x = 1 [features.message_encoding = DELIMITED];", "M.x has message_encoding = DELIMITED"),
    ],
)
def test_what_neither_syntax_can_express_stays_an_edition_but_not_in_our_schemas(tmp_path, body, words):
    compiled = lowered(tmp_path, f'import "closed.proto"; message M {{ {body} }}')
    assert compiled.files[-1].syntax == "editions" and list(compiled.editions) == ["a.proto"]
    with pytest.raises(BuildError, match=rf"protobuf 4\.25 .* in a\.proto, .*{words}"):
        _protoc.compile_folder(tmp_path)


MIXED = """import "closed.proto";
    enum Mode { FAST = 0; SAFE = 1; }
    message Job {
      Mode mode = 1;
      int32 tries = 2 [default = 3];
      int32 rank = 3 [features.field_presence = IMPLICIT];
      Job next = 4 [features.message_encoding = DELIMITED];
      Closed level = 5;
    }"""


@pytest.mark.skipif(MAJOR < 5, reason="this protobuf loads no edition")
@pytest.mark.parametrize("edition", ["2023", "2024"] if MAJOR >= 7 else ["2023"])
def test_a_module_of_an_edition_has_every_feature(tmp_path, edition):
    lowered(tmp_path, MIXED, edition)
    assert main(["a.proto", "-I", str(tmp_path), "--out", str(tmp_path)]) == 0
    program = """
import pickle
from a_pb2 import Job
job = Job.new_builder().set_mode_value(7).set_rank(0).set_next({"tries": 0}).build()
assert pickle.loads(pickle.dumps(job)) == Job.from_dict(job.to_dict()) == job
print(job.to_bytes().hex(), job.tries, hasattr(job, "has_rank"), Job.parse_from(b"\\x28\\x09").has_level())
"""
    assert run("-c", program, cwd=tmp_path).stdout == "080723100024 3 False False\n"


@pytest.mark.skipif(MAJOR < 5, reason="this protobuf loads no edition")
@pytest.mark.parametrize("module", ["a_pb2", "embeds_pb2"])
def test_a_module_of_an_edition_says_which_protobuf_it_needs(tmp_path, module):
    lowered(tmp_path, MIXED)
    (tmp_path / "embeds.proto").write_text('syntax = "proto3"; import "a.proto"; message E { Job job = 1; }')
    assert main([module.replace("_pb2", ".proto"), "-I", str(tmp_path), "--out", str(tmp_path)]) == 0
    program = f"""
import google.protobuf
google.protobuf.__version__ = "5.26.1"
try:
    import {module}
except ImportError as error:
    print(error)
"""
    printed = run("-c", program, cwd=tmp_path).stdout
    assert re.match(
        rf"{module} .* 5\.26\.1: .*needs protobuf 5\.27 or newer.* Job\.next has .*DELIMITED", printed
    )


def test_only_the_delimited_fields_of_an_edition_say_so(tmp_path):
    text = "option features.message_encoding = DELIMITED; message M { M m = 1; int32 n = 2; map<int32, M> o = 3; }"
    file = lowered(tmp_path, text).files[-1]
    assert str(file).count("DELIMITED") == 1 and "DELIMITED" in str(file.message_type[0].field[0])


def test_an_edition_is_not_generated_on_a_protobuf_that_cannot_load_it(tmp_path, monkeypatch, capsys):
    lowered(tmp_path, MIXED)
    monkeypatch.setattr(protobuf, "__version__", "4.25.0")
    assert main(["a.proto", "-I", str(tmp_path), "--out", str(tmp_path / "gen")]) == 1
    assert "needs protobuf 5.27 or newer" in capsys.readouterr().err and not (tmp_path / "gen").exists()
