"""`verify` passes a SavedModel only if TensorFlow would load it, and `convert` cannot break one."""

import gzip
import shutil

import numpy as np
import pytest

import tfproto
from tests import corpus
from tests.formats.checkpoints.unguarded import save_unguarded
from tfproto import serving
from tfproto.errors import ExistsError, UsageError
from tfproto.formats import checkpoints, files, models, records

SCALE = "scale/.ATTRIBUTES/VARIABLE_VALUE"
WARMUP = "assets.extra/tf_serving_warmup_requests"
LOG = tfproto.PredictionLog(
    predict_log={"request": serving.predict_request("m", {"x": np.float32([[1, 2]])})}
)


@pytest.fixture
def model(tmp_path):
    return shutil.copytree(corpus.FIXTURES / "models/tf2", tmp_path / "model")


def with_scale(value):
    return lambda model: save_unguarded(
        model / "variables/variables", checkpoints.open(model).load() | {SCALE: value}
    )


def with_graph(change):
    def damage(model):
        opened = models.open(model)
        change(opened.meta_graph)
        tfproto.save(opened.proto, model / "saved_model.pb")

    return damage


def in_form(encode):
    return lambda model: (model / "saved_model.pb").write_bytes(encode(models.open(model).proto))


def with_renamed_object(model):
    stored = checkpoints.open(model)
    objects = stored.object_graph.proto
    next(child for child in objects.nodes[0].children if child.local_name == "scale").local_name = "other"
    save_unguarded(stored.prefix, stored.load() | {"_CHECKPOINTABLE_OBJECT_GRAPH": objects.to_bytes()})


def with_object(kind, change):
    return with_graph(
        lambda graph: change(next(each for each in graph.object_graph_def.nodes if each.HasField(kind)))
    )


UNLOADABLE = {
    "nothing for the model's object 'scale'": with_renamed_object,
    "missing object 999": with_object("user_object", lambda node: node.children.add(node_id=999)),
    "as float64": with_object("variable", lambda node: setattr(node.variable, "dtype", 2)),
    "'gone'": with_graph(
        lambda graph: graph.object_graph_def.nodes.add().function.concrete_functions.append("gone")
    ),
    "as float32[2], and its variables have float32[3]": with_scale(np.ones(3, "f4")),
    "as float32[2], and its variables have float64[2]": with_scale(np.ones(2)),
    "in text": in_form(lambda proto: proto.to_text().encode()),
    "in gzip": in_form(lambda proto: gzip.compress(proto.to_bytes())),
    "a GraphDef": in_form(lambda proto: proto.meta_graphs[0].graph_def.to_bytes()),
    "in binary": lambda model: (model / "saved_model.pb").rename(model / "saved_model.pbtxt"),
    "library": with_graph(lambda graph: graph.graph_def.library.Clear()),
    "No checkpoint": lambda model: shutil.rmtree(model / "variables"),
}
FAULTY = UNLOADABLE | {
    "names no node": with_graph(
        lambda graph: setattr(graph.signature_def["serving_default"].inputs["x"], "name", "y:0")
    ),
    "asset": with_graph(
        lambda graph: (
            graph.collection_def["saved_model_assets"]
            .any_list.value.add()
            .Pack(tfproto.AssetFileDef(filename="a"))
        )
    ),
    "fingerprint": lambda model: (model / "fingerprint.pb").write_bytes(b"\xff"),
    "more than 1,000": lambda model: records.write(model / WARMUP, [LOG] * 1001),
    "no request": lambda model: records.write(model / WARMUP, [b""]),
    "warmup_requests": lambda model: records.write(model / WARMUP, [LOG], compression="GZIP"),
}


@pytest.mark.parametrize("words", FAULTY)
@pytest.mark.parametrize("place", [".", "..", "file"])
def test_a_model_that_would_not_load_is_a_fault(model, words, place):
    FAULTY[words](model)
    path = next(model.glob("saved_model.*")) if place == "file" else (model / place).resolve()
    assert words in " ".join(map(str, files.verify(path).faults))


@pytest.mark.live
@pytest.mark.parametrize("words", UNLOADABLE)
def test_tensorflow_refuses_them_too(tf, model, words):
    tf.saved_model.load(str(model))
    UNLOADABLE[words](model)
    with pytest.raises(Exception):  # noqa: B017
        tf.saved_model.load(str(model))


@corpus.each("models", lambda entry: entry["kind"] == "SavedModel")
def test_what_tensorflow_wrote_is_ok(path, expected):
    assert files.verify(path).faults == []


def test_sound_warmup_requests_are_checked(model):
    serving.write_warmup(model, [LOG])
    result = files.verify(model)
    assert (result.ok, result.skipped, len(result.checked)) == (True, [], 5)


def test_a_meta_file_is_held_against_its_checkpoint(tmp_path):
    folder = shutil.copytree(corpus.FIXTURES / "weights/estimator", tmp_path / "run")
    assert files.verify(folder).ok
    old = checkpoints.open(folder)
    checkpoints.save(old.prefix, old.load() | {"out/bias": np.ones(7, "f4")})
    (fault,) = files.verify(folder).faults
    assert "'out/bias'" in fault.reason


@pytest.mark.parametrize(
    ("source", "target", "options"),
    [
        ("models/tf2", "variables/variables", {"to": "v2", "weights": True}),
        ("models/tf2", "variables/variables.index", {"to": "npz"}),
        ("models/frozen.pb", "saved_model.pb", {}),
        ("weights/module_saved", "saved_model.pb", {}),
        (None, "saved_model.pb", {"to": "json"}),
        ("models/frozen.pb", "fingerprint.pb", {}),
        ("records/examples.tfrecord", WARMUP, {}),
    ],
)
def test_not_even_force_lets_convert_break_a_model(model, source, target, options):
    with pytest.raises((ExistsError, UsageError)):
        files.convert(
            corpus.FIXTURES / source if source else model, model / target, force=True, strict=False, **options
        )
    assert files.verify(model).ok


@pytest.mark.parametrize("name", ["saved_model.pb", "variables/variables.index", "assets/words.txt"])
def test_convert_does_not_replace_a_models_file_through_a_link(model, name):
    (model / "assets").mkdir(exist_ok=True)
    (model / "assets/words.txt").write_text("a\n")
    (link := model.parent / "link.pb").symlink_to(model / name)
    before = link.read_bytes()
    with pytest.raises(ExistsError, match="belongs to a SavedModel"):
        files.convert(corpus.FIXTURES / "models/frozen.pb", link, force=True)
    assert (model / name).read_bytes() == before


def test_a_models_graph_converts_in_place(model):
    files.convert(model, model / "saved_model.pbtxt")
    files.convert(model / "saved_model.pbtxt", model / "saved_model.pb", force=True)
    assert files.verify(model).ok


@pytest.mark.parametrize("name", ["keras2_saved", "estimator", "tf1_frozen.pb"])
def test_describe_says_what_each_tensor_is_taken_for(name):
    path = corpus.FIXTURES / "weights" / name
    weights, report = (
        (checkpoints if name == "estimator" else models).open(path).weights(),
        files.describe(path, weights=True),
    )
    assert [row["name"] for row in report["weights"] if row["role"] == "weight"] == list(weights)
    assert {row["key"]: row["reason"] for row in report["weights"]} == weights.reasons
    with pytest.raises(UsageError, match="only a checkpoint or a model"):
        files.describe(corpus.FIXTURES / "events", weights=True)
