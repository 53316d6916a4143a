import codecs
import gzip
import os
import stat
import tracemalloc
from itertools import permutations

import google.protobuf
import pytest
from google.protobuf.internal import api_implementation

import tfproto
from tests.corpus import FIXTURES
from tfproto import OpDef, load, save
from tfproto.errors import Remedy, UsageError

OP = OpDef(name="é//#", is_stateful=True)
TEXT = '# a comment\nname: "é//#"  # another\nis_stateful: true\n'
JSON = '// a comment\n{"name": "é//#", /* another\n */ "isStateful": true}\n'


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("a.pb", b"\x0a"),
        ("a", b"\x0a"),
        ("a.pbtxt", b"name"),
        ("a.TXTPB", b"name"),
        ("a.config", b"name"),
        ("a.Json", b"{"),
    ],
)
def test_the_extension_chooses_the_format(tmp_path, name, start):
    save(OP, tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(start)
    assert load(tmp_path / name, OpDef) == OP


def test_format_overrides_the_extension(tmp_path):
    save(OP.to_builder(), tmp_path / "a.pb", format="text")
    assert load(tmp_path / "a.pb", OpDef, format="text") == OP
    with pytest.raises(tfproto.DecodeError, match="format="):
        load(tmp_path / "a.pb", OpDef)
    with pytest.raises(ValueError, match="yaml"):
        save(OP, tmp_path / "a.pb", format="yaml")


@pytest.mark.parametrize(("name", "text"), [("模型 [1].pbtxt", TEXT), ("a (copy).JSON", JSON)])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("mark", [b"", codecs.BOM_UTF8])
def test_files_as_people_save_them(tmp_path, name, text, newline, mark):
    (tmp_path / name).write_bytes(mark + text.replace("\n", newline).encode())
    assert load(tmp_path / name, OpDef) == OP


@pytest.mark.parametrize("encoding", ["utf-16", "latin-1"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "a.pbtxt").write_text(TEXT, encoding)
    with pytest.raises(tfproto.DecodeError, match=r"a\.pbtxt: not UTF-8"):
        load(tmp_path / "a.pbtxt", OpDef)


@pytest.mark.parametrize(
    ("name", "text"),
    [("a.pbtxt", 'name: "A" novel { x: 1 }'), ("a.json", '{"name": "A", "novel": {"x": 1}}')],
)
def test_a_field_from_a_newer_tensorflow_is_named_or_skipped(tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(tfproto.DecodeError, match=r"novel.*ignore_unknown"):
        load(tmp_path / name, OpDef)
    assert load(tmp_path / name, OpDef, ignore_unknown=True) == OpDef(name="A")


def test_deep_text_is_a_limit_error():
    with pytest.raises(tfproto.LimitError):
        tfproto.FullTypeDef.from_text("args { " * 5000 + "}" * 5000)


def test_a_file_over_the_limit_is_refused_by_its_size(tmp_path):
    with open(tmp_path / "big.pb", "wb") as file:
        file.truncate(2**40)
    with pytest.raises(tfproto.LimitError, match="1,099,511,627,776"):
        load(tmp_path / "big.pb", OpDef)


def test_an_lfs_pointer_is_named(tmp_path):
    (tmp_path / "a.pb").write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 3\n")
    with pytest.raises(tfproto.DecodeError, match="Git LFS"):
        load(tmp_path / "a.pb", OpDef)


def test_missing_files_and_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/a\.pb"):
        load(tmp_path / "absent/a.pb", OpDef)


def test_saving_keeps_links_and_permissions(tmp_path):
    (real := tmp_path / "real.pb").touch(0o600)
    (link := tmp_path / "link.pb").symlink_to(real)
    save(OP, link)
    assert link.is_symlink() and load(real, OpDef) == OP
    assert stat.S_IMODE(real.stat().st_mode) == 0o600
    assert sorted(os.listdir(tmp_path)) == ["link.pb", "real.pb"]


def test_urls():
    save(OP, "memory://storage/a [1].pbtxt")
    assert load("memory://storage/a [1].pbtxt", OpDef) == OP


@pytest.mark.parametrize(
    ("name", "start"),
    [("a.pb.gz", b"\x0a"), ("a.pbtxt.gz", b"name"), ("a.JSON.GZ", b"{"), ("a.gzip", b"\x0a")],
)
def test_gzip_is_written_by_name_and_read_by_content(tmp_path, name, start):
    save(OP, tmp_path / name)
    assert gzip.decompress((tmp_path / name).read_bytes()).startswith(start)
    assert load(tmp_path / name, OpDef) == OP
    assert load((tmp_path / name).rename(tmp_path / name.rpartition(".")[0]), OpDef) == OP


def test_gzip_is_held_to_the_limit_and_to_its_checksum(tmp_path):
    save(OpDef(name="a" * 100_000), path := tmp_path / "a.gz")
    with pytest.raises(tfproto.LimitError) as caught:
        load(path, OpDef, max_size=1000)
    assert [remedy.argument for remedy in caught.value.remedies] == ["max_size"]
    data = path.read_bytes()
    for damaged, error in [
        (data[:-9], tfproto.TruncatedError),
        (data[:-8] + bytes(8), tfproto.ChecksumError),
    ]:
        path.write_bytes(damaged)
        with pytest.raises(error, match=r"a\.gz"):
            load(path, OpDef)


@pytest.mark.parametrize("name", ["a.pbtxt", "a.json"])
def test_saving_refuses_to_drop_unknown_fields(tmp_path, name):
    newer = OpDef.parse_from(OP.to_bytes() + b"\xf8\x07\x01")
    with pytest.raises(UsageError, match="ignore_unknown=True"):
        save(newer, tmp_path / name)
    assert not os.listdir(tmp_path)
    save(newer, tmp_path / name, ignore_unknown=True)
    assert load(tmp_path / name, OpDef) == OP


@pytest.mark.parametrize(("actual", "assumed"), list(permutations(["binary", "text", "json"], 2)))
@pytest.mark.parametrize("message", [OP, OpDef(name="Add")])
def test_the_advised_format_works(tmp_path, message, actual, assumed):
    save(message, tmp_path / "a", format=actual)
    with pytest.raises(tfproto.DecodeError) as caught:
        load(tmp_path / "a", OpDef, format=assumed)
    assert caught.value.remedies == (Remedy("format", actual),)


def one_of_each_class():
    model = load(FIXTURES / "models/tf2/saved_model.pb", tfproto.SavedModel)
    meta = model.meta_graphs[0]
    module = {"name": "jit_step", "entry_computation_name": "main", "computations": [{"name": "main"}]}
    return [
        *(model, meta, meta.graph_def, meta.meta_info_def.stripped_op_list),
        tfproto.Example.from_dict({"features": {"feature": {"x": {"int64_list": {"value": [1]}}}}}),
        tfproto.TensorProto(dtype="DT_FLOAT", tensor_shape={"dim": [{"size": 1}]}, float_val=[1]),
        tfproto.Event(wall_time=1, file_version="brain.Event:2"),
        tfproto.pb.xla.HloProto.from_dict({"hlo_module": module}),
        tfproto.pb.xla.HloModuleProto.from_dict(module),
    ]


def test_a_file_of_another_class_is_refused_and_its_class_is_named(tmp_path):
    missed = []
    for message, other in permutations(one_of_each_class(), 2):
        save(message, tmp_path / "a.pb")
        try:
            load(tmp_path / "a.pb", type(other))
            reason = "loaded"
        except tfproto.DecodeError as error:
            reason = error.reason
        if not reason.endswith(f"reads as a {message.DESCRIPTOR.full_name}"):
            missed.append((type(message).__name__, type(other).__name__, reason))
    assert not missed, "\n".join(map(str, missed))


@pytest.mark.parametrize("newer", [b"\xf8\x07\x01", b"\xfa\x07\x02\x08\x01"])
def test_fields_from_a_newer_tensorflow_are_welcome_in_binary(tmp_path, newer):
    for message in one_of_each_class():
        for data in (newer, message.to_bytes() + newer):
            (tmp_path / "a.pb").write_bytes(data)
            assert len(load(tmp_path / "a.pb", type(message)).to_bytes()) == len(data)


@pytest.mark.skipif(
    api_implementation.Type() != "upb", reason="the others drop what they do not know of a map's entry"
)
def test_a_list_of_messages_is_not_taken_for_a_map(tmp_path):
    graph = tfproto.GraphDef(node=[{"name": "a", "op": "NoOp"}], versions={"producer": 1})
    tfproto.save(graph, tmp_path / "graph.pb")
    with pytest.raises(tfproto.DecodeError, match=r"reads as a tensorflow\.GraphDef"):
        tfproto.load(tmp_path / "graph.pb", tfproto.ConfigProto)


@pytest.mark.parametrize("name", ["checkpoint", "models.conf", "a.textpb"])
def test_the_usual_names_of_text_files_get_text(tmp_path, name):
    save(OP, tmp_path / name)
    assert (tmp_path / name).read_text("utf-8") == OP.to_text()


@pytest.mark.parametrize("name", ["settings", "a.cfg", "a.gz"])
@pytest.mark.parametrize("format", ["binary", "text", "json"])
@pytest.mark.parametrize("message", [OP, OpDef(name="x" * 40)], ids=["usual", "printable"])
def test_a_load_and_a_save_keep_the_format_under_a_name_that_states_none(tmp_path, name, format, message):
    save(message, path := tmp_path / name, format=format)
    before = path.read_bytes()
    save(load(path, OpDef), path)
    assert path.read_bytes() == before


@pytest.mark.parametrize("old", [b"# nothing yet\n", codecs.BOM_UTF8 + b"novel: 1\r\n"])
def test_other_text_is_not_turned_into_binary_either(tmp_path, old):
    (path := tmp_path / "settings").write_bytes(old)
    save(OP, path)
    assert path.read_text("utf-8") == OP.to_text()


def test_binary_that_an_earlier_release_saved_under_a_text_name_loads(tmp_path):
    (path := tmp_path / "models.conf").write_bytes(OP.to_bytes())
    assert load(path, OpDef) == OP


@pytest.mark.parametrize("name", ["a.tfrecord", "a.jsonl", "a.safetensors", "a.yaml", "a.pb.zst"])
def test_save_refuses_the_name_of_another_format_unless_told_the_format(tmp_path, name):
    with pytest.raises(UsageError, match="the name means"):
        save(OP, tmp_path / name)
    assert not os.listdir(tmp_path)
    save(OP, tmp_path / name, format="binary")
    assert load(tmp_path / name, OpDef) == OP


@pytest.mark.parametrize("existing", ["saved_model.pb", "saved_model.pbtxt"])
def test_a_saved_model_is_not_replaced_or_hidden_by_another_type(tmp_path, existing):
    model = tfproto.SavedModel(
        saved_model_schema_version=1, meta_graphs=[{"graph_def": {"node": [{"op": "A"}]}}]
    )
    graph = model.meta_graphs[0].graph_def
    save(graph, tmp_path / existing)
    save(model, tmp_path / existing)  # A plain graph of that name has no protection.
    (tmp_path / "link.pb").symlink_to(tmp_path / existing)
    for name in (existing, "saved_model.pb", "link.pb"):
        with pytest.raises(FileExistsError, match="belongs to a SavedModel"):
            save(graph, tmp_path / name, format="binary")
    save(model, tmp_path / existing)
    assert load(tmp_path / existing, tfproto.SavedModel) == model


@pytest.mark.skipif(
    api_implementation.Type() == "upb" and google.protobuf.__version__.startswith("4."),
    reason="protobuf 4 makes its own copy of the bytes that it is given",
)
@pytest.mark.parametrize("contents", ["nodes", "constants"])
def test_loading_text_takes_at_most_twice_the_size_of_the_file_beside_the_message(tmp_path, contents):
    if contents == "nodes":
        nodes = [
            {"name": f"layer_{number}", "op": "Neg", "attr": {"T": {"type": 1}}} for number in range(3000)
        ]
    else:
        nodes = [{"attr": {"value": {"tensor": {"tensor_content": bytes(range(256)) * 400}}}}] * 3
    graph, path = tfproto.GraphDef(node=nodes), tmp_path / "graph.pbtxt"
    save(graph, path)
    assert load(path, tfproto.GraphDef) == graph
    tracemalloc.start()
    try:
        loaded = load(path, tfproto.GraphDef)
        kept, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert loaded == graph
    assert peak - kept <= 2 * path.stat().st_size
