"""Edits are proved by TensorFlow, which restores them into objects of the new structure."""

import shutil
import tempfile
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests import corpus
from tests.formats.checkpoints.unguarded import save_unguarded
from tfproto import TrackableObjectGraph
from tfproto.errors import Remedy, UsageError
from tfproto.formats import checkpoints

TRAINED = corpus.FIXTURES / "weights"
GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"
VALUE = "/.ATTRIBUTES/VARIABLE_VALUE"


def edited(source, tmp_path, **changes):
    return checkpoints.open(checkpoints.edit(source, tmp_path / "edited", **changes))


def build(tf, spec, *, blank=False):
    """Make objects from nested dicts. Equal numbers are one shared variable, and a tuple is a table."""
    made = {}

    def make(part):
        if isinstance(part, dict):
            holder = tf.train.Checkpoint()
            for name, child in part.items():
                setattr(holder, name, make(child))
            return holder
        if isinstance(part, list):
            return [make(child) for child in part]
        if part not in made and isinstance(part, tuple):
            made[part] = tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0)
            if not blank:
                made[part].insert(tf.constant([1], tf.int64), tf.constant(part, tf.int64))
        elif part not in made:
            made[part] = tf.Variable(0.0 if blank else float(part))
        return made[part]

    return make(spec), made


def assert_restores(tf, prefix, spec):

    root, made = build(tf, spec, blank=True)
    root.read(prefix).assert_consumed()
    for part, each in made.items():
        found = each.lookup(tf.constant([1], tf.int64)) if isinstance(part, tuple) else each
        assert found.numpy() == part
    assert checkpoints.open(prefix).object_graph.missing == []
    return root


NET = {"net": {"dense": {"w": 1, "b": 2}, "head": {"w": 3}}, "step": 4}
SHARED = {"a": {"w": 1, "own": 2}, "b": {"w": 1}}
EDITS = {
    "nothing": (NET, {}, NET),
    "a key": ({"a": 1, "b": 2}, {"rename": {"a" + VALUE: "c" + VALUE}}, {"c": 1, "b": 2}),
    "a key to a path": ({"a": 1}, {"rename": {"a" + VALUE: "m/c"}}, {"m": {"c": 1}}),
    "a path to a key": ({"a": 1}, {"rename": {"a": "m/c" + VALUE}}, {"m": {"c": 1}}),
    "a subtree": (NET, {"rename": {"net": "model"}}, {"model": NET["net"], "step": 4}),
    "under new parents": (
        NET,
        {"rename": {"net/head": "x/y/head"}},
        {"net": {"dense": {"w": 1, "b": 2}}, "x": {"y": {"head": {"w": 3}}}, "step": 4},
    ),
    "under an empty parent": ({"a": 1, "m": {}}, {"rename": {"a": "m/a"}}, {"m": {"a": 1}}),
    "a parent and its child": (
        NET,
        {"rename": {"net/dense/w": "model/dense/kernel", "net": "model"}},
        {"model": {"dense": {"kernel": 1, "b": 2}, "head": {"w": 3}}, "step": 4},
    ),
    "a swap": ({"a": 1, "b": {"w": 2}}, {"rename": {"a": "b", "b": "a"}}, {"b": 1, "a": {"w": 2}}),
    "wrapped": ({"a": {"w": 1}}, {"rename": {"a": "a/inner"}}, {"a": {"inner": {"w": 1}}}),
    "unwrapped": ({"a": {"inner": {"w": 1}}}, {"rename": {"a/inner": "a"}}, {"a": {"w": 1}}),
    "a list": ({"l": [1, 2, 3]}, {"drop": ["l/1"], "rename": {"l/2": "l/1"}}, {"l": [1, 3]}),
    "onto a dropped name": ({"a": 1, "b": 2}, {"drop": ["a"], "rename": {"b": "a"}}, {"a": 2}),
    "a dropped key": (NET, {"drop": ["step" + VALUE]}, {"net": NET["net"]}),
    "a dropped subtree": (NET, {"drop": "net"}, {"step": 4}),
    "dropped by a path's pattern": (NET, {"drop": ["*/w"]}, {"net": {"dense": {"b": 2}}, "step": 4}),
    "dropped by a key's pattern": (NET, {"drop": ["net/*/.ATTR*"]}, {"step": 4}),
    "a shared variable": (SHARED, {"rename": {"a/w": "a/v"}}, {"a": {"v": 1, "own": 2}, "b": {"w": 1}}),
    "its other name": (SHARED, {"rename": {"b/w": "b/v"}}, {"a": SHARED["a"], "b": {"v": 1}}),
    "one holder dropped": (SHARED, {"drop": ["a/*"]}, {"b": {"w": 1}}),
    "a shared variable dropped": (SHARED, {"drop": ["b/w"]}, {"a": {"own": 2}}),
    "a table": ({"t": (5,), "a": 1}, {"rename": {"t": "m/words"}}, {"m": {"words": (5,)}, "a": 1}),
    "a table's key": (
        {"t": (5,)},
        {"rename": {"t/.ATTRIBUTES/table-keys": "u/.ATTRIBUTES/table-keys"}},
        {"u": (5,)},
    ),
    "a dropped table": ({"t": (5,), "a": 1}, {"drop": ["t/table-keys"]}, {"a": 1}),
    "dots": ({"a.b": {"c.S": 1}}, {"rename": {"a.b": "x.Sy"}}, {"x.Sy": {"c.S": 1}}),
    "slashes": ({"m": {"a/b.c": 1}}, {"rename": {"m/a/b.c": "n/a/b.c"}}, {"n": {"a/b.c": 1}}),
    "escaped": ({"a/b": 1}, {"rename": {"a.Sb" + VALUE: "c..d.Se" + VALUE}}, {"c.d/e": 1}),
    "under a slash": ({"a/b": {"w": 1}, "c": 2}, {"rename": {"c": "a/b/c"}}, {"a/b": {"w": 1, "c": 2}}),
    "brackets": ({"w[0]": 1, "a": 2}, {"drop": ["w[0]"]}, {"a": 2}),
}


@pytest.mark.live
@pytest.mark.parametrize(("before", "changes", "after"), EDITS.values(), ids=list(EDITS))
def test_tensorflow_restores_an_edit_made_in_place(tf, tmp_path, before, changes, after):
    prefix = build(tf, before)[0].write(str(tmp_path / "model"))
    root = assert_restores(tf, checkpoints.edit(prefix, prefix, **changes), after)
    differences = checkpoints.diff(prefix, root.write(str(tmp_path / "again")))
    assert {each.name for each in differences} <= {GRAPH}


@pytest.mark.live
@settings(max_examples=25)
@given(st.data())
def test_tensorflow_restores_any_rearrangement(tf, data):
    def nested(paths):
        spec = {}
        for number, (*parents, name) in paths.items():
            holder = spec
            for parent in parents:
                holder = holder.setdefault(parent, {})
            holder[name] = number
        return spec

    def key(path):
        return "/".join(name.replace(".", "..").replace("/", ".S") for name in path) + VALUE

    parents = st.lists(st.sampled_from(["m", "n", "o.p"]), max_size=3)
    path = st.builds(lambda start, name: (*start, name), parents, st.sampled_from(["v", "w", "x/y"]))
    paths = st.lists(path, min_size=4, max_size=4, unique=True).map(lambda each: dict(enumerate(each, 1)))
    before, after = data.draw(paths), data.draw(paths)
    del after[4]
    with tempfile.TemporaryDirectory() as folder:
        prefix = build(tf, nested(before))[0].write(f"{folder}/model")
        renames = {key(before[number]): key(after[number]) for number in after}
        checkpoints.edit(prefix, prefix, rename=renames, drop=[key(before[4])])
        assert_restores(tf, prefix, nested(after))


@pytest.mark.live
@pytest.mark.parametrize("how", ["paths", "every key", "every path"])
def test_slots_follow_their_variable_and_their_optimizer(tf, tmp_path, how):
    def trained(variables, steps):
        optimizer = tf.compat.v1.train.AdamOptimizer()
        for gradient in steps:
            optimizer.apply_gradients([(each * gradient, each) for each in variables])
        return optimizer

    old, made = build(tf, {"net": {"a": 1, "b": 2}})
    old.adam = trained([made[1], made[2]], [1.0, 2.0])
    source = checkpoints.open(old.write(str(tmp_path / "model")))
    renames = {"net": "model", "adam": "trainer"}
    if how != "paths":
        names = [
            name for name in (source if how == "every key" else source.object_graph) if "net/b" not in name
        ]
        renames = {name: name.replace("net/", "model/").replace("adam/", "trainer/") for name in names}
    result = edited(source, tmp_path, rename=renames, drop=["net/b"])
    new, blank = build(tf, {"model": {"a": 1}}, blank=True)
    new.trainer = trained([blank[1]], [0.0])
    new.read(result.prefix).assert_consumed()
    for slot in "mv":
        assert new.trainer.get_slot(blank[1], slot).numpy() == old.adam.get_slot(made[1], slot).numpy() != 0
    assert set(result) == set(checkpoints.open(new.write(str(tmp_path / "again"))))


@pytest.mark.live
def test_keras_3_restores_without_its_optimizer_or_a_layer(tf, tmp_path):
    def model(*units):
        return tf.keras.Sequential([tf.keras.Input((2,)), *map(tf.keras.layers.Dense, units)])

    old = model(3, 1)
    old.compile("adam", "mse")
    old.optimizer.build(old.trainable_variables)
    source = tf.train.Checkpoint(model=old, optimizer=old.optimizer).write(str(tmp_path / "model"))
    for new, drop in [(model(3, 1), []), (model(3), ["model/_functional/_operations/2"])]:
        result = edited(source, tmp_path, rename={"model": "net"}, drop=["optimizer/*", *drop])
        tf.train.Checkpoint(net=new).read(result.prefix).assert_consumed()
        assert all(map(np.array_equal, new.get_weights(), old.get_weights()))


@pytest.mark.live
def test_a_keras_3_optimizer_restores_without_the_slots_of_a_dropped_layer(tf, tmp_path):
    def trained(gradient, **units):
        layers = {name: tf.keras.layers.Dense(count) for name, count in units.items()}
        for layer in layers.values():
            layer.build((None, 2))
        variables = [each for layer in layers.values() for each in layer.weights]
        optimizer = tf.keras.optimizers.Adam()
        optimizer.apply([each * gradient + gradient for each in variables], variables)
        return tf.train.Checkpoint(optimizer=optimizer, **layers)

    old, shorter, replaced = trained(1.0, a=2, b=2), trained(0.0, a=2), trained(0.0, a=5, b=2)
    source = old.write(str(tmp_path / "model"))
    shorter.read(edited(source, tmp_path, drop="b").prefix).assert_consumed()
    assert all(map(np.array_equal, shorter.optimizer.variables, old.optimizer.variables))
    with pytest.raises(UsageError, match="by position"):
        edited(source, tmp_path, drop="a")
    replaced.read(edited(source, tmp_path, drop="a", strict=False).prefix)
    assert all(map(np.array_equal, replaced.optimizer.variables[6:], old.optimizer.variables[6:]))


@pytest.mark.live
def test_an_iterator_moves(tf, tmp_path):
    old, new = (iter(tf.data.Dataset.range(9).shuffle(9, seed=1)) for _ in range(2))
    next(old)
    result = edited(tf.train.Checkpoint(a=old).write(str(tmp_path / "model")), tmp_path, rename={"a": "b"})
    tf.train.Checkpoint(b=new).read(result.prefix).assert_consumed()
    assert list(map(int, new)) == list(map(int, old))


@pytest.mark.live
def test_a_tensor_in_slices_moves(tf, tmp_path):
    policy = tf.train.experimental.MaxShardSizePolicy(400)
    source = tf.train.Checkpoint(w=tf.Variable(tf.range(300))).write(
        str(tmp_path / "model"), tf.train.CheckpointOptions(experimental_sharding_callback=policy)
    )
    assert checkpoints.open(source).info("w" + VALUE).slices
    root = tf.train.Checkpoint(v=tf.Variable(tf.zeros(300, tf.int32)))
    root.read(edited(source, tmp_path, rename={"w": "v"}).prefix).assert_consumed()
    assert root.v.numpy().tolist() == list(range(300))


@pytest.mark.live
@pytest.mark.parametrize("version", [1, 2])
def test_a_saver_restores_an_edit_by_name(tf, tmp_path, version):
    v1 = tf.compat.v1

    def network(scope, *others):
        with v1.variable_scope(scope, partitioner=v1.fixed_size_partitioner(2)):
            variables = [v1.get_variable("w", (4, 2))]
        variables += [v1.get_variable(name, (2,)) for name in others]
        return v1.train.MomentumOptimizer(0.1, 0.9).minimize(sum(map(tf.reduce_sum, variables)))

    with tf.Graph().as_default(), v1.Session() as session:
        step = network("old", "head")
        session.run(v1.global_variables_initializer())
        session.run(step)
        values = session.run([each for each in v1.global_variables() if "head" not in each.name])
        prefix = v1.train.Saver(write_version=version).save(session, str(tmp_path / "model"))
    checkpoints.edit(prefix, prefix, rename={"old/w": "new/w"}, drop=["head"])
    assert (checkpoints.open(prefix).version, len(checkpoints.open(prefix))) == (version, 2)
    with tf.Graph().as_default(), v1.Session() as session:
        network("new")
        v1.train.Saver().restore(session, prefix)
        assert np.array_equal(session.run(v1.global_variables()), values)


@pytest.mark.parametrize("name", ["keras2_training", "keras2_slots", "keras3_training", "keras3_loss_scale"])
@pytest.mark.parametrize("pattern", ["optimizer", "optimizer/*", "*optimizer*"])
def test_dropping_the_optimizer_keeps_every_weight(tmp_path, name, pattern):
    result = edited(TRAINED / name, tmp_path, drop=[pattern])
    assert checkpoints.diff(checkpoints.open(TRAINED / name).weights(), result.weights()) == []
    assert not any("optimizer" in key.lower() for key in result)


@pytest.mark.parametrize(
    ("name", "layer"),
    [
        ("keras2_slots", "layer_with_weights-3"),
        ("keras2_saved", "layer-4/*"),
        ("keras3_training", "model/_functional/_operations/5"),
    ],
)
def test_a_dropped_layer_goes_under_all_its_names(tmp_path, name, layer):
    result = edited(TRAINED / name, tmp_path, drop=[layer])
    differences = checkpoints.diff(checkpoints.open(TRAINED / name).weights(), result.weights())
    assert [each.name.removeprefix("sequential/") for each in differences] == ["out/bias", "out/kernel"]
    names = " ".join(each.full_name for node in result.object_graph.nodes for each in node.attributes)
    assert (names.count("hidden"), names.count("out/"), names.count("_out_")) == (
        6,
        0,
        0,
    )  # With two slots each.


@pytest.mark.live
def test_weights_that_only_the_optimizer_holds_are_not_dropped_in_silence(tf, tmp_path):
    held, loose = tf.Variable([1.0]), tf.Variable([2.0])
    optimizer = tf.keras.optimizers.Adam()
    optimizer.build([held, loose])
    source = tf.train.Checkpoint(w=held, optimizer=optimizer).write(str(tmp_path / "model"))
    assert len(checkpoints.open(source).weights()) == 2
    with pytest.raises(UsageError, match="held 1 of the model's weights"):
        edited(source, tmp_path, drop="optimizer")
    assert list(edited(source, tmp_path, drop="optimizer", strict=False).weights()) == ["w"]


def test_an_edit_of_nothing_changes_nothing(tmp_path):
    result = edited(TRAINED / "module_training", tmp_path)
    assert result.object_graph.proto == checkpoints.open(TRAINED / "module_training").object_graph.proto
    assert checkpoints.diff(TRAINED / "module_training", result) == []


@pytest.mark.parametrize("ending", ["", "/", "/."])
def test_a_folder_is_edited_in_place(tmp_path, ending):
    folder = shutil.copytree(TRAINED / "module_training", tmp_path / "run")
    assert checkpoints.edit(folder, f"{folder}{ending}", rename={"net/gain": "gain"}) == str(
        folder / "ckpt-1"
    )
    assert f"gain/.OPTIMIZER_SLOT/trainer/m{VALUE}" in checkpoints.open(folder)


def test_by_name_only_slots_follow_a_tensor(tmp_path):
    names = ["a", "a/b", "a/Adam", "train/a/m", "c", "c/d", "c/Momentum", "s/x", "s/y/z", "ss"]
    source = checkpoints.save(tmp_path / "model", dict.fromkeys(names, 1.0))
    result = edited(source, tmp_path, rename={"a": "e", "s": "t", "s/y": "u"}, drop=["c"])
    assert set(result) == {"e", "a/b", "e/Adam", "train/e/m", "c/d", "t/x", "u/z", "ss"}


@pytest.mark.parametrize(
    ("name", "changes", "error", "words"),
    [
        ("module_training", {"rename": {"nett": "x"}}, KeyError, "no tensor or object 'nett'"),
        ("module_training", {"rename": {"epoch": "net"}}, ValueError, "already taken"),
        ("module_training", {"rename": {"epoch": "x", "net": "x"}}, ValueError, "already taken"),
        ("module_training", {"rename": {"epoch": "net/gain/x"}}, ValueError, "inside the variable"),
        ("module_training", {"rename": {"epoch": "a//b"}}, ValueError, "cannot be the path"),
        ("module_training", {"rename": {"epoch": "a/.ATTRIBUTES/X"}}, ValueError, "must end in"),
        ("module_training", {"rename": {"epoch": "a", "epoch" + VALUE: "b"}}, ValueError, "two new names"),
        ("module_training", {"rename": {"trainer/m/net/gain": "x"}}, ValueError, "stays with its variable"),
        ("module_training", {"rename": {"net/gain": "x"}, "drop": ["net"]}, ValueError, "and dropped"),
        ("module_training", {"rename": {GRAPH: "x"}}, ValueError, "cannot be renamed"),
        ("module_training", {"rename": {"epoch": None}}, TypeError, "must be str"),
        ("module_training", {"drop": ["optimiser*"]}, ValueError, "matches 'optimiser"),
        ("keras2_slots", {"rename": {"layer_with_weights-1": "layer-1/x"}}, ValueError, "inside itself"),
        ("estimator", {"rename": {"out/bias": "norm/beta"}}, ValueError, "already taken"),
        ("estimator", {"rename": {"out/bias": "x"}, "drop": ["out"]}, ValueError, "and dropped"),
    ],
)
def test_a_mistake_is_named_and_nothing_is_written(tmp_path, name, changes, error, words):
    with pytest.raises(error, match=words):
        edited(TRAINED / name, tmp_path, **changes)
    assert not list(tmp_path.iterdir())


def test_one_idle_pattern_among_others_is_refused_unless_asked_for(tmp_path):
    drop = ["net", "net/layers/0", "nothing"]
    with pytest.raises(UsageError, match="matches 'nothing';") as refusal:
        edited(TRAINED / "module_training", tmp_path, drop=drop)
    assert refusal.value.remedies == (Remedy("strict", False, "to go on all the same"),)
    result = edited(TRAINED / "module_training", tmp_path, drop=drop, strict=False)
    assert not result.weights()


@pytest.mark.parametrize("key", ["epoch" + VALUE, "words/.ATTRIBUTES/table-values"])
def test_save_refuses_a_graph_that_names_missing_tensors_and_edit_mends_it(tmp_path, key):
    tensors = checkpoints.open(TRAINED / "module_training").load()
    del tensors[key]
    with pytest.raises(UsageError, match=key):
        checkpoints.save(tmp_path / "model", tensors)
    assert not list(tmp_path.iterdir())
    prefix = save_unguarded(tmp_path / "model", tensors)
    assert checkpoints.open(prefix).object_graph.missing == [key]
    assert edited(prefix, tmp_path, drop=[key.partition("/")[0]]).object_graph.missing == []


def test_a_deep_graph_takes_memory_in_proportion(tmp_path):
    depth, graph = 4000, TrackableObjectGraph()
    name = "n" * 50
    for number in range(depth):
        node = graph.nodes.add(children=[{"node_id": (number + 1) % depth, "local_name": name}])
        node.attributes.add(name="VARIABLE_VALUE", checkpoint_key=f"{number}")
    keys = list(map(str, range(depth)))
    tracemalloc.start()
    paths = checkpoints.ObjectGraph(graph, keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10_000_000  # Spelled out, the paths take 400 MB.
    assert paths["/".join([name] * (depth - 1))] == keys[-1]
    assert (len(paths), name + "x" in paths) == (depth, False)
