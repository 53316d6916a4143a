"""Small tensors are read many at a time, with the same results and the same checks as one by one."""

import itertools

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfproto
from tests.digests import digest
from tfproto.formats import checkpoints, files

DTYPES = st.sampled_from(["?", "i1", "u2", "i8", "f2", "f4", "c16"])
SHAPES = arrays.array_shapes(min_dims=0, min_side=0)
NUMBERS = itertools.count()


@settings(max_examples=25, deadline=None)
@given(st.lists(arrays.arrays(DTYPES, SHAPES), max_size=8), st.sampled_from([None, 40]), st.randoms())
def test_each_way_of_reading_gives_the_same_arrays(tmp_path_factory, values, max_shard_size, random):
    values += [np.ones(1 << 15, "f4"), np.array([b"a"], object), np.array([1, -2], ml_dtypes.int4)]
    random.shuffle(values)
    tensors = {f"t{number}": value for number, value in enumerate(values)}
    prefix = tmp_path_factory.getbasetemp() / f"small-{next(NUMBERS)}"
    checkpoint = checkpoints.open(checkpoints.save(prefix, tensors, max_shard_size=max_shard_size))
    names = random.sample(sorted(tensors), len(tensors) - 1)
    loaded = checkpoint.load(names)
    assert list(loaded) == names
    for name in names:
        assert loaded[name].flags.writeable and loaded[name].flags.aligned
        assert digest(loaded[name]) == digest(checkpoint[name]) == digest(checkpoint.read(name))
        assert digest(loaded[name]) == digest(tensors[name])


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (lambda data: data[:-1] + b"x", tfproto.ChecksumError),
        (lambda data: data[:-1], tfproto.TruncatedError),
    ],
)
def test_a_damaged_tensor_is_named_and_its_neighbours_stay_readable(tmp_path, damage, error):
    prefix = checkpoints.save(tmp_path / "model", {name: np.ones(3) for name in "abc"})
    shard = tmp_path / "model.data-00000-of-00001"
    shard.write_bytes(damage(shard.read_bytes()))
    checkpoint = checkpoints.open(prefix)
    for call in (checkpoint.load, lambda: checkpoint["c"], lambda: checkpoints.diff(prefix, prefix)):
        with pytest.raises(error, match="tensor 'c'"):
            call()
    assert list(checkpoint.load(["a", "b"])) == ["a", "b"]
    (fault,) = files.verify(prefix).faults
    assert "tensor 'c'" in str(fault)
