"""freeze, on graphs that are written by hand and on the fixtures. These tests need no TensorFlow."""

import shutil

import numpy as np
import pytest

import tfproto
from tests import corpus
from tests.formats.graphs.building import (
    by_name,
    call,
    const,
    dense_parts,
    function,
    graph,
    node,
    on_floats,
    placeholder,
)
from tfproto import DT_FLOAT, DT_INT64, DT_STRING
from tfproto.errors import DecodeError, LimitError, UnsupportedError, UsageError
from tfproto.formats import checkpoints, graphs, models, ops
from tfproto.formats.tensors import to_numpy

WEIGHT = np.float32([1, 2])


def variable(name, op="VariableV2", shape=(2,), **attrs):
    return node(name, op, dtype=DT_FLOAT, shape={"shape": shape}, **attrs)


def signature(inputs, outputs):
    return {
        "inputs": {key: {"name": name} for key, name in inputs.items()},
        "outputs": {key: {"name": name} for key, name in outputs.items()},
    }


@pytest.fixture
def save(tmp_path):
    """Write a .meta file of a graph, beside a checkpoint."""

    def save(graph_def, weights=None, **fields):
        checkpoints.save(tmp_path / "model", weights or {"w": WEIGHT})
        tfproto.save(
            tfproto.MetaGraphDef.from_dict({"graph_def": graph_def, **fields}), tmp_path / "model.meta"
        )
        return tmp_path / "model.meta"

    return save


def ops_by_name(frozen):
    return {each.name: each.op for each in frozen.node}


def value(frozen, name):
    return to_numpy(by_name(frozen.node)[name].attr["value"].tensor)


LINEAR = [
    placeholder("x"),
    variable("w"),
    on_floats("y", "Mul", "x", "w", _class=["loc:@w"]) | {"device": "/gpu:0"},
]


@pytest.mark.parametrize(
    "name", ["models/tf2", "models/tf1_two_tag_sets", "weights/keras2_saved", "weights/keras3_export"]
)
def test_a_saved_model_becomes_a_sound_graph_with_the_signatures_names(name):
    model = next(each for each in models.open_all(corpus.FIXTURES / name) if each.tags == ["serve"])
    before = model.proto.to_bytes(deterministic=True)
    frozen = graphs.freeze(model)
    assert frozen == graphs.freeze(corpus.FIXTURES / name)
    assert model.proto.to_bytes(deterministic=True) == before
    assert ops.check(frozen) == []
    inputs, outputs = dense_parts(model.inputs), dense_parts(model.outputs)
    assert frozen == graphs.prune(frozen, [*inputs, *outputs])
    assert sorted(each.name for each in frozen.node if "Placeholder" in each.op) == sorted(inputs)
    assert not [op for op in ops.used(frozen) if "Var" in op or "Call" in op]


def test_a_variable_becomes_a_constant_and_placement_is_cleared(save):
    frozen = graphs.freeze(save(graph(*LINEAR, on_floats("train", "AssignAdd", "w", "x"))))
    assert ops_by_name(frozen) == {"x": "Placeholder", "w": "Const", "y": "Mul"}
    assert value(frozen, "w").tolist() == [1, 2]
    assert (frozen.node[-1].device, list(frozen.node[-1].attr)) == ("", ["T"])


def test_default_attrs_are_spelled_out(save):
    frozen = graphs.freeze(save(graph(placeholder("x"), on_floats("y", "LeakyRelu", "x"))))
    assert frozen.node[-1].attr["alpha"].f == np.float32(0.2)


def test_the_saver_tells_which_tensor_and_slice_a_variable_has(save):
    saver = [
        const("file", "", "string"),
        const("keys", ["w", "table"], "string"),
        const("slices", ["", "4 2,2"], "string"),
        node("read", "RestoreV2", "file", "keys", "slices", dtypes=[DT_FLOAT, DT_FLOAT]),
        on_floats("restore", "Assign", "w", "read:1"),
    ]
    weights = {"w": WEIGHT, "table": np.float32([5, 6, 7, 8])}
    path = save(graph(*LINEAR, *saver, variable("local")), weights, saver_def={"restore_op_name": "restore"})
    assert value(graphs.freeze(path, outputs="y"), "w").tolist() == [7, 8]
    with pytest.raises(UnsupportedError, match=r"variable 'local'.*saver does not restore"):
        graphs.freeze(path, outputs="local")


def test_keys_take_the_names_of_other_nodes(save):
    keys = signature({"y": "x:0"}, {"w": "y:0", "my score": "y:0", "x:0": "w:0"})
    frozen = graphs.freeze(save(graph(*LINEAR), signature_def={"only": keys}))
    inputs = {each.name: each.input[:] for each in frozen.node}
    assert inputs == {
        "y": [],
        "w_1": [],
        "y_1": ["y", "w_1"],
        "w": ["y_1"],
        "my_score": ["y_1"],
        "x": ["w_1"],
    }


def test_a_key_of_both_an_input_and_an_output_needs_another_name(save):
    path = save(graph(*LINEAR), signature_def={"only": signature({"image": "x:0"}, {"image": "y:0"})})
    with pytest.raises(UsageError, match="both be the node 'image'") as caught:
        graphs.freeze(path)
    assert graphs.freeze(path, outputs=caught.value.remedies[0].value).node[-1].name == "image_output"


def test_a_choice_is_left_to_the_caller(save):
    two = graph(*LINEAR, on_floats("z", "Neg", "x"))
    with pytest.raises(UsageError, match=r"outputs=.*'y' or 'z'"):
        graphs.freeze(save(two))
    keys = {"first": signature({"x": "x:0"}, {"a": "y:0", "b": "z:0"}), "second": signature({}, {"c": "w:0"})}
    path = save(two, signature_def=keys)
    with pytest.raises(UsageError, match="signature= with one of first, second"):
        graphs.freeze(path)
    with pytest.raises(UsageError, match="did you mean 'first'"):
        graphs.freeze(path, signature="frist")
    with pytest.raises(UsageError, match=r"'c' is neither a node nor among .*\['a', 'b'\]"):
        graphs.freeze(path, signature="first", outputs=["c"])
    assert list(ops_by_name(graphs.freeze(path, outputs=["b"]))) == ["x", "z", "b"]


def test_a_mistyped_output_key_suggests_the_right_one():
    with pytest.raises(UsageError, match="did you mean 'output_0'"):
        graphs.freeze(corpus.FIXTURES / "weights/keras3_export", outputs=["ouput_0"])


def test_a_call_is_inlined_with_its_effects(save):
    check = on_floats("check", "CheckNumerics", "a", message="bad")
    body = function(
        "f", "n:y:0", on_floats("n", "Neg", "a"), check, on_floats("dead", "Abs", "a"), effects=["check"]
    )
    frozen = graphs.freeze(
        save(graph(placeholder("x"), call("c", "f", "x"), on_floats("y", "Exp", "c"), functions=[body]))
    )
    assert sorted(ops.used(frozen)) == ["CheckNumerics", "Exp", "Identity", "Neg", "Placeholder"]
    assert not frozen.library.function


def test_a_function_that_is_called_twice_has_its_constants_once(save):
    body = function("f", "m:z:0", const("table", [1, 2]), on_floats("m", "Mul", "a", "table:output:0"))
    frozen = graphs.freeze(
        save(graph(placeholder("x"), call("c", "f", "x"), call("y", "f", "c"), functions=[body]))
    )
    assert [each.op for each in frozen.node if each.op in ("Const", "Mul")] == ["Const", "Mul", "Mul"]


def test_small_constants_are_folded_and_large_ones_are_not(save):
    nodes = [
        variable("w"),
        const("c", 4),
        on_floats("root", "Rsqrt", "c"),
        on_floats("small", "Mul", "w", "root"),
    ]
    nodes += [const("column", np.ones((10_000, 1))), on_floats("large", "Mul", "column", "small")]
    frozen = graphs.freeze(save(graph(*nodes)))
    assert ops_by_name(frozen) == {"column": "Const", "small": "Const", "large": "Mul"}
    assert value(frozen, "small").tolist() == [0.5, 1]


def test_a_checkpoints_prefix_stands_for_its_meta_file(save, tmp_path):
    path = save(graph(*LINEAR))
    assert graphs.freeze(tmp_path / "model") == graphs.freeze(path)
    with pytest.raises(FileNotFoundError, match="other'"):
        graphs.freeze(tmp_path / "other")


TABLE = node("table", "HashTableV2", key_dtype=DT_STRING, value_dtype=DT_INT64)
HANDLE = variable("w", "VarHandleOp")
UPDATE = node("update", "AssignAddVariableOp", "w", "x", dtype=DT_FLOAT)
ASSET = {"asset_file_def": [{"tensor_info": {"name": "path:0"}, "filename": "a.txt"}]}
INIT = {"collection_def": {"legacy_init_op": {"node_list": {"value": ["init"]}}}}
RESTORE = {"saver_def": {"restore_op_name": "init"}}


def filled(op):
    """A resource with no attr `shared_name`, a node that fills it, and one that reads it."""
    return [node("state", op), node("init", "Fill", "state"), node("y", "Read", "state")]


@pytest.mark.parametrize(
    ("nodes", "fields", "words"),
    [
        ([variable("w"), on_floats("y", "AssignAdd", "w", "x")], {}, "node 'y'.*assigns variable 'w'"),
        ([HANDLE, UPDATE, on_floats("y", "Neg", "x", "^update")], {}, "node 'update'.*assigns variable 'w'"),
        ([HANDLE, node("y", "OwnOp", "w")], {}, "node 'y'.*cannot take a constant"),
        ([TABLE, node("y", "LookupTableSizeV2", "table")], {}, "node 'table'.*needs initializing"),
        (filled("AnonymousMutableHashTable"), INIT, "node 'state'.*needs initializing"),
        (filled("AnonymousMutableHashTable"), RESTORE, "node 'state'.*needs initializing"),
        (filled("BoostedTreesEnsembleResourceHandleOp"), INIT, "node 'state'.*needs initializing"),
        (filled("FIFOQueue"), INIT, "node 'state'.*needs initializing"),
        ([const("path", "a.txt", "string"), node("y", "ReadFile", "path")], ASSET, "node 'path'.*asset"),
        ([*LINEAR[1:], on_floats("init", "Assign", "w", "x")], INIT, "variable 'w'.*init op"),
        ([node("y", "PyFunc", "x")], {}, "node 'y'.*Python code"),
        ([call("y", "again", "x")], {}, "calls itself"),
        (LINEAR[1:], {"signature_def": {"s": signature({}, {"y": "y:0"})}}, "node 'x'.*not an input"),
    ],
)
def test_what_cannot_be_frozen_is_refused_by_node_and_reason(save, nodes, fields, words):
    again = function("again", "c:output:0", call("c", "again", "a"))
    with pytest.raises(UnsupportedError, match=rf"model\.meta: cannot freeze .*{words}"):
        graphs.freeze(save(graph(placeholder("x"), *nodes, functions=[again]), **fields), outputs=["y"])


@pytest.mark.parametrize(
    ("weights", "words"),
    [
        ({"v": WEIGHT}, "lacks the tensor 'w'"),
        ({"w": WEIGHT[:1]}, r"is float32\[1\]"),
        ({"w": [1, 2]}, "is int64"),
    ],
)
def test_another_models_checkpoint_is_refused(save, tmp_path, weights, words):
    path = save(graph(*LINEAR))
    checkpoints.save(tmp_path / "other/model", weights)
    with pytest.raises(DecodeError, match=words):
        graphs.freeze(shutil.copy(path, tmp_path / "other"))


def test_a_result_past_2_gib_is_refused_before_any_weight_is_read(save, monkeypatch):
    shape, names = (1 << 22,), [f"w{number}" for number in range(128)]
    nodes = [variable(name, shape=shape) for name in names]
    nodes += [const("keys", ["w"] * 128, "string"), node("read", "RestoreV2", "keys", "keys")]
    nodes += [on_floats(f"{name}/restore", "Assign", name, f"read:{name[1:]}") for name in names]
    nodes += [node("restore", "NoOp", *(f"^{name}/restore" for name in names))]
    nodes += [on_floats("y", "AddN", *names, N=128)]
    path = save(graph(*nodes), {"w": np.zeros(shape, "float32")}, saver_def={"restore_op_name": "restore"})
    monkeypatch.setattr(checkpoints.Checkpoint, "read", None)
    with pytest.raises(LimitError, match=r"variable 'w127'.*2 GiB"):
        graphs.freeze(path)


def test_a_long_chain_needs_no_recursion(save):
    chain = [on_floats(f"n{number + 1}", "Neg", f"n{number}") for number in range(3000)]
    assert len(graphs.freeze(save(graph(placeholder("n0"), *chain))).node) == 3001
