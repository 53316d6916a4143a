"""Print wire bytes as JSON, laid out as Python's `json.dumps` would lay it out."""

from __future__ import annotations

import binascii
import functools
import json
from typing import Any, Final

from tfproto._codec import _anys, _faults, _unknown_fields, _well_known
from tfproto._codec._byte_set import ByteSet
from tfproto._codec._number_printer import NumberPrinter, value_of
from tfproto._codec._schema import (
    ANY,
    BOOL,
    BYTES,
    ENUM,
    INTEGER,
    MAX_ANYS,
    MAX_DEPTH,
    MESSAGE,
    ONE_STRING,
    ORDINARY,
    STRING,
    VALUE,
    Field,
    Schema,
)
from tfproto._codec._symbols import CLOSING_BRACE, CLOSING_BRACKET, OPENING_BRACE, OPENING_BRACKET, QUOTE
from tfproto._codec._wire_reader import ABSENT, WireReader, reader_of_defaults

_LARGEST_32_BITS: Final = 0xFFFFFFFF
_NEEDS_NO_ESCAPE: Final = ByteSet([byte for byte in range(32, 127) if byte not in b'"\\'])
_NOT_FINITE: Final = {"nan": b'"NaN"', "inf": b'"Infinity"', "-inf": b'"-Infinity"'}
_MOST_LEVELS: Final = 2 * MAX_DEPTH + 4  # Each message may open a list and an object.


@functools.lru_cache(maxsize=4)
def _layout(indent: int | None) -> tuple[list[bytes], list[bytes]]:
    """Return, for each level of brackets, what starts a new line and what goes between two items."""
    if indent is None:
        return [b""] * _MOST_LEVELS, [b", "] * _MOST_LEVELS
    line_breaks = [b"\n" + b" " * indent * level for level in range(_MOST_LEVELS)]
    return line_breaks, [b"," + line_break for line_break in line_breaks]


class JsonPrinter:
    """Prints one message. `end` is always where the fields of the current message end.

    Attributes:
        depth: How many messages are open.
        level: How many braces and brackets are open.
        is_empty: Whether the innermost of those has no item yet.
    """

    def __init__(
        self, indent: int | None, ignore_unknown: bool, proto_names: bool, defaults: bool, enums_as_ints: bool
    ) -> None:
        self.line_breaks, self.separators = _layout(indent)
        self.ignore_unknown = ignore_unknown
        self.proto_names = proto_names
        self.defaults = defaults
        self.enums_as_ints = enums_as_ints
        self.out = bytearray()
        self.numbers = NumberPrinter(self.out)
        self.depth = self.level = self.open_anys = 0
        self.is_empty = True

    def print_all(self, schema: Schema, data: bytes) -> bytearray:
        self.print_message(WireReader(data), schema, len(data))
        return self.out

    def open(self, bracket: int) -> None:
        self.out.append(bracket)
        self.level += 1
        self.is_empty = True

    def start_item(self) -> None:
        gap = self.line_breaks[self.level] if self.is_empty else self.separators[self.level]
        self.out.extend(gap)
        self.is_empty = False

    def close(self, bracket: int) -> None:
        self.level -= 1
        if not self.is_empty:
            gap = self.line_breaks[self.level]
            self.out.extend(gap)
        self.out.append(bracket)
        self.is_empty = False

    def descend(self) -> None:
        self.depth += 1
        if self.depth > MAX_DEPTH:
            raise _faults.too_deep()

    def print_message(self, reader: WireReader, schema: Schema, end: int) -> None:
        if schema.kind == ORDINARY:
            self.open(OPENING_BRACE)
            self.print_members(reader, schema, end)
            self.close(CLOSING_BRACE)
            return
        if schema.kind == ANY:
            self.print_any(schema, dict(reader.read_plain_fields(schema, end)))
        elif schema.kind == ONE_STRING:
            self.print_as_one_string(schema, reader.read_plain_fields(schema, end))
        else:
            self.print_only_field(reader, schema, end)
        self.pass_unknown_fields(reader, schema, end)

    def print_members(self, reader: WireReader, schema: Schema, end: int) -> None:
        if schema.is_extendable:
            reader = reader.with_extensions_in_order(schema, end)
            end = len(reader.data)
        printed = set[Field]() if self.defaults else None
        field = reader.next_field(schema, end)
        while field is not None:
            self.print_name(field)
            self.print_field(reader, schema, field, end)
            if printed is not None:
                printed.add(field)
            field = reader.next_field(schema, end)
        self.pass_unknown_fields(reader, schema, end)

        if printed is not None:
            for field in schema.fields:
                if not field.has_presence and field not in printed:
                    self.print_name(field)
                    self.print_default(field)

    def pass_unknown_fields(self, reader: WireReader, schema: Schema, end: int) -> None:
        if reader.position < end and not self.ignore_unknown:
            raise _unknown_fields.refusal(schema, reader.read_until(end))

    def print_name(self, field: Field) -> None:
        self.start_item()
        self.out.extend(field.json_heading_by_proto_name if self.proto_names else field.json_heading)

    def print_field(self, reader: WireReader, schema: Schema, field: Field, end: int) -> None:
        """Print all that a field holds: a map, a list or one value."""
        if field.is_map:
            self.print_map(reader, schema, field, end)
        elif field.is_repeated:
            self.print_list(reader, schema, field, end)
        else:
            self.print_value(reader, field)

    def print_default(self, field: Field) -> None:
        if field.is_repeated:
            self.out.extend(b"{}" if field.is_map else b"[]")
        else:
            self.print_value(reader_of_defaults(), field)

    def print_list(self, reader: WireReader, schema: Schema, field: Field, end: int) -> None:
        self.open(OPENING_BRACKET)
        while True:
            if reader.is_packed:
                end_of_run = reader.read_length()
                while reader.position < end_of_run:
                    self.start_item()
                    self.print_value(reader, field)
            else:
                self.start_item()
                self.print_value(reader, field)
            if not reader.continues(schema, field, end):
                break
        self.close(CLOSING_BRACKET)

    def print_map(self, reader: WireReader, schema: Schema, field: Field, end: int) -> None:
        entries = reader.read_map(schema, field, end)
        end_of_map = reader.position
        self.descend()
        self.open(OPENING_BRACE)
        for key, start, _ in entries:
            reader.position = start
            reader.scan_entry(field.schema)
            self.start_item()
            self.print_key(field.schema.fields[0], key)
            if reader.value_position == ABSENT:
                self.print_default(field.schema.fields[1])
            else:
                reader.position = reader.value_position
                self.print_value(reader, field.schema.fields[1])
        self.close(CLOSING_BRACE)
        self.depth -= 1
        reader.position = end_of_map

    def print_key(self, field: Field, key: Any) -> None:
        if field.kind == STRING:
            self.print_string(field, key)
        elif field.kind == BOOL:
            self.out.extend(b'"true"' if key else b'"false"')
        else:
            self.out.extend(b'"%d"' % key)
        self.out.extend(b": ")

    def print_value(self, reader: WireReader, field: Field) -> None:
        if field.kind == MESSAGE:
            end = reader.enter_message(field)
            self.descend()
            self.print_message(reader, field.schema.load(), end)
            self.depth -= 1
            reader.leave_message(field, end)
        elif field.kind == STRING:
            self.print_string(field, reader.read_until(reader.read_length()))
        elif field.kind == BYTES:
            self.print_in_quotes(binascii.b2a_base64(reader.read_until(reader.read_length()), newline=False))
        else:
            self.print_number(field, reader.read_bits(field))

    def print_in_quotes(self, text: bytes) -> None:
        self.out.append(QUOTE)
        self.out.extend(text)
        self.out.append(QUOTE)

    def print_string(self, field: Field, value: bytes) -> None:
        if _NEEDS_NO_ESCAPE.skip(value, 0, len(value)) == len(value):
            self.print_in_quotes(value)
        else:
            self.out.extend(_escaped(field, value))

    def print_number(self, field: Field, bits: int) -> None:
        if field.kind == INTEGER and field.largest > _LARGEST_32_BITS:  # JavaScript's numbers would round it.
            self.out.append(QUOTE)
            self.numbers.write_integer(field, bits)
            self.out.append(QUOTE)
        elif field.kind == INTEGER or (field.kind == ENUM and self.enums_as_ints):
            self.numbers.write_integer(field, bits)
        elif field.kind == BOOL:
            self.out.extend(b"true" if bits else b"false")
        elif field.kind == ENUM:
            name = field.enum_names.get(bits)
            if field.is_null_enum:
                self.out.extend(b"null")
            elif name is None:
                self.numbers.write_integer(field, bits)
            else:
                self.print_in_quotes(name)
        elif not self.numbers.write_finite(field, bits):
            if field.descriptor.full_name == "google.protobuf.Value.number_value":
                raise _faults.Fault(
                    f"a Value holds {value_of(field, bits)}, which would read back as a string"
                )
            self.out.extend(_NOT_FINITE[repr(value_of(field, bits))])

    def print_only_field(self, reader: WireReader, schema: Schema, end: int) -> None:
        """Print a wrapper, a Struct, a ListValue or a Value, none of which has braces of its own."""
        field = reader.next_field(schema, end)
        if schema.kind == VALUE and (field is None or field.is_null_enum):
            self.out.extend(b"null")
            if field is not None:
                reader.read_varint()
        elif field is None:
            self.print_default(schema.fields[0])
        else:
            self.print_field(reader, schema, field, end)

    def print_as_one_string(self, schema: Schema, fields: _well_known.Fields) -> None:
        try:
            text = _well_known.to_string(schema.name, fields)
        except ValueError as error:
            raise _faults.Fault(str(error)) from None
        self.out.extend(json.dumps(text).encode())

    def print_any(self, schema: Schema, fields: dict[str, bytes]) -> None:
        if self.open_anys == MAX_ANYS:
            raise _faults.too_many_anys()
        self.open(OPENING_BRACE)
        if fields:
            url, held, data = _anys.contents_for_json(schema, fields)
            self.start_item()
            self.out.extend(b'"@type": ')
            self.print_string(schema.fields[0], url)
            self.open_anys += 1
            self.descend()
            if held.kind == ORDINARY:
                self.print_members(WireReader(data), held, len(data))
            else:
                self.start_item()
                self.out.extend(b'"value": ')
                self.print_message(WireReader(data), held, len(data))
            self.depth -= 1
            self.open_anys -= 1
        self.close(CLOSING_BRACE)


def _escaped(field: Field, value: bytes) -> bytes:
    try:
        return json.dumps(value.decode()).encode()
    except UnicodeDecodeError:  # proto2 allows that.
        name = field.descriptor.full_name
        raise _faults.Fault(
            f"{name} holds a string that is not UTF-8; text and binary keep it whole"
        ) from None
