"""write_rows, write_batches, and what write does with dicts that could be either."""

import collections
import io
import os

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests._kernel.both_paths import comparable
from tests.formats.examples.test_example_tables import same, written
from tests.formats.examples.test_examples import stream
from tfproto.errors import ColumnError, UsageError
from tfproto.formats import examples, records
from tfproto.formats.examples import Fixed, Variable, _rows, write_batches, write_rows

NAN = float("nan")


@pytest.fixture(params=["one run", "a run for each row"])
def any_runs(request, monkeypatch):
    if request.param != "one run":
        monkeypatch.setattr(_rows, "_RUN_BYTES", 1)
        monkeypatch.setattr(_rows, "_IN_MEMORY", 1)


@pytest.mark.parametrize("container", [list, tuple, collections.deque, iter])
@pytest.mark.parametrize("values", [[1, 2], np.array([1, 2]), pd.Series([1, 2]), [[1], [2]]])
def test_write_refuses_plain_dicts_and_names_both_calls(tmp_path, container, values):
    dicts = [{"x": values}] * 2
    with pytest.raises(ColumnError, match=r"write_rows.*write_batches"):
        examples.write(tmp_path / "a", container(dicts))
    assert not os.listdir(tmp_path)
    assert written(container(dicts), write_rows) == [{"x": [1, 2]}] * 2
    assert written(container(dicts), write_batches) == [{"x": [1]}, {"x": [2]}] * 2


@pytest.mark.parametrize("container", [list, iter])
@pytest.mark.parametrize("features", [None, {"x": Fixed(int)}, {"x": Fixed(int, nullable=True)}])
def test_write_takes_our_own_batches(container, features):
    batches = examples.read_batches(stream([{"x": n} for n in range(3)]), features, batch_size=2)
    assert written(container(batches)) == [{"x": [0]}, {"x": [1]}, {"x": [2]}]


def test_a_batch_is_a_plain_dict_which_jax_and_keras_look_inside():
    assert type(examples.parse([b""], {"x": Fixed(int, default=0)})) is dict


def test_batches_of_sequence_examples_are_written_back():
    steps = {"xy": Fixed(int, 2, nullable=True), "words": Variable("text")}
    rows = [
        {"context": {"id": 1}, "feature_lists": {"xy": [[1, 2], None], "words": [["a", "b"], ["c"]]}},
        {"context": {"id": 2}, "feature_lists": {"xy": [[3, 4]], "words": []}},
    ]
    batches = list(examples.read_batches(stream(rows), {"id": Fixed(int)}, sequence_features=steps))
    file = io.BytesIO()
    assert examples.write(file, batches) == 2
    copied = map(examples.to_dict, records.read(io.BytesIO(file.getvalue())))
    assert comparable(list(copied)) == comparable([examples.to_dict(examples.from_dict(row)) for row in rows])


def test_a_column_has_one_type_whichever_row_comes_first(any_runs):
    rows = [{"a": 1, "b": [], "c": 0.5}, {"a": True, "b": [1]}, {"a": 0.5, "b": [1, 2.5], "c": 2}]
    file = io.BytesIO()
    assert write_rows(file, iter(rows)) == 3
    table = examples.read_arrow(io.BytesIO(file.getvalue())).read_all()
    assert table.to_pydict() == {"a": [[1], [1], [0.5]], "b": [[], [1], [1, 2.5]], "c": [[0.5], None, [2]]}
    assert {field.type for field in table.schema} == {pa.large_list(pa.float32())}


def test_a_feature_list_has_one_type_too(any_runs):
    rows = [{"feature_lists": {"x": steps}, "context": {"no": None}} for steps in ([1], [2, 0.5], [])]
    write_rows(file := io.BytesIO(), rows)
    (batch,) = examples.read_batches(io.BytesIO(file.getvalue()), sequence_features={"x": Fixed(float)})
    assert batch["feature_lists"]["x"].to_list() == [[1], [2, 0.5], []] and not batch["context"]


COLUMNS = {
    "ints": st.none() | st.integers(-5, 5),
    "numbers": st.none() | st.integers(-5, 5) | st.sampled_from([0.5, NAN]),
    "words": st.sampled_from([None, NAN, pd.NA, "a", b"b"]),
    "lists": st.sampled_from([None, NAN, [], [1, 2], [0.5], [NAN], np.arange(2), np.array([])]),
}


@given(st.lists(st.fixed_dictionaries(COLUMNS), max_size=5))
def test_rows_give_what_their_columns_give(rows):
    columns = {name: [row[name] for row in rows] for name in COLUMNS}
    assert same(written(rows, write_rows), written(columns))


def test_an_empty_array_does_not_turn_ids_into_floats(any_runs):
    ids = [np.array([]), np.array([2**40 + 1])]
    assert written([{"x": each} for each in ids], write_rows) == [{"x": []}, {"x": [2**40 + 1]}]
    steps = examples.to_dict(examples.from_dict({"feature_lists": {"x": ids}}))["feature_lists"]["x"]
    assert [step.dtype for step in steps] == [np.int64] * 2


def test_a_name_that_is_no_string_is_refused():
    with pytest.raises(ColumnError, match="feature 0: its name must be a str"):
        write_rows(io.BytesIO(), [{0: 1}])


def test_a_generator_may_reuse_its_row():
    def rows():
        row = {"x": np.zeros(1, int)}
        for row["x"][0] in range(2):
            yield row

    assert written(rows(), write_rows) == [{"x": [0]}, {"x": [1]}]


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([1, "a"], "numbers in some rows and strings in others"),
        (["a", 0.5], "numbers in some rows and strings in others"),
        ([1, 2**24 + 1, 0.5], r"float32 would turn 16777217.*index 1"),
        ([1, {"a": 1}], "dict.*index 1"),
    ],
)
def test_a_column_that_no_type_holds_is_named_and_nothing_is_written(tmp_path, any_runs, values, words):
    with pytest.raises(ColumnError, match=words) as caught:
        write_rows(tmp_path / "a", ({"x": value} for value in values), shards=2)
    assert caught.value.column == "x" and not os.listdir(tmp_path)


@pytest.mark.parametrize("write", [write_rows, write_batches])
@pytest.mark.parametrize("table", [{"x": [1]}, pd.DataFrame({"x": [1]}), pa.table({"x": [1]})])
def test_one_table_is_neither_rows_nor_batches(write, table):
    with pytest.raises(TypeError, match=r"use examples\.write"):
        write(io.BytesIO(), table)


@pytest.mark.parametrize("write", [examples.write, write_rows, write_batches])
@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv.gz", "a.tfrecord.zst"])
def test_another_formats_name_is_refused(tmp_path, write, name):
    with pytest.raises(UsageError, match="the name means"):
        write(tmp_path / name, [])
    assert not os.listdir(tmp_path)


@pytest.mark.live
def test_tensorflow_parses_rows_of_mixed_numbers(tf, tmp_path):
    write_rows(tmp_path / "a", [{"w": 1, "ids": []}, {"w": 0.5, "ids": [1, 2]}, {"w": NAN}])
    features = {"w": tf.io.FixedLenFeature([], tf.float32), "ids": tf.io.RaggedFeature(tf.int64)}
    parsed = tf.io.parse_example(list(records.read(tmp_path / "a")), features)
    np.testing.assert_array_equal(parsed["w"], [1, 0.5, NAN])
    assert parsed["ids"].to_list() == [[], [1, 2], []]
