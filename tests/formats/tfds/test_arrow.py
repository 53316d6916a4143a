"""A split as a table."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests import corpus
from tests.formats.tfds.test_reading import DIGITS, INT, handmade, node
from tests.formats.tfds.test_selecting import EPISODES
from tfproto.errors import DecodeError, UsageError
from tfproto.formats import files, tfds


def by_path(value, path=()):
    """Return a value's leaves as Python's lists and numbers, with steps as columns."""
    if isinstance(value, (dict, tfds.Columns)) or (isinstance(value, tfds.Steps) and value.keys()):
        names = value.keys()
        return {key: leaf for name in names for key, leaf in by_path(value[name], (*path, name)).items()}
    return {"/".join(path): plain(value)}


def plain(value):
    if isinstance(value, (list, tfds.Steps)):
        return list(map(plain, value))
    return value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value


@corpus.each("tfds")
def test_a_table_has_the_values_that_open_gives(path, expected, tmp_path):
    rows = []
    for number, example in enumerate(tfds.open(path, "all", decode=False)):
        values = by_path(example)
        if not isinstance(example.get("steps"), tfds.Steps):
            rows.append(values)
            continue
        for step in range(len(example["steps"])):
            row = {key: value[step] if key.startswith("steps/") else value for key, value in values.items()}
            rows.append(row | {"episode_index": number, "step_index": step})
    table = tfds.read_arrow(path, "all").read_all()
    table.validate(full=True)
    np.testing.assert_equal(table.to_pylist(), rows)
    files.convert(path, tmp_path / "a.parquet", split="all")
    np.testing.assert_equal(pq.read_table(tmp_path / "a.parquet").to_pylist(), rows)


def test_columns_keep_their_dtypes_and_shapes():
    schema = tfds.read_arrow(EPISODES, "train").schema
    assert dict(zip(schema.names, schema.types, strict=True)) == {
        "episode_index": pa.int64(),
        "step_index": pa.int64(),
        "steps/action": pa.list_(pa.float32(), 2),
        "steps/is_last": pa.bool_(),
        "steps/observation/image": pa.binary(),
        "steps/observation/touches": pa.list_(pa.int32()),
        "task": pa.binary(),
    }


def test_without_a_feature_of_steps_an_episode_is_one_row():
    table = tfds.read_arrow(EPISODES, "train", features=["task"], text=True).read_all()
    assert table["episode_index"].to_pylist() == list(range(6))
    assert sorted(table["task"].to_pylist()) == [f"task {n}" for n in range(6)]


def test_convert_tells_of_episodes_that_have_no_rows(tmp_path):
    result = files.convert(EPISODES, tmp_path / "a.parquet")
    assert result.count == 15 and "no steps" in result.lost[0]


def test_a_feature_keeps_a_name_that_an_index_would_have(tmp_path):
    features = {"episode_index": tfds.tensor("int32"), "steps": tfds.steps({"n": tfds.tensor("int8")})}
    tfds.write(
        tmp_path / "a/1.0.0", {"train": [{"episode_index": 9, "steps": {"n": [4]}}]}, features=features
    )
    rows = tfds.read_arrow(tmp_path / "a", "train").read_all().to_pylist()
    assert rows == [{"_episode_index": 0, "step_index": 0, "episode_index": 9, "steps/n": 4}]


def test_a_large_value_of_an_episode_is_repeated_in_small_batches(tmp_path):
    features = {"goal": tfds.text(), "steps": tfds.steps({"n": tfds.tensor("int32")})}
    episode = {"goal": bytes(1 << 20), "steps": {"n": range(60)}}
    tfds.write(tmp_path / "a/1.0.0", {"train": [episode]}, features=features)
    batches = [
        (batch.nbytes, batch["steps/n"].to_pylist()) for batch in tfds.read_arrow(tmp_path / "a", "train")
    ]
    assert max(size for size, _ in batches) < 20 << 20
    assert [n for _, numbers in batches for n in numbers] == list(range(60))


def test_a_fault_names_its_example(tmp_path):
    with pytest.raises(DecodeError, match="'x'") as caught:
        tfds.read_arrow(handmade(tmp_path, INT, [{"x": 1}, {"x": [1, 2]}]), "train").read_all()
    assert caught.value.index == 1
    with pytest.raises(UsageError, match=r"'x'.*UTF-8"):
        tfds.read_arrow(handmade(tmp_path, node("Text"), [{"x": b"\xff"}]), "train", text=True).read_all()


def test_without_features_convert_gives_the_stored_columns(tmp_path):
    folder = tmp_path / "a/1.0.0"
    tfds.write(folder, {"train": tfds.open(DIGITS, "train")}, like=tfds.info(DIGITS), shard_size=800)
    wanted = [[example["id"]] for example in tfds.open(folder, "train[1:-1]")]
    (folder / "features.json").unlink()
    files.convert(folder, tmp_path / "a.parquet", split="train[1:-1]")
    assert pq.read_table(tmp_path / "a.parquet")["id"].to_pylist() == wanted
