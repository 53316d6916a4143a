"""`save` and `edit` write the format that the target's name states, or refuse the name."""

import numpy as np
import pytest
import safetensors.numpy

import tfproto
from tests import corpus
from tfproto.errors import UsageError
from tfproto.formats import checkpoints, files

WEIGHTS = {"dense/kernel": np.arange(6, dtype="f4").reshape(2, 3).T, "step": np.array(7)}
READERS = {"w.safetensors": safetensors.numpy.load_file, "w.NPZ": lambda path: dict(np.load(path))}


@pytest.mark.parametrize("name", READERS)
@pytest.mark.parametrize("given", [dict, lambda weights: iter(weights.items())], ids=["mapping", "iterator"])
def test_save_writes_the_format_of_the_name(tmp_path, name, given):
    path = checkpoints.save(tmp_path / name, given(WEIGHTS))
    np.testing.assert_equal(READERS[name](path), WEIGHTS)
    assert [file.name for file in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("name", READERS)
def test_edit_writes_the_format_of_the_name(tmp_path, name):
    source = checkpoints.save(tmp_path / "model", WEIGHTS)
    path = checkpoints.edit(source, tmp_path / name, rename={"dense": "linear"}, values={"step": 8})
    np.testing.assert_equal(READERS[name](path), {"linear/kernel": WEIGHTS["dense/kernel"], "step": 8})


def test_an_edited_object_graph_goes_into_safetensors_too(tmp_path):
    source = corpus.FIXTURES / "weights/keras3_training"
    as_file, as_checkpoint = (
        checkpoints.edit(source, tmp_path / name, drop="optimizer") for name in ("a.safetensors", "a.ckpt")
    )
    assert files.diff(as_file, as_checkpoint).same


@pytest.mark.parametrize("name", ["m.h5", "m.keras", "m.pt", "m.pb", "m.tfrecord", "m.npy", "m.ckpt.gz"])
def test_the_name_of_a_format_that_is_not_written_is_refused(tmp_path, name):
    with pytest.raises(UsageError, match="the name means"):
        checkpoints.save(tmp_path / name, WEIGHTS)
    with pytest.raises(UsageError, match="the name means"):
        checkpoints.edit(corpus.FIXTURES / "checkpoints/v2_object", tmp_path / name)
    assert not list(tmp_path.iterdir())


def test_what_one_file_cannot_hold_is_refused(tmp_path):
    with pytest.raises(tfproto.UnsupportedError, match="'words' would be left out"):
        checkpoints.save(tmp_path / "w.safetensors", WEIGHTS | {"words": ["a"]})
    with pytest.raises(tfproto.UnsupportedError, match="cannot hold its name"):
        checkpoints.save(tmp_path / "w.npz", {"../outside": 1})
    with pytest.raises(UsageError, match="max_shard_size"):
        checkpoints.save(tmp_path / "w.safetensors", WEIGHTS, max_shard_size=9)
    assert not list(tmp_path.iterdir())


def test_a_checkpoint_that_has_an_odd_prefix_is_edited_in_place(tmp_path):
    prefix = files.convert(checkpoints.save(tmp_path / "model", WEIGHTS), tmp_path / "m.h5", to="v2").path
    assert checkpoints.open(checkpoints.edit(prefix, prefix, values={"step": 8}))["step"] == 8
