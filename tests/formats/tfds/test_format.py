"""A TFDS folder through `files` and the command, where nothing merges splits unless asked to."""

import json
import shutil

import pyarrow.parquet as pq
import pytest

from tests import corpus
from tests.formats.tfds.test_reading import DIGITS, edit, ids, node
from tfproto import cli
from tfproto.errors import DecodeError, UsageError
from tfproto.formats import examples, files, records, tfds


@pytest.fixture
def digits(tmp_path):
    return shutil.copytree(DIGITS, tmp_path / "digits/1.0.0")


@pytest.fixture
def command(capsys):
    return lambda *arguments: (cli.run(list(map(str, arguments))), "".join(capsys.readouterr()))


@corpus.each("tfds")
def test_a_dataset_is_one_sound_thing(path, expected):
    assert [found.kind for found in files.walk(path)] == ["tfds"]
    summary = files.describe(path)
    assert (summary["splits"], summary["labels"]) == (expected["splits"], expected["labels"])
    result = files.verify(path)
    assert result.ok and not result.skipped
    assert len(list(files.read(path, split="all"))) == sum(expected["splits"].values())


def test_show_lists_splits_features_and_labels(command):
    status, text = command("show", DIGITS.parent)
    words = " ".join(text.split())
    assert status == 0 and "split test 4 examples" in words and "image Image uint8[8,8,1]" in words
    assert "2 labels of label: even, odd" in words
    assert json.loads(command("show", DIGITS, "--json")[1])["splits"] == {"train": 12, "test": 4}


@pytest.mark.parametrize(
    "read",
    [
        records.read,
        records.open,
        records.split,
        examples.infer,
        examples.read_batches,
        examples.read_arrow,
        files.read,
    ],
)
def test_no_reader_merges_splits(read):
    with pytest.raises(UsageError, match="several splits"):
        list(read(DIGITS))


def test_a_pattern_or_an_only_split_needs_no_name():
    assert len(records.open(DIGITS / "*-train.*")) == len(list(files.read(DIGITS / "*-train.*"))) == 12
    episodes = corpus.FIXTURES / "tfds/episodes/1.0.0"
    assert len(records.open(episodes)) == len(list(files.read(episodes))) == 6


def test_cat_and_convert_take_a_split(command, tmp_path):
    spec = "train[1:-1]+test[1:2]"
    wanted = ids(tfds.open(DIGITS, spec))
    for arguments in (["cat", DIGITS], ["convert", DIGITS, tmp_path / "a.parquet"]):
        status, text = command(*arguments)
        assert status == 2 and "pass --split with one of train, test" in text
    assert not list(tmp_path.iterdir())
    lines = command("cat", DIGITS, "--split", spec, "--json")[1].splitlines()
    assert [
        int(json.loads(each)["features"]["feature"]["id"]["int64List"]["value"][0]) for each in lines
    ] == wanted
    assert command("convert", DIGITS, tmp_path / "a.parquet", "--split", spec, "--flat")[0] == 0
    assert pq.read_table(tmp_path / "a.parquet")["id"].to_pylist() == wanted
    files.convert(DIGITS, tmp_path / "a.tfrecord", split=spec)
    assert [examples.to_dict(each)["id"][0] for each in records.read(tmp_path / "a.tfrecord")] == wanted


def test_only_a_dataset_has_splits(command, tmp_path):
    shard = next(DIGITS.glob("*test*"))
    assert command("cat", shard, "--split", "train")[0] == 2
    assert command("convert", shard, tmp_path / "a.tfrecord", "--split", "train")[0] == 2


def test_verify_finds_each_shard_that_is_missing_short_or_damaged(digits):
    missing, short, damaged = sorted(digits.glob("*train*"))
    missing.unlink()
    records.write(short, list(records.read(short))[1:])
    data = bytearray(damaged.read_bytes())
    data[30] ^= 1
    damaged.write_bytes(data)
    faults = files.verify(digits.parent).faults
    assert [getattr(each, "path", None) or each.filename for each in faults] == list(
        map(str, [missing, short, damaged])
    )


@pytest.mark.parametrize("name", ["dataset_info.json", "features.json"])
def test_damaged_metadata_is_a_fault_and_merges_nothing(name, digits, command):
    (digits / name).write_text("{")
    assert [each.path for each in files.verify(digits).faults] == [str(digits / name)]
    assert command("cat", digits)[0]


def test_without_features_the_examples_are_still_there(digits, command):
    (digits / "features.json").unlink()
    status, text = command("show", digits)
    assert status == 0 and "no features.json" in " ".join(text.split())
    assert files.verify(digits).ok and len(list(files.read(digits, split="test"))) == 4


@pytest.mark.parametrize("has_features", [True, False])
def test_shards_of_another_format_are_not_passed_as_checked(has_features, digits, command):
    edit(digits / "dataset_info.json", lambda stored: stored.update(fileFormat="riegeli"))
    for file in [*digits.glob("*tfrecord*"), *([] if has_features else [digits / "features.json"])]:
        file.unlink()
    assert command("show", digits)[0] == 0 and not files.verify(digits).ok


def test_another_tools_description_is_passed_over(tmp_path):
    (tmp_path / "dataset_info.json").write_text('{"splits": {"train": {}}}')
    records.write(tmp_path / "a.tfrecord", [b"x"])
    assert files.identify(tmp_path).kind == "records"


@pytest.mark.parametrize(("name", "path"), [("action", "steps/other"), ("steps", "other/action")])
def test_a_feature_that_no_step_has_is_not_taken_for_empty_episodes(name, path, tmp_path):
    folder = shutil.copytree(corpus.FIXTURES / "tfds/episodes/1.0.0", tmp_path / "1.0.0")
    features = folder / "features.json"
    features.write_text(features.read_text().replace(f'"{name}"', '"other"'))
    assert "is missing" in str(files.verify(folder).faults[0])
    with pytest.raises(DecodeError, match=f"{path}.*is missing"):
        tfds.open(folder, "train", features=[path])[0]
    with pytest.raises(DecodeError, match=f"{path}.*is missing"):
        tfds.read_arrow(folder, "train", features=[path]).read_all()


def test_missing_shards_are_counted_by_show_and_are_one_fault(digits, command):
    for shard in sorted(digits.glob("*train*"))[1:]:
        shard.unlink()
    assert "2 of the 3 shards of train missing" in " ".join(command("show", digits)[1].split())
    assert files.describe(digits)["missing_shards"] == {"train": 2}
    (fault,) = files.verify(digits).faults
    assert "lacks 2 of its 3 shards" in str(fault) and "00001-of-00003" in str(fault)


@pytest.mark.parametrize(
    ("name", "feature"),
    [
        ("other", node("Tensor", shape=[], dtype="int64")),
        ("id", node("Tensor", shape=[2], dtype="int64")),
        ("id", node("Tensor", shape=[], dtype="float32")),
        ("image", node("Image", shape=[9, 9, 1], dtype="uint8")),
        ("image", node("Tensor", shape=[8, 8], dtype="uint8", encoding="zlib")),
    ],
)
def test_verify_finds_features_that_do_not_fit_the_records(name, feature, digits):
    (digits / "features.json").write_text(
        json.dumps(node("FeaturesDict", odd=node("Mesh"), **{name: feature}))
    )
    faults = files.verify(digits).faults
    assert faults and all(repr(name) in str(fault) and "tfrecord" in fault.path for fault in faults)
