"""Python's and NumPy's values become arrays of TensorFlow's dtypes, or are refused."""

from decimal import Decimal

import ml_dtypes
import numpy as np
import pytest

import tfproto
from tests.formats.tensors.test_tensors import proto
from tfproto.formats.tensors import from_numpy, to_numpy


class Wrapped:
    def __array__(self, dtype=None, copy=None):
        return np.array([1], np.int16)


@pytest.mark.parametrize(
    ("value", "dtype", "wanted"),
    [
        (3, None, proto("INT64", [], tensor_content=b"\3" + bytes(7))),
        (True, None, proto("BOOL", [], tensor_content=b"\1")),
        ([[1.0], [2]], "uint8", proto("UINT8", [2, 1], tensor_content=b"\1\2")),
        ([2**63 + 1, 1], None, proto("UINT64", [2], tensor_content=b"\1" + bytes(6) + b"\x80\1" + bytes(7))),
        (
            [2**53 + 1, 1.0],
            "int64",
            proto("INT64", [2], tensor_content=b"\1" + bytes(5) + b"\x20\0\1" + bytes(7)),
        ),
        (np.array([1, 2], ">u2"), None, proto("UINT16", [2], tensor_content=b"\1\0\2\0")),
        (np.array([[1, 2], [3, 4]], "i1").T, None, proto("INT8", [2, 2], tensor_content=b"\1\3\2\4")),
        (np.frombuffer(b"\1", "u1"), tfproto.DT_QUINT8, proto("QUINT8", [1], tensor_content=b"\1")),
        (np.array([1], np.longlong), None, proto("INT64", [1], tensor_content=b"\1" + bytes(7))),
        (Wrapped(), None, proto("INT16", [1], tensor_content=b"\1\0")),
        ([1.001], ml_dtypes.bfloat16, proto("BFLOAT16", [1], tensor_content=b"\x80\x3f")),
        ([-1], "int4", proto("INT4", [1], tensor_content=b"\x0f")),
        ("é", None, proto("STRING", [], string_val=[b"\xc3\xa9"])),
        (b"a\0", None, proto("STRING", [], string_val=[b"a\0"])),
        ([["a\0", b"b\0\0"]], None, proto("STRING", [1, 2], string_val=[b"a\0", b"b\0\0"])),
        (np.array(["a", "é"]), None, proto("STRING", [2], string_val=[b"a", b"\xc3\xa9"])),
        (bytearray(b"a\0"), None, proto("STRING", [], string_val=[b"a\0"])),
        ([memoryview(b"a"), bytearray(b"b")], None, proto("STRING", [2], string_val=[b"a", b"b"])),
        ([1, np.uint64(2)], None, proto("INT64", [2], tensor_content=np.array([1, 2], "<i8").tobytes())),
        (
            [np.array(1.0), 2**53 + 1],
            "int64",
            proto("INT64", [2], tensor_content=np.array([1, 2**53 + 1], "<i8").tobytes()),
        ),
        ([], "string", proto("STRING", [0])),
    ],
)
def test_from_numpy_takes_what_people_have(value, dtype, wanted):
    assert from_numpy(value, dtype) == wanted


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (300, "uint8"),
        (-1, "uint64"),
        (np.uint64(2**63), "int64"),
        (2.0**63, "int64"),
        (1.5, "int32"),
        (float("nan"), "int32"),
        (2, "bool"),
        (8, "int4"),
        (128, "qint8"),
        (1j, "float32"),
        (1e39, "float32"),
        (70000, "float16"),
        (1000, "float8_e4m3fn"),
        (float("inf"), "float8_e4m3fn"),
        (100, "float4_e2m1fn"),
        (float("nan"), "float4_e2m1fn"),
        (np.array(1.5, ml_dtypes.bfloat16), "int8"),
        ([2**63, -1], None),
        (2**64, None),
        ([np.ma.array([1]), np.ma.array([1], mask=[True])], None),
        (np.ma.array([1], mask=[True]), None),
    ],
)
def test_a_cast_that_would_lose_a_value_is_refused(value, dtype):
    with pytest.raises(ValueError, match=r"cannot cast|no integer dtype|mask"):
        from_numpy(value, dtype)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([1, "a"], None),
        (["a", 1], None),
        (None, None),
        ("1", "int32"),
        (1, "string"),
        (np.zeros(1, [("int8", "i4"), ("b", "f4")]), None),
        (np.datetime64(1, "s"), None),
    ],
)
def test_what_is_no_tensor_is_refused(value, dtype):
    with pytest.raises(TypeError):
        from_numpy(value, dtype)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ([2**53 + 1, 0.5], "would turn 9007199254740993"),
        ([np.array([0.5]), np.array([2**53 + 1])], "would turn 9007199254740993"),
        (Decimal(2**53 + 1), "would turn 9007199254740993"),
        ([1.5, np.ma.masked], "no mask"),
        ([1, np.ma.masked], "no mask"),
        ([np.ma.masked, 1], "no mask"),
        ([np.ones(1), np.ma.array([2.0], mask=True)], "no mask"),
        ([np.timedelta64(5, "s"), 1.5], "timedelta64"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*masked element")
def test_what_numpy_would_change_unasked_is_refused(value, reason):
    with pytest.raises((TypeError, ValueError), match=reason):
        from_numpy(value)


def test_a_float_dtype_may_round_an_integer():
    assert to_numpy(from_numpy([2**53 + 1, 0.5], "float64")).tolist() == [2**53, 0.5]


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_integers_with_nulls_do_not_become_floats(library):
    module = pytest.importorskip(library)
    make = module.Series if library == "polars" else module.array
    with pytest.raises(ValueError, match="no nulls"):
        from_numpy(make([2**53 + 1, None]))
    assert to_numpy(from_numpy(make([2**53 + 1]))).tolist() == [2**53 + 1]
