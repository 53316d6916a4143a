"""Tensors."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path
from timeit import timeit

import numpy as np

import tfproto
from benchmarks.timing import Row, race
from tfproto.formats.tensors import from_numpy, to_numpy


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf

    their_class = type(tf.make_tensor_proto(0))
    for label, dtype, size, calls, target in [
        ("64 MB float32", "float32", 16 << 20, 1, 1),
        ("64 MB float16", "float16", 32 << 20, 1, 1),
        ("64 MB int64", "int64", 8 << 20, 1, 1),
        ("16 float32", "float32", 16, 20_000, 2),
    ]:
        array = (np.random.default_rng(0).random(size) * 1000).astype(dtype)

        def timed(ours, peer, rounds=5, calls=calls):
            return race(
                partial(timeit, ours, number=calls),
                partial(timeit, peer, number=calls),
                rounds=rounds,
                per=calls,
            )

        for encoding, typed in (("content", False), ("typed fields", True)):
            ours = from_numpy(array, typed_fields=typed)
            theirs = tfproto.convert(ours, their_class)
            times = timed(partial(to_numpy, ours), partial(tf.make_ndarray, theirs))
            yield Row(f"`to_numpy`, {label}, {encoding}", "`tf.make_ndarray`", *times, target)
        times = timed(partial(from_numpy, array), partial(tf.make_tensor_proto, array))
        yield Row(f"`from_numpy`, {label}, content", "`tf.make_tensor_proto`", *times, target)
        # make_tensor_proto fills a typed field only when there are fewer values than the shape holds.
        # It then takes minutes for 64 MB, so this row uses the first 256 KB.
        head = array[: (1 << 18) // array.itemsize]
        short = partial(tf.make_tensor_proto, head, shape=[head.size + 1])
        times = timed(partial(from_numpy, head, typed_fields=True), short, rounds=2)
        job = f"`from_numpy`, {label.replace('64 MB', '256 KB')}, typed fields"
        yield Row(job, "`tf.make_tensor_proto`", *times, target)
