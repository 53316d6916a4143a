"""Examples to and from Arrow, pandas, polars and dicts of columns."""

import datetime
import decimal
import io
import os
import pickle
import typing

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tfproto
from tests.formats.examples.test_examples import stream
from tests.programs import run
from tfproto.errors import ColumnError
from tfproto.formats import examples, records
from tfproto.formats.examples import Fixed, Ragged, Variable, read_arrow


def written(data, write=examples.write):
    """Write a table, and return its rows as protobuf parses them."""
    file = io.BytesIO()
    count = write(file, data)
    rows = [
        {
            name: (kind := feature.WhichOneof("kind")) and getattr(feature, kind).value[:]
            for name, feature in example.features.feature.items()
        }
        for example in records.read(io.BytesIO(file.getvalue()), tfproto.Example)
    ]
    assert count == len(rows)
    return rows


def same(one, other):
    """Tell 1 from 1.0, and take NaN for itself."""
    return repr([sorted(row.items()) for row in one]) == repr([sorted(row.items()) for row in other])


def test_inferred_columns_are_lists_with_nulls_and_one_schema():
    rows = [{"a": 1, "never": None, "late": None}] * 9 + [{"a": np.empty(0, int), "late": "x", "last": 0.5}]
    reader = read_arrow(stream(rows), batch_size=4)
    types = {"a": pa.int64(), "last": pa.float32(), "late": pa.large_binary(), "never": pa.null()}
    assert reader.schema == pa.schema({name: pa.large_list(each) for name, each in types.items()})
    table = reader.read_all()
    table.validate(full=True)
    assert [len(batch) for batch in table.to_batches()] == [4, 4, 2]
    assert table.to_pylist()[-2:] == [
        {"a": [1], "last": None, "late": None, "never": None},
        {"a": [], "last": [0.5], "late": [b"x"], "never": None},
    ]


def test_fixed_columns_are_flat_or_have_their_shape():
    features = {
        "s": Fixed(bytes, default="none"),
        "m": Fixed(int, (2, 1), 0),
        "v": Variable(float),
        "one": Fixed(bytes, 1, ""),
    }
    table = read_arrow(stream([{"s": "a", "m": [1, 2], "v": 0.5, "other": 1}, {}]), features).read_all()
    table.validate(full=True)
    assert table.schema.types[:2] == [pa.large_binary(), pa.list_(pa.list_(pa.int64(), 1), 2)]
    assert table.to_pydict() == {
        "s": [b"a", b"none"],
        "m": [[[1], [2]], [[0], [0]]],
        "v": [[0.5], None],
        "one": [[b""]] * 2,
    }
    assert written(table)[0] == {"s": [b"a"], "m": [1, 2], "v": [0.5], "one": [b""]}


def test_rows_without_features_and_files_without_rows():
    assert read_arrow(stream([{}] * 3)).read_all().num_rows == 3
    assert written(read_arrow(stream([{}] * 3))) == [{}] * 3
    assert read_arrow(stream([]), {"x": Fixed(int)}).read_all().to_pydict() == {"x": []}
    assert (
        written({})
        == written({"x": []})
        == written([])
        == written(pa.table({"x": pa.array([], "str")}))
        == []
    )


def test_a_pipe_has_the_schema_of_all_that_comes_through_it():
    source, sink = os.pipe()
    with open(sink, "wb") as pipe:
        pipe.write(stream([{"a": 1}] * 5 + [{"b": "x"}]).getvalue())
    with open(source, "rb") as pipe:
        assert read_arrow(pipe, batch_size=2).read_all().to_pylist()[-1] == {"a": None, "b": [b"x"]}


def test_errors_keep_their_type_and_come_after_the_good_rows(tmp_path):
    reader = read_arrow(stream([{"x": 1}] * 3 + [{"x": "a"}]))
    assert len(reader.read_next_batch()) == 3
    with pytest.raises(tfproto.DecodeError, match=r"'x' holds string.*index 3"):
        reader.read_next_batch()
    with pytest.raises(tfproto.TruncatedError):
        examples.write(tmp_path / "copy", read_arrow(io.BytesIO(stream([{"x": 1}] * 3).getvalue()[:-1])))
    assert not os.listdir(tmp_path)


def test_a_feature_that_appears_after_the_schema_is_fixed_is_not_dropped():
    file = stream([{"x": 1}])
    reader = read_arrow(file)
    file.write(stream([{"x": 1}, {"x": 2, "y": 2}]).getvalue())
    file.seek(0)
    with pytest.raises(tfproto.DecodeError, match=r"'y' is new.*index 1"):
        reader.read_all()


def test_polars_and_pandas_read_the_stream():
    assert pl.DataFrame(read_arrow(stream([{"x": 1}, {}])))["x"].to_list() == [[1], None]
    assert read_arrow(stream([{"x": 1}]), {"x": Fixed(int)}).read_pandas()["x"].tolist() == [1]


COLUMNS = {
    "i": [1, None, -3],
    "f": [0.5, None, 2.0],
    "s": ["é", None, ""],
    "b": [True, None, False],
    "l": [["a", "b"], None, []],
}
ROWS = [
    {"i": [1], "f": [0.5], "s": ["é".encode()], "b": [1], "l": [b"a", b"b"]},
    {},
    {"i": [-3], "f": [2.0], "s": [b""], "b": [0], "l": []},
]


@pytest.mark.parametrize(
    "make",
    [
        dict,
        pa.table,
        pa.record_batch,
        pl.DataFrame,
        lambda columns: pd.DataFrame(columns).astype({"i": "Int64", "b": "boolean"}),
        lambda columns: pd.DataFrame(columns, index=[7, 3, 5]).astype({"i": "Int8", "s": "category"}),
        lambda columns: dict(pd.DataFrame(columns).astype({"i": "Int64"}).items()),
        lambda columns: pl.DataFrame(columns).cast({"s": pl.Categorical, "f": pl.Float32, "i": pl.Int8}),
        lambda columns: pl.DataFrame(columns).to_dict(),
        lambda columns: {
            name: pa.chunked_array([pa.array(each)[:1], pa.array(each)[1:]]) for name, each in columns.items()
        },
        lambda columns: pa.table({name: each * 2 for name, each in columns.items()}).slice(3),
        lambda columns: iter(
            [pa.table(columns)[:1], pd.DataFrame({"s": [np.nan]}), pl.DataFrame(columns)[2:]]
        ),
        lambda columns: (
            columns
            | {
                "s": np.array(["é", np.nan, ""], object),
                "l": [("a", "b"), np.nan, ()],
                "b": [True, pd.NA, np.False_],
            }
        ),
        lambda columns: columns | {"i": np.ma.array([1, 2, -3], mask=[0, 1, 0])},
    ],
)
def test_a_null_is_a_missing_feature_from_every_library(make):
    assert same(written(make(COLUMNS)), ROWS)


def test_arrays_and_ragged_columns():
    columns = {
        "image": np.arange(8, dtype="u1").reshape(2, 2, 2)[:, ::-1],
        "nan": np.array([np.nan, 1], ">f8"),
        "text": np.array(["a", "bc"]),
        "ragged": Ragged([[0, 0, 1]], [[1, 2]]),
        "mixed": [[1], np.array([0.5, 2])],
        "count": range(2),
    }
    assert same(
        written(columns),
        [
            {
                "image": [2, 3, 0, 1],
                "nan": [float("nan")],
                "text": [b"a"],
                "ragged": [],
                "mixed": [1.0],
                "count": [0],
            },
            {
                "image": [6, 7, 4, 5],
                "nan": [1.0],
                "text": [b"bc"],
                "ragged": [1, 2],
                "mixed": [0.5, 2.0],
                "count": [1],
            },
        ],
    )
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2), int))
    assert written(pa.table({"t": tensors})) == [{"t": [1] * 4}]


def test_in_pandas_a_nan_is_a_gap_unless_it_is_inside_a_list():
    frame = pd.DataFrame({"v": [np.array([np.nan, 1]), np.nan], "s": pd.Series([b"a", np.nan], dtype=object)})
    assert same(written(frame), [{"v": [float("nan"), 1.0], "s": [b"a"]}, {}])


FRAME = pd.DataFrame({"id": ["a", "b"], "x": [1, 2]})


@pytest.mark.parametrize("make", [dict, pa.table, pd.DataFrame, pl.DataFrame])
def test_floats_are_rounded_unless_they_may_be_ids_or_times(make):
    kept = [0.1, 2.0**24 - 0.25, 2.0**24 + 2, -(2.0**100), np.inf]
    assert [row["x"] for row in written(make({"x": kept}))] == [[float(np.float32(each))] for each in kept]
    for changed in ([0.5, 2.0**24 + 1], [None, -1700000001.5], [[0.5], [1.0, 1700000001.0]]):
        with pytest.raises(ColumnError, match="Int64") as caught:
            written(make({"when": changed}))
        copy = pickle.loads(pickle.dumps(caught.value))
        assert (copy.column, copy.is_rounding, str(copy)) == ("when", True, str(caught.value))


@pytest.mark.parametrize("value", [2.0**24 + 1, [0.5, 2**53 + 1], np.array([[1700000001.0]])])
def test_from_dict_rounds_no_more_than_write_does(value):
    with pytest.raises(ValueError, match=r"'x': float(32|64) would turn"):
        examples.from_dict({"x": value})


@pytest.mark.parametrize("axes", [(0, 2, 1), (1, 0, 2), (2, 1, 0)])
def test_a_permuted_tensor_is_written_in_its_logical_order(axes):
    logical = np.arange(96).reshape(4, 2, 3, 4).transpose(0, *(axis + 1 for axis in axes))
    column = pa.FixedShapeTensorArray.from_numpy_ndarray(logical)
    rows = [{"t": each.ravel().tolist()} for each in logical]
    assert written({"t": column[1:]}) == rows[1:]
    assert written(pa.table({"t": column.take(pa.array([2, None]))})) == [rows[2], {}]
    assert written({"t": pa.ListArray.from_arrays([1, 3], column)}) == [{"t": logical[1:3].ravel().tolist()}]


@pytest.mark.parametrize(
    "data",
    [
        *(
            pa.table({"good": [1], "bad": values})
            for values in (
                [datetime.datetime(2020, 1, 1)],
                [{"a": 1}],
                [[[1], [2, 3]]],
                [[1, None]],
                [1e39],
                pa.array([2**63], pa.uint64()),
                pa.array([1], pa.decimal128(9)),
                pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8())),
            )
        ),
        pa.table({"bad": pa.array([], pa.date32())}),
        pa.table([[1], [2]], ["bad", "bad"]),
        pd.DataFrame({"bad": [1, "a"]}),
        pd.DataFrame({"bad": [1j]}),
        pd.DataFrame({"bad": [2**70]}),
        pd.DataFrame({"bad": [["a", np.nan]]}),
        pl.DataFrame({"bad": pl.Series([object()], dtype=pl.Object)}),
        {"bad": [decimal.Decimal(1)]},
        pl.DataFrame({"bad": [datetime.date(2020, 1, 1)]}),
        *(
            {"bad": values}
            for values in (
                "text",
                3,
                {"a": [1]},
                [1, "a"],
                [[1, None]],
                [2**64],
                [[[1], [2, 3]]],
                np.array([1], "M8[s]"),
            )
        ),
        {"bad": Ragged([[0, 1], [0, 1]], [1])},
        {"good": [1], "bad": [1, 2]},
        [pa.table({"bad": [1]}), pa.table({"bad": [0.5]})],
        {"bad": pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 3, 4)).transpose(0, 2, 3, 1))},
        pd.DataFrame({"bad": [1]}, pd.Index([2], name="bad")),
        pd.DataFrame({"x": [1]}, pd.DatetimeIndex(["2020"], name="bad")),
        pa.Table.from_pandas(FRAME.rename_axis("bad"))[1:],
        pa.concat_tables([pa.Table.from_pandas(FRAME.rename_axis("bad"))] * 2),
    ],
)
def test_a_column_that_an_example_cannot_hold_is_refused_by_name(tmp_path, data):
    with pytest.raises(ColumnError, match="bad") as caught:
        examples.write(tmp_path / "a", data)
    assert isinstance(caught.value, TypeError) and isinstance(caught.value, ValueError)
    assert caught.value.column == "bad"
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("compression", [None, "GZIP"])
def test_rows_are_dealt_to_shards(tmp_path, compression):
    assert examples.write(tmp_path / "train", {"id": range(3)}, shards=4, compression=compression) == 3
    names = [f"train-0000{number}-of-00004" for number in range(4)]
    assert sorted(os.listdir(tmp_path)) == names
    shards = [records.read(tmp_path / name, compression=compression) for name in names]
    assert [[examples.to_dict(each)["id"].item() for each in shard] for shard in shards] == [
        [0],
        [1],
        [2],
        [],
    ]


def test_shards_appear_whole_or_not_at_all(tmp_path):
    def failing():
        yield {"id": range(5000)}
        assert {path: path.read_bytes() for path in tmp_path.glob("train-*")} == before
        raise KeyboardInterrupt

    examples.write(tmp_path / "train", {"id": [1, 2]}, shards=2)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with pytest.raises(KeyboardInterrupt):
        examples.write_batches(tmp_path / "train", failing(), shards=2)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_arguments_are_checked_by_the_call(tmp_path):
    with pytest.raises(ValueError, match="shards"):
        examples.write(tmp_path / "a", {}, shards=0)
    with pytest.raises(TypeError, match="path"):
        examples.write(io.BytesIO(), {}, shards=2)
    with pytest.raises(TypeError, match=r"records\.write"):
        examples.write(tmp_path / "a", [tfproto.Example()])
    for reader in (read_arrow, examples.read_batches):
        with pytest.raises(FileNotFoundError):
            reader(tmp_path / "absent")
        with pytest.raises(TypeError, match="Fixed"):
            reader(io.BytesIO(), ["x"])
        with pytest.raises(TypeError, match="stream"):
            reader(3)
        with pytest.raises(ValueError, match="batch_size"):
            reader(io.BytesIO(), batch_size=0)
    assert typing.get_type_hints(read_arrow)["return"] is pa.RecordBatchReader


def test_only_arrow_needs_pyarrow():
    program = """
import io, sys
sys.modules["pyarrow"] = None
from tfproto.formats import files, examples
print(examples.write(io.BytesIO(), {"x": [1, None]}))
examples.read_arrow(io.BytesIO())
"""
    done = run("-c", program, check=False)
    assert done.stdout == "2\n" and "tfproto[arrow]" in done.stderr


def nullable(values):
    return st.none() | st.lists(values, max_size=20)


@settings(max_examples=50)
@given(
    st.lists(
        st.fixed_dictionaries(
            {
                "f": nullable(st.floats(width=32, allow_nan=False)),
                "i": nullable(st.integers(-(2**63), 2**63 - 1)),
                "s": nullable(st.binary(max_size=9)),
            }
        ),
        max_size=12,
    )
)
def test_a_table_is_what_protobuf_reads_and_comes_back_the_same(rows):
    types = {"f": pa.float32(), "i": pa.int64(), "s": pa.large_binary()}
    table = pa.Table.from_pylist(rows, pa.schema({name: pa.large_list(each) for name, each in types.items()}))
    assert same(
        written(table), [{name: each for name, each in row.items() if each is not None} for row in rows]
    )
    examples.write("memory://tables/a", table)
    features = {"f": Variable(float), "i": Variable(int), "s": Variable(bytes)}
    assert read_arrow("memory://tables/a", features, batch_size=9).read_all() == table


@pytest.mark.parametrize("row", [[[2**53 + 1], [0.5]], np.array([2**53 + 1, 0.5], object)])
def test_an_id_beside_a_float_is_refused_at_any_depth(tmp_path, row):
    with pytest.raises(ColumnError, match="would turn 9007199254740993"):
        examples.write(tmp_path / "a", {"x": [row]})


def test_series_with_different_keys_are_not_paired_by_position(tmp_path):
    pandas = pytest.importorskip("pandas")
    x, y = pandas.Series([1, 2], index=["a", "b"]), pandas.Series([20, 10], index=["b", "a"])
    with pytest.raises(ColumnError, match="'y': its index has other keys"):
        examples.write(tmp_path / "a", {"x": x, "y": y})
    assert examples.write(tmp_path / "a", {"x": x, "y": y.sort_index(), "z": [5, 6]}) == 2


def test_a_shuffled_series_is_refused_and_both_remedies_work():
    x, label = pd.Series([10, 20]).sort_values(ascending=False), pd.Series([1, 2])
    with pytest.raises(ColumnError, match=r"'label'.*reindex.*to_numpy"):
        written({"x": x, "label": label})
    assert written({"x": x, "label": label.reindex(x.index)})[0] == {"x": [20], "label": [2]}
    assert written({"x": x, "label": label.to_numpy()})[0] == {"x": [20], "label": [1]}


def test_a_frame_is_no_column(tmp_path):
    with pytest.raises(ColumnError, match="'x': it is a whole table"):
        examples.write(tmp_path / "a", {"x": pytest.importorskip("pandas").DataFrame({"a": [1]})})


@given(
    st.lists(st.integers(-5, 5) | st.floats(width=32), min_size=1, max_size=4)
    | st.lists(st.text(max_size=2) | st.binary(max_size=2), min_size=1, max_size=4)
    | st.lists(
        st.integers(0, 2).map(lambda size: np.arange(size * 2).reshape(2, size).T), min_size=1, max_size=4
    )
)
def test_a_column_of_like_values_is_written_as_one_with_a_gap_is(values):
    assert same(written({"x": values}), written({"x": [*values, None]})[:-1])
