"""Op definitions, and the attrs that a node leaves at their defaults."""

import pytest

import tfproto
from tests import corpus
from tfproto import GraphDef, NodeDef
from tfproto.errors import UsageError
from tfproto.formats import models, ops

MODEL = corpus.FIXTURES / "models/tf2"


def conv():
    return NodeDef.from_dict({"name": "conv", "op": "Conv2D", "attr": {"padding": "SAME", "_note": 7}})


def test_an_op_is_that_of_the_release():
    assert [each.name for each in ops.get("MatMul", "2.4").attr] == ["transpose_a", "transpose_b", "T"]
    assert "grad_a" in [each.name for each in ops.get("MatMul").attr]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [(["Conv2d"], "did you mean 'Conv2D'"), (["DummyMemoryCache", "2.1"], "2.1 has no op.*it is in 2.2 to")],
)
def test_an_unknown_op_says_what_there_is(arguments, words):
    with pytest.raises(UsageError, match=words):
        ops.get(*arguments)


def test_an_attr_is_the_nodes_value_or_else_the_default():
    node = conv()
    values = [ops.attr(node, name) for name in ("padding", "_note", "data_format", "explicit_paddings")]
    assert values == [b"SAME", 7, b"NHWC", []]
    assert node == conv()


def test_the_empty_entry_that_indexing_adds_does_not_hide_a_default():
    node = conv()
    node.attr["dilations"]
    assert ops.attr(node, "dilations") == [1, 1, 1, 1]
    assert ops.add_default_attrs(GraphDef(node=[node])).node[0].attr["dilations"].list.i == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("op", "name", "words"),
    [
        ("Conv2D", "strides", "no default"),
        ("Conv2D", "paddng", "did you mean 'padding'"),
        ("Own", "a", "not TensorFlow's"),
    ],
)
def test_an_attr_without_a_value_is_an_error(op, name, words):
    with pytest.raises(UsageError, match=words):
        ops.attr(NodeDef(name="n", op=op), name)


def test_stripping_undoes_adding_and_the_model_is_unchanged():
    model = models.open(MODEL)
    filled = ops.add_default_attrs(model)
    assert not filled.meta_info_def.stripped_default_attrs
    assert filled.graph_def.library != model.graph.library
    assert ops.strip_default_attrs(filled) == model.meta_graph == models.open(MODEL).meta_graph


def test_the_defaults_are_those_of_the_producer():
    graph = GraphDef(node=[{"name": "m", "op": "MatMul"}, {"name": "own", "op": "Own"}])
    old = tfproto.MetaGraphDef(
        graph_def=graph, meta_info_def={"stripped_op_list": {"op": [ops.get("MatMul", "2.4")]}}
    )
    attrs = [sorted(node.attr) for node in ops.add_default_attrs(old).graph_def.node]
    assert attrs == [["transpose_a", "transpose_b"], []]


@pytest.mark.live
def test_tensorflow_fills_in_the_same_attrs(tf):
    graph = models.open(MODEL).graph
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(tfproto.convert(graph, tf.compat.v1.GraphDef), name="")
    for node, filled in zip(graph.node, ops.add_default_attrs(graph).node, strict=True):
        operation = imported.get_operation_by_name(node.name)
        theirs = tfproto.convert(operation.node_def, NodeDef)
        for name in (each.name for each in operation.op_def.attr):
            assert ops.attr(node, name) == filled.attr[name].to_python() == theirs.attr[name].to_python()
