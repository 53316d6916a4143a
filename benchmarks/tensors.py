"""Tensors, against the calls that a TensorFlow user makes for the same job."""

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

    def timed(ours, peer, calls):
        return race(partial(timeit, ours, number=calls), partial(timeit, peer, number=calls), per=calls)

    def decoding(job, array, typed_fields, calls):
        ours = from_numpy(array, typed_fields=typed_fields)
        theirs = tfproto.convert(ours, type(tf.make_tensor_proto(0)))
        assert np.array_equal(to_numpy(ours), tf.make_ndarray(theirs))
        times = timed(partial(to_numpy, ours), partial(tf.make_ndarray, theirs), calls)
        return Row(f"`to_numpy`, {job}", "`tf.make_ndarray`", *times)

    random = np.random.default_rng(0)
    for job, size, calls in [("16 float32", 16, 20_000), ("64 MB of float32", 16 << 20, 1)]:
        array = random.standard_normal(size, np.float32)
        times = timed(partial(from_numpy, array), partial(tf.make_tensor_proto, array), calls)
        yield Row(f"`from_numpy`, {job}", "`tf.make_tensor_proto`", *times)
        yield decoding(job, array, False, calls)
    # TensorFlow Serving answers in typed fields unless it is told otherwise.
    scores = random.standard_normal((32, 1000), np.float32)
    yield decoding("a Serving response of 32 x 1000 in `float_val`", scores, True, 200)
