"""Compare the predictions of tfproto.formats.ops with TensorFlow's releases, and print the table in docs/op-lists.md.

    python -m tests.confirm_releases [RELEASE ...]

The installed TensorFlow writes the models. uv then installs each release in turn (all, unless some are named), and
tests/run_models.py runs the models there. The exit status is 1 if a model fails in a release that `supported` names.
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import tfproto
from tfproto.formats import models, ops
from tfproto.formats.ops._compatibility import ranges
from tfproto.formats.ops._releases import by_release
from tools.registry import python_with

RUNNER = Path(__file__).with_name("run_models.py")


def write_models(folder):
    """Each model takes a 2 by 2 matrix `x`. In a frozen graph, the result is `y`."""
    import keras
    import tensorflow as tf

    spec = tf.TensorSpec([2, 2], tf.float32, name="x")

    def freeze(name, function):
        with tf.Graph().as_default() as graph:
            tf.identity(function(tf.compat.v1.placeholder(tf.float32, [2, 2], name="x")), name="y")
        frozen = tfproto.convert(graph.as_graph_def(), tfproto.GraphDef)
        tfproto.save(frozen, folder / f"Frozen, {name}.pb")
        return frozen

    def export(name, function, module=None):
        signature = tf.function(function, autograph=False).get_concrete_function(spec)
        tf.saved_model.save(module or tf.Module(), str(folder / f"SavedModel, {name}"), signature)

    freeze("AddV2", lambda x: x + x)
    product = freeze("MatMul", lambda x: x @ x)
    tfproto.save(ops.strip_default_attrs(product), folder / "Frozen, MatMul, stripped.pb")
    freeze("Neg of int8", lambda x: -tf.cast(x, tf.int8))
    freeze(
        "Cast through float8", lambda x: tf.cast(tf.cast(x, tf.dtypes.experimental.float8_e5m2), tf.float32)
    )
    freeze("DenseBincount", lambda x: tf.raw_ops.DenseBincount(input=tf.cast(x, tf.int32), size=5, weights=x))
    export("MatMul", lambda x: x @ x)
    export("Erfinv in a branch", lambda x: tf.cond(x[0, 0] > 0, lambda: tf.math.erfinv(x / 8), lambda: x))
    export("While", lambda x: tf.while_loop(lambda y: y[0, 0] < 9, lambda y: [y * 2], [x])[0])
    export("TopKV2 with int64 indices", lambda x: tf.math.top_k(x, index_type=tf.int64).indices)
    export("StatelessShuffle", lambda x: tf.reduce_sum(tf.random.experimental.stateless_shuffle(x, [1, 2])))
    module = tf.Module()
    module.scale = tf.Variable(3.0)
    export("with a variable", lambda x: x * module.scale, module)
    network = keras.Sequential([keras.Input([2]), keras.layers.Dense(3, "relu"), keras.layers.Dense(1)])
    network.export(str(folder / "SavedModel, Keras 3"), verbose=False)
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        x = tf.compat.v1.placeholder(tf.float32, [2, 2])
        y = x * tf.compat.v1.Variable(0.5, use_resource=False)
        session.run(tf.compat.v1.global_variables_initializer())
        tf.compat.v1.saved_model.simple_save(
            session, str(folder / "SavedModel, from a session"), {"x": x}, {"y": y}
        )


def run_models(python, folder):
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch, "results.json")
        subprocess.run([*python, "-I", RUNNER, folder, output], check=True, capture_output=True)
        return json.loads(output.read_bytes())


def should_load(model, release):
    """Later releases drop an attr that they do not know, which `check` still reports."""
    passable = ["unknown_attr"] if by_release()[release].ignores_unknown_attrs else []
    return all(problem.kind in passable for problem in ops.check(model, release=release))


def main(releases):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_models(folder)
        wanted = run_models([sys.executable], folder)
        results = {release: run_models(python_with(release), folder) for release in releases}
        opened = {path.name: models.open(path) for path in folder.iterdir()}

    print("| Model | `supported` | Predicted to load | Loaded and ran | Gave another result |")
    print("|---|---|---|---|---|")
    right, status = 0, 0
    for name, model in sorted(opened.items()):
        predicted = [release for release in releases if should_load(model, release)]
        ran = [release for release in releases if "outputs" in results[release][name]]
        other = [release for release in ran if results[release][name] != wanted[name]]
        supported = [release for release in ops.supported(model) if release in releases]
        if any(results[release][name] != wanted[name] for release in supported):
            status = 1
        cells = [ranges(each) or "none" for each in (supported, predicted, ran, other)]
        print(f"| {name.removesuffix('.pb')} | {' | '.join(cells)} |")
        for release in releases:
            if (release in predicted) == (release in ran):
                right += 1
            else:
                print(f"{name} in {release}: {results[release][name]}", file=sys.stderr)
    total = len(opened) * len(releases)
    print(f"\n{right} of {total} predictions were right.")
    return status


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:] or ops.releases()))
