import numpy as np
import pytest

import tfproto
from tests import corpus
from tests.formats import describe
from tfproto import TensorProto, VariantTensorDataProto
from tfproto.formats.tensors import OptionalValue, Ragged, TensorList, from_numpy, to_numpy


def variant(**fields):
    return TensorProto(dtype="DT_VARIANT", variant_val=[VariantTensorDataProto(**fields)])


@corpus.each("variants")
def test_variants_read_and_write_as_tensorflows(path, expected):
    array = to_numpy(tfproto.load(path, TensorProto))
    assert [describe.opened(value) for value in array.flat] == expected["decoded"]
    assert describe.tensor(array) == expected["tensor"]


@pytest.mark.live
def test_tensorflow_opens_the_variants_that_we_make(tf):
    def parsed(value):
        return tf.io.parse_tensor(from_numpy(value).to_bytes(), tf.variant)

    ops, rows = tf.raw_ops, Ragged([[0, 2, 2, 3]], [7, 8, 9])
    gaps = TensorList([[1, 2], None], "float32", (2,))
    assert ops.TensorListStack(
        input_handle=parsed(gaps), element_shape=[2], element_dtype=tf.float32
    ).numpy().tolist() == [[1, 2], [0, 0]]
    assert not ops.OptionalHasValue(optional=parsed(OptionalValue()))
    word, inner = ops.OptionalGetValue(
        optional=parsed(OptionalValue(["a", rows])),
        output_types=[tf.string, tf.variant],
        output_shapes=[[], []],
    )
    assert word.numpy() == b"a"
    assert tf.RaggedTensor._from_variant(inner, tf.int64, 1).to_list() == [[7, 8], [], [9]]
    assert (
        tf.RaggedTensor._from_variant(parsed([rows, rows]), tf.int64, 2, 1).to_list()
        == [[[7, 8], [], [9]]] * 2
    )


@pytest.mark.live
def test_a_short_list_of_variants_is_filled_as_tensorflow_fills_it(tf):
    short = from_numpy([OptionalValue()])
    short.tensor_shape.dim[0].size = 2
    whole = TensorProto.parse_from(
        tf.io.serialize_tensor(tf.io.parse_tensor(short.to_bytes(), tf.variant)).numpy()
    )
    assert to_numpy(short).tolist() == to_numpy(whole).tolist()


def test_an_unknown_type_comes_back_as_its_message():
    stored = variant(type_name="mine", metadata=b"\1", tensors=[{"dtype": 77}])
    stored.tensor_shape.SetInParent()
    assert to_numpy(stored).item() == stored.variant_val[0]
    assert from_numpy(to_numpy(stored)) == stored


def test_rows_of_a_ragged():
    ragged = Ragged([[0, 1, 3], [0, 1, 1, 3]], ["a", "b", "c"])
    assert ragged.to_list() == [[[b"a"]], [[], [b"b", b"c"]]]
    assert [row.to_list() for row in ragged] == ragged.to_list()
    assert ragged[-1] == Ragged([[0, 0, 2]], ["b", "c"]) != ragged[0]
    assert ragged[1][1].tolist() == [b"b", b"c"]


def test_a_ragged_is_one_element_of_an_array():
    ragged = Ragged([[0, 1, 2]], [1, 2])
    assert np.array([ragged, ragged], object).shape == (2,)
    assert to_numpy(from_numpy([[ragged], [ragged]])).tolist() == [[ragged], [ragged]]


@pytest.mark.parametrize("splits", [[0, 1], [[1, 2]], [[0, 3]], [[0, 3, 2]], [[]], [[0.0, 2.0]]])
def test_impossible_splits_are_refused(splits):
    with pytest.raises(ValueError, match="splits"):
        Ragged(splits, [1, 2])


@pytest.mark.parametrize(
    "value", [TensorList([]), TensorList([[1]], element_shape=(2,)), TensorList([1, 1.5])]
)
def test_an_inconsistent_list_is_refused(value):
    with pytest.raises(ValueError, match=r"element_|cannot cast"):
        from_numpy(value)


@pytest.mark.parametrize(
    "stored",
    [
        variant(type_name="tensorflow::TensorList"),
        variant(type_name="tensorflow::TensorList", metadata=b"\xff" * 8 + b"\1"),
        variant(type_name="tensorflow::TensorList", metadata=b"\1\5\1\0"),
        variant(type_name="tensorflow::TensorList", metadata=b"\0\1\0", tensors=[{"dtype": 3}]),
        variant(type_name="tensorflow::data::Optional"),
        variant(type_name="RaggedTensorVariant"),
        variant(type_name="RaggedTensorVariant", tensors=[from_numpy([0, 9]), from_numpy([1])]),
    ],
)
def test_a_malformed_variant_is_a_decode_error(stored):
    with pytest.raises(tfproto.DecodeError):
        to_numpy(stored)


def test_nesting_and_filling_have_one_limit_for_the_whole_tensor():
    nested = from_numpy(OptionalValue([OptionalValue([OptionalValue()])]))
    assert to_numpy(nested, max_depth=3).item().has_value
    with pytest.raises(tfproto.LimitError, match="max_depth"):
        to_numpy(nested, max_depth=2)
    zeros = {"dtype": "DT_UINT8", "tensor_shape": {"dim": [{"size": 100}]}}
    with pytest.raises(tfproto.LimitError, match="max_size"):
        to_numpy(
            variant(type_name="tensorflow::data::Optional", metadata=b"\1", tensors=[zeros] * 3), max_size=250
        )
