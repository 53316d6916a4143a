import bz2
import gzip
import os
import pickle
import random
import struct
import tarfile
import zipfile
from pathlib import Path

import cramjam
import pytest

import tfproto
from tests import corpus
from tests.formats import handmade
from tfproto import serving
from tfproto.formats import checkpoints, examples, files, models, ops, records

EXAMPLE = examples.from_dict({"x": 1})


def listed(folder="."):
    return {os.path.relpath(found.path, folder): found.kind for found in files.walk(folder)}


@pytest.mark.parametrize(
    "name", ["neutral", "part-r-00000", "data.index", "my.record.pb", ".meta", "notes.txt"]
)
@pytest.mark.parametrize(
    ("fixture", "kind", "message"),
    [
        ("models/tf2/saved_model.pb", "model", "SavedModel"),
        ("models/tf2/fingerprint.pb", "message", "FingerprintDef"),
        ("models/model.meta", "model", "MetaGraphDef"),
        ("models/frozen.pb", "model", "GraphDef"),
        ("models/frozen.pbtxt", "model", "GraphDef"),
        ("records/examples.tfrecord.gz", "records", "Example"),
        ("records/examples.tfrecord.zz", "records", "Example"),
        ("records/sequences.tfrecord", "records", "SequenceExample"),
        ("events/tf2/events.out.tfevents.1.host", "events", "Event"),
    ],
)
def test_content_counts_and_the_name_does_not(take, fixture, kind, message, name):
    take(fixture, name)
    for found in (files.identify(name), *files.walk(".")):
        assert (found.kind, found.message) == (kind, getattr(tfproto, message))
    assert files.verify(name).faults == []


def test_warmup_requests_and_profiles_need_no_class():
    serving.write_warmup(".", [serving.predict_request("m", {"x": [1.0]})])
    os.rename("assets.extra/tf_serving_warmup_requests", "a")
    profile = tfproto.find_message("XSpace")(planes=[{"id": 3, "name": "/host:CPU"}])
    tfproto.save(profile, "b")
    tfproto.save(tfproto.OpList(op=ops.registry().op[:3]), "c")
    assert [found.message.__name__ for found in files.walk(".")] == ["PredictionLog", "XSpace", "OpList"]
    assert next(files.read("a")).predict_log.request.model_spec.name == "m"


@pytest.mark.parametrize("length", range(55, 63))
def test_a_binary_graph_that_starts_like_text_is_binary(length):
    attr = {
        "dtype": tfproto.AttrValue(type=1),
        "shape": tfproto.AttrValue(shape={"dim": [{"size": -1}, {"size": 3}]}),
    }
    tfproto.save(tfproto.GraphDef(node=[{"name": "x" * length, "op": "Placeholder", "attr": attr}]), "graph")
    assert len(models.open("graph").graph.node) == 1
    assert files.describe(files.identify("graph", kind="message", message="GraphDef"))["fields"] == {
        "node": 1
    }


@pytest.mark.parametrize("compression", [None, "GZIP", "SNAPPY"])
def test_large_examples_are_recognised(compression):
    image = random.Random(0).randbytes(1_100_000)
    records.write("data", [examples.from_dict({"image": image})], compression=compression)
    assert files.identify("data").message is tfproto.Example


def write_other_formats():
    raw = handmade.record(b"x") * 9
    block = bytes(cramjam.snappy.compress_raw(raw))
    Path("inner").write_bytes(raw)
    with tarfile.open("a tar archive", "w:") as archive:
        archive.add("inner")
    with zipfile.ZipFile("a Keras model", "w") as archive:
        archive.writestr("metadata.json", "{}")
    with zipfile.ZipFile("a zip archive", "w") as archive:
        archive.write("inner")
    os.unlink("inner")
    Path("a TFLite model").write_bytes(b"\x1c\0\0\0TFL3" + bytes(30))
    Path("an HDF5 file").write_bytes(b"\x89HDF\r\n\x1a\n" + bytes(30))
    Path("a Python pickle").write_bytes(pickle.dumps((corpus.FIXTURES / "models/frozen.pb").read_bytes()))
    Path("bzip2").write_bytes(bz2.compress(raw))
    Path("Hadoop's snappy").write_bytes(struct.pack(">II", len(raw), len(block)) + block)


def test_other_formats_are_named_as_unsupported():
    write_other_formats()
    for name in os.listdir():
        os.rename(name, "data.tfrecord")
        with pytest.raises(tfproto.UnsupportedError, match=f"{name}.*unsupported"):
            files.identify("data.tfrecord")
        assert files.verify(".").faults == []


HARMLESS = {
    "_SUCCESS": b"",
    ".part-00001.crc": b"crc\0\0\0\x02\0abcd",
    "._part-00001": b"\0\x05\x16\x07" + bytes(40),
    ".tfproto-00ff.tmp": handmade.record(b"half")[:-2],
    "part-00001.idx": b"0 17\n",
    "part-00001.index": struct.pack("<QQ", 0, 17),
    "part-00000.index": b"",
    "make_tfrecords.py": b"print('node {')\n",
    "tfevents notes.txt": b"node: gpu-3\nop: restart\n",
    "dataset_info.json": b'{"version": 1}',
    "package.json": b'{"node": ">=14"}',
    "notes.txt.gz": gzip.compress(b"some notes\n"),
    "clip.mp4": b"\0\0\0\x18ftypmp42" + bytes(12) + b"\0\0\0\x08free" + bytes(40),
    "picture.meta": b"guid: 1234\n",
    "checkpoint": b"\x83\xa4step\x01\xa6params\x80",
}


def write_spark_folder():
    os.mkdir("out")
    for name, data in HARMLESS.items():
        Path("out", name).write_bytes(data)
    records.write("out/part-00000", [])
    records.write("out/part-00001", [EXAMPLE])
    records.write("out/part-00002", [EXAMPLE])


def test_markers_indexes_and_notes_are_skipped_by_name():
    write_spark_folder()
    result = files.verify("out")
    assert (result.faults, len(result.checked)) == ([], 3)
    assert sorted(map(os.path.basename, result.skipped)) == sorted(HARMLESS)


def test_a_folder_of_shards_is_a_dataset():
    write_spark_folder()
    assert list(records.read("out", tfproto.Example)) == list(files.read("out")) == [EXAMPLE] * 2
    assert len(records.open("out")) == files.describe("out")["count"] == files.describe("out/*")["count"] == 2


def test_partitions_belong_to_a_dataset_and_other_folders_do_not():
    for folder in ("data/year=1", "data/year=2", "data/_temporary", "splits/train", "splits/eval"):
        os.makedirs(folder)
        records.write(f"{folder}/part-00000", [folder.encode()])
    assert list(records.read("data")) == [b"data/year=1", b"data/year=2"]
    with pytest.raises(FileNotFoundError, match="name one of its folders: eval, train"):
        records.read("splits")


@pytest.mark.parametrize("missing", range(3))
def test_a_gap_is_an_error_in_a_folder_but_not_in_a_pattern_that_picks_others(missing):
    os.mkdir("data")
    for number in {0, 1, 2} - {missing}:
        records.write(f"data/train-0000{number}-of-00003.gz", [EXAMPLE], compression="GZIP")
    for read in (records.read, records.open, files.read, lambda path: files.convert(path, "a.tfrecord")):
        with pytest.raises(tfproto.TruncatedError, match=f"missing: train-0000{missing}-of-00003.gz"):
            read("data")
    others = f"data/train-0000[!{missing}]-*"
    assert len(list(records.read(others))) == len(list(files.read(others))) == 2
    assert files.verify(others).ok
    assert len(files.verify("data").faults) == len(files.verify("data/*").faults) == 1
    assert "1 of 3 shards is missing" in files.describe("data")["contents"][0]["note"]


def test_sets_may_count_from_one_and_a_false_count_is_cheap():
    for name in ("a-00001-of-00002", "a-00002-of-00002", "b-1-of-999999999999"):
        records.write(name, [b"x"])
    (fault,) = files.verify(".").faults
    assert fault.reason.startswith("999,999,999,998 of")


@pytest.mark.parametrize(
    "left", [b"<html>403</html>", bytes(100), b"\x05", b"version https://git-lfs.github.com/spec/v1\n"]
)
@pytest.mark.parametrize("damaged", range(2))
def test_a_shard_with_nothing_left_is_not_passed_over(damaged, left):
    for number in range(2):
        records.write(f"part-0000{number}", [b"x"])
    Path(f"part-0000{damaged}").write_bytes(left)
    assert files.verify(".").faults
    with pytest.raises(tfproto.DecodeError):
        list(records.read("."))


def test_each_file_is_in_exactly_one_result():
    found = list(files.walk(corpus.FIXTURES))
    every = sorted(str(path) for path in corpus.FIXTURES.rglob("*") if path.is_file())
    assert sorted(file for each in found for file in each.files) == every
    kinds = listed(corpus.FIXTURES)
    assert (
        kinds["checkpoints/v1_sharded/model-?????-of-00002"]
        == kinds["checkpoints/v2_object/ckpt-1"]
        == "checkpoint"
    )
    assert (kinds["models/tf2"], kinds["snapshots/save_nested"], kinds["models/expected.json"]) == (
        "model",
        "snapshot",
        None,
    )


def test_a_serving_folder_is_listed_as_its_versions(take):
    for version in (10, 2):
        take("models/tf2", f"served/{version}")
    assert files.identify("served").kind == "folder"
    assert files.describe("served")["versions"] == [2, 10]


def test_records_may_be_named_like_a_checkpoints_data():
    examples.write("train.data", {"x": [1]}, shards=1)
    checkpoints.save("model", {"records": handmade.record(b"x")})
    assert listed() == {"model": "checkpoint", "train.data-00000-of-00001": "records"}


def test_pipes_links_and_gits_folder_are_named():
    os.makedirs(".git/objects")
    Path(".git/objects/ab").write_bytes(b"x")
    os.mkfifo("pipe")
    os.symlink("nowhere", "link")
    result = files.verify(".")
    assert (result.skipped, [fault.filename for fault in result.faults]) == (["./.git", "./pipe"], ["./link"])


def test_arguments_are_checked_at_once():
    records.write("data", [b"\xff"])
    with pytest.raises(FileNotFoundError):
        files.walk("absent")
    for wrong in ({"kind": "table"}, {"message": "Nope"}, {"max_size": -1}):
        with pytest.raises(files.UsageError):
            files.identify("data", **wrong)
    with pytest.raises(files.UsageError, match="message="):
        files.read("data")


@pytest.mark.live
def test_a_profile_and_a_tflite_model_that_tensorflow_wrote(tf):
    with tf.profiler.experimental.Profile("logs"):
        tf.ones(3) * 2
    (profile,) = Path("logs").rglob("*.xplane.pb")
    assert files.identify(profile.rename("a")).message.__name__ == "XSpace"
    double = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec([1]))
    Path("b").write_bytes(tf.lite.TFLiteConverter.from_concrete_functions([double]).convert())
    with pytest.raises(tfproto.UnsupportedError, match="TFLite"):
        files.identify("b")


@pytest.mark.parametrize("drafts", ["_temporary/0", "beam-temp-out-5f3a"])
def test_a_jobs_drafts_are_not_part_of_its_output(drafts):
    os.makedirs(f"out/{drafts}")
    for name in ("part-00000", f"{drafts}/part-00000"):
        records.write(f"out/{name}", [b"x"])
    Path("out/_committed_42").write_text('{"added": []}')
    for source in ("out", "out/*"):
        assert list(records.read(source)) == [b"x"]
        assert files.convert(source, "a.tfrecord", force=True).count == 1
        assert set(files.verify(source).skipped) == {"out/_committed_42", f"out/{drafts}".removesuffix("/0")}
    assert files.verify(f"out/{drafts}").checked == [f"out/{drafts}/part-00000"]


def test_a_file_that_may_be_a_destroyed_shard_is_not_left_out_silently(tmp_path):
    records.write(tmp_path / "a", [b"x"])
    (tmp_path / "b").write_bytes(bytes(16) + b"\x93\x07" * 20)
    for read in (records.read, records.open, files.describe):
        with pytest.raises(tfproto.ChecksumError) as raised:
            list(read(tmp_path))
        assert raised.value.path == str(tmp_path / "b")
    assert len(files.verify(tmp_path).faults) == 1


def test_a_pattern_may_match_folders_of_shards():
    for split in ("eval", "train"):
        os.makedirs(f"data/{split}")
        records.write(f"data/{split}/part-00000", [split.encode()])
    assert list(records.read("data/*")) == list(records.read("data/*/")) == [b"eval", b"train"]


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_an_empty_shard_of_text_does_not_make_records_of_its_set(pack):
    os.mkdir("out")
    records.write("out/data-00000-of-00001", [b"x"])
    Path("out/csv-00000-of-00002").write_bytes(pack(b""))
    Path("out/csv-00001-of-00002").write_bytes(pack(b"a,b\n"))
    result = files.verify("out")
    assert (result.faults, result.checked) == ([], ["out/data-00000-of-00001"])
    assert list(records.read("out")) == [b"x"]


RIEGELI = bytes.fromhex("83af70d10d884a3f0000000000000000400000000000000091bac23c9287e1a9").ljust(2000, b"\0")
PAGE = b"\n<!DOCTYPE html>\n<html><title>Sign in</title></html>"


def test_array_record_and_orbax_are_named():
    os.makedirs("run/100/d")
    Path("run/100/_CHECKPOINT_METADATA").write_text("{}")
    os.mkdir("data")
    shard = Path("data/toy.array_record-00000-of-00001")
    shard.write_bytes(RIEGELI)
    for read in (records.read, records.open, files.read):
        for path in (shard, "data"):
            with pytest.raises(tfproto.UnsupportedError, match="ArrayRecord"):
                list(read(path))
    for path in ("run", "run/100"):
        for read in (checkpoints.open, files.identify):
            with pytest.raises(tfproto.UnsupportedError, match="Orbax"):
                read(path)
    result = files.verify(".")
    assert (result.ok, result.faults, len(result.skipped)) == (False, [], 2)


@pytest.mark.parametrize("name", ["a.tfrecord", "saved_model.pb", "a.pb", "a.safetensors", "a.ckpt", "a.npz"])
def test_a_web_page_in_place_of_a_file_is_named(name):
    Path(name).write_bytes(PAGE)
    Path("index.html").write_bytes(PAGE)
    with pytest.raises(tfproto.DecodeError, match="HTML page"):
        files.identify(name)
    result = files.verify(".")
    assert ["HTML page" in str(fault) for fault in result.faults] == [True]
    assert result.reasons["./index.html"] == "an HTML page"


@pytest.mark.parametrize(
    "content", [b"404: Not Found", b"Entry not found", bytes(range(7, 99)), b"\x0a\x7fcut"]
)
def test_a_pb_file_that_is_no_protobuf_is_a_fault(content):
    Path("a.pb").write_bytes(content)
    tfproto.save(tfproto.VersionDef(producer=1), "sound.pb")
    tfproto.write_delimited("stream.pb", [tfproto.OpDef(name="Add")] * 3)
    result = files.verify(".")
    assert ([fault.path for fault in result.faults], result.skipped) == (
        ["./a.pb"],
        ["./sound.pb", "./stream.pb"],
    )


@pytest.mark.parametrize(
    "content", [(corpus.FIXTURES / "models/frozen.pb").read_bytes(), b"\x1c\0\0\0TFL3", b"x"]
)
def test_only_a_saved_model_may_have_its_name(content):
    Path("saved_model.pb").write_bytes(content)
    assert files.verify(".").faults and files.verify("saved_model.pb").faults


@pytest.mark.parametrize("name", ["a.pb", "a.pbtxt"])
def test_api_defs_are_no_list_of_ops(name):
    op = {"graph_op_name": "Twice", "endpoint": [{"name": "twice"}], "in_arg": [{"name": "x"}]}
    tfproto.save(tfproto.ApiDefs(op=[op]), name)
    assert (listed(), files.verify(".").faults) == ({name: None}, [])


@pytest.mark.parametrize("count", [1, 3])
def test_rankings_lists_are_no_examples(count):
    items = [examples.from_dict({"title": ["item", "a"]})] * count
    for context in (None, examples.from_dict({"query": "shoes"})):
        records.write("data", [tfproto.ExampleListWithContext(context=context, examples=items)])
        assert files.identify("data").message is tfproto.ExampleListWithContext


@pytest.mark.parametrize("prefix", [">I", "<I", ">Q", "<Q"])
def test_a_stream_with_lengths_of_fixed_width_is_named(prefix):
    data = EXAMPLE.SerializeToString()
    Path("rows.bin").write_bytes((struct.pack(prefix, len(data)) + data) * 3)
    with pytest.raises(files.UnrecognisedError, match=f"{struct.calcsize(prefix)}-byte"):
        files.identify("rows.bin", message="Example")
    assert files.verify(".").faults == []


@pytest.mark.parametrize("name", ["graph.pb.gz", "graph.pbtxt.gz"])
def test_a_compressed_graph_is_a_graph(name):
    files.convert(corpus.FIXTURES / "models/frozen.pb", name)
    assert gzip.decompress(Path(name).read_bytes())
    assert (files.identify(name).message, files.verify(".").ok) == (tfproto.GraphDef, True)


@pytest.mark.parametrize(
    "job", [files.verify, lambda path: list(records.read(path)), lambda path: list(files.walk(path))]
)
def test_a_folder_is_listed_once(job, monkeypatch):
    for number in range(6):
        records.write(f"data/day{number // 2}-0000{number % 2}-of-00002", [EXAMPLE])
        checkpoints.save(f"data/ckpt-{number}", {"a": 1})
    listings, scandir = [], os.scandir
    monkeypatch.setattr(os, "scandir", lambda path: listings.append(path) or scandir(path))
    job("data")
    assert len(listings) == 1


def test_a_folder_that_cannot_be_listed_is_a_fault(monkeypatch):
    records.write("data/year=1/part-00000", [EXAMPLE])
    records.write("data/year=2/part-00000", [EXAMPLE])
    scandir = os.scandir

    def refusing(path):
        if str(path).endswith("year=2"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    monkeypatch.setattr(os, "scandir", refusing)
    assert [type(fault) for fault in files.verify("data").faults] == [PermissionError]
    for read in (records.read, files.read):
        with pytest.raises(PermissionError):
            list(read("data"))


@pytest.mark.parametrize("folder", ["models/tf2", "snapshots/save_none", "checkpoints/v2_object", "events"])
def test_a_folder_is_the_same_however_it_is_spelled(take, folder, monkeypatch):
    plain = files.identify(take(folder, "it"))
    for path in ("it/", "./it", "it//", os.path.abspath("it"), "it/."):
        found = files.identify(path)
        assert (found.path, found.kind, len(found.files)) == (path, plain.kind, len(plain.files))
    monkeypatch.chdir("it")
    assert files.identify(".").kind == plain.kind


def test_a_state_file_stands_for_the_checkpoint_that_it_names():
    found = files.identify(corpus.FIXTURES / "checkpoints/v2_object/checkpoint")
    assert [Path(file).name for file in found.files] == [
        "ckpt-2.data-00000-of-00001",
        "ckpt-2.index",
        "checkpoint",
    ]


@pytest.mark.parametrize("left", [bytes(99), PAGE, b"version https://git-lfs.github.com/spec/v1\n"])
@pytest.mark.parametrize("extension", ["", ".bin", ".gz"])
def test_a_destroyed_file_is_known_by_its_neighbours(left, extension):
    records.write(f"data/monday{extension}", [EXAMPLE])
    Path(f"data/tuesday{extension}").write_bytes(left)
    assert files.verify("data").faults
    for read in (records.read, files.read):
        with pytest.raises(tfproto.DecodeError, match="tuesday"):
            list(read("data"))


@pytest.mark.parametrize("name", ["graph.json", "graph.pbtxt"])
def test_a_graph_in_text_that_is_cut_is_a_fault(name):
    files.convert(corpus.FIXTURES / "models/frozen.pb", name)
    os.truncate(name, 150)
    assert files.verify(".").faults and files.verify(name).faults
