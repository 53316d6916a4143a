"""Checkpoints and snapshots, with checksums on."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.timing import Row, drain, race
from tfproto.formats import checkpoints, snapshots


def transformer(random: np.random.Generator) -> dict[str, np.ndarray]:
    """The 200 tensors of a BERT-sized model, from 3 KB to 94 MB."""
    shapes = {"embeddings": (30_522, 768), "positions": (512, 768)}
    parts = dict.fromkeys(["query", "key", "value", "output"], (768, 768))
    parts |= {"widen": (768, 3072), "narrow": (3072, 768), "norm_1": (768,), "norm_2": (768,)}
    for layer, (part, shape) in itertools.product(range(12), parts.items()):
        shapes |= {f"layer_{layer}/{part}/kernel": shape, f"layer_{layer}/{part}/bias": shape[-1:]}
    return {name: random.random(shape, np.float32) for name, shape in shapes.items()}


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf

    random = np.random.default_rng(0)
    values = transformer(random)
    names, tensors, whole = list(values), list(map(tf.constant, values.values())), [""] * len(values)
    prefixes = (str(folder / f"saved-{number}") for number in itertools.count())

    def peer_save() -> None:
        tf.raw_ops.SaveV2(prefix=next(prefixes), tensor_names=names, shape_and_slices=whole, tensors=tensors)

    def empty_folder() -> None:
        """Neither side syncs a new prefix, so the disk would be writing one run's pages during the next."""
        for path in folder.iterdir():
            path.unlink()

    times = race(lambda: checkpoints.save(next(prefixes), values), peer_save, between=empty_folder)
    yield Row("`save` a 440 MB model to a new prefix", "`SaveV2`", *times)
    peer_save()
    prefix = str(next(folder.glob("*.index")).with_suffix(""))

    def one_by_one() -> dict:
        reader = tf.train.load_checkpoint(prefix)
        return {name: reader.get_tensor(name) for name in names}

    def all_at_once() -> list:
        dtypes = [tf.float32] * len(names)
        found = tf.raw_ops.RestoreV2(prefix=prefix, tensor_names=names, shape_and_slices=whole, dtypes=dtypes)
        return [np.asarray(memoryview(tensor)) for tensor in found]

    def load() -> dict:
        return checkpoints.open(prefix).load()

    yield Row("`.load()` it", "`tf.train.load_checkpoint`", *race(load, one_by_one))
    yield Row("`.load()` it", "`RestoreV2`, given the names and dtypes", *race(load, all_at_once))

    shapes = (random.integers(1, 12, random.integers(4)) for _ in range(50_000))
    pairs = ((f"block_{n // 10}/weight_{n}", np.zeros(shape, "f4")) for n, shape in enumerate(shapes))
    many = checkpoints.save(folder / "many", pairs)

    def listing() -> list:
        checkpoint = checkpoints.open(many)
        return [(name, checkpoint.info(name).shape) for name in checkpoint]

    times = race(listing, lambda: tf.train.list_variables(many))
    yield Row("List 50,000 keys with their shapes", "`tf.train.list_variables`", *times)

    count, saved = 100_000, str(folder / "snapshot")
    rows = {
        "label": random.integers(10, size=count),
        "features": random.random((count, 32), np.float32),
        "text": [random.bytes(size).hex() for size in random.integers(5, 100, count)],
    }
    tf.data.Dataset.from_tensor_slices(rows).save(saved)
    batches = tf.data.Dataset.load(saved).batch(1024).prefetch(tf.data.AUTOTUNE)
    times = race(lambda: drain(snapshots.open(saved)), lambda: drain(batches.as_numpy_iterator()))
    yield Row("Read a snapshot of 100,000 elements", "`Dataset.load().batch(1024)`, as NumPy", *times)
