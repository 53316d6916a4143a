"""Record files and Examples, with reading and checksums included.

TensorFlow writes the files, from the three shapes of data in `workloads`.
"""

import os
import struct
from collections.abc import Iterator
from itertools import accumulate, count, islice
from operator import attrgetter
from pathlib import Path
from typing import Any

import numpy as np
from fastcrc import crc32

import tfproto
from benchmarks.timing import Row, drain, race
from benchmarks.workloads import WORKLOADS, Rows, by_hand, features_of
from tfproto.formats import examples, records

_ONE_AT_A_TIME = 5000  # The rows for `from_dict` and `to_dict`.


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf

    found = []
    for name, workload in WORKLOADS.items():
        rows = workload.make(np.random.default_rng(0), workload.count)
        path = str(folder / name)
        with tf.io.TFRecordWriter(path) as writer:
            for row in rows:
                writer.write(by_hand(tf, row).SerializeToString())
        features, rows = features_of(tf, rows), rows[:_ONE_AT_A_TIME] if name != "images" else []
        found += _reading(tf, name, path, features)
        found += _shuffled(name, path, features[0])
        if name != "images":
            found += _writing(tf, name, path, rows)
    yield from sorted(found, key=lambda row: row.job.partition(",")[0])
    yield _messages_to_arrow(folder / "allocations")


def _messages_to_arrow(path: Path) -> Row:
    """tfproto has columns only for Examples. Any other message goes to Arrow by way of Python objects."""
    import ptars
    import pyarrow

    cls, random = tfproto.AllocationDescription, np.random.default_rng(0)
    sizes = (random.integers(2**40, size=100_000) >> random.integers(40, size=100_000)).tolist()
    tfproto.write_delimited(
        path,
        (
            cls(
                requested_bytes=size,
                allocation_id=number,
                allocator_name=f"GPU_{size % 8}_bfc",
                ptr=size << 8,
            )
            for number, size in enumerate(sizes)
        ),
    )
    pool = ptars.HandlerPool([cls.DESCRIPTOR.file])
    theirs = pool.read_size_delimited_file(path, cls.DESCRIPTOR)

    def ours() -> Any:
        messages = list(tfproto.read_delimited(path, cls))
        columns = {name: list(map(attrgetter(name), messages)) for name in theirs.schema.names}
        return pyarrow.record_batch(columns, schema=theirs.schema)

    assert ours() == theirs
    times = race(ours, lambda: pool.read_size_delimited_file(path, cls.DESCRIPTOR))
    return Row("`read_delimited` into Arrow, flat messages", "ptars' `read_size_delimited_file`", *times)


def _reading(tf: Any, name: str, path: str, features: tuple[Any, Any]) -> Iterator[Row]:
    from tfx_bsl.cc.tfx_bsl_extension import coders

    size, (ours, theirs) = WORKLOADS[name].batch_size, features

    def batched(path: str, compression: str = "") -> Any:
        return tf.data.TFRecordDataset(path, compression).batch(size)

    def parsing(path: str, compression: str = "") -> tuple[list[float], list[float]]:
        parsed = batched(path, compression).map(
            lambda batch: tf.io.parse_example(batch, theirs), tf.data.AUTOTUNE
        )
        dataset = parsed.prefetch(tf.data.AUTOTUNE)
        return race(
            lambda: drain(examples.read_batches(path, ours, batch_size=size)),
            lambda: drain(dataset.as_numpy_iterator()),
        )

    def decode_with_tfx() -> None:
        decoder, unread = coders.ExamplesToRecordBatchDecoder(), records.read(path)
        while batch := list(islice(unread, size)):
            decoder.DecodeBatch(batch)

    if name != "tokens":
        dataset = batched(path).prefetch(tf.data.AUTOTUNE)
        times = race(lambda: drain(records.read(path)), lambda: drain(dataset.as_numpy_iterator()))
        yield Row(f"`records.read`, {name}", "tf.data, batched and prefetched, as NumPy", *times)

    peer = "tf.data with `parse_example`, AUTOTUNE and prefetch, as NumPy"
    yield Row(f"`read_batches`, {name}", peer, *parsing(path))
    if name != "images":
        with tf.io.TFRecordWriter(f"{path}.gz", "GZIP") as writer:
            drain(map(writer.write, records.read(path)))
        yield Row(f"`read_batches` from gzip, {name}", peer, *parsing(f"{path}.gz", "GZIP"))

    # Neither side is told the features.
    times = race(lambda: drain(examples.read_arrow(path, batch_size=size)), decode_with_tfx)
    yield Row(f"`read_arrow`, {name}", "`records.read` into tfx-bsl's decoder", *times)


def _shuffled(name: str, path: str, features: Any) -> Iterator[Row]:
    """One epoch in random order. Both sides have their index beforehand."""
    source, size = records.open(path), WORKLOADS[name].batch_size
    order = np.random.default_rng(0).permutation(len(source)).tolist()
    batches = [order[start : start + size] for start in range(0, len(order), size)]
    offsets = list(accumulate((len(record) + 16 for record in records.read(path)), initial=0))
    pread, crc, stored = os.pread, crc32.iscsi, struct.Struct("<I").unpack_from

    def bare(indices: list[int]) -> list[bytes]:
        """It checks the data alone, and not the length's checksum."""
        batch = []
        for index in indices:
            start = offsets[index] + 12
            data = pread(descriptor, offsets[index + 1] - start, start)
            record = data[:-4]
            plain = crc(record)
            if ((plain >> 15 | plain << 17) + 0xA282EAD8) & 0xFFFFFFFF != stored(data, len(record))[0]:
                raise ValueError("a record is damaged")
            batch.append(record)
        return batch

    with source, open(path, "rb") as file:
        descriptor = file.fileno()
        assert bare(batches[0]) == source.__getitems__(batches[0])
        times = race(lambda: drain(map(source.__getitems__, batches)), lambda: drain(map(bare, batches)))
        yield Row(f"Shuffled records in batches, {name}", "a bare Python loop of `pread` and CRC", *times)
        times = race(
            lambda: drain(examples.parse(source.__getitems__(batch), features) for batch in batches),
            lambda: drain(examples.read_batches(path, features, batch_size=size)),
        )
        yield Row(f"Shuffled and parsed to arrays, {name}", "our own `read_batches`, in order", *times)


def _writing(tf: Any, name: str, path: str, rows: Rows) -> Iterator[Row]:
    from tfx_bsl.cc.tfx_bsl_extension import coders

    table = examples.read_arrow(path).read_all()
    targets = (f"{path}-{number}" for number in count())  # Replacing a file would time the disk.

    def write_with_tfx() -> None:
        encoder = coders.RecordBatchToExamplesEncoder()
        with tf.io.TFRecordWriter(next(targets)) as writer:
            for batch in table.to_batches():
                drain(map(writer.write, encoder.Encode(batch)))

    times = race(lambda: examples.write(next(targets), table), write_with_tfx)
    yield Row(f"`examples.write`, {name}", "tfx-bsl's encoder into `TFRecordWriter`", *times)

    times = race(
        lambda: drain(examples.from_dict(row) for row in rows),
        lambda: drain(by_hand(tf, row) for row in rows),
        per=len(rows),
    )
    yield Row(f"`from_dict`, {name}", "`tf.train.Example` built by hand", *times)

    serialized = list(islice(records.read(path), len(rows)))
    times = race(
        lambda: drain(map(examples.to_dict, serialized)),
        lambda: drain(map(coders.ExampleToNumpyDict, serialized)),
        per=len(rows),
    )
    yield Row(f"`to_dict` from bytes, {name}", "tfx-bsl's `ExampleToNumpyDict`", *times)
