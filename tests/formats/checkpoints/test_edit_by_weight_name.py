"""`rename` and `drop` take the names that `weights()` gives."""

import pytest

from tests import corpus
from tfproto.errors import UsageError
from tfproto.formats import checkpoints

TRAINED = corpus.FIXTURES / "weights"
SOURCES = ["keras3_export", "keras3_early_export", "keras3_training", "keras2_saved", "keras2_slots"]
SOURCES += ["module_training", "estimator"]


def weights_at(path):
    """Leave out a Normalization layer's count, which is a weight only as long as it has that name."""
    weights = checkpoints.open(path).weights()
    return {name: value.tobytes() for name, value in weights.items() if not name.endswith("count")}


@pytest.mark.parametrize("source", SOURCES)
def test_a_renamed_weight_has_its_new_name(tmp_path, source):
    before = weights_at(TRAINED / source)
    renames = {name: f"new/{number}" for number, name in enumerate(sorted(before)[:3])}
    prefix = checkpoints.edit(TRAINED / source, tmp_path / "new", rename=renames)
    assert weights_at(prefix) == {renames.get(name, name): value for name, value in before.items()}


@pytest.mark.parametrize("source", SOURCES)
def test_a_dropped_weight_is_gone_and_the_others_stay(tmp_path, source):
    before = weights_at(TRAINED / source)
    name = max(before)
    prefix = checkpoints.edit(TRAINED / source, tmp_path / "new", drop=name, strict=False)
    assert weights_at(prefix) == {each: value for each, value in before.items() if each != name}


@pytest.mark.parametrize("pattern", ["sequential/out", "sequential/out/*", "*/out"])
def test_a_layer_is_dropped_by_the_scope_of_its_weights(tmp_path, pattern):
    source = TRAINED / "keras3_export"
    prefix = checkpoints.edit(source, tmp_path / "new", drop=pattern)
    assert set(weights_at(source)) - set(weights_at(prefix)) == {
        "sequential/out/kernel",
        "sequential/out/bias",
    }


def test_renaming_a_scope_of_own_names_leaves_the_keys_that_tensorflow_restores(tmp_path):
    source = TRAINED / "keras3_training"
    renames = {"sequential/hidden": "first", "sequential/hidden/bias": "b"}
    prefix = checkpoints.edit(source, tmp_path / "new", rename=renames)
    assert set(weights_at(prefix)) - set(weights_at(source)) == {"first/kernel", "b"}
    assert list(checkpoints.open(prefix)) == list(checkpoints.open(source))


def test_a_weight_moves_if_it_is_given_a_key(tmp_path):
    key = "head/gain/.ATTRIBUTES/VARIABLE_VALUE"
    prefix = checkpoints.edit(TRAINED / "module_training", tmp_path / "new", rename={"output_gain": key})
    assert checkpoints.open(prefix).weights().info("output_gain").name == key


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"rename": {"scale/mean": "scale/variance"}}, "already taken"),
        ({"rename": {"scale/mean": ""}}, "cannot be the name"),
        ({"rename": {"scale/mean": "m"}, "drop": "scale"}, "both renamed and dropped"),
    ],
)
def test_a_rename_that_would_not_show_is_refused(tmp_path, changes, words):
    with pytest.raises(UsageError, match=words):
        checkpoints.edit(TRAINED / "keras3_export", tmp_path / "new", **changes)
    assert not list(tmp_path.iterdir())
