"""Recognise the other ways of keeping many messages in one file, which people mistake for a delimited stream."""

from __future__ import annotations

import zlib
from typing import Literal

from google.protobuf.message import Message

from tfproto import _wire
from tfproto._facade import _text
from tfproto._wire import _lines
from tfproto.errors import DecodeError

_CRC32C_POLYNOMIAL = 0x82F63B78
_RECORD_HEADER = 12  # A length of 8 bytes, and its checksum.
_ZLIB_HEAD = 1024  # Enough for a block's code tables and a record's header.
_FIXED_PREFIXES: tuple[tuple[int, Literal["big", "little"]], ...] = (
    (8, "big"),  # It comes first, since it would pass for 4-byte lengths with every other message empty.
    (4, "big"),
    (4, "little"),
    (8, "little"),
)
_SAMPLED_FRAMES = 16
LARGEST_FIXED_FRAME = 1 << 24
"""Only a smaller length is believed. It has a zero among its first four bytes, in either byte order."""


def mask(crc: int) -> int:
    """Return a CRC32C as TensorFlow stores it."""
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF


def is_tfrecord(head: bytes) -> bool:
    """Tell whether data starts with a record's length and the checksum of that length."""
    if len(head) < _RECORD_HEADER or any(head[5:8]):
        return False
    # The core has no CRC32C library, and for eight bytes it needs none.
    crc = 0xFFFFFFFF
    for byte in head[:8]:
        crc ^= byte
        for _ in range(8):
            crc = crc >> 1 ^ (_CRC32C_POLYNOMIAL if crc & 1 else 0)
    return mask(crc ^ 0xFFFFFFFF) == int.from_bytes(head[8:_RECORD_HEADER], "little")


def _inflated_header(head: bytes) -> bytes:
    """Return the first bytes of a zlib stream, which TensorFlow writes for ZLIB, or nothing if it is not one."""
    try:
        return zlib.decompressobj().decompress(head[:_ZLIB_HEAD], _RECORD_HEADER)
    except zlib.error:
        return b""


def refuse_tfrecord(head: bytes) -> None:
    if is_tfrecord(head) or is_tfrecord(_inflated_header(head)):
        raise DecodeError("this is a TFRecord file; read it with tfproto.formats.records.read")


def fixed_prefix(head: bytes, cls: type[Message]) -> str | None:
    """Describe a stream whose lengths have a fixed width, if `head` is the start of one that holds `cls`."""
    if 0 not in head[:4]:
        return None
    for width, order in _FIXED_PREFIXES:
        sizes = _sizes_of_frames(head, cls, width, order)
        # One short big-endian frame is also a sound delimited stream: some empty messages, and then one more.
        is_also_delimited = order == "big" and len(sizes) == 1 and sizes[0] < 0x80
        if sizes and not is_also_delimited:
            return f"a stream with {width}-byte {order}-endian lengths"
    return None


def _sizes_of_frames(
    head: bytes, cls: type[Message], width: int, order: Literal["big", "little"]
) -> list[int]:
    """Return the sizes of the first messages that are not empty, or nothing if a frame does not fit."""
    sizes, position = [], 0
    for _ in range(_SAMPLED_FRAMES):
        start = position + width
        if start > len(head):
            break
        size = int.from_bytes(head[position:start], order)
        if size >= LARGEST_FIXED_FRAME:
            return []
        position = start + size
        if position > len(head):
            break
        if size:
            payload = head[start:position]
            try:
                _wire.parse(cls, payload)
            except DecodeError:
                return []
            if _text.fit(cls, payload).misfit:
                return []
            sizes.append(size)
    return sizes


def refuse(head: bytes, cls: type[Message]) -> None:
    """Raise if what is being read as a delimited stream of `cls` is framed in another way."""
    refuse_tfrecord(head)
    _lines.refuse_json_lines(head)
    if other := fixed_prefix(head, cls):
        raise DecodeError(
            f"this is {other}, where a delimited stream has varints; read each length yourself, and give"
            " that many bytes to parse_from. If it is a delimited stream after all, use a DelimitedDecoder"
        )
