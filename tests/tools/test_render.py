from itertools import pairwise

import pytest

from tests.corpus import ROOT
from tfproto.codegen import BuildError, _protoc
from tools import changes
from tools.lock import Lock
from tools.render import render


def compiled(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "a.proto").write_text(text)
    return next(file for file in _protoc.compile_folder(folder).files if file.name == "a.proto")


def test_the_vendored_files_are_what_the_renderer_writes():
    everything = _protoc.compile_folder(ROOT / "protos")
    files = {file.name: file for file in everything.files}
    for name, entry in Lock.read(ROOT / "protos").files.items():
        if "found_in" in entry:
            assert render(files[name], everything.comments) == (ROOT / "protos" / name).read_text()


def test_awkward_schemas_compile_back_to_the_same_descriptor(tmp_path):
    original = compiled(
        tmp_path,
        r"""syntax = "proto2";
        option java_package = "quote\"; newline\n é";
        message A {
          map<string, A> first = 1;
          message Between {}
          map<int32, bytes> second = 2;
          message Last {}
          required string s = 3 [default = "\"\\\né", json_name = "s"];
          optional bytes b = 4 [default = "\0\xff\""];
          oneof o { float f = 5 [default = -inf]; E e = 6 [default = Y]; }
          reserved 7, 9 to max;
          reserved "old";
          enum E { option allow_alias = true; X = 0; Y = -1; Z = 0 [deprecated = true]; reserved 5 to 6; }
        }
        service S { rpc Bare(A) returns (stream A); rpc Braces(stream A) returns (A) {} }""",
    )
    assert compiled(tmp_path, render(original, {})) == original


def test_every_kind_of_declaration_keeps_its_comment(tmp_path):
    text = """syntax = "proto3"; package p;
        // 1
        message M {
          // 2
          enum E { A = 0; // 3
          }
          /* 4 */
          oneof o {
            // 5
            int32 x = 1; }
          // 6
          map<string, M> m = 2;
        }
        // 7
        service S {
          // 8
          rpc Call(M) returns (M); }"""
    file = compiled(tmp_path, text)
    lines = render(file, _protoc.compile_folder(tmp_path).comments).splitlines()
    found = {line.split()[1]: after.split()[0] for line, after in pairwise(lines[1:]) if "//" in line}
    assert found == dict(
        zip(
            "12345678",
            ["message", "enum", "A", "oneof", "int32", "map<string,", "service", "rpc"],
            strict=True,
        )
    )


def test_groups_are_refused_by_name(tmp_path):
    file = compiled(tmp_path, 'syntax = "proto2"; message A { optional group G = 1 {} }')
    with pytest.raises(BuildError, match=r"a\.proto: groups"):
        render(file, {})


def test_changes_are_listed_and_breaks_flagged(tmp_path):
    old = """syntax = "proto3"; message Gone {} enum E { A = 0; B = 1; C = 2; }
        message M { int32 moved = 1; int32 typed = 2; int32 dropped = 3; int32 present = 4; }"""
    new = """syntax = "proto3"; message New {} enum E { A = 0; B = 5; D = 3; }
        message M { int32 moved = 9; string typed = 2; bytes reuser = 3; optional int32 present = 4; bool more = 5; }"""
    assert changes.report([compiled(tmp_path, old)], [compiled(tmp_path, new)]) == [
        "renumbered enum value E.B: 1 -> 5 [BREAKS WIRE FORMAT]",
        "removed enum value E.C [BREAKS PUBLIC NAME]",
        "added enum value E.D = 3",
        "removed message Gone [BREAKS PUBLIC NAME]",
        "renumbered field M.moved: 1 -> 9 [BREAKS WIRE FORMAT]",
        "retyped field M.typed: int32 -> string [BREAKS WIRE FORMAT]",
        "removed field M.dropped [BREAKS PUBLIC NAME]",
        "retyped field M.present: int32 -> optional int32",
        "added field M.reuser = 3, reusing its number [BREAKS WIRE FORMAT]",
        "added field M.more = 5",
        "added message New",
    ]


def test_changes_beyond_names_and_numbers_are_listed_too(tmp_path):
    old = """syntax = "proto2"; message M { optional int32 a = 1; optional int32 b = 2 [default = 1]; }
        service S { rpc Call(M) returns (M); }"""
    new = (
        old.replace("optional int32 a", "required int32 a")
        .replace("= 1]", "= 2]")
        .replace("(M);", "(stream M);")
    )
    before, after = compiled(tmp_path, old), compiled(tmp_path, new)
    assert [line.split(":")[0] for line in changes.report([before], [after])] == [
        "retyped field M.a",
        "retyped field M.b",
        "retyped method S.Call",
    ]
    after.CopyFrom(before)
    after.options.java_package = "other"
    assert changes.report([before], [after]) == ["changed a.proto, but none of its fields"]


WIRE, NAME = "BREAKS WIRE FORMAT", "BREAKS PUBLIC NAME"
TYPES = """message P { optional int32 x = 1; optional P next = 2; }
    message Q { optional int64 x = 1; optional Q next = 2; }
    message R { optional string x = 1; optional R next = 2; } enum E { A = 0; B = 1; } enum F { C = 1; D = 0; }"""


@pytest.mark.parametrize(
    ("old", "new", "flag"),
    [
        ("oneof a { int32 x = 1; E y = 2; }", "oneof b { int32 x = 1; E y = 2; }", NAME),
        ("oneof a { int32 x = 1; }", "oneof b { int32 y = 1; }", NAME),
        ("oneof a { int32 x = 1; E y = 2; }", "optional int32 x = 1; optional E y = 2;", NAME),
        ("optional int32 x = 1;", "oneof a { int32 x = 1; E y = 2; }", None),
        ("optional int32 x = 1; optional E y = 2;", "oneof a { int32 x = 1; E y = 2; }", WIRE),
        ("oneof a { int32 x = 1; } oneof b { E y = 2; }", "oneof a { int32 x = 1; E y = 2; }", WIRE),
        ("optional int32 x = 1;", "optional int64 x = 1;", None),
        ("optional int64 x = 1;", "optional int32 x = 1;", WIRE),
        ("optional int32 x = 1;", "optional sint32 x = 1;", WIRE),
        ("optional int32 x = 1;", "optional uint64 x = 1;", WIRE),
        ("optional float x = 1;", "optional double x = 1;", WIRE),
        ("optional string x = 1;", "optional bytes x = 1;", NAME),
        ("optional bytes x = 1;", "optional string x = 1;", WIRE),
        ("optional E x = 1;", "optional int32 x = 1;", NAME),
        ("optional E x = 1;", "optional F x = 1;", WIRE),
        ("optional P x = 1;", "optional Q x = 1;", NAME),
        ("optional P x = 1;", "optional R x = 1;", WIRE),
        ("optional int32 x = 1;", "repeated int32 x = 1;", NAME),
        ("repeated int32 x = 1;", "optional int32 x = 1;", WIRE),
        ("repeated int32 x = 1;", "repeated int32 x = 1 [packed = true];", None),
        ("required int32 x = 1;", "optional int32 x = 1;", None),
        ("optional int32 x = 1;", "required int32 x = 1;", WIRE),
        ("optional int32 x = 1;", "optional int32 x = 1 [default = 0];", None),
        ("optional string x = 1;", 'optional string x = 1 [default = "0"];', WIRE),
        ("optional F x = 1;", "optional F x = 1 [default = C];", None),
        ("optional F x = 1;", "optional F x = 1 [default = D];", WIRE),
        ("map<string, P> x = 1;", "map<string, P> y = 1;", NAME),
        ("map<string, P> x = 1;", "map<string, R> x = 1;", WIRE),
        ("optional group G = 1 {}", "message G {} optional G g = 1;", WIRE),
    ],
)
def test_a_wire_break_is_one_that_changes_the_meaning_of_stored_bytes(tmp_path, old, new, flag):
    before, after = (compiled(tmp_path, f"{TYPES} message M {{ {body} }}") for body in (old, new))
    report = "\n".join(changes.report([before], [after]))
    assert report and next((each for each in (WIRE, NAME) if each in report), None) == flag, report
