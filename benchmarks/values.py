"""Messages as Python values: dicts, Builders, `repr` and `diff`."""

import timeit
from collections.abc import Callable, Iterator
from functools import partial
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
    graph_def = tfproto.GraphDef.parse_from(nodes)
    yield from both_ways("a training graph", [graph_def])
    ops = tfproto.OpList.parse_from(session.TF_GetBuffer(session.TF_GetAllOpList())).op
    yield from both_ways("real OpDefs", list(ops))
    random = Random(0)
    yield from both_ways("Examples of uneven sizes", [example(random) for _ in range(1000)])
    yield from small_calls()
    yield from differences(graph_def, random)


def example(random: Random) -> tfproto.Example:
    features = {
        "label": {"int64_list": {"value": [random.randrange(10)]}},
        "tokens": {"int64_list": {"value": [random.randrange(30_000) for _ in range(random.randrange(60))]}},
        "scores": {"float_list": {"value": [random.random() for _ in range(random.randrange(8))]}},
        "id": {"bytes_list": {"value": [random.randbytes(random.randrange(4, 40))]}},
    }
    return tfproto.Example.from_dict({"features": {"feature": features}})


def both_ways(label: str, messages: list) -> Iterator[Row]:
    """`MessageToDict` is quickest with the schema's own names. The constructor reads the same dicts as we do."""
    cls = type(messages[0])

    def ours() -> list[dict]:
        return [message.to_dict() for message in messages]

    def peer() -> list[dict]:
        return [json_format.MessageToDict(message, preserving_proto_field_name=True) for message in messages]

    yield Row(f"`to_dict`, {label}", "`MessageToDict`", *race(ours, peer))
    dicts = ours()

    def from_dicts() -> list:
        return [cls.from_dict(each) for each in dicts]

    def constructed() -> list:
        return [cls(**each) for each in dicts]

    assert from_dicts() == constructed() == messages
    yield Row(f"`from_dict`, {label}", "The constructor", *race(from_dicts, constructed))


def per_call(ours: Callable[[], object], peer: Callable[[], object]) -> tuple[list[float], list[float]]:
    calls = 10_000
    return race(*(partial(timeit.timeit, each, number=calls) for each in (ours, peer)), per=calls)


def small_calls() -> Iterator[Row]:
    x, y, attr = (
        {"name": "x", "type_attr": "T"},
        {"name": "y", "type_attr": "T"},
        {"name": "T", "type": "type"},
    )
    cls = tfproto.OpDef

    def chained() -> tfproto.OpDef:
        return cls.new_builder().set_name("Abs").add_input_arg(x).add_output_arg(y).add_attr(attr).build()

    def constructed() -> tfproto.OpDef:
        return cls(name="Abs", input_arg=[x], output_arg=[y], attr=[attr])

    op = chained()
    assert op == constructed()
    yield Row("A Builder chain with dicts", "The constructor", *per_call(chained, constructed))

    def copied_and_set() -> tfproto.OpDef:
        copy = op.__deepcopy__(None)
        copy.name = "Neg"
        return copy

    assert op.replace(name="Neg") == copied_and_set()
    times = per_call(lambda: op.replace(name="Neg"), copied_and_set)
    yield Row("`replace`, one field", "A copy and an assignment", *times)

    assert eval(repr(op), {"OpDef": cls}) == cls.from_text(str(op))
    yield Row("`repr` of a small message", "protobuf's `str`", *per_call(partial(repr, op), partial(str, op)))


def differences(graph: tfproto.GraphDef, random: Random) -> Iterator[Row]:
    before = tfproto.TensorProto(float_val=[random.random() for _ in range(500_000)])
    after = before.replace()
    for index in range(7, 500_000, 50_000):
        after.float_val[index] += 1

    def by_loop() -> list[tuple[str, float, float]]:
        pairs = enumerate(zip(before.float_val, after.float_val, strict=True))
        return [(f"float_val[{index}]", one, other) for index, (one, other) in pairs if one != other]

    assert tfproto.diff(before, after) == by_loop()
    yield Row(
        "`diff` of 500,000 floats", "A plain loop", *race(partial(tfproto.diff, before, after), by_loop)
    )

    longer = graph.to_builder().add_node(5, {"name": "inserted", "op": "NoOp"}).build()

    def by_name() -> list[tfproto.NodeDef]:
        known = {node.name: node for node in graph.node}
        return [node for node in longer.node if known.get(node.name) != node]

    assert [each.after for each in tfproto.diff(graph, longer)] == by_name()
    times = race(partial(tfproto.diff, graph, longer), by_name)
    yield Row("`diff` of a graph with a node inserted", "A plain loop, by name", *times)
