import shutil

import pytest

import tfproto
from tests import corpus
from tests.digests import digest
from tfproto.formats import models, ops

MODELS = corpus.FIXTURES / "models"


def described(signature):
    def side(specs):
        return {
            key: {
                "name": s.name,
                "dtype": s.dtype,
                "shape": s.shape and [-1 if n is None else n for n in s.shape],
            }
            for key, s in specs.items()
            if s.kind == "dense"
        }

    return {
        "method_name": signature.method_name,
        "inputs": side(signature.inputs),
        "outputs": side(signature.outputs),
    }


def dense_only(signature):
    sides = {
        side: {
            k: {**v, "shape": v["shape"] or (None if v["shape"] is None else ())}
            for k, v in signature[side].items()
            if v["name"]
        }
        for side in ("inputs", "outputs")
    }
    return signature | sides


@corpus.each("models", lambda entry: entry["kind"] != "OpList")
def test_models_read_as_tensorflow_reads_them(path, expected):
    for graph in expected.get("meta_graphs", [expected]):
        with models.open(path, graph.get("tags")) as model:
            assert type(model.proto).__name__ == expected["kind"]
            assert (model.tags, len(model.graph.node), ops.used(model)) == (
                graph.get("tags", []),
                graph["node_count"],
                graph["ops"],
            )
            assert {key: described(each) for key, each in model.signatures.items()} == {
                key: dense_only(each) for key, each in graph.get("signatures", {}).items()
            }
            assert ops.check(model) == []
            if "stripped_op_list" in graph:
                assert [op.name for op in ops.stripped_op_list(model).op] == graph["stripped_op_list"]
            if "variables" in expected:
                assert {name: digest(value) for name, value in model.variables.items()} == expected[
                    "variables"
                ]
            if "constants" in expected:
                assert {name: digest(value) for name, value in model.constants().items()} == expected[
                    "constants"
                ]


@pytest.mark.shared
@corpus.needs_shared
@pytest.mark.parametrize(
    ("name", "signature"), [("half_plus_two_tf2", "serving_default"), ("counter", "incr_counter")]
)
def test_public_models(name, signature):
    model = models.open(corpus.SHARED / "public" / name)
    assert signature in model.signatures and model.variables
    assert ops.check(model) == []


def test_a_tag_set_must_be_chosen():
    path = MODELS / "tf1_two_tag_sets"
    for tags in (None, "gpu"):
        with pytest.raises(ValueError, match=r"\['serve'\], \['serve', 'gpu'\]"):
            models.open(path, tags)
    assert models.open(path, "gpu, serve").tags == ["serve", "gpu"]


def test_sparse_and_ragged_inputs_come_by_their_components():
    inputs = models.open(MODELS / "tf1_two_tag_sets", ["serve"]).signatures["serving_default"].inputs
    assert [(s.kind, s.dtype, s.shape) for s in (inputs["s"], inputs["r"])] == [
        ("sparse", "int32", (None, 3)),
        ("ragged", "int64", (None, None)),
    ]
    assert [part.name for part in inputs["s"].components.values()] == [
        "s/indices:0",
        "s/values:0",
        "s/shape:0",
    ]
    assert [part.name for part in inputs["r"].components.values()] == ["r/flat_values:0", "r/row_splits_0:0"]


@pytest.mark.parametrize("name", ["tf2/saved_model.pb", "model.meta", "frozen.pb"])
@pytest.mark.parametrize("format", ["binary", "text", "json"])
def test_a_model_is_told_by_content_not_by_name(tmp_path, name, format):
    original = models.open(MODELS / name).proto
    tfproto.save(original, tmp_path / "download (1)", format=format)
    assert models.open(tmp_path / "download (1)").proto.to_text() == original.to_text()


def test_variables_are_opened_only_when_asked_for(tmp_path):
    shutil.copy(MODELS / "tf2/saved_model.pb", tmp_path)
    model = models.open(tmp_path)
    assert "serving_default" in model.signatures
    with pytest.raises(FileNotFoundError, match="variables"):
        len(model.variables)
    assert models.open(MODELS / "frozen.pb").variables == {}


def test_what_is_no_model_is_named(tmp_path):
    tfproto.save(ops.registry(), tmp_path / "ops.pb")
    with pytest.raises(tfproto.DecodeError, match="not a SavedModel"):
        models.open(tmp_path / "ops.pb")
    shutil.copytree(MODELS / "tf2", tmp_path / "00001")
    with pytest.raises(FileNotFoundError, match="its folders 00001"):
        models.open(tmp_path)
