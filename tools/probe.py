"""Write what the installed TensorFlow accepts to the JSON file that the argument names.

This runs beside every release since 1.15, so it keeps to Python 3.7 and does not import tfproto.
"""

from __future__ import annotations

import importlib
import json
import sys
from typing import Any


def signatures() -> dict[str, str]:
    """Return each op's OpDef, without its prose, in hexadecimal."""
    c_api = importlib.import_module("tensorflow.python.framework.c_api_util").c_api
    op_def = importlib.import_module("tensorflow.core.framework.op_def_pb2")
    ops = op_def.OpList.FromString(c_api.TF_GetBuffer(c_api.TF_GetAllOpList())).op
    for op in ops:
        op.ClearField("summary")
        for part in (op, *op.input_arg, *op.output_arg, *op.attr):
            part.ClearField("description")
    return {op.name: op.SerializeToString(deterministic=True).hex() for op in ops}


def ignores_unknown_attrs(tf: Any) -> bool:
    graph = tf.compat.v1.GraphDef()
    graph.node.add(name="n", op="NoOp").attr["unknown"].b = True
    try:
        with tf.Graph().as_default():
            tf.import_graph_def(graph)
    except (ValueError, tf.errors.OpError):
        return False
    return True


def main(output: str) -> None:
    tf = importlib.import_module("tensorflow")
    types = importlib.import_module("tensorflow.core.framework.types_pb2")
    found = {
        "version": tf.__version__,
        "graph_version": tf.version.GRAPH_DEF_VERSION,
        "last_dtype": max(number for number in types.DataType.values() if number < 100),
        "ops": signatures(),
        "ignores_unknown_attrs": ignores_unknown_attrs(tf),
    }
    with open(output, "w") as file:
        json.dump(found, file)


if __name__ == "__main__":
    main(sys.argv[1])
