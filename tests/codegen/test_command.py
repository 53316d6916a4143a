import ast
import zipfile

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto

BUNDLE = "tensorflow/core/protobuf/tensor_bundle.proto"
SHARDS = "  int32 num_shards = 1;\n"


def test_a_new_field_needs_only_a_rebuild(checkout):
    assert "stale" in checkout.command("check", check=False)
    checkout.edit(
        BUNDLE,
        SHARDS,
        SHARDS + '  // Says """ and \\N{ here.\n  repeated string notes = 9;\n  bool from = 10;\n',
    )
    assert f"{BUNDLE} differs from the lock" in checkout.command("check", check=False)
    assert "added field" not in checkout.command("vendor", "protos")
    checkout.command("check")

    header = "tfproto.BundleHeaderProto.new_builder().add_notes('a').set_from(True).build()"
    assert checkout.python(f"import tfproto; print({header}.to_bytes())") == repr(b"\x4a\x01a\x50\x01") + "\n"
    stub = ast.parse((checkout.root / "src/tfproto/pb/tensorflow/__init__.pyi").read_bytes())
    functions = {node.name: node for node in ast.walk(stub) if isinstance(node, ast.FunctionDef)}
    assert "add_all_notes" in functions
    assert ast.get_docstring(functions["notes"]) == 'Says """ and \\N{ here.'


def test_a_protoc_error_shows_file_and_line(checkout):
    checkout.edit(BUNDLE, SHARDS, "  int32 num_shards 1;\n")
    assert f"{BUNDLE}:23:" in checkout.command(check=False)


@pytest.mark.parametrize(
    "field", ["bool to_text", "bool build", "bool has_version", "int32 endianness_value"]
)
def test_a_name_clash_fails_the_build(checkout, field):
    checkout.edit(BUNDLE, SHARDS, f"{SHARDS}  {field} = 9;\n")
    output = checkout.command(check=False)
    assert "name clash" in output and "BundleHeaderProto" in output and field.split()[1] in output


def test_a_folder_is_laid_over_the_vendored_files(checkout, tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/mine.proto").write_text(
        'syntax = "proto2"; package mine; message M { required int32 x = 1; }'
    )
    assert checkout.command("vendor", "--tensorflow", tmp_path / "mine").splitlines() == [
        "added message mine.M",
        "Generated 667 messages from 152 files.",
    ]
    program = """
from tfproto.pb.mine import M
builder = M.new_builder()
try:
    builder.build()
except ValueError as error:
    print(error, builder.build_partial().is_initialized(), builder.set_x(1).build().is_initialized())
"""
    assert checkout.python(program) == "mine.M lacks required fields: x False True\n"


def wheel_with(path, file):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("x.dist-info/METADATA", "Name: tensorflow_serving_api\nVersion: 9.0\n")
        archive.writestr(
            "elsewhere/a_pb2.py",
            f"raise SystemExit\nD = pool.AddSerializedFile({file.SerializeToString()!r})",
        )
    return path


def test_a_wheel_replaces_the_files_of_its_project(checkout, tmp_path):
    file = FileDescriptorProto(
        name="new/a.proto", package="new", syntax="proto3", message_type=[{"name": "A"}]
    )
    output = checkout.command("vendor", wheel_with(tmp_path / "serving.whl", file))
    assert "added message new.A\n" in output
    assert "removed message tensorflow.serving.PredictRequest [BREAKS PUBLIC NAME]" in output
    assert "tensorflow-serving-api 9.0" in (checkout.root / "protos/NOTICE").read_text()
    checkout.command("check")


def test_a_failed_update_leaves_protos_as_it_was(checkout, tmp_path):
    before = checkout.protos()
    (tmp_path / "broken").mkdir()
    (tmp_path / "broken/a.proto").write_text("message {")
    (tmp_path / "junk.whl").write_text("junk")
    escaping = wheel_with(tmp_path / "escaping.whl", FileDescriptorProto(name="../a.proto"))
    for source in (tmp_path / "broken", tmp_path / "junk.whl", tmp_path / "absent.whl", escaping):
        assert checkout.command("vendor", "--tensorflow", source, check=False).startswith("error: ")
    assert checkout.protos() == before
    assert not list(checkout.root.glob(".protos-*"))


@pytest.mark.install
def test_vendoring_the_pinned_releases_changes_no_byte(checkout):
    before = checkout.protos()
    assert "No message" in checkout.command("vendor", "--tensorflow", "2.22.0", "--serving", "2.21.0")
    assert checkout.protos() == before


@pytest.mark.install
def test_vendoring_an_older_release_builds_and_reports(checkout):
    assert "removed field" in checkout.command("vendor", "--tensorflow", "2.21.0")
    assert checkout.python("import tfproto; print(tfproto.OpDef.new_builder().set_name('A').name)") == "A\n"
