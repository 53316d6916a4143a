"""Load and run each model in a folder, and write the outputs or the errors as JSON. See confirm_releases.py.

This runs beside every release since 1.15, so it keeps to Python 3.7 and does not import tfproto.
"""

import json
import sys
from pathlib import Path

import numpy as np
import tensorflow.compat.v1 as tf


def run(path):
    with tf.Graph().as_default(), tf.Session() as session:
        if path.is_dir():
            signatures = tf.saved_model.load(session, ["serve"], str(path)).signature_def
            signature = signatures[max(signatures)]
            inputs = [each.name for each in signature.inputs.values()]
            outputs = sorted(each.name for each in signature.outputs.values())
        else:
            tf.import_graph_def(tf.GraphDef.FromString(path.read_bytes()), name="")
            inputs, outputs = ["x:0"], ["y:0"]
        arrays = session.run(outputs, dict.fromkeys(inputs, np.float32([[1, 2], [3, 4]])))
    return [[array.dtype.name, [f"{value:.4g}" for value in array.flat]] for array in arrays]


def main(folder, output):
    results = {}
    for path in Path(folder).iterdir():
        try:
            results[path.name] = {"outputs": run(path)}
        except Exception as error:
            results[path.name] = {"error": f"{type(error).__name__}: {error}"[:500]}
    Path(output).write_text(json.dumps(results))


if __name__ == "__main__":
    main(*sys.argv[1:])
