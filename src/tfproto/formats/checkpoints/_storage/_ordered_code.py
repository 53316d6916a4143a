"""TensorFlow's order-preserving encoding, in which the keys of slices are written.

There is no decoder: a reader knows which slices it wants, and encodes their keys to look them up.
"""

from collections.abc import Iterable


def unsigned(value: int) -> bytes:
    size = (value.bit_length() + 7) // 8
    return bytes([size]) + value.to_bytes(size, "big")


def signed(value: int) -> bytes:
    size = (~value if value < 0 else value).bit_length() // 7 + 1
    marker = ((1 << size) - 1) << (7 * size)
    return (value % (1 << 8 * size) ^ marker).to_bytes(size, "big")


def string(value: bytes) -> bytes:
    return b"\x00\xff".join(part.replace(b"\xff", b"\xff\x00") for part in value.split(b"\x00")) + b"\x00\x01"


def slice_key(name: bytes, extents: Iterable[tuple[int, int]]) -> bytes:
    """Return the key of a slice, given its start and length in each dimension; (0, -1) is a whole one."""
    parts = [signed(start) + signed(length) for start, length in extents]
    return b"".join([unsigned(0), string(name), unsigned(len(parts)), *parts])
