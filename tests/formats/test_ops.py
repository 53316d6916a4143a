import pytest

import tfproto
from tests import corpus
from tfproto import GraphDef, MetaGraphDef, OpList
from tfproto.formats import models, ops

MODELS = corpus.FIXTURES / "models"
FLOAT = 'attr { key: "T" value { type: DT_FLOAT } }'


def graph(op, body, producer=1000):
    source = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
    return GraphDef.from_text(
        f'{source} node {{ name: "n" op: "{op}" {body} }} versions {{ producer: {producer} }}'
    )


def attr(name, value):
    return f'attr {{ key: "{name}" value {{ {value} }} }}'


CASES = [
    (graph("Neg", f'input: "x" input: "^x" {FLOAT} {attr("_private", "i: 1")}'), []),
    (graph("Nope", ""), [("unknown_op", None)]),
    (graph("Neg", 'input: "x"'), [("missing_attr", "T")]),
    (graph("Neg", f'input: "x" {attr("T", "i: 1")}'), [("invalid_attr", "T")]),
    (graph("Neg", f'input: "x" {attr("T", "type: DT_STRING")}'), [("invalid_attr", "T")]),
    (graph("Identity", f'input: "x" {attr("T", "type: DT_INVALID")}'), [("invalid_attr", "T")]),
    (graph("Neg", f'input: "x" input: "x" {FLOAT}'), [("inputs", None)]),
    (graph("Neg", f'input: "^x" input: "x" {FLOAT}'), [("inputs", None)]),
    (graph("AddN", f'input: ["x", "x"] {FLOAT} {attr("N", "i: 2")}'), []),
    (graph("AddN", f'input: ["x", "x"] {FLOAT} {attr("N", "i: 3")}'), [("inputs", None)]),
    (graph("AddN", f"{FLOAT} {attr('N', 'i: 0')}"), [("invalid_attr", "N")]),
    (graph("IdentityN", f'input: ["x", "x"] {attr("T", "list { type: [DT_FLOAT, DT_FLOAT] }")}'), []),
    (graph("IdentityN", attr("T", "list {}")), [("invalid_attr", "T")]),
    (graph("IdentityN", f'input: "x" {attr("T", "list { i: 1 }")}'), [("invalid_attr", "T")]),
    (graph("BatchCholesky", f'input: "x" {FLOAT}', 12), []),
    (graph("BatchCholesky", f'input: "x" {FLOAT}', 13), [("deprecated_op", None)]),
]


@pytest.mark.parametrize(("graph", "wanted"), CASES)
def test_problems(graph, wanted):
    assert [(problem.kind, problem.attr) for problem in ops.check(graph)] == wanted


@pytest.mark.live
@pytest.mark.parametrize(("graph", "wanted"), CASES)
def test_tensorflow_refuses_the_same_graphs(tf, graph, wanted):
    with tf.Graph().as_default():
        try:
            tf.import_graph_def(tfproto.convert(graph, tf.compat.v1.GraphDef))
        except (ValueError, tf.errors.OpError):
            assert wanted
        else:
            assert not wanted


@pytest.mark.parametrize("truncate", [False, True])
def test_an_attr_that_the_runtime_lacks_is_mendable_at_its_default(truncate):
    old = ops.registry()
    (cast,) = (op for op in old.op if op.name == "Cast")
    assert cast.attr.pop().name == "Truncate"
    types = attr("SrcT", "type: DT_FLOAT") + attr("DstT", "type: DT_INT32")
    casting = graph("Cast", f'input: "x" {types} {attr("Truncate", f"b: {truncate}")}')
    (problem,) = ops.check(casting, old)
    assert (problem.node, problem.op, problem.attr, problem.function) == ("n", "Cast", "Truncate", None)
    assert problem.mendable == ("strip" in problem.message) == (not truncate)
    assert len(ops.check(ops.strip_default_attrs(casting), old)) == truncate
    assert "Truncate" in casting.node[1].attr


def test_an_unknown_op_in_a_branch_is_the_only_problem():
    model = models.open(MODELS / "tf2")
    assert "Erf" in ops.used(model) and "Erf" not in [
        op.name for op in model.meta_graph.meta_info_def.stripped_op_list.op
    ]
    ((function, node),) = ((f, n) for f in model.graph.library.function for n in f.node_def if n.op == "Erf")
    node.op = "MyCustomOp"
    model.graph.node.add(name="call", op=function.signature.name)
    (problem,) = ops.check(model.meta_graph)
    assert (problem.op, problem.node, problem.function) == ("MyCustomOp", node.name, function.signature.name)
    assert function.signature.name not in ops.used(model.graph)


def test_function_templates_are_not_false_alarms():
    body = (
        f'node_def {{ name: "sum" op: "AddN" input: "xs" {attr("N", "placeholder: " + repr("N"))} {FLOAT} }}'
    )
    body += f'node_def {{ name: "again" op: "AddN" input: "parts:output" {attr("N", "i: 2")} {FLOAT} }}'
    assert (
        ops.check(GraphDef.from_text(f'library {{ function {{ signature {{ name: "f" }} {body} }} }}')) == []
    )


def test_defaults_are_compared_by_value():
    default = "tensor { dtype: DT_INT8 tensor_shape { dim { size: 2 } } int_val: 1 }"
    op_list = OpList.from_text(
        f'op {{ name: "Op" attr {{ name: "a" type: "tensor" default_value {{ {default} }} }} }}'
    )
    for values, kept in (("int_val: [1, 1]", False), ("int_val: [1, 2]", True)):
        stripped = ops.strip_default_attrs(
            graph("Op", attr("a", default.replace("int_val: 1", values))), op_list
        )
        assert ("a" in stripped.node[1].attr) == kept


@pytest.mark.live
@corpus.each("models", lambda entry: entry["kind"] != "OpList")
def test_stripping_agrees_with_tensorflow(tf, path, expected):
    from tensorflow.python.framework import meta_graph

    for model in models.open_all(path):
        ours = model.meta_graph or MetaGraphDef(graph_def=model.graph)
        theirs = tfproto.convert(ours, tf.compat.v1.MetaGraphDef)
        assert ops.stripped_op_list(theirs) == tfproto.convert(
            meta_graph.stripped_op_list_for_graph(theirs.graph_def), OpList
        )
        meta_graph.strip_graph_default_valued_attrs(theirs)
        assert ops.strip_default_attrs(ours).to_text() == tfproto.convert(theirs, MetaGraphDef).to_text()


@pytest.mark.live
def test_the_registry_is_current(tf):
    from tensorflow.python.client import pywrap_tf_session as session
    from tensorflow.python.framework import op_def_registry

    names = {op.name for op in OpList.parse_from(session.TF_GetBuffer(session.TF_GetAllOpList())).op}
    assert {op.name for op in ops.registry().op} == names
    assert all(op == tfproto.convert(op_def_registry.get(op.name), tfproto.OpDef) for op in ops.registry().op)


@pytest.mark.shared
@corpus.needs_shared
def test_a_tf2_model_against_the_ops_of_tensorflow_1():
    folder = corpus.SHARED / "corpus/models"
    problems = ops.check(models.open(folder / "tf2"), tfproto.load(folder / "ops_old.pb", OpList))
    assert {(p.op, p.attr, p.mendable) for p in problems} == {
        ("DisableCopyOnRead", None, False),
        ("VarHandleOp", "debug_name", False),
    }


def test_a_newer_producers_defaults_come_from_its_stored_list():
    meta = MetaGraphDef(graph_def=graph("NoOp", attr("newer", "b: false")))
    meta.meta_info_def.stripped_op_list.op.add(name="NoOp").attr.add(
        name="newer", type="bool", default_value={"b": False}
    )
    assert [problem.mendable for problem in ops.check(meta)] == [True]
    assert ops.check(ops.strip_default_attrs(meta)) == []
