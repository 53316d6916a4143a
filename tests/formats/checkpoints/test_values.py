"""Changing a model's numbers, and the saves that would harm a model."""

import shutil

import numpy as np
import pytest

import tfproto
from tests import corpus
from tfproto import TrackableObjectGraph
from tfproto.errors import DecodeError, ExistsError, UsageError
from tfproto.formats import checkpoints, files, models, tensors

GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"
TRAINED = corpus.FIXTURES / "weights"


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(corpus.FIXTURES / "models/tf2", tmp_path / "model")


@pytest.mark.parametrize("name", ["gain" + VALUE, "gain", "output_gain"])
def test_a_value_is_given_by_key_path_or_name(tmp_path, name):
    prefix = checkpoints.edit(TRAINED / "module_saved", tmp_path / "new", values={name: 7})
    assert [each.name for each in checkpoints.diff(TRAINED / "module_saved", prefix)] == ["gain" + VALUE]
    assert checkpoints.open(prefix).read("gain" + VALUE).tobytes() == np.float32(7).tobytes()


def test_a_shared_variable_is_changed_by_any_path_and_then_renamed(tmp_path):
    changes = {"values": {"layers/0/w": np.ones((4, 3), "f4")}, "rename": {"tied": "moved"}}
    result = checkpoints.open(checkpoints.edit(TRAINED / "module_saved", tmp_path / "new", **changes))
    assert result["moved" + VALUE].sum() == 12


def test_both_copies_of_an_early_keras_export_change(tmp_path):
    source = TRAINED / "keras3_early_export"
    prefix = checkpoints.edit(source, tmp_path / "new", values={"sequential/hidden/bias": [7, 8, 9]})
    changed = [each.name.partition("/")[0] for each in checkpoints.diff(source, prefix)]
    assert changed == ["_all_variables", "variables"]


def test_strings_and_quantized_values_keep_their_dtypes(tmp_path):
    old = {"q": tensors.to_numpy(tensors.from_numpy([1], "qint8")), "s": ["a"]}
    prefix = checkpoints.save(tmp_path / "model", old)
    new = checkpoints.open(
        checkpoints.edit(prefix, prefix, values={"q": np.int8([5]), "s": np.array(["bc"])})
    )
    assert (new.info("q").dtype, new["q"].tolist(), new["s"].tolist()) == ("qint8", [5], [b"bc"])


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"values": {"gain": np.float64(1)}}, UsageError, r"float64\[\], and the tensor is float32\[\]"),
        ({"values": {"gain": [1.0]}}, UsageError, r"float32\[1\], and the tensor is float32\[\]"),
        ({"values": {"gain": "a"}}, TypeError, "the value of 'gain'"),
        ({"values": {"gian": 1.0}}, KeyError, "no tensor or weight 'gian'"),
        ({"values": {"gain": 1.0, "output_gain": 2.0}}, UsageError, "the same tensor"),
        ({"values": {"gain": 1.0}, "drop": "gain"}, UsageError, "is dropped"),
        ({"values": {GRAPH: b""}}, UsageError, "object graph"),
    ],
)
def test_a_value_that_does_not_fit_is_refused(tmp_path, changes, error, words):
    with pytest.raises(error, match=words):
        checkpoints.edit(TRAINED / "module_saved", tmp_path / "out/new", **changes)
    assert not contents(tmp_path)


def test_a_name_that_is_also_the_path_of_another_is_refused(tmp_path):
    graph = TrackableObjectGraph(nodes=[{}])
    for number, (path, name) in enumerate(["ab", "ba"], 1):
        graph.nodes[0].children.add(node_id=number, local_name=path)
        graph.nodes.add().attributes.add(name="VARIABLE_VALUE", full_name=name, checkpoint_key=path + VALUE)
    prefix = checkpoints.save(
        tmp_path / "model", {GRAPH: graph.to_bytes(), "a" + VALUE: 1.0, "b" + VALUE: 2.0}
    )
    with pytest.raises(UsageError, match="one of the keys"):
        checkpoints.edit(prefix, prefix, values={"a": 3.0})


def test_a_target_that_is_another_saved_model_stands_for_its_variables(model):
    checkpoints.edit(corpus.FIXTURES / "models/tf2", model, values={"scale": [4, 5]})
    assert models.open(model).weights()["scale"].tolist() == [4, 5]


@pytest.mark.parametrize(
    ("prefix", "version"),
    [
        ("", 2),
        (".index", 2),
        ("/variables", 2),
        ("/variables/variables", 1),
        ("/variables/variables-2", 2),
        ("/variables/variables.data-00000-of-00001", 1),
        ("/saved_model.pb", 1),
        ("/saved_model.pb", 2),
        ("/assets/words.txt", 1),
    ],
)
def test_a_save_neither_hides_nor_replaces_a_part_of_a_model(model, prefix, version):
    before = contents(model.parent)
    with pytest.raises(ExistsError):
        checkpoints.save(f"{model}{prefix}", checkpoints.open(model), version=version)
    assert contents(model.parent) == before


def test_a_save_does_not_hide_a_training_folder(tmp_path):
    folder = shutil.copytree(TRAINED / "module_training", tmp_path / "run")
    with pytest.raises(ExistsError, match="would hide"):
        checkpoints.save(folder, {"w": 1})


@pytest.mark.parametrize(
    ("source", "key", "value", "words"),
    [
        ("models/tf2", "scale" + VALUE, None, "which its variables lack"),
        ("models/tf2", "scale" + VALUE, np.ones(3, "f4"), r"as float32\[2\], and .* float32\[3\]"),
        ("models/tf2", "scale" + VALUE, np.ones(2), r"as float32\[2\], and .* float64\[2\]"),
        ("models/tf2", GRAPH, None, "which its variables lack"),
        ("models/tf2", GRAPH, b"", "nothing for the model"),
        ("models/tf2", GRAPH, b"\xff", "could not read"),
        ("models/tf1_two_tag_sets", "half", np.ones(9, "f4"), r"have float32\[9\]"),
        ("weights/keras2_saved", "optimizer/_variables/1" + VALUE, np.float32(1), r"have float32\[\]"),
    ],
)
@pytest.mark.parametrize("way", ["variables", "assets/../variables", "../link"])
def test_variables_that_a_model_could_not_load_are_refused(tmp_path, source, key, value, words, way):
    folder = shutil.copytree(corpus.FIXTURES / source, tmp_path / "model")
    (folder / "assets").mkdir(exist_ok=True)
    (tmp_path / "link").symlink_to(folder / "variables")
    values, before = checkpoints.open(folder).load() | {key: value}, contents(tmp_path)
    with pytest.raises(UsageError, match=words):
        checkpoints.save(f"{folder}/{way}/variables", {k: v for k, v in values.items() if v is not None})
    assert contents(tmp_path) == before


@pytest.mark.parametrize("changes", [{"drop": "scale"}, {"rename": {"scale": "gain"}}])
def test_an_edit_cannot_take_from_a_model_what_it_restores(model, changes):
    with pytest.raises(UsageError, match="could not load"):
        checkpoints.edit(model, model, strict=False, **changes)
    assert models.open(model).missing_variables() == []


@pytest.mark.parametrize(("source", "name"), [("keras3_export", "scale/mean"), ("keras2_saved", "variance")])
def test_a_weight_that_the_graph_has_a_copy_of_is_not_changed_in_vain(tmp_path, source, name):
    folder = shutil.copytree(TRAINED / source, tmp_path / "model")
    values, before = {name: models.open(folder).weights()[name] + 1}, contents(folder)
    apart = checkpoints.edit(folder, tmp_path / "apart", values=values)
    for call in (
        lambda: checkpoints.edit(folder, folder, values=values),
        lambda: checkpoints.save(folder / "variables/variables", checkpoints.open(apart)),
        lambda: files.convert(apart, folder / "variables/variables", force=True),
    ):
        with pytest.raises(UsageError, match=f"changing '{name}' would not change.*constant 'Const"):
            call()
    assert contents(folder) == before
    checkpoints.edit(folder, folder, values=values, strict=False)
    assert checkpoints.diff(folder, apart) == []


@pytest.mark.parametrize("has_graph", [True, False])
def test_such_a_weight_is_not_changed_in_a_new_models_folder(tmp_path, has_graph):
    source, target = TRAINED / "keras3_export", tmp_path / "variables/variables"
    if has_graph:
        shutil.copy(source / "saved_model.pb", tmp_path)
    weights = models.open(source).weights()
    with pytest.raises(UsageError, match="changing 'scale/mean' would not change"):
        checkpoints.edit(source, target, values={"scale/mean": weights["scale/mean"] + 1})
    assert not list(tmp_path.glob("variables/*"))
    checkpoints.edit(source, target, values={"sequential/out/bias": weights["sequential/out/bias"] + 1})
    assert len(checkpoints.diff(source, target)) == 1


def test_an_edit_or_diff_of_a_safetensors_file_says_what_it_is(tmp_path):
    path = checkpoints.save(tmp_path / "w.safetensors", {"w": [1.0]})
    for call in (checkpoints.edit, checkpoints.diff):
        with pytest.raises(DecodeError, match="this is a safetensors file, not a checkpoint"):
            call(path, path)


@pytest.mark.parametrize("source", ["keras3_export", "keras2_saved"])
def test_every_other_weight_of_such_a_model_can_be_changed(tmp_path, source):
    folder = shutil.copytree(TRAINED / source, tmp_path / "model")
    weights = models.open(folder).weights().load()
    values = {name: value + 1 for name, value in weights.items() if "/" in name and "scale" not in name}
    changed = checkpoints.diff(TRAINED / source, checkpoints.edit(folder, folder, values=values))
    assert len(changed) == len(values) == 8


@pytest.mark.live
@pytest.mark.parametrize(
    ("axis", "dtype", "is_adapted"), [(None, "float32", False), (-1, "mixed_float16", True)]
)
def test_a_copy_is_known_though_it_is_one_number_or_was_cast(tf, tmp_path, axis, dtype, is_adapted):
    scale = tf.keras.layers.Normalization(axis=axis, dtype=dtype, name="scale")
    if is_adapted:
        scale.adapt(np.float32([[0.1, 0.7], [0.3, 0.2]]))
    model = tf.keras.Sequential(
        [tf.keras.Input((2,)), scale, tf.keras.layers.Dense(2, name="out")], name="net"
    )
    model.export(str(tmp_path), verbose=False)
    weights = models.open(tmp_path).weights().load()
    (mean,) = (name for name in weights if name.endswith("mean"))
    with pytest.raises(UsageError, match="computes with a copy"):
        checkpoints.edit(tmp_path, tmp_path, values={mean: weights[mean] + np.float32(1)})
    # The bias is all zeros, as the mean of a layer that was not adapted is.
    checkpoints.edit(tmp_path, tmp_path, values={"net/out/bias": [5, 6], "net/out/kernel": [[0, 0], [0, 0]]})
    assert tf.saved_model.load(str(tmp_path)).serve([[1.0, 1.0]]).numpy().tolist() == [[5, 6]]


@corpus.each("models", lambda entry: entry["kind"] == "SavedModel" and entry.get("variables"))
def test_a_model_takes_back_its_own_variables(tmp_path, path, expected):
    folder = shutil.copytree(path, tmp_path / "model")
    assert checkpoints.diff(path, checkpoints.edit(folder, folder)) == []


@pytest.mark.live
def test_tensorflow_runs_a_changed_model_of_objects(tf, tmp_path):
    layer = tf.keras.layers.Dense(1, name="out")
    keras = tf.keras.Sequential([tf.keras.Input((2,)), layer], name="net")
    keras.export(str(tmp_path), verbose=False)
    checkpoints.edit(tmp_path, tmp_path, values={"net/out/kernel": [[2], [3]], "net/out/bias": [10]})
    assert tf.saved_model.load(str(tmp_path)).serve([[1.0, 1.0]]).numpy().tolist() == [[15]]
    with tf.Graph().as_default(), tf.compat.v1.Session() as session:  # As Serving loads it.
        graph = tf.compat.v1.saved_model.load(session, ["serve"], str(tmp_path))
        (x,), (y,) = (
            side.values()
            for side in (graph.signature_def["serve"].inputs, graph.signature_def["serve"].outputs)
        )
        assert session.run(y.name, {x.name: [[1, 1]]}).tolist() == [[15]]


@pytest.mark.live
@pytest.mark.parametrize("use_resource", [False, True])
def test_tensorflow_runs_a_changed_model_of_a_session(tf, tmp_path, use_resource):
    v1, folder = tf.compat.v1, str(tmp_path / "model")
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, (4,), "x")
        w = v1.get_variable("w", (4,), partitioner=v1.fixed_size_partitioner(2), use_resource=use_resource)
        y = tf.add(tf.reduce_sum(x * w), v1.get_variable("b", (), use_resource=use_resource), "y")
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, folder, {"x": x}, {"y": y})
    checkpoints.edit(folder, folder, values={"w": [1, 2, 3, 4], "b": 5})
    for key, value in [("w", np.ones(2, "f4")), ("b", np.ones(1, "f4")), ("b", np.int32(1))]:
        with pytest.raises(tfproto.Error, match=f"restores '{key}' as float32"):
            checkpoints.save(f"{folder}/variables/variables", checkpoints.open(folder).load() | {key: value})
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], folder)
        assert session.run("y:0", {"x:0": [1, 1, 1, 1]}) == 15


@pytest.mark.live
def test_a_variable_of_open_shape_takes_any(tf, tmp_path):
    root = tf.train.Checkpoint(v=tf.Variable([1.0], shape=[None]))
    tf.saved_model.save(root, str(tmp_path))
    old = checkpoints.open(tmp_path)
    checkpoints.save(old.prefix, old.load() | {"v" + VALUE: np.float32([1, 2])})
    assert tf.saved_model.load(str(tmp_path)).v.numpy().tolist() == [1, 2]


@pytest.mark.live
def test_a_partitioned_variable_keeps_its_slices(tf, tmp_path):
    """TensorFlow cannot restore a slice of float16 or of strings from a whole tensor."""
    v1, folder = tf.compat.v1, str(tmp_path / "model")
    with tf.Graph().as_default(), v1.Session() as session:
        halves = {"partitioner": v1.fixed_size_partitioner(2), "initializer": v1.zeros_initializer()}
        w = tf.identity(v1.get_variable("w", (4, 1), tf.float16, **halves), "y")
        v1.get_variable("single", (2,), tf.float16, partitioner=v1.fixed_size_partitioner(1))
        v1.get_variable("words", (2,), tf.string, trainable=False, **halves)
        session.run(v1.global_variables_initializer())
        v1.saved_model.simple_save(session, folder, {"x": w}, {"y": w})
    prefix = checkpoints.edit(folder, folder, values={"w": [[1], [2], [3], [4]]})
    with pytest.raises(UsageError, match="in slices"):
        checkpoints.save(prefix, checkpoints.open(prefix))
    files.convert(files.convert(folder, tmp_path / "copy.ckpt").path, prefix, force=True)
    with tf.Graph().as_default(), v1.Session() as session:
        v1.saved_model.load(session, ["serve"], folder)
        assert session.run("y:0").tolist() == [[1], [2], [3], [4]]


def test_slots_of_which_one_slice_is_stored_survive_an_edit(tmp_path):
    source = checkpoints.open(TRAINED / "tf1_optimizers")
    result = checkpoints.open(
        checkpoints.edit(source, tmp_path / "new", values={"out/bias": source["out/bias"] + 1})
    )
    assert [each.name for each in checkpoints.diff(source, result)] == ["out/bias"]
    assert list(map(result.info, source)) == list(map(source.info, source))


@pytest.mark.live
def test_a_model_that_has_no_saver_is_guarded_too(tf, tmp_path):
    table = tf.lookup.experimental.MutableHashTable(tf.string, tf.int64, -1)
    root = tf.train.Checkpoint(v=tf.Variable([1.0]), table=table)
    tf.saved_model.save(root, str(tmp_path), options=tf.saved_model.SaveOptions(experimental_skip_saver=True))
    old = checkpoints.open(checkpoints.edit(tmp_path, tmp_path, values={"v": [2]}))
    with pytest.raises(UsageError, match=r"as float32\[1\]"):
        checkpoints.save(old.prefix, old.load() | {"v" + VALUE: np.float32([1, 2])})
    for name in ("table", GRAPH):
        with pytest.raises(UsageError, match="could not load"):
            checkpoints.edit(tmp_path, tmp_path, drop=name)
    assert tf.saved_model.load(str(tmp_path)).v.numpy().tolist() == [2]


def test_a_conversion_to_v2_keeps_slices(tmp_path):
    source = checkpoints.open(corpus.FIXTURES / "checkpoints/v2_sharded")
    written = files.convert(source.prefix, tmp_path / "new.ckpt")
    assert written.lost == checkpoints.diff(source, written.path) == []
    assert len(source.info("grid").slices) == 3
    assert checkpoints.open(written.path).info("grid") == source.info("grid")


def test_a_model_whose_variables_are_v1_opens_by_its_folder(model):
    shutil.rmtree(model / "variables")
    checkpoints.save(model.parent / "old/variables-00000-of-00001", {"w": 1.0}, version=1)
    (model.parent / "old").rename(model / "variables")
    assert list(checkpoints.open(model)) == ["w"]


@pytest.mark.live
@pytest.mark.parametrize("dtype", ["float16", "float32"])
def test_slices_that_tensorflow_cannot_join_are_a_fault(tf, tmp_path, dtype):
    policy = tf.train.experimental.MaxShardSizePolicy(1000)
    options = tf.saved_model.SaveOptions(experimental_sharding_callback=policy)
    tf.saved_model.save(
        tf.train.Checkpoint(w=tf.Variable(tf.ones(900, dtype))), str(tmp_path), options=options
    )
    assert files.verify(tmp_path).ok == (dtype == "float32")
    if dtype == "float16":
        with pytest.raises(tf.errors.InvalidArgumentError):
            tf.saved_model.load(str(tmp_path))
        checkpoints.save(tmp_path / "variables/variables", checkpoints.open(tmp_path))
    assert tf.saved_model.load(str(tmp_path)).w.numpy().sum() == 900
