"""Tell the bytes of another class from those of a newer release. Binary messages do not name their type."""

from __future__ import annotations

import re
from typing import Any, Final

from tfproto._codec._schema import MESSAGE, SHORT_TAGS, STRING, Field, Schema, schema_of
from tfproto._codec._symbols import NEWLINE
from tfproto._codec._wire_reader import WireReader
from tfproto._wire import _spans
from tfproto._wire._spans import LENGTH_DELIMITED, VARINT

# Another class shows in the first few parts, so only so many are looked into, level by level.
_PARTS_PER_FIELD: Final = 8
_PARTS_IN_ALL: Final = 100
# Strings and messages have one wire type. This is the tag of a field 1, and then a small length or tag.
_START_OF_MESSAGE: Final = re.compile(rb"\n.{0,200}?[\x00-\x08\x0e-\x1a]", re.DOTALL)


class Part:
    """A message within the bytes, or all of them."""

    schema: Schema
    start: int
    end: int


def _field_of(schema: Schema, tag: int) -> Field | None:
    field = schema.by_short_tag[tag] if tag < SHORT_TAGS else None
    return schema.field_numbered(tag >> 3) if field is None else field


class Fit:
    """How well some bytes fit a class. protobuf must have parsed them as that class.

    Unlike the printers' input, they may come from any writer, with their fields in any order.

    Attributes:
        misfit: What shows that they are another class's bytes, or None. New field numbers show nothing.
        is_doubtful: Whether a part has only unknown fields, a map entry that does not fit, or a string like a message.
        has_unknown_fields: Whether any part that was looked into has one.
    """

    def __init__(self, cls: Any, data: bytes) -> None:
        self.misfit: str | None = None
        self.is_doubtful = self.has_unknown_fields = False
        self._reader = WireReader(data)
        self._parts: list[Part] = []
        self._add_part(schema_of(cls.DESCRIPTOR), 0, len(data))
        try:
            for part in self._parts:  # The list grows meanwhile.
                self._check_part(part)
        except (IndexError, OverflowError):  # Pure-Python protobuf does not parse what follows a padded tag.
            self.misfit = "one of its parts is cut short"

    def _add_part(self, schema: Schema, start: int, end: int) -> None:
        if len(self._parts) < _PARTS_IN_ALL:
            part = Part.__new__(Part)
            part.schema, part.start, part.end = schema, start, end
            self._parts.append(part)

    def _check_part(self, part: Part) -> None:
        reader, schema = self._reader, part.schema.load()
        has_known = has_unknown = False
        previous, index = None, 0
        reader.position = part.start
        while reader.position < part.end:
            start = reader.position
            tag = reader.read_varint()
            field = _field_of(schema, tag)
            index = index + 1 if field is previous else 0
            previous = field
            if field is not None:
                # protobuf does not count a default among the fields that are set.
                is_default = tag == field.tag and not (field.is_repeated or field.has_presence)
                is_default = is_default and reader.holds_default(field)
                if self._read_value(field, tag & 7, index):
                    has_known = has_known or not is_default
                    continue
                self._note_set_aside(field, tag & 7)
            has_unknown = True
            reader.position = _spans.span_at(reader.data, start, part.end).end
        self.has_unknown_fields |= has_unknown
        self.is_doubtful |= has_unknown and not has_known

    def _read_value(self, field: Field, wire_type: int, index: int) -> bool:
        """Read one value, and return True. Return False if protobuf keeps it among the unknown fields.

        `index` is how many values of the same field came just before it.
        """
        reader = self._reader
        if wire_type != field.wire_type:
            is_packed = wire_type == LENGTH_DELIMITED and field.is_repeated and field.kind != MESSAGE
            if is_packed:
                reader.position = reader.read_length()
            return is_packed

        if field.kind == MESSAGE:
            end = reader.enter_message(field)
            if field.is_map:
                return self._read_entry(field.schema.load(), end, index)
            if index < _PARTS_PER_FIELD:
                self._add_part(field.schema, reader.position, end)
            reader.leave_message(field, end)
        elif wire_type == LENGTH_DELIMITED:
            end = reader.read_length()
            if field.kind == STRING and (index == 0 or not field.is_repeated):
                self._check_string(field, reader.position, end)
            reader.position = end
        else:
            bits = reader.read_bits(field)
            return not field.is_closed_enum or bits in field.enum_names
        return True

    def _read_entry(self, entry: Schema, end: int, index: int) -> bool:
        """Read a map's entry, and tell whether it has nothing but a key and a value."""
        reader = self._reader
        while reader.position < end:
            tag = reader.read_varint()
            field = _field_of(entry, tag)
            if field is None or tag != field.tag:
                return False
            if field.kind == STRING:
                reader.position = reader.read_length()
            elif not self._read_value(field, tag & 7, index):
                return False
        return True

    def _check_string(self, field: Field, start: int, end: int) -> None:
        data = self._reader.data
        if start < end and data[start] == NEWLINE and _START_OF_MESSAGE.match(data, start, end):
            self.is_doubtful = True
            if self.misfit is None and field.name in ("name", "op"):
                self.misfit = f"{field.descriptor.full_name} holds a message of another type"

    def _note_set_aside(self, field: Field, wire_type: int) -> None:
        """Judge a value that has a known field's number, but that protobuf keeps among the unknown fields."""
        is_new_enum_value = field.is_closed_enum and wire_type == VARINT
        is_odd_entry = field.kind == MESSAGE and wire_type == LENGTH_DELIMITED
        self.is_doubtful |= field.kind == MESSAGE
        if self.misfit is None and not (is_new_enum_value or is_odd_entry or field.descriptor.is_extension):
            self.misfit = f"{field.descriptor.full_name} holds a value of another type"
