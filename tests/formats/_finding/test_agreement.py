"""Every way of naming and of reading an awkward folder gives the same rows, or else every one refuses."""

import json
import os
import pickle
import re
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import tfproto
from tfproto import cli
from tfproto.formats import events, examples, files, records

LFS_POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 1\n"


def write(path, ids, shards=None):
    examples.write(f"data/{path}", {"id": ids}, shards=shards)


def put(path, text):
    Path("data", path).parent.mkdir(parents=True, exist_ok=True)
    Path("data", path).write_text(text)


def rows(ids, **columns):
    return [{"id": [n], **{name: [value] for name, value in columns.items()}} for n in ids]


# Each makes the folder `data`, and returns its rows, or None if it must be refused.


def markers_and_notes():
    write("train", [1, 2, 3], shards=2)
    for name in ("_SUCCESS", ".train-00000-of-00002.crc", "README.md", "LICENSE", "train-00000-of-00002.idx"):
        put(name, "notes")
    return rows([1, 2, 3])


def specs_of_tf_agents():
    for number in (1, 2):
        write(f"walk_{number}.tfrecord", [number])
        records.write(f"data/walk_{number}.tfrecord.spec", [tfproto.StructuredValue(string_value="spec")])
    return rows([1, 2])


def a_hidden_copy():
    write("a.tfrecord", [1])
    shutil.copy("data/a.tfrecord", "data/.a.tfrecord.Xy12Zq")  # As rsync leaves while it works.
    return rows([1])


def drafts_of_a_failed_job():
    write("part-00000", [1])
    write("_temporary/0/part-00000", [1])
    return rows([1])


def partitions():
    write("year=2020/part-00000.tfrecord", [1, 2])
    write("year=2021/part-00000.tfrecord", [3])
    put("_SUCCESS", "")
    return rows([1, 2], year=2020) + rows([3], year=2021)


def partitions_that_are_not_all_numbers():
    write("site=7/part-00000", [1])
    write("site=north/part-00000", [2])
    return rows([1], site=b"7") + rows([2], site=b"north")


def a_set_for_each_day():
    write("day1", [1, 2], shards=2)
    write("day2", [3], shards=1)
    return rows([1, 2, 3])


def two_appends_of_spark():
    write("part-00000-0a1b2c3d-1111-c000.tfrecord", [1])
    write("part-00000-9f8e7d6c-2222-c000.tfrecord", [2])
    return rows([1, 2])


def shards_and_then_one_file():
    write("train", [1, 2, 3], shards=3)
    write("train", [7])
    return rows([7])


def one_file_and_then_shards():
    write("train", [7])
    write("train", [1, 2, 3], shards=3)
    return rows([1, 2, 3])


def a_missing_shard():
    write("train", [1, 2, 3], shards=3)
    os.remove("data/train-00001-of-00003")


def a_missing_shard_in_a_partition():
    write("year=1/train", [1, 2], shards=2)
    write("year=2/train", [3, 4], shards=2)
    os.remove("data/year=2/train-00000-of-00002")


def a_shard_that_is_a_pointer():
    write("a.tfrecord", [1])
    put("b.tfrecord", LFS_POINTER)


def a_shard_that_is_an_error_page():
    write("train", [1, 2], shards=2)
    put("train-00000-of-00002", "<Error><Code>AccessDenied</Code></Error>")


def a_destroyed_file_among_sound_ones():
    write("a.dat", [1])
    Path("data/b.dat").write_bytes(bytes(100))


def by_arrow(source):
    return examples.read_arrow(source).read_all().to_pylist()


def by_parts(path):
    parts = pickle.loads(pickle.dumps(records.split(path, part_size=1)))
    return [row for part in parts for row in by_arrow(part)]


def by_dask(path):
    frame = examples.read_dask(path).compute(scheduler="sync")
    return [{name: list(value) for name, value in row.items()} for row in frame.to_dict("records")]


def by_convert(path):
    if cli.run(["convert", path, "out.parquet", "--force"]):
        raise tfproto.Error
    return pq.read_table("out.parquet").to_pylist()


def as_rows(messages):
    return [{name: values.tolist() for name, values in examples.to_dict(each).items()} for each in messages]


WAYS = {
    "read_arrow": by_arrow,
    "parts": by_parts,
    "Found": lambda path: by_arrow(files.identify(path)),
    "Dask": by_dask,
    "convert": by_convert,
    "files.read": lambda path: as_rows(files.read(path)),
}
WAYS_TO_RECORDS = {"records.read": records.read, "records.open": records.open}


def outcome(way, path):
    try:
        return sorted(way(path), key=lambda row: row["id"])
    except (tfproto.Error, FileNotFoundError):
        return None


@pytest.mark.parametrize("path", ["data", "data/", "data/*", "data/**"])
@pytest.mark.parametrize(
    "make",
    [
        markers_and_notes,
        specs_of_tf_agents,
        a_hidden_copy,
        drafts_of_a_failed_job,
        partitions,
        partitions_that_are_not_all_numbers,
        a_set_for_each_day,
        two_appends_of_spark,
        shards_and_then_one_file,
        one_file_and_then_shards,
        a_missing_shard,
        a_missing_shard_in_a_partition,
        a_shard_that_is_a_pointer,
        a_shard_that_is_an_error_page,
        a_destroyed_file_among_sound_ones,
    ],
)
def test_every_reader_agrees(make, path):
    expected = make()
    assert {name: outcome(way, path) for name, way in WAYS.items()} == dict.fromkeys(WAYS, expected)
    for (
        read
    ) in WAYS_TO_RECORDS.values():  # These give the records as they are stored, without partition columns.
        stored = outcome(lambda path, read=read: as_rows(read(path, tfproto.Example)), path)
        assert stored == (expected and [{"id": row["id"]} for row in expected])
    assert files.verify(path).ok == (expected is not None)


@pytest.mark.parametrize(
    "other", ["validation-00000-of-00001", "train-00000-of-00001", "train", "test.tfrecord"]
)
def test_a_folder_of_several_datasets_is_refused_and_the_remedies_work(other):
    write("train", [1, 2], shards=2)
    write("scratch", [9])
    os.rename("data/scratch", f"data/{other}")
    with pytest.raises(files.UsageError, match=r"train-\?{5}-of-00002.* pass data/\* to read them all"):
        records.read("data")
    for way in WAYS.values():
        assert outcome(way, "data") is None
        assert outcome(way, "data/train-?????-of-00002") == rows([1, 2])
        assert outcome(way, "data/*") == rows([1, 2, 9])
    assert files.verify("data").ok


@pytest.mark.parametrize(
    "names",
    [
        ("cats-00000.tfrecord", "cats-00001.tfrecord", "dogs-00000.tfrecord"),
        ("test00-687.tfrec", "test01-687.tfrec", "train00-2071.tfrec"),
        ("coco_train_0.record", "coco_train_1.record", "coco_val.record"),
    ],
)
def test_sets_without_a_count_and_files_of_different_splits_are_several_datasets(names):
    for number, name in enumerate(names):
        write(name, [number])
    with pytest.raises(files.UsageError, match="several datasets") as raised:
        records.read("data")
    advised = re.search(r"such as (\S+),", str(raised.value))[1]
    for way in WAYS.values():
        assert outcome(way, "data") is None
        assert outcome(way, advised) == rows([0, 1])
        assert outcome(way, "data/*") == rows([0, 1, 2])


@pytest.mark.parametrize(
    "names",
    [
        ("trainA0.tfrecord", "trainb1.tfrecord"),
        ("latest.tfrecord", "train.tfrecord"),
        ("part-m-00000", "part-r-00000"),
        ("host1-00000.tfrecord", "host2-00000.tfrecord.gz"),
        ("AAPL_2020.tfrecord", "MSFT_2020.tfrecord"),
    ],
)
def test_other_files_in_a_folder_are_one_dataset(names):
    for number, name in enumerate(names):
        write(name, [number])
    assert [outcome(way, "data") for way in WAYS.values()] == [rows([0, 1])] * len(WAYS)


def test_a_name_under_which_another_tool_has_left_two_sets_is_refused():
    write("train", [1, 2], shards=2)
    write("scratch", [9])
    os.rename("data/scratch", "data/train-00000-of-00001")
    with pytest.raises(files.UsageError, match=r"^data/train: .*several datasets.* pass data/train-\* to"):
        records.read("data/train")
    for way in WAYS.values():
        assert outcome(way, "data/train") is None
        assert outcome(way, "data/train-*") == rows([1, 2, 9])


@pytest.mark.parametrize("shards", [None, 1, 3])
def test_a_dataset_opens_by_the_name_that_its_writer_was_given(shards):
    write("train", [1, 2, 3], shards=shards)
    write("train-extra", [9], shards=1)
    assert [outcome(way, "data/train") for way in WAYS.values()] == [rows([1, 2, 3])] * len(WAYS)
    if shards == 3:
        os.remove("data/train-00002-of-00003")
        assert [outcome(way, "data/train") for way in WAYS.values()] == [None] * len(WAYS)


@pytest.mark.parametrize(
    ("pattern", "ids"),
    [
        ("train-*", None),
        ("train-?????-of-00004", None),
        ("train-0000[12]-*", None),
        ("*-of-*", None),
        ("train-0000[01]-*", [0, 1]),
        ("train-0000[!2]-*", [0, 1, 3]),
        ("train-00003-*", [3]),
    ],
)
def test_a_pattern_is_refused_only_if_it_would_match_a_missing_shard(pattern, ids):
    write("train", [0, 1, 2, 3], shards=4)
    os.remove("data/train-00002-of-00004")
    assert [outcome(way, f"data/{pattern}") for way in WAYS.values()] == [ids and rows(ids)] * len(WAYS)


@pytest.mark.parametrize(("name", "ids"), [("shard_b", None), ("shard_list.txt", [1])])
def test_text_that_a_pattern_picks_is_a_destroyed_shard_unless_its_extension_differs(name, ids):
    write("shard_a", [1])
    put(name, "Access denied")
    assert [outcome(way, "data/shard_*") for way in WAYS.values()] == [ids and rows(ids)] * len(WAYS)


def test_the_summaries_of_a_parquet_folder_are_not_rows():
    write("rows", [1, 2])
    os.mkdir("table")
    files.convert("data/rows", "table/part.0.parquet")
    schema = pq.read_schema("table/part.0.parquet")
    footers = [pq.read_metadata("table/part.0.parquet")]
    pq.write_metadata(schema, "table/_metadata", metadata_collector=footers)
    pq.write_metadata(schema, "table/_common_metadata")
    assert list(files.read("table")) == list(files.read("table/*")) == rows([1, 2])
    assert files.verify("table").ok


def log(run):
    with events.Writer(f"logs/{run}") as writer:
        writer.scalar("loss", 0.5, step=1)
    return writer.path


@pytest.mark.parametrize("path", ["logs", "logs/*", "logs/**"])
def test_the_readers_of_logs_and_the_command_find_the_same_logs(path, capsys):
    expected = [log("a"), log("b/deeper")]
    log("_temporary/0")
    shutil.copy(expected[0], "logs/b/renamed")
    Path(expected[0] + ".csv").write_text("step,loss")
    expected.append("logs/b/renamed")
    assert sorted(events.log_files(path)) == sorted(files.identify(path).files) == sorted(expected)
    assert sorted(files.verify(path).checked) == sorted(expected)
    assert cli.run(["show", path, "--json"]) == 0
    assert len(json.loads(capsys.readouterr().out)["scalars"]) == len(events.scalars(path)["step"]) == 3


@pytest.mark.parametrize("name", ["events.out.tfevents.1.host", "copy.tfevents"])
def test_a_log_that_cannot_be_read_is_never_left_out(name):
    log("run")
    os.symlink("nowhere", f"logs/run/{name}")
    for call in (events.scalars, lambda path: files.convert(path, "out.tfrecord")):
        with pytest.raises(FileNotFoundError):
            call("logs")
    assert not files.verify("logs").ok


def test_one_file_replaces_shards_in_a_folder_so_large_that_its_listing_is_kept(monkeypatch):
    monkeypatch.setattr("tfproto.formats._saving._old_shards._KEPT_FOR", 1e9)
    for number in range(300):
        put(f"{number}.txt", "notes")
    for shards in (None, 2, None):
        write("train", [1, 2], shards=shards)
    assert [path.name for path in Path("data").glob("train*")] == ["train"]


def test_a_datasets_name_may_have_brackets():
    write("run[1]/train", [1, 2], shards=2)
    assert [outcome(way, "data/run[1]/train") for way in WAYS.values()] == [rows([1, 2])] * len(WAYS)


def test_a_folder_that_a_pattern_reaches_by_two_links_is_read_once():
    write("v3/train", [1])
    os.symlink("v3", "data/latest")
    assert [outcome(way, "data/*") for way in WAYS.values()] == [rows([1])] * len(WAYS)


def test_specs_can_be_read_on_purpose():
    specs_of_tf_agents()
    assert len(list(records.read("data/*.spec"))) == 2
