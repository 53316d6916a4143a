import hashlib
import shutil

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfproto
from tests import corpus
from tfproto.formats import checkpoints, models, tensors

TRAINED = corpus.FIXTURES / "weights"
EXPECTED = corpus.expected("weights")


def described(weights):
    return {
        name: [list(value.shape), hashlib.sha256(value.tobytes()).hexdigest()[:12]]
        for name, value in weights.items()
    }


def assert_as_the_framework_says(weights, name):
    assert described(weights) == EXPECTED[name]["weights"]
    assert weights.parameter_count == EXPECTED[name]["parameter_count"]


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.endswith(".pb")])
def test_a_checkpoints_weights_are_those_of_its_framework(name):
    with checkpoints.open(TRAINED / name) as checkpoint:
        weights = checkpoint.weights()
        assert_as_the_framework_says(weights, name)
        assert sorted([*(weights.info(each).name for each in weights), *weights.left_out]) == sorted(
            checkpoint
        )
        assert list(weights.reasons) == list(checkpoint)


@pytest.mark.parametrize(
    "name", ["keras2_saved", "keras3_export", "module_saved", "tf1_frozen.pb", "estimator/model.ckpt-2.meta"]
)
def test_a_models_weights_are_those_of_its_framework(name):
    with models.open(TRAINED / name) as model:
        assert_as_the_framework_says(model.weights(), name.removesuffix(".meta"))
        assert model.missing_variables() == []


def test_a_frozen_keras_model_has_its_values_under_the_names_of_nodes():
    found = described(models.open(TRAINED / "keras3_frozen.pb").weights())
    expected = EXPECTED["keras3_frozen.pb"]["values"]
    assert sorted(digest for _, digest in found.values()) == sorted(digest for _, digest in expected.values())


@pytest.mark.live
def test_freezing_marks_even_scalar_and_integer_variables(tf):
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    gain, ids, step = tf.Variable(2.0), tf.Variable([3, 4]), tf.Variable(5)
    function = tf.function(lambda x: (x * gain + 0.5, tf.add(ids, [6, 7]) * step))
    frozen = convert_variables_to_constants_v2(function.get_concrete_function(tf.TensorSpec(())))
    graph = tfproto.GraphDef.FromString(frozen.graph.as_graph_def().SerializeToString())
    weights = models.Model("frozen.pb", graph, None).weights()
    assert sorted((value.tolist() for value in weights.values()), key=str) == [2.0, [3, 4]]


def test_without_a_meta_file_slots_are_told_by_name(tmp_path):
    folder = shutil.copytree(TRAINED / "estimator", tmp_path / "run")
    (folder / "model.ckpt-2.meta").write_bytes(b"\xff\xff")
    with pytest.raises(tfproto.DecodeError, match=r"ckpt-2\.meta"):
        checkpoints.open(folder).weights()
    (folder / "model.ckpt-2.meta").unlink()
    assert_as_the_framework_says(checkpoints.open(folder).weights(), "estimator/model.ckpt-2")


@pytest.mark.live
def test_a_meta_file_knows_better_than_names(tf, tmp_path):
    v1 = tf.compat.v1
    with tf.Graph().as_default(), v1.Session() as session:
        loss = v1.get_variable("gate", ()) * v1.get_variable("gate/m", ())
        v1.get_variable("embedding", (2,), trainable=False)
        rate = v1.get_variable("pace", (), trainable=False)
        v1.train.AdamOptimizer(rate, name="Custom").minimize(loss)
        v1.metrics.mean_iou(tf.constant([0]), tf.constant([0]), 2)
        everything = v1.global_variables() + v1.local_variables()
        session.run(v1.variables_initializer(everything))
        prefix = v1.train.Saver(everything).save(session, str(tmp_path / "model"))
    assert list(checkpoints.open(prefix).weights()) == ["embedding", "gate", "gate/m"]


@pytest.mark.live
def test_names_that_clash_give_way_to_paths(tf, tmp_path):
    named = {"a": "w", "b": "w", "c": "a", "d": "own", "e": None, "x/y": None}
    root = tf.train.Checkpoint(x=tf.train.Checkpoint(y=tf.Variable(9.0)))
    for number, (path, name) in enumerate(named.items()):
        setattr(root, path, tf.Variable(float(number), name=name))
    weights = checkpoints.open(root.write(str(tmp_path / "model"))).weights()
    value = "/.ATTRIBUTES/VARIABLE_VALUE"
    assert dict(weights) == {"a": 0, "b": 1, "c": 2, "own": 3, "e": 4, "x.Sy" + value: 5, "x/y" + value: 9}


@pytest.mark.live
def test_a_moving_average_is_a_weight_only_without_its_variable(tf, tmp_path):
    variable, averages = tf.Variable([1.0], name="w"), tf.train.ExponentialMovingAverage(0.9)
    averages.apply([variable])
    root = tf.train.Checkpoint(average=averages.average(variable))
    assert len(checkpoints.open(root.write(str(tmp_path / "alone"))).weights()) == 1
    root.variable = variable
    assert list(checkpoints.open(root.write(str(tmp_path / "both"))).weights()) == ["w"]


def test_what_is_left_out_has_a_reason():
    weights = checkpoints.open(TRAINED / "keras2_training").weights()
    reasons = {key.partition("/.ATTR")[0]: reason for key, reason in weights.left_out.items()}
    assert [
        reasons[path] for path in ("step", "loss/total", "random/_state_var", "optimizer/_iterations")
    ] == [
        "counter",
        "metric",
        "random-number state",
        "optimizer state",
    ]
    with pytest.raises(KeyError, match="did you mean 'hidden/kernel'"):
        weights["hidden/kernal"]


def test_weights_are_listed_without_reading_them(tmp_path):
    folder = shutil.copytree(TRAINED / "tf1_optimizers", tmp_path / "run")
    (folder / "model.data-00000-of-00001").unlink()
    weights = checkpoints.open(folder).weights()
    assert (weights.parameter_count, "out/bias" in weights) == (28, True)


def test_a_name_that_only_looks_like_a_slot_is_a_weight(tmp_path):
    values = {"attention/v": [1.0], "q": [1.0], "q/m": [1.0, 2.0], "moments/ExponentialMovingAverage": [1.0]}
    assert set(checkpoints.open(checkpoints.save(tmp_path / "model", values)).weights()) == set(values)


@pytest.mark.parametrize("slots", [[], ["attn/m", "attn/v/m", "attn/v/v"], ["attn/Ftrl", "attn/v/Ftrl"]])
def test_an_attentions_v_is_no_slot_of_its_scope(tmp_path, slots):
    prefix = checkpoints.save(tmp_path / "model", dict.fromkeys(["attn", "attn/v", *slots], np.ones(2)))
    assert list(checkpoints.open(prefix).weights()) == ["attn", "attn/v"]


@pytest.mark.live
def test_an_optimizers_scalar_is_no_weight_though_it_is_marked_trainable(tf, tmp_path):
    """Keras 2's Adafactor and Keras 3's Nadam have such scalars."""
    state = tf.train.Checkpoint(_iterations=tf.Variable(0), _variables=[tf.Variable(1.0, name="product")])
    tf.saved_model.save(tf.train.Checkpoint(w=tf.Variable(2.0, name="w"), optimizer=state), str(tmp_path))
    assert list(models.open(tmp_path).weights()) == ["w"]


def with_meta(folder, values, trainable):
    prefix = checkpoints.save(folder / "model", values)
    listed = [tfproto.VariableDef(variable_name=f"{name}:0").to_bytes() for name in trainable]
    graph = {"node": [{"name": name, "op": "VarHandleOp"} for name in values]}
    collections = {"trainable_variables": {"bytes_list": {"value": listed}}}
    tfproto.save(tfproto.MetaGraphDef(graph_def=graph, collection_def=collections), f"{prefix}.meta")
    return prefix


@pytest.mark.parametrize("is_marked", [False, True])
@pytest.mark.parametrize(
    "slots",
    [
        {"a/q_slot_vr": (4,), "a/q_slot_vc": (6,), "a/q_slot_m": (4, 6)},
        {"a/q/adam_m": (4, 6), "a/q_momentum_v": (4, 6)},
        {"training/Adam/a/q/m": (4, 6)},
    ],
)
def test_slots_that_their_framework_marks_trainable_follow_their_variable(tmp_path, slots, is_marked):
    values = {name: np.ones(shape) for name, shape in ({"a/q": (4, 6), "a/q_slot_v": (5,)} | slots).items()}
    prefix = with_meta(tmp_path, values, values if is_marked else [])
    assert list(checkpoints.open(prefix).weights()) == ["a/q", "a/q_slot_v"]
    renamed = checkpoints.open(checkpoints.edit(prefix, tmp_path / "new", rename={"a/q": "k"}))
    assert set(renamed) == {"k", "a/q_slot_v", *(name.replace("a/q", "k") for name in slots)}


def test_only_adafactors_slots_may_lack_an_axis(tmp_path):
    shapes = {"q": (2, 4, 6), "t/q/Adafactor": (2, 4), "t/q/Adafactor_1": (2, 6), "q/m": (2, 4)}
    prefix = checkpoints.save(tmp_path / "model", {name: np.ones(shape) for name, shape in shapes.items()})
    assert list(checkpoints.open(prefix).weights()) == ["q", "q/m"]


def test_an_edit_asks_the_meta_file_as_weights_does(tmp_path):
    trainable = ["attn", "attn/v", "step", "w"]
    prefix = with_meta(tmp_path, dict.fromkeys([*trainable, "w/Yogi", "t/w/Yogi_1"], 1.0), trainable)
    weights = checkpoints.open(prefix).weights()
    assert list(weights) == trainable
    assert weights.reasons["attn/v"] == "the graph marks it trainable"
    assert weights.reasons["w/Yogi"] == "it is named and shaped as a slot of w"
    edited = checkpoints.edit(prefix, tmp_path / "new", rename={"w": "k"}, drop="attn")
    assert set(checkpoints.open(edited)) == {"attn/v", "step", "k", "k/Yogi", "t/k/Yogi_1"}


@pytest.mark.live
def test_what_is_recorded_counts_before_any_name(tf, tmp_path):
    def module(**variables):
        made = tf.Module()
        for name, value in variables.items():
            setattr(made, name, tf.Variable(value, name=name))
        return made

    root = module(kernel=[1.0, 2.0], step=0.5, epoch=3)
    root.camera_optimizer, root.pool = module(pose=tf.ones((5, 6))), module(total=1.0, count=1.0)
    root.my_optimizer = tf.train.Checkpoint(m=[tf.Variable([0.0, 0.0], trainable=False)])
    tf.saved_model.save(root, str(tmp_path / "model"))
    for opened in (checkpoints.open, models.open):
        assert set(opened(tmp_path / "model").weights()) == {"kernel", "step", "pose", "total", "count"}
    # A plain checkpoint does not record what is trainable, but it does record what has slots.
    assert set(checkpoints.open(tf.train.Checkpoint(root).write(str(tmp_path / "plain"))).weights()) == {
        "kernel",
        "pose",
    }
    root.trainer = tf.compat.v1.train.AdamOptimizer()
    root.trainer.apply_gradients([(1.0, root.step)])
    assert set(checkpoints.open(tf.train.Checkpoint(root).write(str(tmp_path / "plain"))).weights()) == {
        "kernel",
        "pose",
        "step",
    }


def test_large_constants_that_are_left_out_are_named():
    model = models.open(TRAINED / "module_saved")
    [(name, info)] = model.constants_left_out().items()
    assert (name.rpartition("/")[2], info.shape) == ("table", (1024,))
    assert model.constants_left_out(1025) == {}
    assert list(models.open(TRAINED / "tf1_frozen.pb").constants_left_out(2)) == ["Reshape/shape"]


def summary(a, b):
    return [(each.name, each.kind, each.max_abs) for each in checkpoints.diff(a, b)]


def test_each_kind_of_difference(tmp_path):
    before = {"gone": 1, "shape": [1, 2], "type": np.float32([1, 2]), "value": [1.0, 5.0], "text": "a"}
    after = {"new": 1, "shape": [[1, 2]], "type": np.float16([1, 2]), "value": [1.5, 3.0], "text": "b"}
    same = {"same": [np.nan, np.inf], "empty": np.zeros((0, 2)), "list": tensors.TensorList([[np.nan]])}
    a, b = (checkpoints.save(tmp_path / name, side | same) for name, side in [("a", before), ("b", after)])
    assert summary(a, b) == [
        ("gone", "removed", None),
        ("new", "added", None),
        ("shape", "reshaped", None),
        ("text", "changed", None),
        ("type", "retyped", 0),
        ("value", "changed", 2),
    ]
    retyped = checkpoints.diff(a, b)[4]
    assert (retyped.before.dtype, retyped.after.dtype) == ("float32", "float16")


@pytest.mark.parametrize(
    ("one", "other", "dtype", "largest"),
    [
        ([2**62], [2**62 + 1], np.int64, 1),
        ([-(2**63)], [2**63 - 1], np.int64, 2.0**64),
        ([-128], [127], np.int8, 255),
        ([1], [3], np.uint8, 2),
        ([True], [False], bool, 1),
        ([60000], [-60000], np.float16, 120000),
        ([np.nan, 1], [np.nan, 3], ml_dtypes.bfloat16, 2),
        ([-8], [7], ml_dtypes.int4, 15),
        ([0], [3 + 4j], np.complex64, 5),
        ([np.inf, 0], [np.inf, 5e-324], np.float64, 5e-324),
        ([np.inf], [-np.inf], np.float32, np.inf),
        ([np.nan, 0], [1, 9], np.float32, np.nan),
    ],
)
def test_the_largest_difference_neither_wraps_nor_rounds(one, other, dtype, largest):
    [difference] = checkpoints.diff({"w": np.array(one, dtype)}, {"w": np.array(other, dtype)})
    np.testing.assert_equal((difference.kind, difference.max_abs), ("changed", largest))


@given(arrays.arrays(np.float32, (2, 5), elements=st.sampled_from([0.0, -0.0, 1.0, np.nan, -np.nan, np.inf])))
def test_tensors_differ_when_numpy_says_so(rows):
    assert bool(summary({"w": rows[0]}, {"w": rows[1]})) != np.array_equal(*rows, equal_nan=True)


def test_a_slot_of_which_one_slice_is_stored_is_compared_by_that():
    assert checkpoints.diff(TRAINED / "tf1_optimizers", TRAINED / "tf1_optimizers") == []


def test_how_tensors_are_stored_makes_no_difference(tmp_path):
    values = np.arange(700_000, dtype=np.float32)
    old = checkpoints.save(tmp_path / "old", {"w": values}, version=1)
    values[-1] += 3
    assert summary(old, checkpoints.save(tmp_path / "new", {"w": values.astype(float)})) == [
        ("w", "retyped", 3)
    ]
    sliced = checkpoints.open(TRAINED / "estimator")
    assert summary(sliced, checkpoints.save(tmp_path / "whole", sliced)) == []


@pytest.mark.parametrize("order", [1, -1])
def test_damage_is_not_taken_for_a_difference(tmp_path, order):
    sides = [checkpoints.save(tmp_path / name, {"w": [1.0]}) for name in "ab"]
    (tmp_path / "b.data-00000-of-00001").write_bytes(bytes(8))
    with pytest.raises(tfproto.ChecksumError):
        checkpoints.diff(*sides[::order])
