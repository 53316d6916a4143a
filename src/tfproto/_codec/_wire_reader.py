"""Walk the bytes that protobuf has serialized, for the printers.

Every back end writes a message's fields in the order of their numbers, each list in one run, and the unknown fields
last. So the printers never look back, and the first field that the schema does not explain ends the known ones.
"""

from __future__ import annotations

from typing import Any, Final

from tfproto import _pool, _wire
from tfproto._codec._schema import MESSAGE, SHORT_TAGS, Field, Schema
from tfproto._wire import _spans, _varint
from tfproto._wire._spans import FIXED64, LENGTH_DELIMITED, START_GROUP, VARINT

ABSENT: Final = -1
"""The position of a map entry's key or value that was left out, which means that it has its default."""

_ALL_BITS: Final = 0xFFFFFFFFFFFFFFFF
_HIGH_BITS: Final = 0xFFFFFFFF00000000


class WireReader:
    """A position in wire bytes.

    Attributes:
        is_packed: Whether the field that `next_field` last gave is a packed run of numbers.
        key_position, value_position: Those of the entry that `scan_entry` last passed over.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.start_of_data = data  # Compiled, this is a pointer, which slices faster but checks no bounds.
        self.position = 0
        self.is_packed = False
        self.start_of_entry = self.key_position = self.value_position = ABSENT

    def read_varint(self) -> int:
        byte = self.data[self.position]
        self.position += 1
        number = byte & 0x7F
        shift = 7
        while byte > 0x7F:
            byte = self.data[self.position]
            self.position += 1
            number |= (byte & (0x7F if shift < 63 else 1)) << shift
            shift += 7
        return number

    def read_fixed32(self) -> int:
        position = self.position
        self.position += 4
        low = self.data[position] | self.data[position + 1] << 8
        high = self.data[position + 2] | self.data[position + 3] << 8
        return high << 16 | low

    def read_bits(self, field: Field) -> int:
        """Read a number of any type, as 64 bits in two's complement. Those of a float are as they are stored."""
        if field.wire_type == VARINT:
            bits = self.read_varint()
            if field.is_zigzag:
                return (bits >> 1) ^ (_ALL_BITS if bits & 1 else 0)
            return bits
        bits = self.read_fixed32()
        if field.wire_type == FIXED64:
            return self.read_fixed32() << 32 | bits
        return bits | _HIGH_BITS if bits > field.largest else bits

    def read_length(self) -> int:
        """Read the length of a value, and return where that value ends."""
        length = self.read_varint()
        if length > len(self.data) - self.position:
            raise IndexError("a length runs past the end of the message")
        return self.position + length

    def read_until(self, end: int) -> bytes:
        """Read up to an end that `read_length` or `enter_message` gave, and so is within the data."""
        start = self.position
        self.position = end
        return self.start_of_data[start:end]

    def enter_message(self, field: Field) -> int:
        """Move to the first field of a nested message, and return where its fields end."""
        if field.wire_type == LENGTH_DELIMITED:
            return self.read_length()
        return _spans.end_of_group(self.data, self.position, len(self.data))[0]

    def leave_message(self, field: Field, end: int) -> None:
        self.position = end
        if field.wire_type == START_GROUP:
            self.read_varint()

    def holds_default(self, field: Field) -> bool:
        """Tell whether the value here is zero, false or empty."""
        position = self.position
        bits = self.read_varint() if field.wire_type == LENGTH_DELIMITED else self.read_bits(field)
        self.position = position
        return bits == 0

    def next_field(self, schema: Schema, end: int) -> Field | None:
        """Read a tag and return its field. At the end of the known fields, return None and stay there."""
        start = self.position
        if start >= end:
            return None
        tag = self.read_varint()
        field = schema.by_short_tag[tag] if tag < SHORT_TAGS else None
        if field is None:
            field = schema.field_numbered(tag >> 3)
        if field is not None:
            self.is_packed = tag != field.tag
            if self.is_packed:
                if tag & 7 == LENGTH_DELIMITED and field.is_repeated and field.kind != MESSAGE:
                    return field
            elif field.is_map:
                if self.scan_entry(field.schema.load()):
                    return field
            elif not field.is_closed_enum or self._holds_known_enum(field):
                return field
        self.position = start
        return None

    def continues(self, schema: Schema, field: Field, end: int) -> bool:
        """Read the next tag only if it is for more of the same list or map, and tell whether it was."""
        start = self.position
        if self.next_field(schema, end) is field:
            return True
        self.position = start
        return False

    def _holds_known_enum(self, field: Field) -> bool:
        """protobuf keeps a value that a closed enum lacks among the unknown fields."""
        position = self.position
        bits = self.read_varint()
        self.position = position
        return bits in field.enum_names

    def scan_entry(self, entry: Schema) -> bool:
        """Pass over a map's entry, and note where its key and value are.

        Tell whether those are all that it has. protobuf keeps any other entry among the unknown fields.
        """
        self.start_of_entry = self.position
        end = self.read_length()
        self.key_position = self._skip_part_of_entry(entry.fields[0], end)
        self.value_position = self._skip_part_of_entry(entry.fields[1], end)
        return self.position == end

    def _skip_part_of_entry(self, field: Field, end: int) -> int:
        if self.position >= end or self.data[self.position] != field.tag:
            return ABSENT
        self.position += 1
        position = self.position
        if field.wire_type == LENGTH_DELIMITED:
            self.position = self.read_length()
        elif not field.is_closed_enum or self._holds_known_enum(field):
            self.read_bits(field)
        return position

    def read_map(self, schema: Schema, field: Field, end: int) -> list[tuple[Any, int, int]]:
        """Read the map that `next_field` has just given.

        Return each entry's key, its start for `scan_entry`, and its end, in the order of the keys.
        """
        key_field: Field = field.schema.fields[0]
        entries = []
        while True:
            end_of_entry = self.position
            if self.key_position == ABSENT:
                key: Any = b"" if key_field.wire_type == LENGTH_DELIMITED else 0
            else:
                self.position = self.key_position
                key = self._read_plain_value(key_field)
            entries.append((key, self.start_of_entry, end_of_entry))
            self.position = end_of_entry
            if not self.continues(schema, field, end):
                break
        entries.sort()
        return entries

    def read_plain_fields(self, schema: Schema, end: int) -> list[tuple[str, Any]]:
        """Read the known fields of a message that has only strings and integers, as names and values."""
        values = []
        field = self.next_field(schema, end)
        while field is not None:
            values.append((field.name, self._read_plain_value(field)))
            field = self.next_field(schema, end)
        return values

    def _read_plain_value(self, field: Field) -> Any:
        if field.wire_type == LENGTH_DELIMITED:
            return self.read_until(self.read_length())
        bits = self.read_bits(field)
        number: Any = bits
        return number - 2**64 if bits > field.largest else number

    def with_extensions_in_order(self, schema: Schema, end: int) -> WireReader:
        """Read an extendable message, and return a reader of it in which extensions too are in order of number."""
        data = reserialized(schema, self.read_until(end))
        known: list[tuple[int, int, bytes]] = []
        unknown = []
        for span in _spans.spans(data, 0, len(data)):
            piece = data[span.start : span.end]
            if span.wire_type == START_GROUP and schema.descriptor.GetOptions().message_set_wire_format:
                piece = _item_as_field(schema, data, span) or piece
            field = WireReader(piece).next_field(schema, len(piece))
            if field is None:
                unknown.append(piece)
            else:
                known.append((field.number, len(known), piece))
        known.sort()
        return WireReader(b"".join([piece for _, _, piece in known] + unknown))


def reserialized(schema: Schema, data: bytes) -> bytes:
    """Return a message's bytes as protobuf writes them. Raise DecodeError if they do not parse."""
    return _wire.parse(_pool.class_of(schema.descriptor), data).SerializePartialToString()  # type: ignore[no-any-return]


def _item_as_field(schema: Schema, data: bytes, item: _spans.Span) -> bytes | None:
    """A MessageSet stores an extension as a group, with its number in field 2 and its message in field 3."""
    values = {}
    for span in _spans.spans(data, item.value_start, item.value_end):
        values[span.number, span.wire_type] = data[span.value_start : span.value_end]
    number = _varint.decode(values.get((2, VARINT), b"\0"))[0]
    if schema.field_numbered(number % 2**32) is None:
        return None
    message = values.get((3, LENGTH_DELIMITED), b"")
    return _varint.encode(number << 3 | LENGTH_DELIMITED) + _varint.encode(len(message)) + message


def reader_of_defaults() -> WireReader:
    """Return a reader of zero bytes, which every type of field reads as zero, false or empty."""
    return WireReader(bytes(8))
