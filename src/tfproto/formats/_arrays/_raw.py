"""Tensor elements as raw bytes, the way TensorProto, checkpoints and snapshots all store them."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import Any

import numpy as np

from tfproto._wire import _varint
from tfproto.errors import DecodeError, LimitError
from tfproto.formats._arrays import _dtypes
from tfproto.formats._arrays._dtypes import Array, DType
from tfproto.formats._arrays._shapes import Shape

_BIG_ENDIAN_HOST = sys.byteorder == "big"


def check_size(dtype: DType, shape: Shape, count: int, size: int) -> None:
    if size != count * dtype.numpy.itemsize:
        needed = f"{dtype.name}{list(shape)} needs {count * dtype.numpy.itemsize:,}"
        raise DecodeError(f"the tensor's content has {size:,} bytes, but {needed}")


def settle(array: Array, dtype: DType, *, big_endian: bool = False) -> Array:
    """Turn an array that holds stored bytes into valid values, in place."""
    if big_endian != _BIG_ENDIAN_HOST:
        # Not every ml_dtypes type can be swapped, but integers of the same width can.
        (array if dtype.numpy.kind == "c" else array.view(f"u{array.itemsize}")).byteswap(inplace=True)
    if dtype.bits:  # TensorFlow does not set the unused bits consistently.
        array.view(np.uint8)[...] &= np.uint8((1 << dtype.bits) - 1)
    elif dtype is _dtypes.BOOL and array.view(np.uint8).max(initial=0) > 1:
        raise DecodeError("a bool tensor holds a byte other than 0 and 1")
    return array


def stored_bytes(array: Array) -> Array:
    """Return a native array's elements as little-endian bytes, copied only if they must be."""
    flat = np.ascontiguousarray(array).reshape(-1)
    if _BIG_ENDIAN_HOST:
        flat = flat.byteswap()
    return flat.view(np.uint8)


def from_bytes(data: bytes | memoryview, dtype: DType, shape: Shape, offset: int = 0) -> Array:
    """Return a new array from the right number of little-endian bytes."""
    return settle(np.ndarray(shape, dtype.numpy, data, offset).copy(), dtype)


def to_bytes(array: Array) -> bytes:
    return (array.byteswap() if _BIG_ENDIAN_HOST else array).tobytes()


def allocate(shape: Shape | int, dtype: DType, *, zeros: bool = False) -> Array:
    try:
        return (np.zeros if zeros else np.empty)(shape, dtype.numpy)
    except MemoryError as error:
        raise LimitError(f"the tensor does not fit in memory: {error}") from None


def objects(items: Sequence[Any], shape: Shape | None = None) -> Array:
    """Return an object array of items, which NumPy is not allowed to look inside."""
    array = np.fromiter(items, object, len(items))
    return array if shape is None else array.reshape(shape)


def encode_lengths(lengths: Sequence[int]) -> bytes:
    return bytes(lengths) if max(lengths, default=0) < 0x80 else b"".join(map(_varint.encode, lengths))


def decode_lengths(data: bytes, count: int) -> tuple[Sequence[int], int]:
    """Read `count` varints from the start of `data`. Return them, and the position after them."""
    if count > len(data):
        raise DecodeError(f"{len(data):,} bytes cannot hold the lengths of {count:,} elements")
    if (head := data[:count]).isascii():  # Then each byte is a whole varint.
        return list(head), count
    lengths, position = [], 0
    for _ in range(count):
        length, position = _varint.decode(data, position)
        lengths.append(length)
    return lengths, position


def cut_pieces(data: bytes, start: int, lengths: Sequence[int]) -> list[bytes]:
    """Cut the rest of `data` into pieces, which must use it up."""
    if start + sum(lengths) != len(data):
        raise DecodeError(
            f"the elements' lengths add up to {sum(lengths):,}, but {len(data) - start:,} bytes follow"
        )
    return [data[first:last] for first, last in pairwise(accumulate(lengths, initial=start))]
