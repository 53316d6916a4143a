"""Rows, SequenceExamples, snapshots, and other everyday jobs on training data."""

import contextlib
import io
import sys
from collections.abc import Iterator
from itertools import count, islice
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import Row, drain, race
from benchmarks.workloads import WORKLOADS, by_hand
from tfproto import cli
from tfproto.formats import checkpoints, events, examples, records, snapshots


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf

    targets = (str(folder / f"out{number}") for number in count())  # Replacing a file would time the disk.
    yield from _sequences(tf)
    yield from _rows(tf, targets)
    yield _padding(tf)
    yield from _snapshots(tf, targets)
    yield from _logs(tf, targets)
    yield _printing(next(targets))


def _sequences(tf: Any) -> Iterator[Row]:
    random = np.random.default_rng(0)
    clips = []
    for number, length in enumerate(random.integers(5, 120, 400).tolist()):
        steps = {
            "pose": random.random((length, 6)).tolist(),
            "token": random.integers(30_000, size=length).tolist(),
        }
        clips.append({"context": {"id": number}, "feature_lists": steps})

    def plain_loop(clip: dict[str, Any]) -> Any:
        sequence = tf.train.SequenceExample()
        sequence.context.feature["id"].int64_list.value.append(clip["context"]["id"])
        poses = sequence.feature_lists.feature_list["pose"].feature
        for pose in clip["feature_lists"]["pose"]:
            poses.add().float_list.value.extend(pose)
        tokens = sequence.feature_lists.feature_list["token"].feature
        for token in clip["feature_lists"]["token"]:
            tokens.add().int64_list.value.append(token)
        return sequence

    serialized = [examples.from_dict(clip).to_bytes() for clip in clips]
    assert tf.train.SequenceExample.FromString(serialized[0]) == plain_loop(clips[0])
    times = race(
        lambda: drain(map(examples.from_dict, clips)), lambda: drain(map(plain_loop, clips)), per=len(clips)
    )
    yield Row("`from_dict` of a SequenceExample", "a plain loop over protobuf", *times)

    our_steps = {"pose": examples.Fixed("float32", 6), "token": examples.Fixed("int64")}
    their_steps = {
        "pose": tf.io.FixedLenSequenceFeature([6], tf.float32),
        "token": tf.io.FixedLenSequenceFeature([], tf.int64),
    }

    def ours() -> Any:
        return examples.parse(serialized, {"id": examples.Fixed("int64")}, sequence_features=our_steps)

    @tf.function
    def theirs(batch: Any) -> Any:
        return tf.io.parse_sequence_example(batch, {"id": tf.io.FixedLenFeature([], tf.int64)}, their_steps)

    batch = tf.constant(serialized)
    assert np.array_equal(ours()["feature_lists"]["pose"].to_padded(0), theirs(batch)[1]["pose"])
    times = race(
        lambda: drain(ours() for _ in range(20)), lambda: drain(theirs(batch) for _ in range(20)), per=20
    )
    yield Row("`parse` of 400 SequenceExamples", "`parse_sequence_example`, in a `tf.function`", *times)


def _rows(tf: Any, targets: Iterator[str]) -> Iterator[Row]:
    for name in ("tabular", "tokens"):
        rows = WORKLOADS[name].make(np.random.default_rng(0), 2000)

        def ours(rows: Any = rows) -> str:
            examples.write_rows(path := next(targets), rows)
            return path

        def theirs(rows: Any = rows) -> str:
            with tf.io.TFRecordWriter(path := next(targets)) as writer:
                for row in rows:
                    writer.write(by_hand(tf, row).SerializeToString())
            return path

        assert list(records.read(ours(), tf.train.Example)) == list(records.read(theirs(), tf.train.Example))
        yield Row(
            f"`write_rows`, {name}",
            "`tf.train.Example` by hand into `TFRecordWriter`",
            *race(ours, theirs),
        )


def _padding(tf: Any) -> Row:
    random = np.random.default_rng(0)
    splits = np.cumsum([0, *random.integers(1, 512, 64)])
    values = random.integers(30_000, size=splits[-1])
    ours, theirs = examples.Ragged([splits], values), tf.RaggedTensor.from_row_splits(values, splits)
    assert np.array_equal(ours.to_padded(0), theirs.to_tensor(0))
    times = race(
        lambda: drain(ours.to_padded(0) for _ in range(200)),
        lambda: drain(theirs.to_tensor(0).numpy() for _ in range(200)),
        per=200,
    )
    return Row("`Ragged.to_padded`, 64 rows of tokens", "`RaggedTensor.to_tensor`", *times)


def _snapshots(tf: Any, targets: Iterator[str]) -> Iterator[Row]:
    """TensorFlow slices its elements from whole columns, which is its quickest source."""
    random, size = np.random.default_rng(0), 10_000
    columns = {
        "x": random.random((size, 8), np.float32),
        "label": np.arange(size),
        "name": list(map(str, range(size))),
    }
    elements = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    dataset = tf.data.Dataset.from_tensor_slices(columns)
    times = race(lambda: snapshots.save(next(targets), elements), lambda: dataset.save(next(targets)))
    yield Row("`snapshots.save` of 10,000 small elements", "`Dataset.save`", *times)

    snapshots.save(path := next(targets), elements)
    loaded = tf.data.Dataset.load(path)
    assert np.array_equal(loaded.batch(size).get_single_element()["x"], columns["x"])
    times = race(lambda: drain(snapshots.open(path)), lambda: drain(loaded.batch(1000).as_numpy_iterator()))
    yield Row("`snapshots.open` of those", "`Dataset.load`, batched, as NumPy", *times)


def _logs(tf: Any, targets: Iterator[str]) -> Iterator[Row]:
    import tensorboardX
    from tensorboard.backend.event_processing.event_file_loader import LegacyEventFileLoader

    values = np.random.default_rng(0).random(5000, np.float32).tolist()

    def ours() -> str:
        with events.Writer(next(targets)) as writer:
            for step, value in enumerate(values):
                writer.scalar("loss", value, step)
        return writer.path

    def theirs() -> str:
        with tensorboardX.SummaryWriter(folder := next(targets), max_queue=1000) as writer:
            for step, value in enumerate(values):
                writer.add_scalar("loss", value, step)
        return folder

    assert events.scalars(ours())["value"].tolist() == events.scalars(theirs())["value"].tolist()
    yield Row("`Writer.scalar`", "tensorboardX's `add_scalar`", *race(ours, theirs, per=len(values)))

    log = ours()

    def followed() -> list[float]:
        return [each.value for each in islice(events.follow(log), len(values))]

    def loaded() -> list[float]:
        return [
            each.simple_value for event in LegacyEventFileLoader(log).Load() for each in event.summary.value
        ]

    assert followed() == loaded()
    times = race(followed, loaded, per=len(values))
    yield Row(
        "`follow`, catching up on scalars", "TensorBoard's `LegacyEventFileLoader`, which only parses", *times
    )


def _printing(prefix: str) -> Row:
    weights = np.random.default_rng(0).standard_normal((200, 250), np.float32)
    checkpoints.save(prefix, {"w": weights})

    def ours() -> str:
        with contextlib.redirect_stdout(io.StringIO()) as output:
            cli.run(["cat", prefix, "w"])
        return output.getvalue().partition("\n")[2]

    def theirs() -> str:
        return np.array2string(weights, threshold=sys.maxsize, floatmode="unique")

    for text in (ours(), theirs()):
        numbers = text.replace("[", " ").replace("]", " ").split()
        assert np.array_equal(np.array(numbers, np.float32), weights.ravel())
    return Row("`tfproto cat` of a tensor of 50,000 floats", "NumPy's own printing", *race(ours, theirs))
