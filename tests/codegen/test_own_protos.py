"""`python -m tfproto.codegen`, on the files in own/."""

import importlib
import io
import os
import pickle
import shutil
import sys
import tokenize
from pathlib import Path

import pytest

import tfproto
from tests.programs import run
from tfproto.codegen.__main__ import main

HERE = Path(__file__).parent
OWN = HERE / "own"
ANSWERS = "[1, 2, 2, 3]\n[4, 5]\nUNIMPLEMENTED\n[6, 7, 8]\nUNIMPLEMENTED\n"


def compile_into(out, *files, include=OWN):
    return main([*map(str, files), "-I", str(include), "--out", str(out)])


def run_with(folders, *arguments, **options):
    path = os.pathsep.join([*map(str, folders), os.environ.get("PYTHONPATH", "")])
    return run(*arguments, env=os.environ | {"PYTHONPATH": path}, **options)


def write(folder, name, text):
    (folder / name).parent.mkdir(parents=True, exist_ok=True)
    (folder / name).write_text(f'syntax = "proto3";\n{text}\n')
    return folder / name


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    folder = tmp_path_factory.mktemp("out")
    assert compile_into(folder, OWN / "acme") == 0
    sys.path.append(str(folder))
    yield folder
    sys.path.remove(str(folder))


@pytest.fixture(scope="module")
def embed(out):
    return importlib.import_module("acme.embed_pb2")


@pytest.fixture(scope="module")
def odd(out):
    return importlib.import_module("acme.odd_names_pb2")


def test_each_file_gets_protocs_modules_and_an_import_gets_none(out):
    endings = ["_pb2.py", "_pb2.pyi", "_pb2_grpc.py", "_pb2_grpc.pyi"]
    assert {
        path.relative_to(out).as_posix() for path in out.rglob("*_pb2*.py*") if path.suffix != ".pyc"
    } == {f"acme/{stem}{ending}" for stem in ("common", "embed", "odd_names") for ending in endings}


def test_their_messages_hold_ours_and_have_the_facade(embed):
    builder = embed.EmbedRequest.new_builder().set_tokens({"dtype": "DT_INT32"}).put_by_layer("a", embed.MAX)
    builder.origin_builder().sent_builder().set_seconds(60)
    request = builder.set_limit(3).build()
    assert type(request.tokens) is tfproto.TensorProto and isinstance(request, tfproto.Message)
    assert request.to_bytes() == bytes.fromhex("0a020803 1a040a02083c 22020803 32050a01611001")
    assert request.origin.sent.ToJsonString() == "1970-01-01T00:01:00Z"
    assert not request.has_model() and request.by_layer_or_throw("a") == 1
    stream = io.BytesIO()
    tfproto.write_delimited(stream, [request] * 2)
    batches = tfproto.read_delimited_batches(stream.getvalue(), embed.EmbedRequest)
    assert [list(batch) for batch in batches] == [[request] * 2]
    assert tfproto.find_message("EmbedRequest") is embed.EmbedRequest


def test_comments_become_docstrings(embed, out):
    assert embed.EmbedRequest.__doc__.startswith('Asks for the embedding of some "tokens" \\N{ """.')
    assert "tokens (tensorflow.TensorProto): One row for each sentence." in embed.EmbedRequest.__doc__
    assert "One row for each sentence." in embed.EmbedRequest.Builder.set_tokens.__doc__
    assert "How vectors are combined." in embed.Pooling.__doc__ and "Their average." in embed.Pooling.__doc__
    assert (
        importlib.import_module("acme.embed_pb2_grpc").EmbedderServicer.Embed.__doc__ == "Embeds one batch."
    )
    stub = (out / "acme/embed_pb2.pyi").read_text()
    assert '"""One row for each sentence.' in stub and "of type `tensorflow.TensorProto`." in stub


def test_a_custom_option_can_be_read(embed):
    options = embed.DESCRIPTOR.services_by_name["Embedder"].methods_by_name["Embed"].GetOptions()
    options = tfproto.convert(options, tfproto.pb.google.protobuf.MethodOptions)
    assert options.field("[web.route]").path == "/v1/embed"


def test_pickles_load_in_a_process_that_has_imported_nothing(embed, out):
    request = embed.EmbedRequest(origin={"route": {"path": "/"}})
    stub = importlib.import_module("acme.embed_pb2_grpc").EmbedderStub
    things = [request.origin.route, request, request.to_builder(), embed.MAX, embed.EmbedRequest, stub]
    program = f"import pickle; print(pickle.loads({pickle.dumps(things)!r}))"
    assert run_with([out], "-c", program).stdout == f"{things}\n"


def test_a_schemas_name_wins_and_the_method_gains_underscores(odd):
    builder = odd.Clashes.new_builder().set_to_text(True).set_build(2).set_field_(3).set_size(4).set_from("a")
    message = builder.set__message(5).set_self(6).set_to_builder(7).set_field("str", 8).build_()
    assert type(builder) is odd.Clashes.Builder_ and isinstance(odd.Clashes.Builder(), tfproto.Message)
    assert (message.to_text, message.build, builder.build, getattr(message, "from")) == (True, 2, 2, "a")
    assert message.to_text__().startswith("to_text: true\n")
    assert (message.has_size, message.has_size_(), message.field, message.field_("size")) == (
        False,
        True,
        3,
        4,
    )
    assert odd.Clashes.from_dict(message.to_dict()) == message.to_builder_().build_() == message
    assert pickle.loads(pickle.dumps(builder)).build_() == message
    # Both fields would have an add_all_part. The one with the longer name keeps it.
    assert builder.clear().add_all_part(1).add_all_part_([{}]).build_().to_dict() == {
        "part": [{}],
        "all_part": [1],
    }
    assert [member.name for member in odd.Clashes.Kind] == ["name_", "keys_", "None", "_hidden__"]
    assert odd.Clashes.Kind.keys() == ["name", "keys", "None", "_hidden_"] and odd.Clashes.keys == 1
    assert getattr(odd, "class").DESCRIPTOR.full_name == "acme.odd.class"
    assert hasattr(importlib.import_module("acme.odd_names_pb2_grpc").WorkServicer, "import")


def test_required_fields_groups_and_extensions(odd):
    builder = odd.Order.new_builder().add_line({})
    assert sorted(builder.find_initialization_errors()) == ["id", "line[0].item"]
    with pytest.raises(ValueError, match=builder.initialization_error_string().replace("[", r"\[")):
        builder.build()
    builder.set_id(1).line_builder(0).set_item("a")
    order = builder.set_field(odd.note, "n").set_field(odd.related, [{"id": 2}]).build()
    assert odd.Order.parse_from(bytes.fromhex("0801 131a016114 a206016e aa06020802")) == order
    assert odd.Order.parse_from(order.to_bytes()).Extensions[odd.note] == "n" and odd.NOTE_FIELD_NUMBER == 100
    assert order.to_dict()["[acme.odd.related]"] == [{"id": 2}]
    assert odd.Order.from_dict(order.to_dict()) == odd.Order.from_text(order.to_text()) == order
    assert not builder.clear_field(odd.note).has_field(odd.note)


def test_servers_answer_every_kind_of_call(out):
    assert run_with([out], HERE / "typed_server.py").stdout == ANSWERS


def test_two_runs_may_share_an_import_and_either_may_be_loaded_first(tmp_path):
    write(tmp_path, "shared.proto", "package shared; message S { int32 n = 1; }")
    for name in "ab":
        file = write(
            tmp_path,
            f"{name}.proto",
            f'package {name}; import "shared.proto"; message M {{ shared.S s = 1; }}',
        )
        assert compile_into(tmp_path / name, file, include=tmp_path) == 0
    assert compile_into(tmp_path / "c", "shared.proto", include=tmp_path) == 0
    program = "import b_pb2, a_pb2, shared_pb2; print(a_pb2.M(s=b_pb2.M(s=shared_pb2.S(n=1)).s).to_dict())"
    assert run_with([tmp_path / name for name in "abc"], "-c", program).stdout == "{'s': {'n': 1}}\n"

    assert (
        compile_into(tmp_path / "c", write(tmp_path, "shared.proto", "package other;"), include=tmp_path) == 0
    )
    result = run_with([tmp_path / name for name in "abc"], "-c", program, check=False)
    assert "shared_pb2 and b_pb2 were generated from different files named shared.proto" in result.stderr


def test_an_import_that_is_compiled_again_is_seen_by_its_importers(tmp_path):
    inner = write(tmp_path, "inner.proto", "message Inner {}")
    outer = write(tmp_path, "outer.proto", 'import "inner.proto"; message Outer { Inner inner = 1; }')
    for file in (inner, outer):
        assert compile_into(tmp_path, file, include=tmp_path) == 0
    write(tmp_path, "inner.proto", "message Inner { int32 n = 1; }")
    assert compile_into(tmp_path, inner, include=tmp_path) == 0
    program = "import outer_pb2; print(repr(outer_pb2.Outer(inner={'n': 1})))"
    assert run_with([tmp_path], "-c", program).stdout == "Outer(inner=Inner(n=1))\n"


@pytest.mark.parametrize(
    ("name", "text", "words"),
    [
        ("bad.proto", "message M {\n int32 x 1; }", "bad.proto:3:"),
        ("bad.proto", 'import "absent.proto";', "bad.proto:2:"),
        (
            "copy.proto",
            "package tensorflow; message OpDef {}",
            "Import tensorflow/core/framework/op_def.proto",
        ),
        ("tensorflow/core/framework/types.proto", "", "tfproto already has"),
        ("good.proto/a-b.proto", None, "no such file"),
    ],
)
def test_a_fault_is_named_and_leaves_the_output_as_it_was(tmp_path, capsys, name, text, words):
    good = write(tmp_path, "good.proto", "message Good {}")
    bad = tmp_path / name if text is None else write(tmp_path, name, text)
    earlier = write(tmp_path, "out/good_pb2.py", "earlier")
    assert compile_into(earlier.parent, good, bad, include=tmp_path) == 1
    assert words in capsys.readouterr().err
    assert list(earlier.parent.iterdir()) == [earlier] and "earlier" in earlier.read_text()


def test_a_projects_own_copy_of_our_files_is_not_used(tmp_path):
    write(tmp_path, "tensorflow/core/framework/tensor.proto", "not even valid")
    shutil.copytree(OWN, tmp_path, dirs_exist_ok=True)
    assert compile_into(tmp_path / "out", "acme/embed.proto", include=tmp_path) == 0
    assert compile_into(tmp_path / "out", tmp_path, include=tmp_path) == 0
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["acme", "web"]


def test_two_files_that_are_imported_by_one_name_are_refused(tmp_path, capsys):
    files = [write(tmp_path, f"{folder}/x.proto", f"package {folder};") for folder in "ba"]
    includes = [f"-I{tmp_path / folder}" for folder in "ab"]
    assert main([*map(str, files), *includes, "--out", str(tmp_path / "out")]) == 1
    assert str(files[0]) in capsys.readouterr().err


def test_an_enum_value_does_not_hide_a_method_of_protobufs(tmp_path):
    text = "message Edit { enum Kind { Add = 0; Clear = 1; } Kind kind = 1; Edit next = 2; }"
    assert compile_into(tmp_path, write(tmp_path, "edit.proto", text), include=tmp_path) == 0
    program = """
from edit_pb2 import Edit
builder = Edit(next={"kind": Edit.Kind.Clear}).to_builder()
print(builder.next.kind, builder.next_builder().clear().kind, Edit.Add)
"""
    assert run_with([tmp_path], "-c", program).stdout == "1 0 0\n"


def test_protoc_itself_compiles_against_the_include_folder(tmp_path):
    includes = [f"-I{OWN}", f"-I{tfproto.get_include()}"]
    run("-m", "grpc_tools.protoc", *includes, f"--python_out={tmp_path}", "acme/embed.proto")
    assert "tensorflow.core.framework" in (tmp_path / "acme/embed_pb2.py").read_text()


@pytest.mark.parametrize("folder", ["encoding=utf-7", "coding=rot13", "# type: ignore", "it's"])
def test_no_path_or_comment_becomes_code(tmp_path, folder):
    # In UTF-7, +ACc- is a quote and +AAo- a line break.
    comment = '// x+ACc- if globals().update(RAN=1) else +ACc-y +AAo-RAN = 1 """ \r RAN = 1 \\'
    write(tmp_path, f"{folder}/a.proto", f"{comment}\nmessage A {{}}\n{comment}\nservice S {{}}")
    write(tmp_path, "b.proto", f'import "{folder}/a.proto"; message B {{ A a = 1; }}')
    assert compile_into(tmp_path / "out", tmp_path, include=tmp_path) == 0
    comments = set()
    for path in (tmp_path / "out").rglob("*.py*"):
        with path.open("rb") as stream:
            tokens = list(tokenize.tokenize(stream.readline))
        assert tokens[0].string == "utf-8" and "RAN" not in {token.string for token in tokens}
        comments |= {token.string for token in tokens if token.type == tokenize.COMMENT}
    assert comments and not [comment for comment in comments if folder in comment or ".proto" in comment]
    program = (
        f"import b_pb2, sys; print(hasattr(sys.modules[{folder.replace('-', '_') + '.a_pb2'!r}], 'RAN'))"
    )
    assert run_with([tmp_path / "out"], "-c", program).stdout == "False\n"


@pytest.mark.parametrize("name", [".hidden/a.proto", "é/a.proto"])
def test_a_path_that_can_be_no_module_is_refused(tmp_path, capsys, name):
    assert compile_into(tmp_path / "out", write(tmp_path, name, ""), include=tmp_path) == 1
    assert f"error: {name}: " in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize("out", ["src/myapp/gen", "src"])
def test_the_modules_of_a_package_import_one_another_within_it(tmp_path, out):
    for files in ("acme/common.proto", "acme/embed.proto"):
        assert compile_into(tmp_path / out, files, "--package", "myapp.gen") == 0
    program = """
import pickle, sys
from myapp.gen.acme import embed_pb2_grpc
from myapp.gen.acme.embed_pb2 import EmbedRequest
print(sorted(name for name in sys.modules if "acme." in name), embed_pb2_grpc.EmbedderStub.__module__)
print(pickle.dumps([EmbedRequest, EmbedRequest(origin={"route": {}}).origin.route]).hex())
"""
    modules, pickled = run_with([tmp_path / "src"], "-c", program).stdout.splitlines()
    names = [f"myapp.gen.acme.{name}" for name in ("common_pb2", "embed_pb2", "embed_pb2_grpc")]
    assert modules == f"{names} {names[2]}"
    program = f"import pickle; print(pickle.loads(bytes.fromhex({pickled!r}))[0].__module__)"
    assert run_with([tmp_path / "src"], "-c", program).stdout == f"{names[1]}\n"
    stub = (tmp_path / "src/myapp/gen/acme/embed_pb2.pyi").read_text()
    assert "import myapp.gen.acme.common_pb2 as" in stub and "import acme" not in stub


@pytest.mark.parametrize("package", ["my-app", "a..b", "../a", "a.class", "a\nimport os"])
def test_a_package_must_have_a_name_that_python_can_import(tmp_path, capsys, package):
    assert compile_into(tmp_path / "out", "acme", "--package", package) == 1
    assert "not the name of a Python package" in capsys.readouterr().err


def test_a_pattern_that_the_shell_left_is_expanded(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for name in ("p/a.proto", "p/b.proto", "p/deep/c.proto", "p/[a].proto"):
        write(tmp_path, name, "")
    for number, (pattern, stems) in enumerate(
        [
            ("p/?.proto", "a b"),
            (tmp_path / "p/*.proto", "[a] a b"),
            ("**/c.proto", "c"),
            ("deep/*.proto", "c"),
            ("p/[a].proto", "[a]"),
        ]
    ):
        assert compile_into(f"out{number}", pattern, include="p") == 0
        made = sorted(path.name for path in Path(f"out{number}").rglob("*_pb2.py"))
        assert made == [f"{stem}_pb2.py" for stem in stems.split()]
    assert compile_into("out", "p/z*.proto", include="p") == 1
    assert "z*.proto: no such file" in capsys.readouterr().err


@pytest.mark.parametrize("changed", ["note.proto", "embedded.proto"])
def test_a_module_that_was_generated_again_needs_a_new_process_and_says_so(tmp_path, changed):
    write(tmp_path, "embedded.proto", "message Part {}")
    write(tmp_path, "note.proto", 'import "embedded.proto"; message Note {}')
    assert compile_into(tmp_path, "note.proto", include=tmp_path) == 0
    program = f"""
import importlib, note_pb2
from tfproto.codegen.__main__ import main
importlib.reload(note_pb2)
with open({changed!r}, "a") as file:
    file.write("message Later {{}}")
main(["note.proto", "--out", "."])
print("generated")
importlib.reload(note_pb2)
"""
    result = run("-c", program, cwd=tmp_path, check=False)
    assert result.stdout == "generated\n"
    assert f"{changed} has changed since this process imported note_pb2. To use it, restart" in result.stderr
    run("-c", "import note_pb2, tfproto; tfproto.find_message('Later')", cwd=tmp_path)


def test_reflection_describes_a_service_of_theirs_and_one_of_ours(out):
    program = """
from concurrent.futures import ThreadPoolExecutor
import grpc
from google.protobuf.descriptor_pool import DescriptorPool
from grpc_reflection.v1alpha import reflection
from grpc_reflection.v1alpha.proto_reflection_descriptor_database import ProtoReflectionDescriptorDatabase
from acme.embed_pb2 import DESCRIPTOR

server = grpc.server(ThreadPoolExecutor())
names = ["acme.Embedder", "tensorflow.serving.PredictionService"]
reflection.enable_server_reflection(names, server, pool=DESCRIPTOR.pool)
port = server.add_insecure_port("127.0.0.1:0")
server.start()
with grpc.insecure_channel(f"127.0.0.1:{port}", options=[("grpc.enable_http_proxy", 0)]) as channel:
    database = ProtoReflectionDescriptorDatabase(channel)
    pool = DescriptorPool(database)
    for name in database.get_services():
        pool.FindFileContainingSymbol(name)
        print(pool.FindServiceByName(name).methods[0].input_type.full_name)
    print(pool.FindMessageTypeByName("tensorflow.TensorProto").fields[0].name)
server.stop(None).wait()
"""
    printed = run_with([out], "-c", program).stdout
    assert printed.split() == ["acme.EmbedRequest", "tensorflow.serving.ClassificationRequest", "dtype"]
