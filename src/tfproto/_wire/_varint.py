"""protobuf's base-128 integers."""

from tfproto.errors import DecodeError, TruncatedError

MAX_BYTES = 10
ONE_BYTE = tuple(bytes([value]) for value in range(0x80))
_CONTINUED = tuple(bytes([value | 0x80]) for value in range(0x80))


def encode(value: int) -> bytes:
    """Encode a 64-bit integer. A negative one takes ten bytes."""
    if 0 <= value < 0x80:
        return ONE_BYTE[value]
    if 0 <= value < 0x4000:
        return _CONTINUED[value & 0x7F] + ONE_BYTE[value >> 7]
    value &= 2**64 - 1
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    encoded.append(value)
    return bytes(encoded)


def decode(data: bytes | bytearray | memoryview, position: int = 0) -> tuple[int, int]:
    """Return the unsigned integer at a position, and the position after it."""
    value = shift = 0
    for byte in data[position : position + MAX_BYTES]:
        value |= (byte & 0x7F) << shift
        position += 1
        if byte < 0x80:
            return value, position
        shift += 7
    if shift < 7 * MAX_BYTES:
        raise TruncatedError("the data ends inside a varint")
    raise DecodeError(f"overlong varint: more than {MAX_BYTES} bytes")
