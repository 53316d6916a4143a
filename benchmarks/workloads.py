"""Three shapes of training data, as rows of Python lists, and the same features as each library describes them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from tfproto.formats import examples

Rows = list[dict[str, list[Any]]]


def tabular(random: np.random.Generator, count: int) -> Rows:
    """A click log: a label, 13 numbers and 26 short hashes, each missing from a tenth of the rows."""
    columns = {f"int_feature_{n}": random.exponential(50, count).tolist() for n in range(13)}
    for n in range(26):
        hashes = random.integers(2**32, size=count) >> random.integers(25, size=count)
        columns[f"categorical_{n}"] = [format(each, "x").encode() for each in hashes.tolist()]
    rows = [{"label": [label]} for label in random.integers(2, size=count).tolist()]
    for name, values in columns.items():
        for row in np.flatnonzero(random.random(count) >= 0.1).tolist():
            rows[row][name] = [values[row]]
    return rows


def tokens(random: np.random.Generator, count: int) -> Rows:
    """Text for a masked language model: 32 to 512 token ids, a mask, and labels that are mostly -100."""
    rows = []
    for length in random.integers(32, 513, count):
        ids = 99 + random.zipf(1.1, length)
        ids = np.where(ids < 30_522, ids, random.integers(100, 30_522, length))
        labels = np.full(length, -100)
        hidden = random.random(length) < 0.15
        labels[hidden] = ids[hidden]
        rows.append({"input_ids": ids.tolist(), "mask": [1] * length, "labels": labels.tolist()})
    return rows


def images(random: np.random.Generator, count: int) -> Rows:
    """Object detection: 20 to 180 KB of encoded image, and 1 to 12 boxes with their classes."""
    rows = []
    for number, size in enumerate(random.integers(20_000, 180_000, count).tolist()):
        boxes = random.random((4, random.integers(1, 13)))
        row = {"image/encoded": [random.bytes(size)], "image/filename": [f"{number:012}.jpg".encode()]}
        for side, edges in zip(("xmin", "xmax", "ymin", "ymax"), boxes, strict=True):
            row[f"image/object/bbox/{side}"] = edges.tolist()
        row["image/object/class/label"] = random.integers(90, size=boxes.shape[1]).tolist()
        rows.append(row)
    return rows


class Workload(NamedTuple):
    make: Callable[[np.random.Generator, int], Rows]
    count: int
    batch_size: int


WORKLOADS = {
    "tabular": Workload(tabular, 40_000, 1024),
    "tokens": Workload(tokens, 20_000, 1024),
    "images": Workload(images, 2_000, 64),
}


def by_hand(tf: Any, row: dict[str, list[Any]]) -> Any:
    """Build a `tf.train.Example` in the quickest way that protobuf has, with no message made only to be copied."""
    example = tf.train.Example()
    features = example.features.feature
    for name, values in row.items():
        if type(values[0]) is int:
            features[name].int64_list.value.extend(values)
        elif type(values[0]) is float:
            features[name].float_list.value.extend(values)
        else:
            features[name].bytes_list.value.extend(values)
    return example


def features_of(tf: Any, rows: Rows) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return tfproto's and TensorFlow's features: fixed where there is never more than one value."""
    types = {name: type(values[0]) for row in rows for name, values in row.items()}
    ragged = {name for row in rows for name, values in row.items() if len(values) > 1}
    dtypes = {int: tf.int64, float: tf.float32, bytes: tf.string}
    ours: dict[str, Any] = {}
    theirs = {}
    for name, kind in types.items():
        if name in ragged:
            ours[name], theirs[name] = examples.Variable(kind), tf.io.RaggedFeature(dtypes[kind])
        else:
            ours[name] = examples.Fixed(kind, default=kind())
            theirs[name] = tf.io.FixedLenFeature([], dtypes[kind], kind())
    return ours, theirs
