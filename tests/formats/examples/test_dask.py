"""`read_dask` gives what `read_arrow` gives, in partitions that have one schema."""

import pyarrow as pa
import pytest

import tfproto
from tfproto.formats import examples, records


def as_table(frame):
    return pa.Table.from_pandas(frame, preserve_index=False).replace_schema_metadata()


@pytest.fixture
def folder(tmp_path):
    """Only the last record has `rare`, and the partition column is an integer in one folder only."""
    examples.write(tmp_path / "kind=1/part-00000", {"id": range(40), "maybe": [None] + [2**60 + 1] * 39})
    examples.write(tmp_path / "kind=b/part-00000", {"id": [40, 41], "rare": [None, "x"]})
    return tmp_path


def test_every_partition_has_the_schema_of_the_whole(folder):
    frame, whole = examples.read_dask(folder, part_size=600), examples.read_arrow(folder).read_all()
    assert frame.npartitions > 3
    assert whole.column_names == ["id", "kind", "maybe", "rare"]
    assert all(as_table(part.compute()).schema == whole.schema for part in frame.partitions)
    assert as_table(frame.compute()).to_pylist() == whole.to_pylist()


def test_given_features_are_flat_columns_whose_nulls_round_nothing(folder):
    features = {"maybe": examples.Fixed("int64", nullable=True), "kind": examples.Fixed("text")}
    rows = as_table(examples.read_dask(folder, features, part_size=600).compute()).to_pydict()
    assert rows == {"maybe": [None] + [2**60 + 1] * 39 + [None] * 2, "kind": ["1"] * 40 + ["b"] * 2}


def test_a_dataset_that_is_written_again_is_a_new_computation(tmp_path):
    frames = []
    for ids in ([1], [2]):
        examples.write(tmp_path / "a", {"id": ids})
        frames.append(examples.read_dask(tmp_path / "a", {"id": examples.Fixed("int64")}))
        assert frames[-1]["id"].compute().tolist() == ids


def test_feature_lists_are_not_passed_over(tmp_path):
    steps = {"feature_list": {"steps": {"feature": [{"int64_list": {"value": [1]}}]}}}
    records.write(tmp_path / "a", [tfproto.SequenceExample(feature_lists=steps)])
    with pytest.raises(tfproto.Error, match="feature list"):
        examples.read_dask(tmp_path / "a").compute()


@pytest.mark.live
def test_workers_in_other_processes_give_the_same_rows(folder):
    from dask.distributed import Client

    with Client(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        frame = examples.read_dask(folder, part_size=600).compute()
    assert as_table(frame).to_pylist() == examples.read_arrow(folder).read_all().to_pylist()
