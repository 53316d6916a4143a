"""Write wire bytes for the parsers. protobuf then makes the message from them."""

from __future__ import annotations

import math
import struct
from typing import Final

from tfproto._codec import _faults
from tfproto._codec._schema import FLOAT, MAX_ANYS, MAX_DEPTH, Field, Schema
from tfproto._codec._wire_reader import reserialized
from tfproto._wire import MAX_SIZE
from tfproto._wire._spans import FIXED32, START_GROUP, VARINT

_ALL_BITS: Final = 0xFFFFFFFFFFFFFFFF
_ROUNDS_TO_INFINITY: Final = 2.0**128 - 2.0**103  # Halfway from the largest float32 to the next power of two.
_INFINITY: Final = math.inf
_pack_float: Final = struct.Struct("<f").pack
_pack_double: Final = struct.Struct("<d").pack

# A length is not known until its value has been parsed. So five bytes are kept for it, which protobuf allows,
# and nothing has to move. Until then they hold a huge length. An error can thus tell from the bytes alone
# which fields are unfinished, and the parsers keep no path.
_UNFINISHED_LENGTH: Final = b"\x80\x80\x80\x80\x7f"
_LENGTH_SIZE: Final = 5


class WireWriter:
    """The bytes so far, and which fields the open messages have been given.

    Each `position` is the place in the input that an error should name.

    Attributes:
        wrote_default: Whether the last value was zero, false or empty.
    """

    def __init__(self) -> None:
        self.out = bytearray()
        self.wrote_default = False
        self.depth = self.open_anys = 0
        # A stack of the fields given to each open message. It only grows, and `given_count` is its height.
        self.given: list[Field] = []
        self.given_count = 0

    def write_varint(self, number: int) -> None:
        while number > 0x7F:
            self.out.append(number & 0x7F | 0x80)
            number >>= 7
        self.out.append(number)

    def write_tag(self, field: Field) -> None:
        if field.tag <= 0x7F and not field.is_set_item:
            self.out.append(field.tag)
        elif field.is_set_item:  # It is a group 1, with its number in field 2 and its message in field 3.
            self.out.extend(b"\x0b\x10")
            self.write_varint(field.number)
            self.out.extend(b"\x1a")
        else:
            self.write_varint(field.tag)

    def write_bits(self, field: Field, bits: int) -> None:
        """Write a whole number, given as 64 bits in two's complement."""
        self.wrote_default = bits == 0
        if field.is_zigzag:
            self.write_varint((bits & _ALL_BITS >> 1) << 1 ^ (_ALL_BITS if bits >> 63 else 0))
        elif field.wire_type == VARINT:
            self.write_varint(bits)
        else:
            for _ in range(4 if field.wire_type == FIXED32 else 8):
                self.out.append(bits & 0xFF)
                bits >>= 8

    def write_integer(self, field: Field, magnitude: int, is_negative: bool) -> bool:
        """Write a whole number and return True, or return False if the field cannot hold it."""
        if is_negative and magnitude:
            if not field.is_signed or magnitude - 1 > field.largest:
                return False
            bits = _ALL_BITS - magnitude + 1
        elif magnitude > field.largest:
            return False
        else:
            bits = magnitude
        if field.is_closed_enum and bits not in field.enum_names:
            return False
        self.write_bits(field, bits)
        return True

    def is_too_large(self, field: Field, value: float) -> bool:
        """Tell whether a float or double field would hold a value as an infinity."""
        return abs(value) >= (_ROUNDS_TO_INFINITY if field.kind == FLOAT else _INFINITY)

    def write_real(self, field: Field, value: float) -> None:
        if self.is_too_large(field, value):
            value *= _INFINITY
        packed = _pack_float(value) if field.kind == FLOAT else _pack_double(value)
        self.wrote_default = abs(value) < 1e-44 and not any(packed)
        self.out.extend(packed)

    def write_bytes(self, value: bytes) -> None:
        self.wrote_default = len(value) == 0
        self.write_varint(len(value))
        self.out.extend(value)

    def begin_bytes(self) -> int:
        """Begin a value whose length is not yet known. Return where it starts, for `finish_bytes`."""
        self.out.extend(_UNFINISHED_LENGTH)
        return len(self.out)

    def finish_bytes(self, start: int, position: int) -> None:
        length = len(self.out) - start
        if length > MAX_SIZE:
            raise _faults.too_large(position)
        self.wrote_default = length == 0
        out = self.out
        out[start - 1] = 0
        index = start - _LENGTH_SIZE
        while length:
            out[index] |= length & 0x7F
            length >>= 7
            index += 1

    def descend(self, position: int) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _faults.too_deep(position)

    def begin_message(self, field: Field, position: int) -> int:
        """Begin a message or a group, whose tag has been written. Return its start, for `finish_message`."""
        self.descend(position)
        if field.wire_type != START_GROUP:
            self.out.extend(_UNFINISHED_LENGTH)
        return len(self.out)

    def finish_message(self, field: Field, start: int, position: int) -> None:
        self.depth -= 1
        if field.wire_type == START_GROUP:
            self.write_varint(field.tag + 1)
        else:
            self.finish_bytes(start, position)
        if field.is_set_item:
            self.out.extend(b"\x0c")

    def begin_any(self, schema: Schema, url: bytes, position: int) -> int:
        """Write an Any's URL, and begin the message that it holds. Return its start, for `finish_any`."""
        self.open_anys += 1
        if self.open_anys > MAX_ANYS:
            raise _faults.too_many_anys(position)
        self.descend(position)
        url_field, value_field = schema.fields
        self.write_tag(url_field)
        self.write_bytes(url)
        self.write_tag(value_field)
        return self.begin_bytes()

    def finish_any(self, held: Schema, start: int) -> None:
        """An Any keeps its bytes as they are, so they must be what protobuf would write, with no padded lengths."""
        self.open_anys -= 1
        self.depth -= 1
        value = reserialized(held, bytes(self.out[start:]))
        del self.out[start - _LENGTH_SIZE :]
        self.write_bytes(value)

    def note_given(self, field: Field) -> None:
        if self.given_count == len(self.given):
            self.given.append(field)
        else:
            self.given[self.given_count] = field
        self.given_count += 1

    def refuse_if_given(self, field: Field, first: int, position: int) -> None:
        """Raise if a field, or another of its oneof, has been given since `given_count` was `first`."""
        for index in range(first, self.given_count):
            earlier = self.given[index]
            if earlier.slot == field.slot:
                raise _faults.given_twice(field, earlier, position)

    def forget_given(self, schema: Schema, first: int, position: int) -> None:
        """At the end of a message, check that it has its required fields, and take its fields off the stack."""
        for field in schema.required:
            if field not in self.given[first : self.given_count]:
                raise _faults.Fault("this required field is missing", position, field)
        self.given_count = first
