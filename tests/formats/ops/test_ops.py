from importlib import resources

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
    arguments = [argument.name for argument in function.signature.input_arg]
    for argument in function.signature.input_arg:
        model.graph.node.add(name=argument.name, op="Placeholder", attr={"dtype": {"type": argument.type}})
    model.graph.node.add(name="call", op=function.signature.name, input=arguments)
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
    # Converting or freezing a model, as other tests do, registers these.
    names -= {"TFLite_Detection_PostProcess", "UnidirectionalSequenceRnn", "UnidirectionalSequenceLstm"}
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


def since(release):
    return ops.releases()[ops.releases().index(release) :]


def test_every_release_is_shipped_in_little_room():
    assert ops.releases()[:24] == ["1.15", *(f"2.{minor}" for minor in range(23))]
    assert len(resources.files(ops).joinpath("releases.json.gz").read_bytes()) < 500_000


def test_a_patch_number_is_ignored():
    assert [len(ops.check(product(True), release=each)) for each in ("2.15.1", "2.16.0")] == [1, 0]


@pytest.mark.shared
@corpus.needs_shared
def test_the_oldest_list_is_that_of_another_run():
    theirs = tfproto.load(corpus.SHARED / "corpus/models/ops_old.pb", OpList)
    every_op = GraphDef(node=[{"op": op.name} for op in theirs.op])
    assert ops.registry("1.15") == ops.stripped_op_list(every_op, theirs)


@pytest.mark.parametrize(
    ("arguments", "error", "text"),
    [
        ({"release": "1.14"}, ValueError, "only for 1.15, 2.0, "),
        ({"release": 2.10}, TypeError, "a string"),
        ({"op_list": "2.4"}, TypeError, "release='2.4'"),
        ({"op_list": OpList(), "release": "2.4"}, ValueError, "not both"),
    ],
)
def test_a_runtime_is_named_in_one_clear_way(arguments, error, text):
    with pytest.raises(error, match=text):
        ops.check(GraphDef(), **arguments)


def product(grad_a):
    return graph("MatMul", f'input: ["x", "x"] {FLOAT} {attr("grad_a", f"b: {grad_a}")}')


def cast_to(number):
    return graph("Cast", f'input: "x" {attr("SrcT", "type: DT_FLOAT")} {attr("DstT", f"type: {number}")}')


def needing(version):
    return GraphDef(versions={"min_consumer": version})


# tests/confirm_releases.py loads such graphs in each release. The graph versions of 1.15 and 2.0 are 134 and 119.
SUMMARIES = [
    (GraphDef(), "1.15", ""),
    (graph("Erfinv", f'input: "x" {FLOAT}'), "2.1", "; 2.0 lacks Erfinv"),
    (product(True), "2.16", "; 2.15 lacks MatMul's attr grad_a"),
    (product(False), "2.16", "; stripping default attrs adds 1.15 to 2.15"),
    (cast_to(24), "2.12", "; 2.11 refuses the value of Cast's attr DstT"),
    (needing(135), "2.1", "; 2.0 refuses the graph's version"),
]


@pytest.mark.parametrize(("graph", "first", "rest"), SUMMARIES)
def test_which_releases_and_why_no_others(graph, first, rest):
    found = ops.compatibility(graph)
    assert found.supported == ops.supported(graph) == since(first)
    assert str(found) == f"its ops are in TensorFlow {first} to {ops.releases()[-1]}{rest}"
    assert found.supported == [each for each in ops.releases() if not ops.check(graph, release=each)]


def test_a_summary_names_a_few_ops_and_counts_the_rest():
    custom = GraphDef(node=[{"name": name, "op": f"My{name}"} for name in "ABCDEF"])
    last = ops.releases()[-1]
    assert str(ops.compatibility(custom)) == (
        f"its ops are in no release of TensorFlow from 1.15 to {last}; {last} lacks MyA, MyB, MyC, MyD and 2 more"
    )


def test_stripping_does_not_help_where_it_removes_an_attr_that_is_required():
    meta = MetaGraphDef(graph_def=product(False))
    assert "2.4" in ops.compatibility(meta).after_stripping
    theirs = meta.meta_info_def.stripped_op_list.op.add(name="MatMul")
    theirs.attr.add(name="grad_a", type="bool", default_value={"b": False})
    theirs.attr.add(name="T", type="type", default_value={"type": 1})
    assert ops.compatibility(meta).after_stripping == []
    assert [each.kind for each in ops.check(ops.strip_default_attrs(meta), release="2.4")] == ["missing_attr"]


def test_an_op_list_of_your_own_says_nothing_of_graph_versions():
    assert ops.check(needing(10**6), OpList()) == []
    assert "graph version" in ops.scope(OpList())[1]
    assert "graph version" in ops.scope()[0]


def agrees_with_each_check(model):
    found, stripped = ops.compatibility(model), ops.strip_default_attrs(model)
    assert ops.check(model) == []
    assert found.supported == [each for each in ops.releases() if not ops.check(model, release=each)]
    assert {*found.supported, *found.after_stripping} == {*found.supported, *ops.supported(stripped)}


@corpus.each("models", lambda entry: entry["kind"] != "OpList")
def test_a_real_model_raises_no_alarm(path, expected):
    for model in models.open_all(path):
        agrees_with_each_check(model)


@pytest.mark.shared
@corpus.needs_shared
@pytest.mark.parametrize("name", ["counter", "half_plus_two_tf2"])
def test_a_published_model_raises_no_alarm(name):
    agrees_with_each_check(models.open(corpus.SHARED / "public" / name))
