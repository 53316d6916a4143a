import bz2
import io
import json
import os
import zipfile
from pathlib import Path

import ml_dtypes
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import safetensors.numpy
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays
from upath import UPath

import tfproto
from tests import corpus
from tests.digests import digest
from tests.formats import handmade
from tfproto.formats import checkpoints, events, examples, files, records
from tfproto.formats._protocol._tensor_sets import is_partial

pytestmark = pytest.mark.filterwarnings("ignore::tfproto.formats.files.LossWarning")


@pytest.mark.parametrize(
    ("name", "compression"),
    [
        ("data_tfrecord-00000-of-00001", None),
        ("TFRecords", None),
        ("part-r-00000", None),
        ("train", None),
        ("train.pb", None),
        ("train.v2.gz", "GZIP"),
        ("data-00000-of-00012.gz", "GZIP"),
    ],
)
def test_records_stay_tfrecord_unless_the_name_states_another_format(name, compression):
    records.write("source", [b"x"])
    assert files.convert("source", name).format == "tfrecord"
    assert list(records.read(name, compression=compression)) == [b"x"]


@pytest.mark.parametrize(
    ("there", "target", "to"),
    [
        ("model.data-00000-of-00002", "model", "v2"),
        ("model.index", "model", "v1"),
        ("model-00000-of-00002", "model", "v2"),
        ("model-00000-of-00002", "model", "npz"),
        ("model", "model.index", None),
        ("saved_model.pbtxt", "saved_model.pb", None),
    ],
)
def test_nothing_is_removed_or_shadowed_without_force(take, there, target, to):
    take("checkpoints/v1_sharded/model-00000-of-00002", there)
    with pytest.raises(FileExistsError, match=f"{there}: it exists"):
        files.convert(corpus.FIXTURES / "models/frozen.pb", target, to=to)
    assert os.listdir() == [there]
    assert files.convert(corpus.FIXTURES / "models/frozen.pb", target, to=to, force=True).count


@pytest.mark.parametrize("target", ["a.pb", "a.tfrecord", "a.onnx", "a.pt", "a.safetensors.gz", "a.ckpt.gz"])
def test_tensors_are_not_written_under_the_name_of_another_format(target):
    checkpoints.save("model", {"w": 1})
    with pytest.raises(files.UsageError, match="the name"):
        files.convert("model", target)
    assert len(os.listdir()) == 2


def test_an_explicit_format_wins_over_the_name():
    checkpoints.save("model", {"w": 1})
    assert files.convert("model", "a.pt", to="npz").format == "npz"
    assert np.load("a.pt")["w"] == 1
    assert files.convert("model", "a.npz", to="v2").format == "v2"


def test_metadata_is_carried_or_named():
    safetensors.numpy.save_file({"w": np.ones(2)}, "a.safetensors", metadata={"license": "é"})
    assert files.convert("a.safetensors", "b.safetensors", strict=True).lost == []
    assert safetensors.safe_open("b.safetensors", "np").metadata() == {"license": "é"}
    with pytest.warns(files.LossWarning, match=r"metadata \(license\) was left out"):
        files.convert("a.safetensors", "c.npz", strict=False)


@pytest.mark.filterwarnings("error")
def test_a_change_of_form_is_only_noted():
    (noted,) = files.convert(corpus.FIXTURES / "checkpoints/v2_sharded", "model", to="v1").lost
    assert "'grid' was written whole" in noted


@pytest.mark.parametrize(("target", "to"), [("a.safetensors", None), ("a.npz", None), ("a", "v1")])
def test_by_default_a_loss_is_an_error_and_nothing_is_written(target, to):
    with pytest.raises(tfproto.UnsupportedError, match="would be left out") as raised:
        files.convert(corpus.FIXTURES / "checkpoints/v2_dtypes", f"new/{target}", to=to)
    assert raised.value.remedies[-1][:2] == ("strict", False)
    assert os.listdir() == []


def test_runs_are_not_merged():
    for run in ("small", "large"):
        with events.Writer(f"sweep/{run}") as writer:
            writer.scalar("loss", 1.0, 0)
    with pytest.raises(tfproto.UnsupportedError, match=r"2 runs \(large, small\)"):
        files.convert("sweep", "all.tfrecord")
    assert os.listdir() == ["sweep"]
    assert files.convert("sweep/small", "one.tfrecord").count == 2


def test_a_source_with_no_tensors_replaces_nothing():
    tfproto.save(tfproto.GraphDef(node=[{"name": "v", "op": "VariableV2"}]), "graph")
    checkpoints.save("kept.ckpt", {"w": 1})
    with pytest.raises(tfproto.UnsupportedError, match="no tensors"):
        files.convert("graph", "kept.ckpt", force=True)
    assert list(checkpoints.open("kept.ckpt")) == ["w"]


def test_npz_members_stay_in_their_folder():
    names = ["../x", "/x", "a/../../x", "..\\x", "C:x", "a/..b/c..", "%2Fy", "/y"]
    checkpoints.save("model", {name: number for number, name in enumerate(names)})
    assert len(files.convert("model", "a.npz", strict=False).lost) == 6
    assert {name: int(value) for name, value in np.load("a.npz").items()} == {
        "%2E%2E/x": 0, "%2Fx": 1, "a/%2E%2E/%2E%2E/x": 2, "..%5Cx": 3, "C%3Ax": 4, "a/..b/c..": 5, "%2Fy": 6,
    }  # fmt: skip


def test_one_long_string_does_not_blow_up_an_npz():
    checkpoints.save("model", {"vocabulary": [b"a"] * 100_000 + [b"x" * 50_000], "w": 1})
    (lost,) = files.convert("model", "a.npz", strict=False).lost
    assert "would pad" in lost and list(np.load("a.npz")) == ["w"]


def test_an_npz_with_a_false_shape_is_refused():
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (10**11,)})
    with zipfile.ZipFile("a.npz", "w") as archive:
        archive.writestr("w.npy", header.getvalue() + bytes(4))
    with pytest.raises(tfproto.DecodeError, match="has 4 bytes, but"):
        files.convert("a.npz", "model")


@pytest.mark.parametrize(
    "header",
    [
        [],
        {"w": 1},
        {"w": {"dtype": "F32", "shape": [10**11], "data_offsets": [0, 8]}},
        {"w": {"dtype": "F32", "shape": [-2, -1], "data_offsets": [0, 8]}},
        {"w": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}},
        {"w": {"dtype": "F32", "shape": [1], "data_offsets": [0, 4]}},
        {"w": {"dtype": "F32", "shape": [4], "data_offsets": [0, 16]}},
        {"w": {"dtype": "G32", "shape": [2], "data_offsets": [0, 8]}},
        {"w": {"dtype": "F32", "shape": [2], "data_offsets": [0, 8]}, "__metadata__": {"a": 1}},
    ],
)
def test_we_refuse_the_safetensors_that_its_library_refuses(header):
    text = json.dumps(header).encode()
    Path("a.safetensors").write_bytes(len(text).to_bytes(8, "little") + text + bytes(8))
    with pytest.raises(safetensors.SafetensorError):
        safetensors.numpy.load_file("a.safetensors")
    with pytest.raises(tfproto.DecodeError):
        files.open_tensors("a.safetensors")


DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"]


@settings(max_examples=25)
@given(
    st.lists(
        arrays.arrays(st.sampled_from(DTYPES), arrays.array_shapes(min_dims=0, min_side=0)),
        min_size=1,
        max_size=4,
    )
)
def test_each_library_reads_what_we_make_of_the_others_file(values):
    tensors = {f"é/{number}": value for number, value in enumerate(values)}
    safetensors.numpy.save_file(tensors, "in.safetensors")
    np.savez_compressed(
        "in.npz",
        **{name: value.astype(value.dtype.newbyteorder(">"), "F") for name, value in tensors.items()},
    )
    files.convert("in.safetensors", "out.npz", force=True)
    files.convert("in.npz", "out.safetensors", force=True)
    with np.load("out.npz") as archive:
        for loaded in (archive, safetensors.numpy.load_file("out.safetensors")):
            assert {name: digest(loaded[name]) for name in loaded} == {
                name: digest(tensors[name]) for name in tensors
            }


def test_narrow_floats_have_the_librarys_codes():
    tensors = {
        dtype.__name__: np.array([1, -2], dtype) for dtype in (ml_dtypes.bfloat16, ml_dtypes.float8_e5m2)
    }
    files.convert(checkpoints.save("model", tensors), "a.safetensors")
    theirs = safetensors.deserialize(safetensors.numpy.save(tensors))
    assert dict(safetensors.deserialize(Path("a.safetensors").read_bytes())) == dict(theirs)


def test_damage_in_the_source_leaves_no_target(take):
    checkpoints.save("model", {"w": np.ones(9)})
    Path("model.data-00000-of-00001").write_bytes(bytes(72))
    for target in ("a.safetensors", "a.npz", "a.ckpt"):
        with pytest.raises(tfproto.ChecksumError):
            files.convert("model", target)
    assert len(os.listdir()) == 2


def test_weights_go_under_the_models_names():
    files.convert(corpus.FIXTURES / "checkpoints/v2_object", "b.safetensors", weights=True, strict=True)
    assert not any(
        "ATTRIBUTES" in name or "counter" in name for name in safetensors.numpy.load_file("b.safetensors")
    )


def test_examples_go_to_parquet_and_back():
    rows = [
        {"id": [n], "name": [b"\xff", b"a"][: n % 3]} if n % 2 else {"score": [n / 2]} for n in range(3000)
    ]
    os.mkdir("data")
    for shard in range(2):
        items = (
            examples.from_dict({k: np.array(v, object if k == "name" else None) for k, v in row.items()})
            for row in rows[shard * 1500 :][:1500]
        )
        records.write(f"data/part-0000{shard}", items)
    assert files.convert("data", "a.parquet").count == 3000
    assert pyarrow.parquet.read_table("a.parquet").to_pylist() == [
        dict.fromkeys(["id", "name", "score"]) | row for row in rows
    ]
    assert files.convert("a.parquet", "back.tfrecord.gz", strict=True).count == 3000
    assert list(records.read("back.tfrecord.gz", tfproto.Example)) == list(
        records.read("data", tfproto.Example)
    )


def test_what_an_example_or_a_table_cannot_hold_is_named():
    pyarrow.parquet.write_table(pyarrow.table({"price": [0.1]}), "a.parquet")
    assert files.convert("a.parquet", "a.tfrecord").count == 1
    pyarrow.parquet.write_table(pyarrow.table({"point": [{"x": 1}]}), "b.parquet")
    with pytest.raises(tfproto.Error, match="'point'"):
        files.convert("b.parquet", "b.tfrecord")
    with pytest.raises(files.UsageError, match="only Examples"):
        files.convert(corpus.FIXTURES / "records/sequences.tfrecord", "c.parquet")
    assert sorted(os.listdir()) == ["a.parquet", "a.tfrecord", "b.parquet"]


def test_every_format_works_at_a_url():
    root = "memory://every-format"
    path = checkpoints.save(f"{root}/model", {"w": [1, 2]})
    for name in ("a.safetensors", "b.npz", "c.ckpt"):
        path = files.convert(path, f"{root}/{name}").path
    records.write(f"{root}/d", [examples.from_dict({"x": 1})])
    files.convert(files.convert(f"{root}/d", f"{root}/e.parquet").path, f"{root}/f.tfrecord")
    result = files.verify(root)
    assert (files.read_tensor(path, "w")[1].tolist(), result.faults, len(result.checked)) == ([1, 2], [], 9)


def test_a_delimited_stream_is_framed_as_protobuf_frames_it():
    records.write("data", [bytes(300), b""])
    files.convert("data", "a.delimited")
    assert Path("a.delimited").read_bytes() == handmade.varint(300) + bytes(300) + b"\0"


@pytest.mark.live
def test_tensorflow_reads_what_was_converted(tf):
    pyarrow.parquet.write_table(pyarrow.table({"id": [7, None], "name": ["é", "b"]}), "a.parquet")
    files.convert("a.parquet", "data-00000-of-00001.gz")
    features = {"id": tf.io.FixedLenFeature([], tf.int64, -1), "name": tf.io.FixedLenFeature([], tf.string)}
    parsed = tf.io.parse_example(list(tf.data.TFRecordDataset("data-00000-of-00001.gz", "GZIP")), features)
    assert (parsed["id"].numpy().tolist(), parsed["name"].numpy().tolist()) == ([7, -1], ["é".encode(), b"b"])
    safetensors.numpy.save_file({"w": np.eye(2)}, "a.safetensors")
    assert tf.train.load_variable(files.convert("a.safetensors", "model").path, "w").tolist() == [
        [1, 0],
        [0, 1],
    ]


def test_a_upath_and_a_name_with_brackets_are_paths_like_any_other():
    os.mkdir("run[1]")
    for root in (UPath("memory://brackets/run[1]"), Path("run[1]")):
        for number in range(2):
            records.write(root / f"a-0000{number}-of-00002", [b"x"])
        (found,) = files.walk(root)
        assert list(records.read(found.path)) == list(records.read(root)) == [b"x"] * 2
        assert files.convert(root, root / "all.tfrecord").count == 2
        assert len(files.verify(root).checked) == 3


def test_a_slot_of_which_tensorflow_stored_one_slice_is_carried():
    source, slot = checkpoints.open(corpus.FIXTURES / "weights/tf1_optimizers"), "hidden/kernel/l/part_1/Adam"
    stored = source.read(slot, slice(2, 4))
    assert source.load()[slot].shape == stored.shape == (2, 3)
    notes = files.convert(source.prefix, "a.npz").lost
    assert f"{slot!r} was written as the one slice that the checkpoint has of it" in notes
    np.testing.assert_array_equal(np.load("a.npz")[slot], stored)
    for prefix in (files.convert(source.prefix, "b.ckpt").path, checkpoints.save("c.ckpt", source)):
        assert checkpoints.open(prefix).info(slot) == source.info(slot)
        assert checkpoints.diff(source, prefix) == []


def test_a_slot_of_a_variable_with_one_part_is_whole():
    for rows, expected in ((4, False), (8, True)):
        info = checkpoints.TensorInfo(
            "w/part_0/Adam", "float32", (rows, 3), 48, ((slice(0, 4), slice(None)),)
        )
        assert is_partial(info) == expected


@pytest.mark.parametrize(
    "more", [b"\x12\x07\x0a\x05\x0a\x01s\x12\x00", b"\x18\x01"], ids=["lists", "unknown"]
)
@pytest.mark.parametrize("is_first", [False, True])
def test_what_is_not_a_feature_is_refused_for_parquet_however_late(more, is_first):
    plain = examples.from_dict({"x": 1}).SerializeToString()
    # An empty record, features in two pieces and an empty set of lists all lose nothing.
    sound = [plain] * 40 + [b"", plain * 2, plain + b"\x12\x00"]
    records.write("sound", sound)
    assert files.convert("sound", "sound.parquet").count == 43
    records.write("data", [*sound, more + plain if is_first else plain + more])
    with pytest.raises(files.UsageError, match=r"feature lists or other fields.*index 43"):
        files.convert("data", "a.parquet")
    assert not os.path.exists("a.parquet")


def test_a_column_that_spark_moved_into_folder_names_is_kept_in_examples():
    records.write("data/year=2020/part-00000", [examples.from_dict({"x": 1})])
    for source in ("data", "data/*/part-*"):
        assert files.convert(source, "a.tfrecord", force=True).lost == []
        assert list(records.read("a.tfrecord", tfproto.Example)) == [
            examples.from_dict({"x": 1, "year": 2020})
        ]


def test_other_records_cannot_keep_such_a_column():
    records.write("data/year=2020/part-00000", [b"\xff"])
    with pytest.raises(tfproto.UnsupportedError, match="column 'year' would be left out"):
        files.convert("data", "a.tfrecord")
    assert files.convert("data/year=2020", "b.tfrecord").count == 1


@pytest.mark.parametrize("content", [bz2.compress(b"x"), b"\x01\x02\x03" * 20], ids=["bzip2", "destroyed"])
def test_a_shard_that_cannot_be_read_is_named(content):
    os.mkdir("data")
    records.write("data/day1-00000-of-00001", [examples.from_dict({"x": 1})])
    Path("data/day2-00000-of-00001").write_bytes(content)
    for read in (records.read, files.read, lambda path: [files.convert(path, "a.tfrecord", strict=False)]):
        with pytest.raises(tfproto.Error) as raised:
            list(read("data"))
        assert raised.value.path == "data/day2-00000-of-00001"
    assert os.listdir() == ["data"]


@pytest.mark.parametrize("target", ["b.npz", "b.safetensors", "b.ckpt"])
def test_an_npz_whose_listed_size_is_as_false_as_its_shape_is_damaged(target):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": "<f4", "fortran_order": False, "shape": (1000,)})
    with zipfile.ZipFile("a.npz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("w.npy", header.getvalue() + bytes(4))
        archive.filelist[0].file_size = header.tell() + 4000
    assert "3,996 bytes short" in str(files.verify("a.npz").faults[0])
    with pytest.raises(tfproto.DecodeError):
        files.convert("a.npz", target)
    assert os.listdir() == ["a.npz"]
