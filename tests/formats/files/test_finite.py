"""verify(finite=True) looks at the numbers of datasets and logs."""

import os
import threading
from math import inf, nan
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import tfproto
from tests.formats.events.test_event_values import tensor
from tfproto.formats import events, examples, files, records, snapshots, tensors, tfds


def example(*values):
    return examples.from_dict({"x": values, "id": 2**63 - 1, "raw": b"\0\0\xc0\x7f", "big": [2.0**127] * 3})


def clip(*values):
    return examples.from_dict({"feature_lists": {"x": [[value] for value in values]}})


def log(path, *values):
    with events.Writer(path) as writer:
        for step, value in enumerate(values):
            writer.write(tfproto.Event(step=step, summary={"value": [value]}))


WRITERS = {
    "shards": lambda path, values: examples.write(f"{path}/train", {"x": values}, shards=2),
    "examples": lambda path, values: records.write(path, map(example, values), compression="GZIP"),
    "sequences": lambda path, values: records.write(path, [clip(*values)]),
    "late lists": lambda path, values: records.write(path, [example(0.5)] * 40 + [clip(*values)]),
    "ranking": lambda path, values: records.write(
        path, [tfproto.ExampleListWithContext(examples=map(example, values), context=example(0.5))]
    ),
    "scalars": lambda path, values: log(path, *({"tag": "x", "simple_value": each} for each in values)),
    "tensors": lambda path, values: log(path, *(tensor("x", each, "scalars") for each in values)),
    "histograms": lambda path, values: log(
        path, *(tensor("x", [[0, each, 1]], "histograms") for each in values)
    ),
    "snapshot": lambda path, values: snapshots.save(path, ({"x": each, "name": "a"} for each in values)),
}


@pytest.mark.parametrize("kind", WRITERS)
@pytest.mark.parametrize("root", ["", "memory://"])
def test_each_feature_or_tag_is_one_fault(tmp_path, kind, root):
    good, bad = f"{root}{tmp_path}/good", f"{root}{tmp_path}/bad"
    WRITERS[kind](good, [0.5, 1.5])
    WRITERS[kind](bad, [0.5, nan, nan, -inf])
    assert not files.verify(good, finite=True).faults and not files.verify(bad).faults
    (fault,) = files.verify(bad, finite=True).faults
    assert "'x'" in fault.reason and "not finite: 2 NaN and 1 infinite" in fault.reason


def test_a_fault_says_where_the_first_such_value_is(tmp_path):
    records.write(tmp_path / "a.tfrecord", [example(0.5)] * 2000 + [example(nan)])
    WRITERS["scalars"](tmp_path / "run", [0.5, 0.5, nan, inf])
    in_examples, in_log = sorted(files.verify(tmp_path, finite=True).faults, key=str)
    assert in_examples.index == 2000 and in_log.reason.endswith("first at step 2")


def test_tables_streams_and_single_messages(tmp_path):
    pq.write_table(
        pa.table({"x": [[{"y": nan}, None]], "gap": pa.array([None], "f4")}), tmp_path / "a.parquet"
    )
    tfproto.write_delimited(tmp_path / "stream", [example(nan)] * 40)
    tfproto.save(example(nan), tmp_path / "example.pb")
    tfproto.save(tensors.from_numpy([nan], "bfloat16"), tmp_path / "tensor.pb")
    classes = {"a.parquet": None, "stream": "Example", "example.pb": "Example", "tensor.pb": "TensorProto"}
    for name, message in classes.items():
        (fault,) = files.verify(tmp_path / name, message=message, finite=True).faults
        assert "is not finite" in fault.reason


def test_a_tfds_dataset(tmp_path):
    tfds.write(
        tmp_path / "robot/1.0.0", {"train": [{"x": 0.5}, {"x": nan}]}, features={"x": tfds.tensor("float32")}
    )
    (fault,) = files.verify(tmp_path / "robot/1.0.0", finite=True).faults
    assert "'x' is not finite" in fault.reason and fault.index == 1


def test_damage_hides_no_nan(tmp_path):
    records.write(tmp_path / "a.tfrecord", [example(0.5), example(0.5), example(nan)])
    data = bytearray((tmp_path / "a.tfrecord").read_bytes())
    data[len(data) // 2] ^= 1
    (tmp_path / "a.tfrecord").write_bytes(data)
    damage, non_finite = files.verify(tmp_path / "a.tfrecord", finite=True).faults
    assert isinstance(damage, tfproto.ChecksumError) and "1 NaN" in non_finite.reason


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="there are no named pipes here")
def test_a_pipe(tmp_path):
    records.write(tmp_path / "a", [example(nan)])
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=Path.write_bytes, args=(tmp_path / "pipe", (tmp_path / "a").read_bytes())).start()
    (fault,) = files.verify(tmp_path / "pipe", kind="records", finite=True).faults
    assert "1 NaN" in fault.reason


def test_records_that_are_tensors_are_checked(tmp_path):
    path = tmp_path / "a.tfrecord"
    records.write(path, map(tensors.from_numpy, [[0.5], [b"text"], [nan, inf]]))
    (fault,) = files.verify(path, message="TensorProto", finite=True).faults
    assert "1 NaN and 1 infinite" in fault.reason and fault.index == 2

    records.write(path, [tfproto.TensorProto(dtype="DT_FLOAT", double_val=[nan])])
    (fault,) = files.verify(path, message="TensorProto", finite=True).faults
    assert "values in double_val" in fault.reason
