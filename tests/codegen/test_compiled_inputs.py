"""`python -m tfproto.codegen`, on descriptor sets, on protoc's modules, and on copies of tfproto's files."""

from pathlib import Path

import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto, FileDescriptorSet

import tfproto
from tests.programs import run
from tfproto.codegen.__main__ import main

SHAPE = "tensorflow/core/framework/tensor_shape.proto"
SOURCES = {
    "shop/box.proto": """syntax = "proto2"; package shop;
        // A rectangle.
        message Box { optional float min_x = 1 [default = 0.5, json_name = "left"]; optional int32 a_b = 2; }""",
    "shop/order.proto": f"""syntax = "proto3"; package shop; import "shop/box.proto"; import "{SHAPE}";
        message Order {{ Box box = 1; tensorflow.TensorShapeProto shape = 2; }}
        service Shop {{ rpc Buy(Order) returns (Box); }}""",
}
PROGRAM = """
import tfproto
from shop import box_pb2, order_pb2, order_pb2_grpc
order = order_pb2.Order.new_builder().set_box({"min_x": 2, "a_b": 3}).build()
assert type(order.shape) is tfproto.TensorShapeProto and type(order.box) is box_pb2.Box
assert box_pb2.Box().min_x == 0.5 and order_pb2_grpc.ShopStub
print("".join(order.to_json().split()).replace(".0", ""))
"""
PRINTED = '{"box":{"left":2,"aB":3}}\n'


def write(path, text):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_text(text)


def write_set(path, *files):
    Path(path).write_bytes(FileDescriptorSet(file=files).SerializeToString())


@pytest.fixture(scope="module")
def by_protoc(tmp_path_factory):
    """A folder with the sources, and the descriptor set and the modules that protoc makes of them."""
    folder = tmp_path_factory.mktemp("by_protoc")
    for name, text in SOURCES.items():
        write(folder / "protos" / name, text)
    (folder / "modules").mkdir()
    flags = ["-Iprotos", f"-I{tfproto.get_include()}", "--python_out=modules"]
    flags += ["--include_imports", "--include_source_info", "--descriptor_set_out=set.binpb"]
    run("-m", "grpc_tools.protoc", *flags, *SOURCES, cwd=folder)
    return folder


@pytest.fixture
def files(by_protoc):
    return {
        file.name: file for file in FileDescriptorSet.FromString((by_protoc / "set.binpb").read_bytes()).file
    }


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_descriptor_set_gives_the_modules_that_its_sources_give(by_protoc, capsys):
    assert main([str(by_protoc / "set.binpb"), "--out", "from_set"]) == 0
    assert main(["shop", "-I", str(by_protoc / "protos"), "--out", "from_sources"]) == 0
    from_set, from_sources = (
        {path.name: path.read_text() for path in Path(out).rglob("*.py*")}
        for out in ("from_set", "from_sources")
    )
    assert from_set == from_sources and "A rectangle." in from_set["box_pb2.pyi"]
    assert run("-c", PROGRAM, cwd="from_set").stdout == PRINTED
    assert not capsys.readouterr().err


def test_protocs_modules_are_a_source(by_protoc):
    assert main([str(by_protoc / "modules/shop"), "--out", "gen"]) == 0
    assert run("-c", PROGRAM, cwd="gen").stdout == PRINTED


@pytest.mark.parametrize("spelling", ["b{}", "_b({})", "{}"])
def test_old_modules_are_replaced_in_place_and_never_run(files, spelling):
    def write_old_module(stem):
        literal = repr(files[f"shop/{stem}.proto"].SerializeToString())[1:]
        call = f"_descriptor.FileDescriptor(name='x', serialized_pb={spelling.format(literal)})"
        write(f"shop/{stem}_pb2.py", f"raise SystemExit(1)\nDESCRIPTOR = {call}")

    write_old_module("box")
    assert main(["shop", "--out", "."]) == 0
    first_run = Path("shop/box_pb2.py").read_text()
    write_old_module("order")
    assert main(["shop", "--out", "."]) == 0
    assert Path("shop/box_pb2.py").read_text() == first_run
    assert run("-c", PROGRAM).stdout == PRINTED


def test_a_source_file_may_import_a_descriptor(files):
    write_set("box.desc", files["shop/box.proto"])
    write("shop/order.proto", SOURCES["shop/order.proto"])
    assert main(["box.desc", "shop/order.proto", "--out", "gen"]) == 0
    assert run("-c", PROGRAM, cwd="gen").stdout == PRINTED


def test_a_file_that_tensorflow_has_since_moved_is_replaced_by_ours(files):
    files[SHAPE].name = files["shop/order.proto"].dependency[1] = "tensorflow/old/shape.proto"
    write_set("set.binpb", *files.values())
    assert main(["set.binpb", "--out", "gen"]) == 0
    assert run("-c", PROGRAM, cwd="gen").stdout == PRINTED and not Path("gen/tensorflow").exists()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["junk.binpb"], "junk.binpb is not named *.proto"),
        (["empty.binpb"], "does not hold a binary descriptor set"),
        (["order.binpb"], "shop/box.proto"),
        (["box.binpb", "other.binpb"], "hold different files named shop/box.proto"),
        (["box.binpb", "-I", "protos"], "shop/box.proto is both in"),
        (["escapes.binpb"], "../x.proto"),
        (["cut_pb2.py"], "cut_pb2.py is damaged"),
        (["shim_pb2.py"], "only imports other modules"),
    ],
)
def test_a_bad_input_is_named_and_nothing_is_written(files, capsys, arguments, words):
    write("junk.binpb", "file { name: 'a.proto' }")
    write_set("empty.binpb")
    write_set("order.binpb", files["shop/order.proto"])
    write_set("box.binpb", files["shop/box.proto"])
    write_set("other.binpb", FileDescriptorProto(name="shop/box.proto"))
    write_set("escapes.binpb", FileDescriptorProto(name="../x.proto"))
    write("protos/shop/box.proto", SOURCES["shop/box.proto"])
    write("cut_pb2.py", "DESCRIPTOR = pool.AddSerializedFile(b'\\n")
    write("shim_pb2.py", "from elsewhere_pb2 import *")
    assert main([*arguments, "--out", "gen"]) == 1
    assert words in capsys.readouterr().err and not Path("gen").exists()


def test_a_name_within_a_set_is_not_an_option_of_protocs():
    write_set("set.binpb", FileDescriptorProto(name="--dependency_out=x.proto"))
    assert main(["set.binpb", "--out", "gen"]) == 0
    assert sorted(path.name for path in Path().iterdir()) == ["gen", "set.binpb"]


@pytest.mark.parametrize("argument", ["protos", "shop"])
@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("message Dim {", "// Only a comment.\n message Dim {", None),
        (
            "message Dim {",
            "message Dim { int32 mine = 9;",
            "which lacks tensorflow.TensorShapeProto.Dim.mine\n",
        ),
        ("int64 size", "int32 size", "which has a different tensorflow.TensorShapeProto.Dim.size\n"),
        ("bool unknown_rank = 3;", "", "which adds tensorflow.TensorShapeProto.unknown_rank\n"),
        ("message Dim {", "message {", "could not be compared"),
    ],
)
def test_a_skipped_copy_is_mentioned_if_it_differs(capsys, argument, old, new, words):
    ours = Path(tfproto.get_include(), SHAPE).read_text()
    assert old in ours
    for name, text in (SOURCES | {SHAPE: ours.replace(old, new)}).items():
        write(f"protos/{name}", text)
    assert main([argument, "-I", "protos", "--out", "gen"]) == 0
    said = capsys.readouterr().err
    assert (str(Path("protos", SHAPE)) in said and words in said) if words else not said


def test_a_differing_copy_within_a_set_is_mentioned(files, capsys):
    files[SHAPE].message_type[0].field.add(name="mine", number=9, type="TYPE_BOOL", label="LABEL_OPTIONAL")
    write_set("set.binpb", *files.values())
    assert main(["set.binpb", "--out", "gen"]) == 0
    said = capsys.readouterr().err
    assert f"skipped {SHAPE} in " in said and "lacks tensorflow.TensorShapeProto.mine" in said
