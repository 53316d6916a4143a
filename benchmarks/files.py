"""Writing records, finding and verifying shards, and starting the command."""

from collections.abc import Iterator
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np

import tfproto
from benchmarks.timing import Row, drain, python, race
from tfproto.formats import examples, files, records

_RECORDS = 100_000
_SHARDS = 1000
_SMALL_COMMAND = "import typer, google.protobuf.message; typer.run(lambda: None)"


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf

    random = np.random.default_rng(0)
    columns = {
        "id": np.arange(_RECORDS),
        "position": random.random((_RECORDS, 4), np.float32),
        "word": [f"word{number}" for number in random.zipf(1.5, _RECORDS)],
    }
    examples.write(folder / "rows", columns)
    examples.write(folder / "shards/train", columns, shards=_SHARDS)
    small = list(records.read(folder / "rows"))

    for compression in (None, "GZIP"):
        yield from _writing(tf, folder, small, compression)
    yield _many_shards(tf, str(folder / "shards/train-*"))
    yield _verifying(tf, str(folder / "rows"))

    assert "Usage" in python("-m", "tfproto", "--help")
    times = race(lambda: python("-m", "tfproto", "--help"), lambda: python("-c", _SMALL_COMMAND, "--help"))
    yield Row("`tfproto --help`, whole process", "an empty Typer command that imports protobuf", *times)


def _writing(tf: Any, folder: Path, small: list[bytes], compression: str | None) -> Iterator[Row]:
    targets = (
        str(folder / f"{compression}-{number}") for number in count()
    )  # Replacing a file would time the disk.

    def one_by_one(writer: Any) -> None:
        with writer:
            drain(map(writer.write, small))

    def with_tensorflow() -> None:
        one_by_one(tf.io.TFRecordWriter(next(targets), compression))

    ours, theirs = Path(next(targets)), Path(next(targets))
    records.write(ours, small, compression=compression)
    one_by_one(tf.io.TFRecordWriter(str(theirs), compression))
    assert (
        next(iter(tf.data.TFRecordDataset(str(ours), compression).batch(_RECORDS))).numpy().tolist() == small
    )
    assert ours.stat().st_size <= 1.05 * theirs.stat().st_size

    how = "small records" + (", gzip" if compression else "")
    times = race(lambda: records.write(next(targets), small, compression=compression), with_tensorflow)
    yield Row(f"`records.write`, {how}", "`TFRecordWriter`", *times)
    times = race(lambda: one_by_one(records.Writer(next(targets), compression=compression)), with_tensorflow)
    yield Row(f"`records.Writer`, {how}", "`TFRecordWriter`", *times)


def _many_shards(tf: Any, pattern: str) -> Row:
    def with_tensorflow() -> list[bytes]:
        dataset = tf.data.TFRecordDataset(sorted(tf.io.gfile.glob(pattern))).batch(4096)
        return [record for batch in dataset.as_numpy_iterator() for record in batch]

    assert list(records.read(pattern)) == with_tensorflow()
    times = race(lambda: list(records.read(pattern)), with_tensorflow)
    return Row(
        f"`records.read`, a pattern of {_SHARDS:,} small shards", "`gfile.glob` and tf.data, batched", *times
    )


def _verifying(tf: Any, path: str) -> Row:
    def with_tensorflow() -> int:
        batches = tf.data.TFRecordDataset(path).batch(4096).as_numpy_iterator()
        return sum(1 for batch in batches for _ in map(tfproto.Example.FromString, batch))

    assert files.verify(path).ok and with_tensorflow() == _RECORDS
    times = race(lambda: files.verify(path), with_tensorflow)
    return Row("`files.verify`, small Examples", "tf.data, batched, and `FromString` of each", *times)
