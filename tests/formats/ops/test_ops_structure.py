"""Faults in how a graph is put together. TensorFlow is asked about every case."""

import pytest

import tfproto
from tfproto import GraphDef, MetaGraphDef
from tfproto.formats import models, ops

FLOAT, INT = {"type": 1}, {"type": 3}


def node(name, op, *inputs, **attrs):
    return {"name": name, "op": op, "input": inputs, "attr": attrs}


def same(name, *inputs, **attrs):
    return node(name, "Identity", *inputs, **{"T": FLOAT} | attrs)


def const(name, dtype=1, **values):
    return node(name, "Const", dtype={"type": dtype}, value={"tensor": {"dtype": dtype, **values}})


def floats(count):
    return {"list": {"type": [1] * count}}


def func(name, **attrs):
    return {"func": {"name": name, "attr": attrs}}


def function(*nodes, name="f", returns="a", arguments="a", dtype=1, attrs=(), **more):
    signature = {
        "name": name,
        "input_arg": [{"name": each, "type": 1} for each in arguments],
        "output_arg": [{"name": "out", "type": dtype}],
        "attr": [{"name": each, "type": "type"} for each in attrs],
        "control_output": list(more.get("control_ret", ())),
    }
    return {"signature": signature, "node_def": nodes, "ret": {"out": returns} if returns else {}, **more}


def graph(*nodes, functions=(), gradient=(), **versions):
    return GraphDef.from_dict(
        {
            "node": [const("x", float_val=[1]), *nodes],
            "library": {"function": functions, "gradient": gradient},
            "versions": {"producer": 1000, **versions},
        }
    )


def call(*inputs, f="f", outputs=1):
    return node("n", "PartitionedCall", *inputs, Tin=floats(len(inputs)), Tout=floats(outputs), f=func(f))


def inside(*nodes, returns="i:output:0", **more):
    return graph(call("x"), functions=[function(*nodes, returns=returns, **more)])


def branch(*functions, then="f", otherwise="f"):
    attrs = {"Tin": floats(1), "Tout": floats(1), "then_branch": func(then), "else_branch": func(otherwise)}
    choice = node("n", "If", "x", "x", Tcond=FLOAT, **attrs)
    return graph(choice, functions=[function(), *functions])


def case(*names):
    branches = {"list": {"func": [{"name": name} for name in names]}}
    choice = node("n", "Case", "one", "x", Tin=floats(1), Tout=floats(1), branches=branches)
    return graph(const("one", 3, int_val=[1]), choice, functions=[function(), TAKES_TWO])


def loop(body):
    """Repeat until x is 0."""
    cast = node("i", "Cast", "a", SrcT=FLOAT, DstT={"type": 10})
    nonzero = function(cast, name="nonzero", returns="i:y:0", dtype=10)
    repeat = node("n", "While", "x", T=floats(1), cond=func("nonzero"), body=func(body))
    return graph(repeat, functions=[function(const("zero"), returns="zero:output:0"), nonzero, TAKES_TWO])


TAKES_TWO = function(name="two", arguments="ab", returns="b")
TEMPLATE = function(same("i", "a", T={"placeholder": "T"}), returns="i:output:0", attrs=["T"])
PAIR = node("pair", "IdentityN", "x", "x", T=floats(2))
INNER_PAIR = node("pair", "IdentityN", "a", "a", T=floats(2))
VARIABLE = node("v", "VariableV2", dtype=FLOAT, shape={"shape": {}})
ASSIGN = node("assign", "Assign", "v", "x", T=FLOAT)
TOP = node("top", "TopKV2", "row", "k", T=FLOAT)
FOR_TOP = [const("row", tensor_shape={"dim": [{"size": 1}]}), const("k", 3, int_val=[1])]
V1_LOOP = [
    node("enter", "Enter", "x", T=FLOAT, frame_name={"s": b"loop"}),
    node("merge", "Merge", "enter", "next", T=FLOAT, N={"i": 2}),
    node("less", "Less", "merge", "merge", T=FLOAT),
    node("cond", "LoopCond", "less"),
    node("switch", "Switch", "merge", "cond", T=FLOAT),
    node("next", "NextIteration", "switch:1", T=FLOAT),
    node("n", "Exit", "switch", T=FLOAT),
]

SOUND = {
    "nodes out of order": graph(same("n", "later:0", "^x"), same("later", "x")),
    "unusual name": graph(same("9.a/b-c_>d", "x"), same("n", "9.a/b-c_>d")),
    "a reference read as a value": graph(VARIABLE, ASSIGN, same("n", "assign")),
    "a dtype that an attr's default gives": graph(node("s", "Shape", "x", T=FLOAT), same("n", "s", T=INT)),
    "outputs of several dtypes": graph(
        TOP, node("n", "IdentityN", "top:1", "top", T={"list": {"type": [3, 1]}}), *FOR_TOP
    ),
    "second output": graph(PAIR, same("n", "pair:1")),
    "TensorFlow 1 loop": graph(*V1_LOOP),
    "placed with a node": graph(same("n", "x", _class={"list": {"s": [b"loc:@x"]}})),
    "placeholder in a private attr": graph(same("n", "x", _own={"placeholder": "T"})),
    "direct call": graph(node("n", "f", "x", "^x"), functions=[function()]),
    "direct call with an attr to spare": graph(node("n", "f", "x", spare=FLOAT), functions=[function()]),
    "function given twice": graph(call("x"), functions=[function(), function()]),
    "template": graph(node("n", "f", "x", T=FLOAT), functions=[TEMPLATE]),
    "op as a function": graph(
        node("n", "SymbolicGradient", "x", "x", Tin=floats(2), Tout=floats(1), f=func("Neg", T=FLOAT))
    ),
    "branch": branch(),
    "case": case("f", "f"),
    "loop": loop("f"),
    "inside: out of order": inside(same("i", "j:output:0", "^j"), same("j", "a")),
    "inside: second output": inside(INNER_PAIR, same("i", "pair:output:1")),
    "inside: a whole list": inside(
        INNER_PAIR, node("i", "AddN", "pair:output", T=FLOAT, N={"i": 2}), returns="i:sum:0"
    ),
    "inside: control input from an argument": inside(same("i", "a", "^a")),
    "inside: control result": inside(same("i", "a"), control_ret={"done": "i"}),
    "inside: placed with an outer node": inside(same("i", "a", _class={"list": {"s": [b"loc:@outer"]}})),
    "inside: argument with index": inside(same("i", "a:0")),
}

# Each has its graph, and the kind, node and function of its one problem.
FAULTY = {
    "input names no node": (graph(same("n", "gone")), "edge", "n", None),
    "empty input": (graph(same("n", "")), "edge", "n", None),
    "control input names no node": (graph(same("n", "x", "^gone")), "edge", "n", None),
    "control input with an index": (graph(same("n", "x", "^x:0")), "edge", "n", None),
    "output past the last": (graph(same("n", "x:1")), "edge", "n", None),
    "output past a list": (graph(PAIR, same("n", "pair:2")), "edge", "n", None),
    "output of an op with none": (graph(node("no", "NoOp"), same("n", "no")), "edge", "n", None),
    "output past a function's": (
        graph(node("c", "f", "x"), same("n", "c:1"), functions=[function()]),
        "edge", "n", None,
    ),
    "input of another dtype": (graph(same("n", "x", T=INT)), "dtype", "n", None),
    "second output of another dtype": (graph(TOP, *FOR_TOP, same("n", "top:1")), "dtype", "n", None),
    "input after a list": (
        graph(node("n", "ConcatV2", "row", "row", "x", T=FLOAT, N={"i": 2}), *FOR_TOP),
        "dtype", "n", None,
    ),
    "value for a reference": (graph(node("n", "Assign", "x", "x", T=FLOAT)), "dtype", "n", None),
    "constant of another dtype": (
        graph(node("n", "Const", dtype=FLOAT, value={"tensor": {"dtype": 2}})),
        "dtype", "n", None,
    ),
    "direct call with another dtype": (
        graph(const("k", 3), node("n", "f", "k"), functions=[function()]),
        "dtype", "n", None,
    ),
    "inside: argument of another dtype": (
        inside(node("i", "Cast", "a", SrcT=INT, DstT=FLOAT), returns="i:y:0"),
        "dtype", "i", "f",
    ),
    "inside: input of another dtype": (inside(const("k", 3), same("i", "k:output:0")), "dtype", "i", "f"),
    "inside: result of another dtype": (inside(const("i", 3)), "dtype", "", "f"),
    "own input": (graph(same("n", "n")), "edge", "n", None),
    "cycle": (graph(same("n", "m"), same("m", "x", "^n")), "edge", "n", None),
    "placed with no node": (graph(same("n", "x", _class={"list": {"s": [b"loc:@gone"]}})), "edge", "n", None),
    "repeated name": (graph(same("n", "x"), same("n", "x")), "node_name", "n", None),
    "name with a space": (graph(same("a b", "x"), same("n", "x")), "node_name", "a b", None),
    "name with a bare >": (graph(same("a>_", "x"), same("n", "x")), "node_name", "a>_", None),
    "no name": (graph(same("", "x"), same("n", "x")), "node_name", "", None),
    "placeholder": (graph(same("n", "x", T={"placeholder": "T"})), "invalid_attr", "n", None),
    "missing function": (graph(call("x")), "unknown_function", "n", None),
    "unnamed function": (graph(call("x", f="")), "unknown_function", "n", None),
    "missing branch": (branch(then="gone"), "unknown_function", "n", None),
    "missing case": (case("f", "gone"), "unknown_function", "n", None),
    "missing loop body": (loop("gone"), "unknown_function", "n", None),
    "missing gradient": (
        graph(call("x"), functions=[function()], gradient=[{"function_name": "f", "gradient_func": "gone"}]),
        "unknown_function", "", None,
    ),
    "direct call with too many": (graph(node("n", "f", "x", "x"), functions=[function()]), "inputs", "n", None),
    "direct call with too few": (graph(node("n", "f"), functions=[function()]), "inputs", "n", None),
    "direct call, control first": (graph(node("n", "f", "^x", "x"), functions=[function()]), "inputs", "n", None),
    "call with too many": (graph(call("x", "x"), functions=[function()]), "inputs", "n", None),
    "call with too few": (graph(call(), functions=[function()]), "inputs", "n", None),
    "call expects more": (graph(call("x", outputs=2), functions=[function()]), "function", "n", None),
    "call expects fewer": (graph(call("x", outputs=0), functions=[function()]), "function", "n", None),
    "branch takes more": (branch(TAKES_TWO, then="two"), "inputs", "n", None),
    "case takes more": (case("f", "two"), "inputs", "n", None),
    "loop body takes more": (loop("two"), "inputs", "n", None),
    "template without its attr": (graph(node("n", "f", "x"), functions=[TEMPLATE]), "missing_attr", "n", None),
    "two functions of one name": (
        graph(call("x"), functions=[function(same("i", "a")), function()]),
        "function", "", "f",
    ),
    "function named as an op": (graph(call("x", f="Neg"), functions=[function(name="Neg")]), "function", "", "Neg"),
    "newer graph version": (graph(same("n", "x"), min_consumer=10**6), "version", "", None),
    "graph version ruled out": (graph(same("n", "x"), bad_consumers=range(9999)), "version", "", None),
    "inside: input names no node": (inside(same("i", "gone:output:0")), "edge", "i", "f"),
    "inside: input names no argument": (inside(same("i", "b")), "edge", "i", "f"),
    "inside: input from the main graph": (inside(same("i", "x")), "edge", "i", "f"),
    "inside: control input names no node": (inside(same("i", "a", "^gone")), "edge", "i", "f"),
    "inside: output not named": (inside(same("j", "a"), same("i", "j:0")), "edge", "i", "f"),
    "inside: bare node": (inside(same("j", "a"), same("i", "j")), "edge", "i", "f"),
    "inside: output misnamed": (inside(same("j", "a"), same("i", "j:y:0")), "edge", "i", "f"),
    "inside: output past a list": (inside(INNER_PAIR, same("i", "pair:output:2")), "edge", "i", "f"),
    "inside: past an argument": (inside(same("i", "a:1")), "edge", "i", "f"),
    "inside: cycle": (inside(same("i", "j:output:0"), same("j", "i:output:0")), "edge", "i", "f"),
    "inside: repeated name": (inside(same("i", "a"), same("i", "a")), "node_name", "i", "f"),
    "inside: name with a space": (inside(same("i", "a"), same("a b", "a")), "node_name", "a b", "f"),
    "inside: repeated argument": (graph(call("x", "x"), functions=[function(arguments="aa")]), "function", "", "f"),
    "inside: unbound placeholder": (inside(same("i", "a", T={"placeholder": "T"})), "invalid_attr", "i", "f"),
    "inside: missing function": (inside(call("a", f="gone"), returns="n:output:0"), "unknown_function", "n", "f"),
    "inside: call with too many": (
        graph(call("x"), functions=[function(node("i", "two", "a", "a", "a"), returns="i:out:0"), TAKES_TWO]),
        "inputs", "i", "f",
    ),
    "inside: result names no node": (inside(), "edge", "", "f"),
    "inside: result misnamed": (inside(same("i", "a"), returns="i:y:0"), "edge", "", "f"),
    "inside: no result": (inside(returns=None), "function", "", "f"),
    "inside: node named as an argument": (inside(same("a", "a"), returns="a:output:0"), "node_name", "a", "f"),
}  # fmt: skip


def run(tf, graph):
    """TensorFlow looks into a function only when it is about to run it."""
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tfproto.convert(graph, tf.compat.v1.GraphDef), name="")
        last = session.graph.get_operation_by_name("n")
        session.run([last, *last.outputs], options=tf.compat.v1.RunOptions(timeout_in_ms=20_000))


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_graph_has_no_problem(name):
    assert ops.check(SOUND[name]) == []


@pytest.mark.live
@pytest.mark.parametrize("name", SOUND)
def test_tensorflow_runs_the_sound_graphs(tf, name):
    run(tf, SOUND[name])


@pytest.mark.parametrize("name", FAULTY)
def test_a_fault_is_found_once_and_rules_out_every_release(name):
    faulty, *wanted = FAULTY[name]
    assert [[each.kind, each.node, each.function] for each in ops.check(faulty)] == [wanted]
    assert ops.supported(MetaGraphDef(graph_def=faulty)) == []


@pytest.mark.live
@pytest.mark.parametrize("name", FAULTY)
def test_tensorflow_refuses_the_faulty_graphs(tf, name):
    with pytest.raises((ValueError, tf.errors.OpError)):
        run(tf, FAULTY[name][0])


@pytest.mark.live
def test_a_control_result_must_name_a_node_for_a_saved_model_to_load(tf, tmp_path):
    module = tf.Module()
    module.count = tf.Variable(0)
    module.add = tf.function(lambda: module.count.assign_add(1), input_signature=[])
    tf.saved_model.save(module, str(tmp_path))
    model = models.open(tmp_path)
    results = next(each.control_ret for each in model.graph.library.function if each.control_ret)
    results[min(results)] = "gone"
    tfproto.save(model.proto, model.path)
    assert [problem.kind for problem in ops.check(model)] == ["edge"]
    with pytest.raises(KeyError, match="gone"):
        tf.saved_model.load(str(tmp_path))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("input names no node", "node 'n': input 'gone' names no node"),
        (
            "input of another dtype",
            "node 'n': input 0 of op 'Identity' must be int32, but op 'Const' gives float32",
        ),
        ("constant of another dtype", "node 'n': its value is float64, but its attr 'dtype' is float32"),
        ("inside: repeated name", "node 'i' in function 'f': another node has the same name"),
        ("inside: no result", "function 'f': nothing is returned for output 'out'"),
        (
            "missing gradient",
            "the graph: the table of gradients names function 'gone', which is not in the library",
        ),
    ],
)
def test_a_problem_says_where_it_is(name, text):
    assert [str(problem) for problem in ops.check(FAULTY[name][0])] == [text]


def test_alike_nodes_are_each_reported_in_the_order_of_the_graph():
    faulty = graph(node("a", "Nope"), same("b", "gone"), node("c", "Nope"), same("d", "x", "x"))
    assert [problem.node for problem in ops.check(faulty)] == ["a", "b", "c", "d"]


def test_a_long_cycle_needs_no_recursion():
    ring = graph(*(same(f"n{i}", f"n{(i + 1) % 3000}") for i in range(3000)))
    assert [problem.message for problem in ops.check(ring)] == ["it depends on its own output"]


@pytest.mark.live
def test_what_tensorflow_builds_raises_no_alarm(tf, tmp_path):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    module = tf.Module()
    module.scale = tf.Variable(2.0)

    @tf.custom_gradient
    def clipped(x):
        return x * 1, lambda upstream: tf.clip_by_value(upstream, -1, 1)

    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = tf.map_fn(lambda row: tf.cond(row > 0, lambda: clipped(row), lambda: -row), x * module.scale)
            y = tf.switch_case(tf.size(x), [lambda: y, lambda: tf.concat(tf.split(y, 2), 0)])
        return tape.gradient(y, x)

    def total(x):
        return tf.data.Dataset.from_tensor_slices(x).map(tf.square).reduce(0.0, tf.add)

    spec = tf.TensorSpec([2])
    traced = {
        each.__name__: tf.function(each, autograph=False).get_concrete_function(spec)
        for each in (slope, total)
    }
    tf.saved_model.save(module, str(tmp_path), traced)
    lowered = convert_variables_to_constants_v2(traced["slope"]).graph.as_graph_def()
    assert {"While", "StatelessWhile"} & set(ops.used(models.open(tmp_path)))
    assert "NextIteration" in ops.used(lowered)
    assert ops.check(models.open(tmp_path)) == ops.check(lowered) == []
