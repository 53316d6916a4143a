"""Many small tensors, and comparing and converting checkpoints, with checksums on."""

import itertools
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import safetensors.numpy
import tensorflow as tf

from benchmarks.timing import Row, race
from tfproto.formats import checkpoints, files


def run(folder: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    small = {f"block_{n // 10}/w_{n}": random.random(random.integers(1, 17, 2), "f4") for n in range(5000)}
    large = {f"layer_{n}/kernel": random.random((1024, 2048), "f4") for n in range(12)}
    yield from reading_and_saving(folder / "io", "5,000 small tensors", small)
    yield from comparing_and_converting(folder / "small", "5,000 small tensors", small)
    yield from comparing_and_converting(folder / "large", "100 MB in 12 tensors", large)


def get_tensors(prefix: str) -> dict[str, np.ndarray]:
    reader = tf.train.load_checkpoint(prefix)
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def checked_race(ours: Callable[[], dict], peer: Callable[[], dict]) -> tuple[list[float], list[float]]:
    np.testing.assert_equal(ours(), peer())
    return race(ours, peer)


def reading_and_saving(folder: Path, what: str, values: dict[str, np.ndarray]) -> Iterator[Row]:
    prefix = checkpoints.save(folder / "model", values)
    names, whole, dtypes = list(values), [""] * len(values), [tf.float32] * len(values)

    def restore() -> dict:
        tensors = tf.raw_ops.RestoreV2(
            prefix=prefix, tensor_names=names, shape_and_slices=whole, dtypes=dtypes
        )
        return {name: np.asarray(memoryview(tensor)) for name, tensor in zip(names, tensors, strict=True)}

    times = checked_race(lambda: checkpoints.open(prefix).load(), restore)
    yield Row(f"`.load()` {what}", "`RestoreV2`, given the names and dtypes", *times)
    times = checked_race(lambda: dict(checkpoints.open(prefix)), lambda: get_tensors(prefix))
    yield Row("Read them one by one", "`tf.train.load_checkpoint`", *times)

    tensors = [tf.constant(value) for value in values.values()]
    prefixes = (str(folder / f"saved-{number}") for number in itertools.count())

    def peer_save() -> str:
        target = next(prefixes)
        tf.raw_ops.SaveV2(prefix=target, tensor_names=names, shape_and_slices=whole, tensors=tensors)
        return target

    np.testing.assert_equal(get_tensors(checkpoints.save(next(prefixes), values)), get_tensors(peer_save()))
    times = race(lambda: checkpoints.save(next(prefixes), values), peer_save)
    yield Row("`save` them", "`SaveV2`, given TensorFlow's own tensors", *times)


def comparing_and_converting(folder: Path, what: str, values: dict[str, np.ndarray]) -> Iterator[Row]:
    old = checkpoints.save(folder / "old", values)
    new = checkpoints.save(folder / "new", {name: value * 2 for name, value in values.items()})

    def peer_diff() -> dict:
        before, after = tf.train.load_checkpoint(old), tf.train.load_checkpoint(new)
        gaps = {}
        for name in before.get_variable_to_shape_map():
            if gap := float(np.abs(before.get_tensor(name) - after.get_tensor(name)).max()):
                gaps[name] = gap
        return gaps

    times = checked_race(lambda: {each.name: each.max_abs for each in checkpoints.diff(old, new)}, peer_diff)
    yield Row(f"`diff` of {what}, all changed", "`tf.train.load_checkpoint` and NumPy", *times)

    ours, theirs = folder / "ours.safetensors", folder / "theirs.safetensors"

    def convert() -> None:
        files.convert(old, ours)

    def peer_convert() -> None:
        safetensors.numpy.save_file(get_tensors(old), theirs)

    def remove_results() -> None:
        for path in folder.glob("*.safetensors"):
            path.unlink()

    times = race(convert, peer_convert, between=remove_results)
    convert()
    peer_convert()
    np.testing.assert_equal(safetensors.numpy.load_file(ours), safetensors.numpy.load_file(theirs))
    yield Row(f"`convert` {what} to safetensors", "`tf.train.load_checkpoint` and `save_file`", *times)
