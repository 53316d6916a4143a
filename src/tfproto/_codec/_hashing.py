"""Hash a message by walking its wire bytes.

Equal messages can have different bytes, and the back ends differ in what they call equal. So the hash leaves out
whatever any of them ignores: the order of a map, the sign of zero, the bits of a NaN, and how an Any's message
was serialized. It leaves out unknown fields too, since their order and their encoding may differ.
"""

from __future__ import annotations

from contextlib import suppress
from typing import Any, Final
from zlib import crc32

from google.protobuf.message import EncodeError

from tfproto import _pool
from tfproto._codec._schema import ANY, DOUBLE, FLOAT, MAX_DEPTH, MESSAGE, Field, Schema, schema_of
from tfproto._codec._wire_reader import ABSENT, WireReader, reserialized
from tfproto._wire._spans import LENGTH_DELIMITED
from tfproto.errors import DecodeError, LimitError

_LOW_HALF: Final = 0xFFFFFFFF
_LOW_FACTOR: Final = 0x9E3779B1  # Two primes of 32 bits, so that no product leaves 64 bits.
_HIGH_FACTOR: Final = 0x85EBCA77
_FLOAT_MAGNITUDE: Final = 0x7FFFFFFF
_FLOAT_INFINITY: Final = 0x7F800000
_DOUBLE_MAGNITUDE: Final = 0x7FFFFFFFFFFFFFFF
_DOUBLE_INFINITY: Final = 0x7FF0000000000000
_SHORT_STRING: Final = (
    100  # Up to here a loop over the bytes, once compiled, costs less than a call of crc32.
)
_DEPTH_OF_ANY: Final = 10  # Each Any is parsed anew and takes memory, so it counts as several levels.


def hash_code(message: Any) -> int:
    try:
        data = message.SerializePartialToString()
    except (EncodeError, ValueError):
        reason = "it is nested too deeply, or is larger than protobuf's limit of 2 GiB"
        raise LimitError(f"this {message.DESCRIPTOR.full_name} cannot be hashed: {reason}") from None
    return _hash_message(WireReader(data), schema_of(message.DESCRIPTOR), len(data), 0) >> 1


def _scrambled(bits: int) -> int:
    low = (bits & _LOW_HALF) * _LOW_FACTOR
    high = (bits >> 32) * _HIGH_FACTOR
    return low ^ (high >> 32) ^ ((high & _LOW_HALF) << 32)


def _combined(state: int, number: int, value: int) -> int:
    return _scrambled(state ^ _scrambled(number * _HIGH_FACTOR ^ value))


def _hash_message(reader: WireReader, schema: Schema, end: int, depth: int) -> int:
    """Hash the known fields of a message. An empty message gives 0, and so does one that is too deep."""
    if depth > MAX_DEPTH:
        return 0
    if schema.kind == ANY:
        return _hash_any(reader, schema, end, depth)
    if schema.is_extendable:
        reader = reader.with_extensions_in_order(schema, end)
        end = len(reader.data)

    state = 0
    while reader.position < end:
        field = reader.next_field(schema, end)
        if field is None:
            break
        if field.is_map:
            state ^= _hash_entry(reader, field, depth)  # Any order of the entries gives the same.
        elif reader.is_packed:
            end_of_run = reader.read_length()
            while reader.position < end_of_run:
                state = _combined(state, field.number, _hash_value(reader, field, depth))
        else:
            value = _hash_value(reader, field, depth)
            if (
                value != 0 or field.is_repeated or field.has_presence
            ):  # Else it is -0.0, and 0.0 is not written.
                state = _combined(state, field.number, value)
    return state


def _hash_entry(reader: WireReader, field: Field, depth: int) -> int:
    """Hash the entry that `next_field` has just passed over. A key or a value that is absent has its default."""
    end, key_position, value_position = reader.position, reader.key_position, reader.value_position
    key = value = 0
    if key_position != ABSENT:
        reader.position = key_position
        key = _hash_value(reader, field.schema.fields[0], depth)
    if value_position != ABSENT:
        reader.position = value_position
        value = _hash_value(reader, field.schema.fields[1], depth + 1)
    reader.position = end
    return _combined(_combined(0, field.number, key), field.number, value)


def _hash_value(reader: WireReader, field: Field, depth: int) -> int:
    """Read one value. Zero, false and empty all give 0."""
    if field.kind == MESSAGE:
        end = reader.enter_message(field)
        value = _hash_message(reader, field.schema.load(), end, depth + 1)
        reader.leave_message(field, end)
        return value
    if field.wire_type == LENGTH_DELIMITED:
        return _hash_string(reader, reader.read_length())
    bits = reader.read_bits(field)
    if field.kind == FLOAT:
        return _hash_real(bits, bits & _FLOAT_MAGNITUDE, _FLOAT_INFINITY)
    if field.kind == DOUBLE:
        return _hash_real(bits, bits & _DOUBLE_MAGNITUDE, _DOUBLE_INFINITY)
    return bits


def _hash_real(bits: int, magnitude: int, infinity: int) -> int:
    if magnitude > infinity:  # Every NaN.
        return infinity + 1
    return bits if magnitude else 0


def _hash_string(reader: WireReader, end: int) -> int:
    value = end - reader.position
    if value > _SHORT_STRING:
        checksum = crc32(reader.read_until(end))
        return value << 32 | checksum
    while end - reader.position >= 4:
        value = _scrambled(value ^ reader.read_fixed32() << 8)
    rest = 0
    for position in range(reader.position, end):
        rest = rest << 8 | reader.data[position]
    reader.position = end
    return _scrambled(value ^ rest << 8)


def _hash_any(reader: WireReader, schema: Schema, end: int, depth: int) -> int:
    """Hash the name of an Any's type and, if tfproto comes with that type, the message too.

    Whether any other type can be opened depends on what a process has imported.
    """
    fields = dict(reader.read_plain_fields(schema, end))
    name = fields.get("type_url", b"").rpartition(b"/")[2]
    if not name:
        return 0
    value = 0
    if name.decode() in _pool.shipped().MESSAGES:
        held = schema_of(_pool.class_named(name.decode()).DESCRIPTOR)
        with suppress(DecodeError):
            data = reserialized(held, fields.get("value", b""))
            value = _hash_message(WireReader(data), held, len(data), depth + _DEPTH_OF_ANY)
    return _combined(0, crc32(name), value)
