"""The one table of TensorFlow's dtypes."""

from __future__ import annotations

import enum
import functools
import math
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from tfproto._facade._values import DTYPE_TAG, enum_name
from tfproto.errors import DecodeError, UnsupportedError
from tfproto.pb.tensorflow import DataType

Array: TypeAlias = npt.NDArray[Any]

_REFERENCE = 100  # A reference dtype is its base plus this.


@dataclass(frozen=True)
class DType:
    name: str
    number: int
    field: str
    """The typed field of TensorProto."""
    bits: int | None = None
    """For a type narrower than its byte."""

    @functools.cached_property
    def numpy(self) -> np.dtype[Any]:
        """In this machine's byte order. A type that NumPy cannot name has its name as metadata, which copies keep."""
        if self.is_narrow:
            import ml_dtypes  # This takes longer than all else together, so it waits until it is needed.

            scalar: type[np.generic] = getattr(ml_dtypes, self.name)
            return np.dtype(scalar)
        dtype = np.dtype(self.name.removeprefix("q") if self.is_numeric else object)
        is_named = self.name in (dtype.name, "string")
        return dtype if is_named else np.dtype(dtype, metadata={DTYPE_TAG: self.name})

    @functools.cached_property
    def is_numeric(self) -> bool:
        return self.name not in ("string", "variant", "resource")

    @property
    def is_narrow(self) -> bool:
        """Whether it is one of the types that ml_dtypes adds to NumPy."""
        return bool(self.bits) or self.field == "float8_val" or self.name == "bfloat16"

    @property
    def is_integer(self) -> bool:
        return "int" in self.name

    def nbytes(self, shape: tuple[int, ...]) -> int | None:
        """Return the size of a tensor's values, or None if they are not numbers."""
        return math.prod(shape) * self.numpy.itemsize if self.is_numeric else None


_FIELDS = {
    "half_val": "float16 bfloat16",
    "float_val": "float32",
    "double_val": "float64",
    "scomplex_val": "complex64",
    "dcomplex_val": "complex128",
    "int_val": "int8 int16 int32 uint8 uint16 qint8 quint8 qint16 quint16 qint32 int2 uint2 int4 uint4",
    "float8_val": "float8_e5m2 float8_e4m3fn float8_e4m3fnuz float8_e4m3b11fnuz float8_e5m2fnuz float4_e2m1fn",
    "resource_handle_val": "resource",
    **{f"{name}_val": name for name in ("bool", "int64", "uint32", "uint64", "string", "variant")},
}
_BITS = {"int2": 2, "uint2": 2, "int4": 4, "uint4": 4, "float4_e2m1fn": 4}
TABLE = tuple(
    DType(name, int(number), field, _BITS.get(name))
    for field, names in _FIELDS.items()
    for name in names.split()
    if (number := dict(DataType.items()).get(enum_name(name)))  # It may be newer than the release in protos/.
)

BY_NAME = {dtype.name: dtype for dtype in TABLE}
BY_NUMBER = {dtype.number + offset: dtype for dtype in TABLE for offset in (0, _REFERENCE)}
_BY_SCALAR = {
    dtype.numpy.type: dtype
    for dtype in TABLE
    if dtype.is_numeric and not dtype.is_narrow and not dtype.numpy.metadata
}

BOOL, STRING, VARIANT, RESOURCE = (BY_NAME[name] for name in ("bool", "string", "variant", "resource"))


def stored(number: int) -> DType:
    """Look up a DataType that was read from a file."""
    if dtype := BY_NUMBER.get(number):
        return dtype
    if number == 0:
        raise DecodeError("the tensor has no dtype (DT_INVALID)")
    raise UnsupportedError(f"unknown dtype {number}; a newer TensorFlow may have written it")


def of_numpy(dtype: np.dtype[Any]) -> DType:
    """Look up a NumPy dtype, in either byte order. Text and objects count as strings."""
    tagged = BY_NAME.get(dtype.metadata.get(DTYPE_TAG, "")) if dtype.metadata else None
    if tagged and tagged.numpy.type is dtype.type:
        return tagged
    if found := _BY_SCALAR.get(dtype.type) or BY_NAME.get(dtype.name):
        return found
    # TensorFlow's own quantized types are records with one field, which has their name.
    named = BY_NAME.get(dtype.names[0]) if dtype.names and len(dtype.names) == 1 else None
    if named and named.numpy == dtype[0]:
        return named
    if dtype.kind in "OSUT":
        return STRING
    raise TypeError(f"TensorFlow has no dtype for NumPy's {dtype}")


def given(dtype: Any) -> DType:
    """Look up a caller's dtype: a DataType number or name, a name like "qint8", or NumPy's or TensorFlow's."""
    if isinstance(dtype, DType):
        return dtype
    dtype = getattr(dtype, "as_datatype_enum", dtype)
    if isinstance(dtype, str) and dtype.startswith("DT_"):
        dtype = DataType.Value(dtype)
    if isinstance(dtype, bool) or (isinstance(dtype, enum.Enum) and not isinstance(dtype, DataType)):
        raise TypeError(f"{dtype!r} is not a dtype")
    if isinstance(dtype, int):
        if dtype not in BY_NUMBER:
            raise ValueError(f"{dtype} is not a DataType that holds values")
        return BY_NUMBER[dtype]
    return BY_NAME[dtype] if isinstance(dtype, str) and dtype in BY_NAME else of_numpy(np.dtype(dtype))
