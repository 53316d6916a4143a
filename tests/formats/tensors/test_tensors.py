import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

import tfproto
from tests import corpus
from tests.digests import digest
from tfproto import TensorProto
from tfproto.formats.tensors import from_numpy, to_numpy


def proto(dtype, shape, **fields):
    return TensorProto(
        dtype=f"DT_{dtype}", tensor_shape={"dim": [{"size": size} for size in shape]}, **fields
    )


@corpus.each("tensors")
def test_tensors_read_as_tensorflow_reads_them(path, expected):
    stored = tfproto.load(path, TensorProto)
    array = to_numpy(stored)
    assert digest(array) == expected["tensor"]
    assert array.flags.writeable
    if path.stem.endswith("_values"):
        assert from_numpy(array, typed_fields=True).to_bytes() == stored.to_bytes()
    stored.dtype += 100
    assert digest(to_numpy(stored)) == expected["tensor"]


@pytest.mark.live
@pytest.mark.parametrize("typed_fields", [False, True])
@corpus.each("tensors")
def test_tensorflow_parses_what_we_write(tf, path, expected, typed_fields):
    array = to_numpy(tfproto.load(path, TensorProto))
    for value in (array, np.tile(array.ravel(), 100)):
        written = from_numpy(value, typed_fields=typed_fields)
        parsed = tf.io.parse_tensor(written.to_bytes(), tf.as_dtype(written.dtype))
        assert digest(parsed.numpy(), parsed.dtype.name) == digest(value)


@pytest.mark.live
def test_tensorflows_and_tensorboards_objects_are_accepted(tf):
    from tensorboard.util import tensor_util

    assert to_numpy(tf.make_tensor_proto([1.5, 2])).tolist() == [1.5, 2]
    assert to_numpy(tensor_util.make_tensor_proto([b"a"])).tolist() == [b"a"]
    assert from_numpy(tf.constant([1, 2]), tf.uint8) == proto("UINT8", [2], tensor_content=b"\1\2")
    quantized = tf.make_ndarray(tf.make_tensor_proto([(1,), (-2,)], tf.qint8))
    assert from_numpy(quantized).dtype == tfproto.DT_QINT8


INTEGERS = {
    "int8": "int_val",
    "uint16": "int_val",
    "int32": "int_val",
    "int64": "int64_val",
    "uint32": "uint32_val",
}
INTEGERS |= {"uint64": "uint64_val", "bool": "bool_val"}


@given(st.sampled_from(sorted(INTEGERS)).flatmap(lambda name: arrays.arrays(name, st.integers(0, 200))))
def test_bulk_integers_equal_protobufs_own_encoding(array):
    plain = proto(array.dtype.name.upper(), array.shape, **{INTEGERS[array.dtype.name]: array.tolist()})
    assert from_numpy(array, typed_fields=True).to_bytes() == plain.to_bytes()
    assert np.array_equal(to_numpy(plain), array)


@pytest.mark.parametrize(
    ("stored", "values"),
    [
        (proto("INT8", [2], int_val=[200, 256]), [-56, 0]),
        (proto("INT4", [2], tensor_content=b"\xff\x0f"), [-1, -1]),
        (proto("COMPLEX64", [2], scomplex_val=[1, 2]), [1 + 2j, 1 + 2j]),
        (proto("HALF", [2], half_val=[0x3C00]), [1, 1]),
        (proto("FLOAT", [2]), [0, 0]),
        (proto("UINT8", [1], tensor_content=b"\1", int_val=[2]), [1]),
        (proto("STRING", [3], string_val=[b"a", b"b\0"]), [b"a", b"b\0", b"b\0"]),
        (proto("STRING", [2], tensor_content=b"\x80\x01\x01" + b"a" * 128 + b"b"), [b"a" * 128, b"b"]),
    ],
)
def test_the_rules_of_the_cpp_parser(stored, values):
    assert to_numpy(stored).tolist() == values


@pytest.mark.parametrize(
    ("stored", "error", "words"),
    [
        (proto("FLOAT", [2], tensor_content=b"1234"), tfproto.DecodeError, "4 bytes.*needs 8"),
        (
            proto("FLOAT", [], float_val=[1, 2, 3]),
            tfproto.DecodeError,
            r"3 values.*\[\] holds 1; set tensor_shape",
        ),
        (proto("INT32", [0], int_val=[1, 2]), tfproto.DecodeError, "2 values"),
        (proto("STRING", [1], string_val=[b"a", b"b"]), tfproto.DecodeError, "2 values in string_val"),
        (proto("FLOAT8_E5M2", [1], float8_val=b"ab"), tfproto.DecodeError, "2 values"),
        (proto("VARIANT", [1], variant_val=[{}, {}]), tfproto.DecodeError, "2 values"),
        (proto("COMPLEX64", [1], scomplex_val=[1, 2, 3, 4]), tfproto.DecodeError, "2 values"),
        (proto("COMPLEX64", [2], scomplex_val=[1, 2, 3]), tfproto.DecodeError, "odd"),
        (proto("INT64", [1], int_val=[7]), tfproto.DecodeError, "in int_val.*whose field is int64_val"),
        (proto("HALF", [2], half_val=[0], float_val=[1, 2]), tfproto.DecodeError, "in float_val"),
        (proto("STRING", [1], float_val=[1]), tfproto.DecodeError, "in float_val"),
        (proto("FLOAT", [1], string_val=[b"1"]), tfproto.DecodeError, "in string_val"),
        (proto("BOOL", [1], tensor_content=b"\2"), tfproto.DecodeError, "0 and 1"),
        (proto("STRING", [1], tensor_content=b"\1ab"), tfproto.DecodeError, "lengths"),
        (proto("STRING", [2**40], tensor_content=b"\1a"), tfproto.DecodeError, "lengths"),
        (proto("FLOAT", [-1]), tfproto.DecodeError, "negative or unknown"),
        (TensorProto(dtype=1, tensor_shape={"unknown_rank": True}), tfproto.DecodeError, "unknown rank"),
        (TensorProto(), tfproto.DecodeError, "no dtype"),
        (TensorProto(dtype=77), tfproto.UnsupportedError, "unknown dtype 77"),
        (proto("FLOAT", [2**40], float_val=[1]), tfproto.LimitError, "max_size"),
        (proto("VARIANT", [2**27]), tfproto.LimitError, "max_size"),
        (proto("FLOAT", [0, 2**62, 2**62]), tfproto.LimitError, "too large"),
        (proto("FLOAT", [1] * 100), tfproto.LimitError, "rank"),
        (tfproto.OpDef(), TypeError, "TensorProto"),
    ],
)
def test_bad_tensors_are_named(stored, error, words):
    with pytest.raises(error, match=words):
        to_numpy(stored)


def test_the_limit_on_filling_can_be_moved():
    stored = proto("FLOAT", [100], float_val=[1])
    assert to_numpy(stored, max_size=400).sum() == 100
    with pytest.raises(tfproto.LimitError):
        to_numpy(stored, max_size=399)


@pytest.mark.parametrize(
    ("array", "options"),
    [
        (np.broadcast_to(np.float32(1), 2**40), {}),
        (np.broadcast_to(np.int8(1), 2**30), {"dtype": "float32"}),
        ([b"x" * 2**20] * 2**11, {}),
    ],
)
def test_an_array_past_2_gib_is_refused_before_any_copy(array, options):
    with pytest.raises(tfproto.LimitError, match="checkpoints"):
        from_numpy(array, **options)


SHAPED = [
    ([1, 2, 3, 4], "int32", [2, 2]),
    ([[1, 2, 3]], "float32", (3, 1)),
    (7, "int64", [2, 3]),
    ([0.5], "float16", [100]),
    (b"JPEG", "string", [1]),
    ("a", "string", [2, 1]),
    ([5], "int32", []),
    ([], "float32", [0, 3]),
]


@pytest.mark.live
@pytest.mark.parametrize(("value", "dtype", "shape"), SHAPED)
@pytest.mark.parametrize("typed_fields", [False, True])
def test_a_shape_means_what_it_does_to_tensorflow(tf, value, dtype, shape, typed_fields):
    ours = from_numpy(value, dtype, shape=tf.TensorShape(shape), typed_fields=typed_fields)
    theirs = tf.make_tensor_proto(value, dtype, shape=shape)
    parsed = [tf.io.parse_tensor(each.SerializeToString(), dtype).numpy() for each in (ours, theirs)]
    assert np.array_equal(*parsed)


def test_a_shape_rearranges_values_or_repeats_one():
    assert from_numpy([1, 2], "uint8", shape=[-1, 1]) == proto("UINT8", [2, 1], tensor_content=b"\1\2")
    assert from_numpy(7, "qint8", shape=[3]) == proto("QINT8", [3], tensor_content=b"\7\7\7")
    assert from_numpy(b"a", shape=[-1]) == proto("STRING", [1], string_val=[b"a"])


@pytest.mark.parametrize(
    ("value", "shape", "error", "text"),
    [
        ([1, 2], [3], ValueError, r"2 values do not fit the shape \[3\]"),
        ([1, 2], [1], ValueError, "do not fit"),
        ([1, 2], [-2], ValueError, "negative"),
        ([1, 2], [None, 2], TypeError, "list of integers"),
        (0, [2**40, 2**40], tfproto.LimitError, "2 GiB"),
    ],
)
def test_a_shape_that_does_not_fit_is_refused(value, shape, error, text):
    with pytest.raises(error, match=text):
        from_numpy(value, shape=shape)


def test_the_tensor_of_a_mistyped_key_is_explained():
    response = tfproto.PredictResponse(outputs={"scores": from_numpy(1)})
    with pytest.raises(tfproto.DecodeError, match="key was probably mistyped"):
        to_numpy(response.outputs["score"])
    with pytest.raises(tfproto.DecodeError, match=r"has no dtype \(DT_INVALID\)$"):
        to_numpy(TensorProto(float_val=[1]))
