"""Ragged.to_padded."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfproto.errors import UsageError
from tfproto.formats import examples
from tfproto.formats.tensors import Ragged


@given(st.lists(st.lists(st.integers(0, 9), max_size=5), max_size=5), st.none() | st.integers(0, 7))
def test_each_row_is_followed_by_the_fill(rows, length):
    splits = np.cumsum([0, *map(len, rows)]).astype(np.uint32)
    ragged = Ragged([splits], np.array([value for row in rows for value in row], np.int8))
    width = max(map(len, rows), default=0) if length is None else length
    padded = ragged.to_padded(-1, length, truncate=True)
    assert padded.tolist() == [(row + [-1] * width)[:width] for row in rows]
    assert padded.shape == (len(rows), width) and padded.dtype == np.int8


def test_a_long_row_is_not_cut_unless_asked():
    with pytest.raises(UsageError, match=r"row 1 has 3 items.*truncate=True"):
        Ragged([[0, 1, 4]], [1, 2, 3, 4]).to_padded(0, 2)


@pytest.mark.parametrize("fill", [0.5, np.nan, 300, "a", [0, 0], None])
def test_the_fill_must_be_one_value_of_the_dtype(fill):
    with pytest.raises((TypeError, ValueError), match="fill"):
        Ragged([[0, 1]], np.array([1], np.uint8)).to_padded(fill)


@pytest.mark.parametrize("fill", ["-", b"-"])
def test_strings_are_padded_with_their_own_type(fill):
    records = [examples.from_dict({"words": "a"}).to_bytes(), b""]
    for dtype, wanted in (("text", [["a"], ["-"]]), ("string", [[b"a"], [b"-"]])):
        words = examples.parse(records, {"words": examples.Variable(dtype)})["words"]
        assert words.to_padded(fill).tolist() == wanted


@pytest.mark.live
def test_several_ragged_dimensions_are_padded_as_tensorflow_pads_them(tf):
    splits, values = [[0, 2, 2, 3], [0, 1, 4, 6]], np.arange(12.0).reshape(6, 2)
    theirs = tf.RaggedTensor.from_nested_row_splits(values, splits)
    assert np.array_equal(Ragged(splits, values).to_padded(-1), theirs.to_tensor(-1))
    assert np.array_equal(
        Ragged(splits, values).to_padded(-1, 4), theirs.to_tensor(-1, shape=[None, 4, None, None])
    )
