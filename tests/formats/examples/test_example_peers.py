"""TensorFlow and tfx-bsl agree with tfproto, both ways, on the benchmark's three shapes of data."""

import numpy as np
import pytest

from benchmarks.workloads import WORKLOADS, by_hand, features_of
from tfproto.formats import examples, records

pytestmark = pytest.mark.live


@pytest.fixture(scope="module")
def coders():
    from tfx_bsl.cc.tfx_bsl_extension import coders

    return coders


@pytest.fixture(scope="module", params=WORKLOADS)
def rows(request):
    return WORKLOADS[request.param].make(np.random.default_rng(1), 150)


@pytest.fixture(scope="module")
def serialized(tf, rows):
    return [by_hand(tf, row).SerializeToString() for row in rows]


@pytest.fixture(scope="module")
def path(tf, serialized, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("peers") / "a")
    with tf.io.TFRecordWriter(path, tf.io.TFRecordOptions("GZIP", compression_level=1)) as writer:
        for record in serialized:
            writer.write(record)
    return path


def test_batches_are_those_of_parse_example(tf, rows, path):
    ours, theirs = features_of(tf, rows)
    dataset = tf.data.TFRecordDataset(path, "GZIP").batch(64)
    for batch, unparsed in zip(examples.read_batches(path, ours, batch_size=64), dataset, strict=True):
        for name, wanted in tf.io.parse_example(unparsed, theirs).items():
            found = batch[name]
            if isinstance(found, examples.Ragged):
                assert np.array_equal(found.splits[0], wanted.row_splits)
                found, wanted = found.values, wanted.values
            np.testing.assert_array_equal(found, wanted.numpy(), strict=True)


def test_arrow_and_dicts_are_those_of_tfx_bsl(coders, serialized, path):
    wanted = coders.ExamplesToRecordBatchDecoder().DecodeBatch(serialized)
    (found,) = examples.read_arrow(path)
    assert found.equals(wanted.select(sorted(wanted.schema.names)))
    for record in serialized:
        ours, theirs = examples.to_dict(record), coders.ExampleToNumpyDict(record)
        assert ours.keys() == theirs.keys()
        for name in ours:
            np.testing.assert_array_equal(ours[name], theirs[name], strict=True)


def test_they_read_what_we_write(tf, coders, rows, serialized, tmp_path):
    messages = list(map(tf.train.Example.FromString, serialized))
    assert [tf.train.Example.FromString(examples.from_dict(row).to_bytes()) for row in rows] == messages
    table = coders.ExamplesToRecordBatchDecoder().DecodeBatch(serialized)
    examples.write(tmp_path / "a", table, compression="SNAPPY", shards=1)
    stored = list(tf.data.TFRecordDataset(str(tmp_path / "a-00000-of-00001"), "SNAPPY").as_numpy_iterator())
    assert list(map(tf.train.Example.FromString, stored)) == messages
    assert coders.ExamplesToRecordBatchDecoder().DecodeBatch(stored).select(table.schema.names).equals(table)


def test_we_read_what_tfx_bsl_writes(coders, path, tmp_path):
    (table,) = examples.read_arrow(path)
    records.write(tmp_path / "a", coders.RecordBatchToExamplesEncoder().Encode(table))
    assert examples.read_arrow(tmp_path / "a").read_next_batch().equals(table)
