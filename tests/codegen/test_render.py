import pytest

from tests.corpus import ROOT
from tfproto.codegen import BuildError, _protoc
from tfproto_codegen import changes
from tfproto_codegen.render import render


def compiled(folder, text):
    folder.mkdir(exist_ok=True)
    (folder / "a.proto").write_text(text)
    return _protoc.compile_folder(folder).files[-1]


def test_the_vendored_files_are_what_the_renderer_writes():
    files = [
        file for file in _protoc.compile_folder(ROOT / "protos").files if not file.name.startswith("google/")
    ]
    assert len(files) == 151
    for file in files:
        assert render(file) == (ROOT / "protos" / file.name).read_text()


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
    assert compiled(tmp_path, render(original)) == original


@pytest.mark.parametrize(
    ("text", "feature"),
    [
        ('syntax = "proto2"; message A { extensions 1 to 9; }', "extensions"),
        ('syntax = "proto2"; message A { optional group G = 1 {} }', "groups"),
        ('edition = "2023"; message A {}', "editions"),
    ],
)
def test_unsupported_features_are_refused_by_name(tmp_path, text, feature):
    with pytest.raises(BuildError, match=f"(?i){feature}"):
        compiled(tmp_path, text)


def test_custom_options_are_refused_by_name(tmp_path):
    file = compiled(tmp_path, 'syntax = "proto3"; message A {}')
    file.message_type[0].options.MergeFromString(b"\x80\xb5\x18\x01")
    with pytest.raises(BuildError, match="custom options"):
        render(file)


def test_changes_are_listed_and_breaks_flagged(tmp_path):
    old = """syntax = "proto3"; message Gone {} enum E { A = 0; B = 1; C = 2; }
        message M { int32 moved = 1; int32 typed = 2; int32 dropped = 3; int32 present = 4; }"""
    new = """syntax = "proto3"; message New {} enum E { A = 0; B = 5; D = 3; }
        message M { int32 moved = 9; string typed = 2; bytes reuser = 3; optional int32 present = 4; bool more = 5; }"""
    assert changes.describe([compiled(tmp_path, old)], [compiled(tmp_path, new)]) == [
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
