"""Numbers in TensorProto's typed fields (`float_val`, `int_val` and so on), with no Python loop over them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from tfproto._wire import _varint
from tfproto.formats._arrays import _raw
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.pb.tensorflow import TensorProto

# The type of each field's own values. half_val and float8_val hold bit patterns; complex fields hold pairs.
_FIELD_TYPES = {
    name: np.dtype(code)
    for code, names in {
        "f4": "float_val scomplex_val",
        "f8": "double_val dcomplex_val",
        "i4": "int_val half_val",
        "i8": "int64_val",
        "u4": "uint32_val",
        "u8": "uint64_val",
        "?": "bool_val",
    }.items()
    for name in names.split()
}
_CHUNK = 1 << 16
_FEW = 48  # Up to this many values, a list is quicker than NumPy's setting up.


def from_container(values: Any, dtype: np.dtype[Any]) -> Array:
    """Copy one of protobuf's repeated numbers, whose own type is `dtype`, into a new array."""
    if hasattr(values, "__array__") and len(values) > _FEW:  # Newer protobuf copies its memory as a block.
        return np.require(np.asarray(values), dtype, "W")
    return np.fromiter(values[:] if len(values) <= _FEW else values, dtype, len(values))


def read(proto: Any, dtype: DType) -> Array:
    """Return the stored values as a vector, however many there are. Integers that are out of range wrap."""
    if dtype.field == "float8_val":
        return _raw.settle(np.frombuffer(bytearray(proto.float8_val), dtype.numpy), dtype)
    values = from_container(getattr(proto, dtype.field), _FIELD_TYPES[dtype.field])
    if values.dtype is dtype.numpy:
        return values
    if dtype.numpy.kind == "c":
        return values[: len(values) // 2 * 2].view(dtype.numpy)
    values = values.astype(f"u{dtype.numpy.itemsize}")
    if dtype.bits:
        values &= (1 << dtype.bits) - 1
    return values.view(dtype.numpy)


def write(proto: TensorProto, array: Array, dtype: DType) -> None:
    """Put all the values of a numeric array in its typed field."""
    if dtype.field == "float8_val":
        proto.float8_val = array.tobytes()
        return
    values = _field_values(array, dtype)
    if len(values) <= _FEW and values.dtype.kind != "f":  # A Python float would change the bits of some NaNs.
        getattr(proto, dtype.field).extend(values.tolist())
        return
    # protobuf takes numbers in bulk only as wire bytes. One merge, because each would grow the field anew.
    parts = [_raw.stored_bytes(values)] if values.dtype.kind in "fb" else list(_padded_varints(values))
    size = sum(part.size for part in parts)
    tag = _varint.encode(TensorProto.DESCRIPTOR.fields_by_name[dtype.field].number << 3 | 2)
    if size < 2**31 - 16:
        proto.MergeFromString(b"".join([tag, _varint.encode(size), *(part.data for part in parts)]))
    else:  # The padding alone made it too large for one merge.
        for part in parts:
            proto.MergeFromString(b"".join([tag, _varint.encode(part.size), part.data]))


def wire_size(array: Array, dtype: DType) -> int:
    """Return how many bytes the values of a numeric array take in their typed field."""
    if dtype.field == "float8_val" or _FIELD_TYPES[dtype.field].kind in "fb":
        return array.nbytes
    size = array.size
    for start in range(0, array.size, _CHUNK):
        chunk = _field_values(array.flat[start : start + _CHUNK], dtype).astype(np.uint64)
        size += sum(
            int(np.count_nonzero(chunk >> np.uint64(bits)))
            for bits in range(7, int(chunk.max()).bit_length(), 7)
        )
    return size


def _field_values(array: Array, dtype: DType) -> Array:
    flat = np.ascontiguousarray(array).reshape(-1)
    if dtype.field == "half_val":
        return flat.view(np.uint16)
    if dtype.numpy.kind == "c":
        return flat.view(_FIELD_TYPES[dtype.field])
    return flat.astype(np.int8) if dtype.bits else flat


def _padded_varints(values: Array) -> Iterator[Array]:
    """Encode integers as varints of equal width, which protobuf reads, and writes back in their shortest form."""
    for start in range(0, len(values), _CHUNK):
        chunk = values[start : start + _CHUNK]
        if chunk.dtype.kind == "i":
            # A 32-bit field keeps only the low bits of what it reads, so a negative one needs five bytes.
            chunk = chunk.astype(np.uint64 if chunk.dtype.itemsize == 8 else np.uint32)
        width = max(1, -(-int(chunk.max()).bit_length() // 7))
        encoded = np.empty((len(chunk), width), np.uint8)
        for column in range(width):
            encoded[:, column] = chunk >> chunk.dtype.type(7 * column)
        encoded |= 0x80
        encoded[:, -1] &= 0x7F
        yield encoded.reshape(-1)
