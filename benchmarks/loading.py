"""Loading and hashing messages."""

import timeit
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import tfproto
from benchmarks.models import MODEL, repeated
from benchmarks.timing import Row, race
from tfproto.formats import models, tensors


def run(folder: Path) -> Iterator[Row]:
    random = np.random.default_rng(0)
    graph = repeated(models.open(MODEL.with_name("model.meta")).graph, 5_000)
    yield loading("a graph of 50 nodes", tfproto.GraphDef(node=graph.node[:50]), folder / "small.pb", 1000)
    yield loading("a graph of 5,000 nodes", graph, folder / "large.pb", 10)

    value = tfproto.AttrValue(tensor=tensors.from_numpy(random.random(20_000_000, np.float32)))
    constant = tfproto.GraphDef(node=[tfproto.NodeDef(name="weights", op="Const", attr={"value": value})])
    yield loading("an 80 MB constant", constant, folder / "constant.pb", 1)

    yield hashing(graph)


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
