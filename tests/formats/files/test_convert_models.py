"""The usual model converts with no flags, and no conversion of a model drops its numbers without saying so."""

import base64
import os

import numpy as np
import pytest
import safetensors.numpy

import tfproto
from tests import corpus
from tfproto import cli
from tfproto.formats import checkpoints, files, graphs, models, tensors

GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
TRAINED = corpus.FIXTURES / "weights"


@pytest.mark.parametrize("target", ["all.safetensors", "all.npz"])
@pytest.mark.parametrize("source", ["keras3_export", "keras3_training", "keras2_saved", "keras2_slots"])
def test_a_tf2_checkpoint_converts_and_comes_back_whole(source, target):
    assert files.convert(TRAINED / source, target).lost == []
    assert files.convert(target, "back.ckpt").lost == []
    assert checkpoints.diff(TRAINED / source, "back.ckpt") == []
    assert files.diff(TRAINED / source, target).same


def test_the_object_graph_is_base64_in_the_metadata_of_safetensors():
    source = checkpoints.open(TRAINED / "keras3_export")
    files.convert(source.prefix, "all.safetensors")
    with safetensors.safe_open("all.safetensors", "np") as file:
        assert base64.b64decode(file.metadata()[GRAPH]) == source[GRAPH].item()
        assert set(file.keys()) == set(source) - {GRAPH}
    with pytest.raises(files.UsageError, match="whole TF2 checkpoint"):
        files.convert("all.safetensors", "weights.npz", weights=True)


@pytest.mark.parametrize("target", ["all.safetensors", "all.npz"])
def test_a_string_of_tensorflows_own_keeps_its_last_zero_byte(target):
    stored = {"w": 1.0, "net/.ATTRIBUTES/OBJECT_CONFIG_JSON": b"{}\0"}
    files.convert(checkpoints.save("model", stored), target)
    assert checkpoints.diff(stored, files.open_tensors(target)) == []


def test_a_string_variable_is_not_hidden_in_metadata():
    checkpoints.save("model", {"w": 1.0, "name/.ATTRIBUTES/VARIABLE_VALUE": b"x"})
    with pytest.raises(tfproto.UnsupportedError, match="cannot hold string"):
        files.convert("model", "all.safetensors")


def test_the_mark_that_pytorch_leaves_in_safetensors_is_no_loss():
    safetensors.numpy.save_file({"w": np.ones(2)}, "a.safetensors", metadata={"format": "pt"})
    assert files.convert("a.safetensors", "b.ckpt").lost == []


def constant(name, value):
    return tfproto.NodeDef(name=name, op="Const", attr={"value": {"tensor": tensors.from_numpy(value)}})


def test_large_constants_are_exported_with_the_weights_unless_they_add_nothing():
    kernel, table, inner = (np.arange(2000, dtype="f4") + start for start in (0, 1, 2))
    checkpoints.save("model/variables/variables", {"kernel": kernel})
    nodes = [
        constant("table", table),
        constant("ids", np.arange(2000)),
        constant("copy_of_kernel", kernel.reshape(1, -1)),
        constant("small", table[:9]),
        constant("words", [b"word"] * 2000),
        constant("initial_value", -kernel),
        {"name": "kernel", "op": "VariableV2"},
        {"name": "assign", "op": "Assign", "input": ["kernel", "initial_value"]},
    ]
    traces = [{"signature": {"name": name}, "node_def": [constant("inner", inner)]} for name in "fg"]
    graph = {"node": nodes, "library": {"function": traces}}
    tfproto.save(tfproto.SavedModel(meta_graphs=[{"graph_def": graph}]), "model/saved_model.pb")

    (note,) = files.convert("model", "weights.safetensors", weights=True).lost
    assert note == "'words' has 2,000 strings, which are no weights and stay in the graph"
    expected = {"kernel": kernel, "table": table, "ids": np.arange(2000), "f/inner": inner}
    np.testing.assert_equal(safetensors.numpy.load_file("weights.safetensors"), expected)
    assert files.diff("model", "weights.safetensors", weights=True).same


def test_a_table_that_a_function_captured_is_exported():
    files.convert(TRAINED / "module_saved", "weights.npz", weights=True)
    (name,) = models.open(TRAINED / "module_saved").constants_left_out()
    assert np.load("weights.npz")[name].tolist() == list(range(1024))


@pytest.mark.parametrize(
    ("source", "target"),
    [
        ("keras3_export", "out/frozen.pb"),
        ("keras3_export", "out/frozen"),
        ("keras3_export", "out/frozen.pbtxt"),
        ("keras3_export", "out/saved_model.pb"),
        ("keras3_export/saved_model.pb", "out/frozen.pb"),
        ("estimator/model.ckpt-2.meta", "out/frozen.pb"),
    ],
)
def test_a_model_with_variables_does_not_become_one_file_without_them(source, target):
    with pytest.raises(
        tfproto.UnsupportedError, match=r"variable of the model would be left out.*freeze=True"
    ):
        files.convert(TRAINED / source, target)
    assert os.listdir() == []
    with pytest.warns(files.LossWarning, match="variable of the model was left out"):
        files.convert(TRAINED / source, target, strict=False)


def test_a_graphs_own_file_changes_its_form_freely(take):
    take("weights/keras3_export", "model")
    saved = tfproto.load("model/saved_model.pb", tfproto.SavedModel)
    for source, target in [("model/saved_model.pb", "graph.pbtxt"), ("model", "model/saved_model.pbtxt")]:
        assert files.convert(source, target).lost == []
        assert tfproto.load(target, tfproto.SavedModel) == saved


def test_the_command_points_to_freeze_and_following_it_works(take, capsys):
    take("weights/keras3_export", "model")
    assert cli.run(["convert", "model", "frozen.pb"]) == 2
    assert "pass --freeze" in capsys.readouterr().err
    assert cli.run(["convert", "model", "frozen.pb", "--freeze"]) == 0
    assert tfproto.load("frozen.pb", tfproto.GraphDef) == graphs.freeze("model")
    assert (
        cli.run(
            ["convert", "model", "y.pbtxt", "--freeze", "--signature", "serve", "--outputs", "y=output_0"]
        )
        == 0
    )
    assert list(models.open("y.pbtxt").outputs) == ["y"]


@pytest.mark.parametrize(
    ("source", "target", "arguments", "words"),
    [
        ("model", "model/saved_model.pb", {"freeze": True, "force": True}, "name of a SavedModel"),
        ("model", "other/saved_model.pb", {"freeze": True}, "name of a SavedModel"),
        ("model", "a.safetensors", {"freeze": True}, "cannot become"),
        ("model", "a.pb", {"freeze": True, "weights": True}, "do not go together"),
        ("model", "a.npz", {"signature": "serve"}, "only for freezing"),
        ("model/variables/variables", "a.pb", {"freeze": True}, "graph to freeze"),
    ],
)
def test_what_does_not_go_with_freezing_is_refused(take, source, target, arguments, words):
    take("weights/keras3_export", "model")
    with pytest.raises(tfproto.Error, match=words):
        files.convert(source, target, **arguments)
    assert os.listdir() == ["model"] and models.open("model").signatures


@pytest.mark.live
def test_tensorflow_restores_a_checkpoint_that_went_through_safetensors(tf):
    prefix = tf.train.Checkpoint(layer=tf.train.Checkpoint(w=tf.Variable([1.0, 2.0]))).write("first")
    back = files.convert(files.convert(prefix, "all.safetensors").path, "back.ckpt").path
    w = tf.Variable([0.0, 0.0])
    tf.train.Checkpoint(layer=tf.train.Checkpoint(w=w)).read(back).assert_consumed()
    assert w.numpy().tolist() == [1, 2]
