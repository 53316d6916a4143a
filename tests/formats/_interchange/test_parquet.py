"""`convert` treats a table as `examples.write` and `examples.read_arrow` do."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tfproto import cli
from tfproto.errors import ColumnError, DecodeError, LossWarning, UsageError
from tfproto.formats import examples, files, records


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def plain(path):
    return examples.read_arrow(path, examples.infer(path)).read_all().to_pydict()


@pytest.mark.parametrize("index", [None, [7, 3], ["k", "l"], pd.RangeIndex(501, 503, name="id")])
def test_a_frame_gives_the_same_examples_by_way_of_parquet(index):
    frame = pd.DataFrame({"price": [0.1, None], "name": ["é", "b"]}, index)
    frame.to_parquet("a.parquet", row_group_size=1)
    (note,) = files.convert("a.parquet", "a.tfrecord").lost
    examples.write("b.tfrecord", frame)
    assert list(records.read("a.tfrecord")) == list(records.read("b.tfrecord"))
    assert "'price' was rounded" in note


def test_ids_are_rounded_only_if_the_loss_is_accepted(tmp_path):
    pq.write_table(pa.table({"id": [1.0] * 20_000 + [2.0**24 + 1] * 40_000}), "a.parquet")
    with pytest.raises(ColumnError, match=r"Int64.*strict=False") as caught:
        files.convert("a.parquet", "a.tfrecord")
    assert caught.value.column == "id" and not (tmp_path / "a.tfrecord").exists()
    with pytest.warns(LossWarning, match="'id'"):
        assert len(files.convert("a.parquet", "a.tfrecord", strict=False).lost) == 1
    assert plain("a.tfrecord")["id"][-1] == 2**24


def test_partition_folders_stay_columns_both_ways(tmp_path):
    for number, folder in enumerate(["year=2020/zip=007", "year=__HIVE_DEFAULT_PARTITION__/zip=1"]):
        for top in ("tables", "records"):
            (tmp_path / top / folder).mkdir(parents=True)
        pq.write_table(pa.table({"x": [number]}), f"tables/{folder}/part-00000.parquet")
        examples.write(f"records/{folder}/part-00000.tfrecord", {"x": [number]})
    files.convert("tables", "a.tfrecord")
    files.convert("records", "a.parquet", flat=True)
    wanted = {"x": [0, 1], "year": [2020, None], "zip": ["007", "1"]}
    assert plain("a.tfrecord") == pq.read_table("a.parquet").to_pydict() == wanted


def test_the_files_of_a_folder_may_differ_in_their_columns(tmp_path):
    (tmp_path / "data").mkdir()
    pq.write_table(pa.table({"x": pa.array([1], pa.int8()), "s": [None]}), "data/part-00000.parquet")
    pq.write_table(pa.table({"new": [[1, 2]], "s": ["a"], "x": [300]}), "data/part-00001.parquet")
    files.convert("data", "a.tfrecord")
    assert plain("a.tfrecord") == {"new": [None, [1, 2]], "s": [None, "a"], "x": [1, 300]}
    pq.write_table(pa.table({"x": ["text"]}), "data/part-00002.parquet")
    with pytest.raises(ColumnError, match="'x'"):
        files.convert("data", "b.tfrecord")


def test_a_permuted_tensor_keeps_its_order_through_parquet():
    images = np.arange(12).reshape(2, 2, 3).transpose(0, 2, 1)
    pq.write_table(pa.table({"x": pa.FixedShapeTensorArray.from_numpy_ndarray(images)}), "a.parquet")
    files.convert("a.parquet", "a.tfrecord")
    assert plain("a.tfrecord") == {"x": images.reshape(2, 6).tolist()}


def test_damaged_pandas_metadata_is_named():
    pq.write_table(pa.table({"x": [1]}, metadata={"pandas": '{"index_columns": [{}]}'}), "a.parquet")
    with pytest.raises(DecodeError, match=r"a\.parquet.*pandas"):
        files.convert("a.parquet", "a.tfrecord")


def test_flat_writes_a_plain_table_that_converts_back():
    columns = {
        "id": [1, 2],
        "name": ["é", None],
        "none": [np.empty(0, int)] * 2,
        "pair": [[1, 2], [3, 4]],
        "raw": [b"\xff", b""],
        "tags": [["a"], ["b", "c"]],
        "xy": [None, [0.5, 1.0]],
    }
    examples.write("a.tfrecord", columns)
    assert cli.run(["convert", "a.tfrecord", "a.parquet", "--flat"]) == 0
    assert pq.read_table("a.parquet").to_pydict() == columns | {"none": [[], []]}
    files.convert("a.parquet", "b.tfrecord")
    assert list(records.read("b.tfrecord")) == list(records.read("a.tfrecord"))
    with pytest.raises(UsageError, match="flat"):
        files.convert("a.tfrecord", "c.tfrecord", flat=True)
