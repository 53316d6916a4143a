"""Loading, hashing and printing messages."""

import timeit
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tfproto
from benchmarks.models import MODEL, repeated
from benchmarks.timing import Row, python, race
from tfproto.formats import examples, models, tensors

PRINT_LOOP = """
import sys
from tfproto import Example
from tfproto.formats import records
for example in records.read(sys.argv[1], Example):
    print(example)
"""


def run(folder: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    graph = repeated(models.open(MODEL.with_name("model.meta")).graph, 5_000)
    yield loading("a graph of 50 nodes", tfproto.GraphDef(node=graph.node[:50]), folder / "small.pb", 1000)
    yield loading("a graph of 5,000 nodes", graph, folder / "large.pb", 10)

    value = tfproto.AttrValue(tensor=tensors.from_numpy(random.random(20_000_000, np.float32)))
    constant = tfproto.GraphDef(node=[tfproto.NodeDef(name="weights", op="Const", attr={"value": value})])
    yield loading("an 80 MB constant", constant, folder / "constant.pb", 1)

    yield hashing(graph)
    yield printing(folder / "train.tfrecord", random)


def loading(subject: str, graph: tfproto.GraphDef, path: Path, calls: int) -> Row:
    tfproto.save(graph, path)
    ours = partial(tfproto.load, path, tfproto.GraphDef)

    def peer() -> tfproto.GraphDef:
        with open(path, "rb") as file:
            return tfproto.GraphDef.FromString(file.read())

    assert ours() == peer() == graph
    times = race(*(partial(timeit.timeit, job, number=calls) for job in (ours, peer)), per=calls)
    return Row(f"`load`, {subject}", "Read and `FromString`, with no checks", *times)


def hashing(graph: tfproto.GraphDef) -> Row:
    """The peer's hash differs between back ends, and for some equal messages, so the values cannot be compared."""

    def peer() -> int:
        return zlib.crc32(graph.SerializeToString(deterministic=True))

    assert graph.hash_code() == graph.replace().hash_code() != graph.replace(node=graph.node[1:]).hash_code()
    times = race(*(partial(timeit.timeit, job, number=10) for job in (graph.hash_code, peer)), per=10)
    return Row("`hash_code`, a graph of 5,000 nodes", "A CRC of its deterministic bytes", *times)


def printing(path: Path, random: np.random.Generator) -> Row:
    count = 20_000
    columns = {
        "label": random.integers(10, size=count),
        "position": random.random((count, 4), np.float32),
        "tokens": random.integers(30_000, size=(count, 16)),
        "word": [f"word{number}" for number in random.zipf(1.5, count)],
    }
    examples.write(path, columns)
    ours, peer = partial(python, "-m", "tfproto", "cat", path), partial(python, "-c", PRINT_LOOP, path)
    assert ours().count("features {") == peer().count("features {") == count
    times = race(ours, peer, rounds=3)
    return Row("`tfproto cat` of 20,000 Examples, whole process", "A loop of `print`", *times)
