"""Models: what is in one, and whether it will load."""

import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import tensorflow as tf

import tfproto
from benchmarks.timing import Row, race
from tfproto.formats import models, ops

MODEL = Path(__file__).parent.parent / "tests/fixtures/models/tf2"


def run(folder: Path) -> Iterator[Row]:
    commands = (
        ["-m", "tfproto", "show", MODEL],
        ["-m", "tensorflow.python.tools.saved_model_cli", "show", "--all", "--dir", MODEL],
    )
    ours, peer = (
        partial(subprocess.run, [sys.executable, *command], check=True, capture_output=True)
        for command in commands
    )
    yield Row("`tfproto show`, whole process", "`saved_model_cli show --all`", *race(ours, peer, rounds=3))

    graph = repeated(models.open(MODEL.with_name("model.meta")).graph, 20_000)
    theirs = tfproto.convert(graph, tf.compat.v1.GraphDef)

    def import_graph() -> None:
        with tf.Graph().as_default():
            tf.import_graph_def(theirs)

    times = race(partial(ops.supported, graph), import_graph)
    yield Row("`ops.supported`, 20,000 nodes, every release", "`import_graph_def`, one release", *times)


def repeated(graph: tfproto.GraphDef, size: int) -> tfproto.GraphDef:
    """Return copies of a graph side by side, each in a name scope of its own."""
    copies = tfproto.GraphDef(versions=graph.versions)
    while len(copies.node) < size:
        scope = f"copy{len(copies.node)}/"
        for node in graph.node:
            inputs = [f"^{scope}{name[1:]}" if name[0] == "^" else scope + name for name in node.input]
            attrs = {name: value for name, value in node.attr.items() if name != "_class"}
            copies.node.add(name=scope + node.name, op=node.op, input=inputs, attr=attrs)
    return copies
