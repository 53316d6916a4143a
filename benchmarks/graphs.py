"""Graphs: freezing a model, and editing a graph."""

from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import tensorflow as tf
from tensorflow.python.framework import meta_graph

import tfproto
from benchmarks.models import MODEL, repeated
from benchmarks.timing import Row, python, race, seconds
from tfproto.formats import graphs, models, ops

# Linux carries a parent's peak memory over to a child's getrusage, but not to this file.
PEAK = """
print(next(int(line.split()[1]) * 1024 for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
OURS = """
import sys
from tfproto import cli
assert cli.run(["convert", sys.argv[1], sys.argv[2], "--freeze"]) == 0
"""
PEER = """
import sys
import tensorflow as tf
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2
model = tf.saved_model.load(sys.argv[1])
frozen = convert_variables_to_constants_v2(model.signatures["serving_default"])
with open(sys.argv[2], "wb") as file:
    file.write(frozen.graph.as_graph_def().SerializeToString())
"""


def run(folder: Path) -> Iterator[Row]:
    yield freezing(folder)

    graph = repeated(models.open(MODEL.with_name("model.meta")).graph, 5_000)
    theirs = tfproto.convert(graph, tf.compat.v1.GraphDef)
    outputs = [node.name for node in graph.node][::7]
    ours = partial(graphs.prune, graph, outputs)
    peer = partial(tf.compat.v1.graph_util.extract_sub_graph, theirs, outputs)
    assert ours().node == tfproto.convert(peer(), tfproto.GraphDef).node
    yield Row("`graphs.prune`, 5,000 nodes", "`extract_sub_graph`", *race(ours, peer))

    def strip() -> object:
        stripped = tf.compat.v1.MetaGraphDef(graph_def=theirs)
        meta_graph.strip_graph_default_valued_attrs(stripped)
        return stripped.graph_def

    ours = partial(ops.strip_default_attrs, graph)
    assert ours() == tfproto.convert(strip(), tfproto.GraphDef)
    yield Row(
        "`ops.strip_default_attrs`, 5,000 nodes", "`strip_graph_default_valued_attrs`", *race(ours, strip)
    )


def freezing(folder: Path) -> Row:
    """TensorFlow takes so long that each side runs only once. The files are still cached from the export."""
    image = tf.keras.Input((224, 224, 3), name="x")
    network = tf.keras.applications.ResNet50(weights=None, input_tensor=image, classifier_activation=None)
    network.export(str(folder / "resnet"), verbose=False)

    peaks = []

    def freeze(program: str, target: str) -> None:
        peaks.append(int(python("-c", program + PEAK, folder / "resnet", folder / target).split()[-1]))

    times = [[seconds(partial(freeze, *side))] for side in ((OURS, "ours.pb"), (PEER, "peer.pb"))]
    x = np.random.default_rng(0).random((1, 224, 224, 3), np.float32)
    ours, peer = result(folder / "ours.pb", x, "output_0:0"), result(folder / "peer.pb", x, "Identity:0")
    np.testing.assert_allclose(ours, peer, rtol=1e-3, atol=1e-4)

    ours, peer = (peak / (4 * network.count_params()) for peak in peaks)
    job = f"Freeze ResNet-50, whole process, in {ours:.1f} times the weights' size of memory"
    return Row(job, f"`convert_variables_to_constants_v2`, in {peer:.0f} times", *times)


def result(path: Path, x: np.ndarray, output: str) -> np.ndarray:
    config = tf.compat.v1.ConfigProto()
    config.graph_options.rewrite_options.disable_meta_optimizer = True  # It takes longer than the one run.
    with tf.Graph().as_default(), tf.compat.v1.Session(config=config) as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(path.read_bytes()), name="")
        return session.run(output, {"x:0": x})
