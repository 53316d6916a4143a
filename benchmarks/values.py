"""Messages as dicts."""

from collections.abc import Iterator
from pathlib import Path
from random import Random

from google.protobuf import json_format

import tfproto
from benchmarks.timing import Row, race


def run(folder: Path) -> Iterator[Row]:
    import tensorflow as tf
    from tensorflow.python.client import pywrap_tf_session as session

    with tf.Graph().as_default() as graph:
        x = tf.compat.v1.placeholder(tf.float32, [None, 32, 32, 3])
        for layer in range(60):
            kernel = tf.Variable(tf.random.normal([1 + layer % 3, 3, 3, 3]))
            x = tf.nn.relu(tf.nn.conv2d(x, kernel, 1, "SAME") + x)
        tf.gradients(tf.reduce_sum(x), tf.compat.v1.trainable_variables())
    nodes = graph.as_graph_def(add_shapes=True).SerializeToString()
    yield from both_ways("a training graph", [tfproto.GraphDef.parse_from(nodes)])
    ops = tfproto.OpList.parse_from(session.TF_GetBuffer(session.TF_GetAllOpList())).op
    yield from both_ways("real OpDefs", list(ops))
    random = Random(0)
    yield from both_ways("Examples of uneven sizes", [example(random) for _ in range(1000)])


def example(random: Random) -> tfproto.Example:
    features = {
        "label": {"int64_list": {"value": [random.randrange(10)]}},
        "tokens": {"int64_list": {"value": [random.randrange(30_000) for _ in range(random.randrange(60))]}},
        "scores": {"float_list": {"value": [random.random() for _ in range(random.randrange(8))]}},
        "id": {"bytes_list": {"value": [random.randbytes(random.randrange(4, 40))]}},
    }
    return tfproto.Example.from_dict({"features": {"feature": features}})


def both_ways(label: str, messages: list) -> Iterator[Row]:
    """Each side reads the dicts that it wrote. The peer is quickest with the schema's own names."""
    cls = type(messages[0])

    def ours() -> list[dict]:
        return [message.to_dict() for message in messages]

    def peer() -> list[dict]:
        return [json_format.MessageToDict(message, preserving_proto_field_name=True) for message in messages]

    yield Row(f"`to_dict`, {label}", "`MessageToDict`", *race(ours, peer), 2.5)
    our_dicts, peer_dicts = ours(), peer()
    times = race(
        lambda: [cls.from_dict(each) for each in our_dicts],
        lambda: [json_format.ParseDict(each, cls()) for each in peer_dicts],
    )
    yield Row(f"`from_dict`, {label}", "`ParseDict`", *times, 2.5)
