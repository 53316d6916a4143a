"""Snappy's raw block format."""

from __future__ import annotations

import io

import cramjam

from tfproto import _wire
from tfproto._wire import _varint
from tfproto.errors import DecodeError, LimitError

MAX_RATIO = 22  # The densest instruction copies 64 bytes in 3.


def compress(data: bytes | bytearray) -> bytes:
    return bytes(cramjam.snappy.compress_raw(data))


def expand(block: bytes, max_size: int) -> bytes:
    size = _varint.decode(block)[0]
    if size > MAX_RATIO * len(block):
        raise DecodeError(f"a snappy block of {len(block):,} bytes cannot expand to {size:,}")
    if size > max_size:
        raise _wire.too_large(size, max_size, "snappy block")
    try:
        buffer = io.BytesIO(bytes(size))  # cramjam would end the process if its own allocation failed.
    except MemoryError:
        raise LimitError(f"a snappy block of {size:,} bytes does not fit in memory") from None
    try:
        with buffer.getbuffer() as target:
            cramjam.snappy.decompress_raw_into(block, target)
        return buffer.getvalue()
    except cramjam.DecompressionError as error:
        raise DecodeError(f"a snappy block is damaged: {error}") from None
