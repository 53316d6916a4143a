"""How a V2 data file holds strings and variants. Each function also gives the checksum that the index stores."""

from __future__ import annotations

import struct
from collections.abc import Iterator, Sequence

import numpy as np

from tfproto._wire import _varint
from tfproto.errors import ChecksumError, DecodeError
from tfproto.formats._arrays import _raw
from tfproto.formats._recordio._crc import crc, mask

_CHECKSUM = struct.Struct("<I")
_JOINED = 4096  # Strings are written this many at a time.


def _lengths_crc(lengths: Sequence[int], order: str) -> int:
    """The lengths are checksummed as 32-bit integers, or 64-bit where one needs it, not as they are stored."""
    if max(lengths, default=0) < 2**32:
        return int(crc(np.array(lengths, f"{order}u4").view(np.uint8)))
    packed = (struct.pack(order + ("I" if length < 2**32 else "Q"), length % 2**64) for length in lengths)
    return int(crc(b"".join(packed)))


def encode_strings(items: Sequence[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield the payload in parts, each with the CRC so far."""
    lengths = list(map(len, items))
    running = _lengths_crc(lengths, "<")
    stored = _CHECKSUM.pack(mask(running))
    running = crc(stored, running)
    yield _raw.encode_lengths(lengths) + stored, running
    for start in range(0, len(items), _JOINED):
        part = b"".join(items[start : start + _JOINED])
        running = crc(part, running)
        yield part, running


def decode_strings(data: bytes, count: int, big_endian: bool) -> tuple[list[bytes], int]:
    order = ">" if big_endian else "<"
    try:
        lengths, position = _raw.decode_lengths(data, count)
    except DecodeError as error:
        raise ChecksumError(f"the lengths of the strings are damaged: {error.reason}") from None
    running = _lengths_crc(lengths, order)
    if data[position : position + 4] != struct.pack(f"{order}I", mask(running)):
        raise ChecksumError("the lengths of the strings do not match their checksum")
    return _raw.cut_pieces(data, position + 4, lengths), crc(memoryview(data)[position:], running)


def encode_variants(messages: Iterator[bytes]) -> Iterator[tuple[bytes, int]]:
    """Yield the payload in parts, each with the CRC so far."""
    running = 0
    for message in messages:
        running, stored = _variant_crc(message, running)
        yield _varint.encode(len(message)) + message + stored, running


def decode_variants(data: bytes, count: int) -> tuple[list[bytes], int]:
    messages, position, running = [], 0, 0
    for number in range(count):
        damaged = ChecksumError(f"variant {number} does not match its checksum")
        try:
            length, start = _varint.decode(data, position)
        except DecodeError:
            raise damaged from None
        messages.append(data[start : start + length])
        running, stored = _variant_crc(messages[-1], running)
        position = start + length + len(stored)
        if data[start + length : position] != stored:
            raise damaged
    if position != len(data):
        raise DecodeError(f"{len(data) - position:,} bytes follow the last variant")
    return messages, running


def _variant_crc(message: bytes, running: int) -> tuple[int, bytes]:
    running = crc(message, crc(struct.pack("<Q", len(message)), running))
    stored = _CHECKSUM.pack(mask(running))
    return crc(stored, running), stored
