"""Record files, with checksums on.

An Example here has an int, 32 floats and a short string.
"""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, drain, python, race
from tfproto.formats import events, examples, records, snapshots

COUNT = 100_000

# tfrecord registers messages that clash with TensorFlow's, so this pair runs in a process of its own.
BESIDE_TFRECORD = """
import sys
from tfrecord.reader import tfrecord_iterator
from benchmarks.timing import drain, race
from tfproto.formats import records
print(*race(lambda: drain(records.read(sys.argv[1])), lambda: drain(tfrecord_iterator(sys.argv[1]))))
"""


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

    random = np.random.default_rng(0)
    plain, varied, packed, large = (str(folder / name) for name in ("plain", "varied", "packed", "large"))
    rows = ({"id": i, "vector": random.random(32, np.float32), "name": f"item {i}"} for i in range(COUNT))
    records.write(plain, map(examples.from_dict, rows))
    # Long runs of records of one length are quicker to read, so this file has none.
    rows = (
        {"id": i, "vector": random.random(32, np.float32), "name": "x" * random.integers(20)}
        for i in range(COUNT)
    )
    records.write(varied, map(examples.from_dict, rows))
    records.write(packed, records.read(plain), compression="GZIP")
    records.write(large, (random.bytes(100_000) for _ in range(2000)))

    def ours(path: str) -> None:
        drain(records.read(path))

    for label, path, compression, batch, target in [
        ("100,000 Examples", plain, "", 1024, 2),
        ("100,000 Examples of mixed lengths", varied, "", 1024, 2),
        ("100,000 Examples, gzip", packed, "GZIP", 1024, None),
        ("2,000 records of 100 KB", large, "", 32, None),
    ]:
        job, read = f"`records.read`, {label}", partial(ours, path)
        dataset = tf.data.TFRecordDataset(path, compression).batch(batch)
        yield Row(job, f"`TFRecordDataset.batch({batch})`", *race(read, partial(drain, dataset)), target)
        iterator = partial(tf.compat.v1.io.tf_record_iterator, path, compression)
        yield Row(job, "`tf_record_iterator`", *race(read, lambda iterator=iterator: drain(iterator())))
        if not compression:
            times = map(float, python("-c", BESIDE_TFRECORD, path).split())
            yield Row(job, "`tfrecord` (no checksums)", *times, target and 1.5)

    shapes = {"id": ("int64", []), "vector": ("float32", [32]), "name": ("string", [])}
    features = {name: examples.Fixed(dtype, shape) for name, (dtype, shape) in shapes.items()}
    theirs = {name: tf.io.FixedLenFeature(shape, dtype) for name, (dtype, shape) in shapes.items()}
    for label, path in (("100,000 Examples", plain), ("100,000 Examples of mixed lengths", varied)):
        parsed = (
            tf.data.TFRecordDataset(path).batch(1024).map(lambda batch: tf.io.parse_example(batch, theirs))
        )
        times = race(lambda path=path: drain(examples.read_batches(path, features)), partial(drain, parsed))
        yield Row(f"`read_batches`, {label}", "the dataset with `parse_example`", *times, 1.5)

    with events.Writer(folder / "tf1") as writer:
        for step in range(COUNT // 5):
            writer.scalar(f"tag {step % 10}", step / 2, step)
    summaries = tf.summary.create_file_writer(str(folder / "tf2"), max_queue=1000)
    with summaries.as_default():
        for step in range(COUNT // 5):
            tf.summary.scalar(f"tag_{step % 10}", step / 2, step)
    summaries.close()
    for kind in ("tf1", "tf2"):
        logdir, keep_all = str(folder / kind), {"scalars": 0, "tensors": 0}
        times = race(
            partial(events.scalars, logdir),
            lambda logdir=logdir, keep=keep_all: EventAccumulator(logdir, keep).Reload(),
            rounds=3,
        )
        yield Row(f"`scalars`, 20,000 {kind.upper()} events", "`EventAccumulator`", *times, 3)

    saved = str(folder / "saved")
    parsed.unbatch().save(saved)
    loaded = tf.data.Dataset.load(saved)
    times = race(lambda: drain(snapshots.open(saved)), lambda: drain(loaded.as_numpy_iterator()), rounds=2)
    yield Row("`snapshots.open`, 100,000 elements", "`Dataset.load().as_numpy_iterator()`", *times, 5)
