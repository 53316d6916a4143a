"""Checkpoints, with checksums on."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, race
from tfproto.formats import checkpoints


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf

    random = np.random.default_rng(0)
    values = {f"layer_{i}/kernel": random.random((2048, 1024), np.float32) for i in range(64)}
    names, tensors, prefix = list(values), list(map(tf.constant, values.values())), str(folder / "theirs")

    def peer_save() -> None:
        tf.raw_ops.SaveV2(prefix=prefix, tensor_names=names, shape_and_slices=[""] * 64, tensors=tensors)

    def peer_load() -> dict:
        reader = tf.train.load_checkpoint(prefix)
        return {name: reader.get_tensor(name) for name in names}

    yield Row(
        "`save`, 64 tensors of 8 MB",
        "`SaveV2`",
        *race(lambda: checkpoints.save(folder / "ours", values), peer_save),
        1,
    )
    yield Row(
        "`.load()` of them",
        "`tf.train.load_checkpoint`",
        *race(lambda: checkpoints.open(prefix).load(), peer_load),
        1.5,
    )

    many = checkpoints.save(
        folder / "many", ((f"block_{i // 10}/weight_{i}", np.zeros(2, "f4")) for i in range(100_000))
    )

    def with_shapes() -> list:
        checkpoint = checkpoints.open(many)
        return [(name, checkpoint.info(name).shape) for name in checkpoint]

    for job, ours, target in [
        ("keys", lambda: list(checkpoints.open(many)), 1),
        ("keys with shapes", with_shapes, None),
    ]:
        times = race(ours, lambda: tf.train.list_variables(many), rounds=3)
        yield Row(f"open and list 100,000 {job}", "`tf.train.list_variables`", *times, target)
