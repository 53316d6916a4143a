"""What a table keeps outside its columns: a frame's index, and Spark's partition folders."""

import io

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.formats.examples.test_example_tables import written
from tfproto.formats import examples, files

FRAME = pd.DataFrame({"id": ["a", "b"], "x": [1, 2]})


def through_parquet(frame):
    file = io.BytesIO()
    frame.to_parquet(file)
    return pq.read_table(file).to_reader(max_chunksize=1)


@pytest.mark.parametrize("way", [lambda frame: frame, pa.Table.from_pandas, through_parquet])
@pytest.mark.parametrize(
    ("frame", "more"),
    [
        (FRAME, {}),
        (FRAME.set_axis([7, 3]), {}),
        (FRAME.set_index("id"), {}),
        (FRAME.set_index("id", drop=False), {}),
        (FRAME.set_index(["id", "x"]), {}),
        (FRAME.set_axis(pd.RangeIndex(9, 3, -3, name="key")), {"key": [9, 6]}),
        (FRAME.set_axis(["k", "l"]), {"index": [b"k", b"l"]}),
        (FRAME.set_axis(pd.MultiIndex.from_tuples([(5, 0), (6, 0)])), {"level_0": [5, 6], "level_1": [0, 0]}),
    ],
)
def test_an_index_of_keys_is_kept_and_row_numbers_are_not(way, frame, more):
    columns = {"id": [b"a", b"b"], "x": [1, 2]} | more
    assert written(way(frame)) == [{name: [each[row]] for name, each in columns.items()} for row in (0, 1)]


def test_an_index_of_integer_categories_is_kept_by_way_of_parquet(tmp_path):
    pandas = pytest.importorskip("pandas")
    pandas.DataFrame({"x": [1, 2]}, index=pandas.CategoricalIndex([4, 5])).to_parquet(tmp_path / "a.parquet")
    files.convert(tmp_path / "a.parquet", tmp_path / "a.tfrecord")
    assert examples.read_arrow(tmp_path / "a.tfrecord").read_all()["index"].to_pylist() == [[4], [5]]


def test_a_partition_that_a_pattern_matches_is_a_column_at_any_depth(tmp_path):
    for year in (1, 2):
        examples.write(tmp_path / f"year={year}/train/part-0.tfrecord", {"x": [0]})
    table = examples.read_arrow(f"{tmp_path}/*/train/part-*").read_all()
    assert table["year"].to_pylist() == [[1], [2]]
