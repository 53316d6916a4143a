"""prune, rename and set_constant."""

import numpy as np
import pytest

import tfproto
from tests.formats.graphs import zoo
from tests.formats.graphs.building import by_name, call, const, function, graph, node, on_floats, placeholder
from tfproto.errors import DecodeError, UsageError
from tfproto.formats import graphs, ops
from tfproto.formats.tensors import from_numpy, to_numpy


def example():
    """y is -(3 * (the larger half of x * scale))."""
    recorded = {"list": {"shape": [[2]]}}
    return graph(
        placeholder("x"),
        const("scale", [1, 2], _output_shapes=recorded),
        const("axis", 0, "int32"),
        const("anchor", 0),
        node("ready", "NoOp"),
        on_floats("scaled", "Mul", "x", "scale", "^ready", _class=["loc:@anchor"]),
        on_floats("halves", "Split", "axis", "scaled:0", num_split=2),
        call("y", "outer", "halves:1"),
        call("other", "unused", "x"),
        functions=[
            function(
                "outer", "y:y:0", node("x", "inner", "a"), on_floats("y", "Neg", "x:out:0"), effects=["x"]
            ),
            function(
                "inner", "m:z:0", const("scale", 3), on_floats("m", "Mul", "a", "scale:output:0", "^scale")
            ),
            function("slope", "a"),
            function("unused", "a"),
        ],
        gradient=[
            {"function_name": "inner", "gradient_func": "slope"},
            {"function_name": "unused", "gradient_func": "slope"},
        ],
    )


def function_names(edited):
    return [each.signature.name for each in edited.library.function]


def test_pruning_follows_data_control_colocation_and_functions():
    pruned = graphs.prune(example(), ["y:0"])
    assert pruned.node[:] == example().node[:-1]
    assert function_names(pruned) == ["outer", "inner", "slope"]
    assert (len(pruned.library.gradient), pruned.versions.producer) == (1, 1000)
    assert graphs.prune(example(), "halves:1").library == tfproto.FunctionDefLibrary()


def test_a_broken_edge_matters_only_if_it_is_needed():
    broken = graph(placeholder("x"), on_floats("y", "Neg", "gone"))
    assert list(by_name(graphs.prune(broken, ["x"]).node)) == ["x"]
    with pytest.raises(DecodeError, match="'y' has the input 'gone'"):
        graphs.prune(broken, ["y"])


def test_renaming_changes_every_mention_and_leaves_the_functions_alone():
    names = {"x": "scale", "scale": "x", "halves": "parts", "ready": "go", "anchor": "a/b"}
    renamed = graphs.rename(example(), names)
    nodes = by_name(renamed.node)
    assert (nodes["scaled"].input, nodes["y"].input) == (["scale", "x", "^go"], ["parts:1"])
    assert nodes["scaled"].attr["_class"].list.s == [b"loc:@a/b"]
    assert renamed.library == example().library
    assert graphs.rename(renamed, {new: old for old, new in names.items()}) == example()


IN_LIBRARY = {
    "outer": "first",
    "inner": "second",
    "slope": "third",
    "outer/x": "b",
    "outer/y": "c",
    "inner/scale": "d",
}


def test_functions_and_their_nodes_can_be_renamed():
    renamed = graphs.rename(example(), IN_LIBRARY)
    assert function_names(renamed) == ["first", "second", "third", "unused"]
    first = renamed.library.function[0]
    assert (first.node_def[0].op, first.ret["out"], first.control_ret["x"]) == ("second", "c:y:0", "b")
    assert ops.check(renamed) == []


@pytest.mark.parametrize("value", [[3, 4], np.float64([3, 4]), from_numpy([3, 4])])
def test_a_new_value_is_cast_to_the_constants_dtype(value):
    scale = by_name(graphs.set_constant(example(), "scale", value).node)["scale"]
    array = to_numpy(scale.attr["value"].tensor)
    assert (array.dtype, array.tolist(), "_output_shapes" in scale.attr) == (np.float32, [3, 4], True)


def test_a_new_shape_removes_the_recorded_shapes():
    assert "_output_shapes" not in graphs.set_constant(example(), "scale", [[1, 2, 3]]).node[1].attr


@pytest.mark.parametrize(
    ("edit", "arguments", "error", "words"),
    [
        (graphs.prune, [["scalde"]], UsageError, "no node 'scalde'; did you mean 'scale"),
        (graphs.prune, [["halves:2"]], UsageError, "no tensor 'halves:2'"),
        (graphs.prune, [[]], UsageError, "no outputs"),
        (graphs.rename, [{"m": "n"}], UsageError, "did you mean 'inner/m'"),
        (graphs.rename, [{"x": "y"}], UsageError, "taken"),
        (graphs.rename, [{"x": "z", "y": "z"}], UsageError, "taken"),
        (graphs.rename, [{"inner/m": "a"}], UsageError, "taken"),
        (graphs.rename, [{"inner": "Neg"}], UsageError, "taken"),
        (graphs.rename, [{"x": "a b"}], UsageError, "letters, digits"),
        (graphs.set_constant, ["scaled", 1], UsageError, "is a Mul.*did you mean 'scale'"),
        (graphs.set_constant, ["axis", 0.5], ValueError, "constant 'axis'.*whole number"),
        (graphs.set_constant, ["scale", "a"], TypeError, "constant 'scale'"),
    ],
)
def test_a_wrong_edit_names_its_cause_and_changes_nothing(edit, arguments, error, words):
    source = example()
    with pytest.raises(error, match=words):
        edit(source, *arguments)
    assert source == example()


@pytest.mark.live
def test_tensorflow_runs_the_edited_graphs(tf):
    def y(edited, x="x"):
        return zoo.run_graph(tf, edited, {x: [5, 7]}, ["y"])["y"].tolist()

    assert (
        y(example()) == y(graphs.prune(example(), ["y"])) == y(graphs.rename(example(), IN_LIBRARY)) == [-42]
    )
    assert y(graphs.rename(example(), {"x": "scale", "scale": "x", "anchor": "b"}), "scale") == [-42]
    assert y(graphs.set_constant(example(), "inner/scale", 4)) == [-56]
    assert y(graphs.set_constant(example(), "scale", [[1], [2]])) == [[-30, -42]]


@pytest.mark.live
def test_pruning_keeps_the_nodes_that_tensorflow_keeps(tf):
    theirs = tf.compat.v1.graph_util.extract_sub_graph(
        tfproto.convert(example(), tf.compat.v1.GraphDef), ["y"]
    )
    assert graphs.prune(example(), ["y"]).node[:] == tfproto.convert(theirs, tfproto.GraphDef).node[:]


@pytest.mark.live
def test_a_new_shape_passes_through_a_branch_and_a_loop(tf):
    @tf.function
    def doubled(x):
        constant = tf.constant([1.0, 2.0], name="c")
        chosen = tf.cond(x > 0, lambda: constant, lambda: -constant)
        _, looped = tf.while_loop(lambda i, _: i < 2, lambda i, v: (i + 1, v * 2), (0, chosen))
        return tf.identity(chosen, "chosen"), tf.identity(looped, "looped")

    original = doubled.get_concrete_function(tf.TensorSpec([])).graph.as_graph_def()
    changed = graphs.set_constant(original, "c", [1, 2, 3]).to_bytes()
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:
        tf.import_graph_def(tf.compat.v1.GraphDef.FromString(changed), name="")
        sizes = [tf.size(session.graph.get_tensor_by_name(name)) for name in ("chosen:0", "looped:0")]
        assert session.run(sizes, {"x:0": 1}) == [3, 3]
