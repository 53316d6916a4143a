"""Parse protobuf's JSON to wire bytes."""

from __future__ import annotations

from typing import Final

from tfproto._codec import _decimals, _faults, _json_scalars, _well_known
from tfproto._codec._byte_set import DIGITS
from tfproto._codec._decimals import MOST_SAFE_DIGITS
from tfproto._codec._json_scanner import JsonScanner
from tfproto._codec._schema import (
    ANY,
    BOOL,
    BYTES,
    ENUM,
    INTEGER,
    MESSAGE,
    ONE_FIELD,
    ORDINARY,
    STRING,
    VALUE,
    Field,
    Schema,
)
from tfproto._codec._symbols import (
    CLOSING_BRACE,
    CLOSING_BRACKET,
    END,
    LETTER_F,
    LETTER_N,
    LETTER_T,
    MINUS,
    OPENING_BRACE,
    OPENING_BRACKET,
    QUOTE,
)
from tfproto._codec._wire_writer import WireWriter

# The field of a google.protobuf.Value that holds a JSON value, by the value's first byte.
_FIELDS_OF_VALUE: Final = {
    LETTER_N: b"null_value",
    QUOTE: b"string_value",
    LETTER_T: b"bool_value",
    LETTER_F: b"bool_value",
    OPENING_BRACE: b"struct_value",
    OPENING_BRACKET: b"list_value",
}


class JsonParser:
    """Parses one message. With `ignore_unknown`, it skips the fields and single enum values that the schema lacks."""

    def __init__(self, data: bytes, start: int, writer: WireWriter, ignore_unknown: bool) -> None:
        self.scanner = JsonScanner(data, start)
        self.writer = writer
        self.ignore_unknown = ignore_unknown

    def parse_all(self, schema: Schema) -> None:
        self.parse_message(schema)
        if self.scanner.peek() != END:
            raise self.scanner.unexpected("the end of the input")

    def parse_message(self, schema: Schema) -> None:
        if schema.kind == ORDINARY:
            self.parse_object(schema, False)
        elif schema.kind == ONE_FIELD:
            self.parse_field(schema.fields[0])
        elif schema.kind == VALUE:
            name = _FIELDS_OF_VALUE.get(self.scanner.peek(), b"number_value")
            self.parse_field(schema.by_json_name[name])
        elif schema.kind == ANY:
            self.parse_any(schema)
        else:
            self.parse_one_string(schema)

    def open_object(self, schema: Schema) -> bool:
        """Read the brace that opens a message, and tell whether it has any members."""
        if not self.scanner.accept(OPENING_BRACE):
            raise self.scanner.unexpected(f"an object for {schema.name}")
        if self.scanner.peek() != CLOSING_BRACE:
            return True
        self.scanner.position += 1
        return False

    def parse_object(self, schema: Schema, is_in_any: bool) -> None:
        scanner = self.scanner
        first = self.writer.given_count
        has_member = self.open_object(schema)
        while has_member:
            scanner.peek()
            start = scanner.position
            name = scanner.read_key()
            field = schema.by_json_name.get(name)
            if field is None and name.startswith(b"[") and name.endswith(b"]"):
                field = schema.extension_named(name[1:-1].decode())
            if field is not None:
                self.parse_member(field, first, start)
            elif self.ignore_unknown or (is_in_any and name == b"@type"):
                scanner.skip_value(0)
            else:
                raise _faults.no_such_field(schema, name, schema.by_json_name, start)
            has_member = scanner.has_another_item(CLOSING_BRACE)
        self.writer.forget_given(schema, first, scanner.position - 1)

    def parse_member(self, field: Field, first: int, start: int) -> None:
        """Parse the value of a field whose name began at `start`. A null means that the field is not set."""
        first_byte = self.scanner.peek()
        if first_byte == LETTER_N and not _can_be_null(field) and self.scanner.accept_word(b"null"):
            if field.descriptor.containing_oneof is None:
                self.writer.refuse_if_given(field, first, start)
            return
        self.writer.refuse_if_given(field, first, start)
        if (
            field.kind == ENUM
            and self.ignore_unknown
            and not field.is_repeated
            and self.skip_unknown_name(field)
        ):
            return
        self.writer.note_given(field)
        if field.is_repeated:
            self.parse_field(field)
        else:
            self.parse_value(field, first_byte)

    def skip_unknown_name(self, field: Field) -> bool:
        """Pass over a name that an enum lacks, and tell whether there was one."""
        start = self.scanner.position
        if self.scanner.peek() == QUOTE:
            name = self.scanner.read_string("a name")
            if name not in field.enum_bits and not _json_scalars.is_number(name):
                return True
        self.scanner.position = start
        return False

    def parse_field(self, field: Field) -> None:
        """Parse all that a field holds: a map, a list or one value."""
        if field.is_map:
            self.parse_map(field)
        elif field.is_repeated:
            self.parse_list(field)
        else:
            self.parse_value(field, self.scanner.peek())

    def parse_list(self, field: Field) -> None:
        scanner = self.scanner
        if not scanner.accept(OPENING_BRACKET):
            raise _faults.unexpected("a list", scanner.data, scanner.position, field)
        has_item = not scanner.accept(CLOSING_BRACKET)
        while has_item:
            self.parse_value(field, self.scanner.peek())
            has_item = scanner.has_another_item(CLOSING_BRACKET)

    def parse_map(self, field: Field) -> None:
        scanner, writer = self.scanner, self.writer
        if not scanner.accept(OPENING_BRACE):
            raise _faults.unexpected("an object", scanner.data, scanner.position, field)
        entry = field.schema.load()
        keys = set()
        has_item = not scanner.accept(CLOSING_BRACE)
        while has_item:
            scanner.peek()
            position = scanner.position
            writer.write_tag(field)
            start = writer.begin_message(field, position)
            key = self.parse_key(entry.fields[0], position)
            if key in keys:
                raise _faults.Fault("this key is given twice", position)
            keys.add(key)
            self.parse_value(entry.fields[1], scanner.peek())
            writer.finish_message(field, start, position)
            has_item = scanner.has_another_item(CLOSING_BRACE)

    def parse_key(self, field: Field, position: int) -> bytes:
        """Parse a map's key, and return bytes that are the same for every spelling of it."""
        key = self.scanner.read_key()
        self.writer.write_tag(field)
        if field.kind == STRING:
            self.writer.write_bytes(key)
            return key
        start = len(self.writer.out)
        if field.kind == INTEGER:
            self.write_integer(field, key, position)
        elif key in (b"true", b"false"):
            self.writer.write_bits(field, key == b"true")
        else:
            raise _faults.unexpected('"true" or "false"', self.scanner.data, position)
        return bytes(self.writer.out[start:])

    def parse_value(self, field: Field, first_byte: int) -> None:
        """Parse one value, given what `peek` returned."""
        scanner, writer = self.scanner, self.writer
        writer.write_tag(field)
        is_quoted = first_byte == QUOTE
        position = scanner.position
        if field.kind == MESSAGE:
            start = writer.begin_message(field, position)
            self.parse_message(field.schema.load())
            writer.finish_message(field, start, position)
        elif field.kind == STRING:
            writer.write_bytes(scanner.read_string("a string"))
        elif field.kind == BYTES:
            self.parse_bytes(position)
        elif field.kind == BOOL:
            self.parse_bool(field)
        elif field.kind == ENUM:
            self.parse_enum(field, is_quoted, position)
        else:
            text = scanner.read_string("a number") if is_quoted else scanner.read_number("a number")
            if field.kind == INTEGER:
                self.write_integer(field, text, position)
            else:
                self.write_real(field, text, is_quoted, position)

    def parse_bytes(self, position: int) -> None:
        text = self.scanner.read_string("a string in base64")
        value = _json_scalars.from_base64(text)
        if value is None:
            reason = f"this field holds bytes, which JSON gives as base64, not as {_faults.quoted(text)}"
            raise _faults.Fault(reason, position)
        self.writer.write_bytes(value)

    def parse_bool(self, field: Field) -> None:
        is_true = self.scanner.accept_word(b"true")
        if not (is_true or self.scanner.accept_word(b"false")):
            raise self.scanner.unexpected("true or false")
        self.writer.write_bits(field, is_true)

    def parse_enum(self, field: Field, is_quoted: bool, position: int) -> None:
        if field.is_null_enum and self.scanner.accept_word(b"null"):
            self.writer.write_bits(field, 0)
            return
        text = (
            self.scanner.read_string("a name") if is_quoted else self.scanner.read_number("a name in quotes")
        )
        bits = field.enum_bits.get(text)
        if bits is not None:
            self.writer.write_bits(field, bits)
        elif _json_scalars.is_number(text):
            self.write_integer(field, text, position)
        else:
            raise _faults.no_such_enum_value(field, text, position)

    def write_integer(self, field: Field, text: bytes, position: int) -> None:
        size = len(text)
        is_negative = size > 0 and text[0] == MINUS
        start = 1 if is_negative else 0
        if start < size <= MOST_SAFE_DIGITS and DIGITS.skip(text, start, size) == size:
            magnitude = _decimals.integer(text, start, size)
        else:
            value = _json_scalars.whole_number(text)
            if value is None:
                raise _faults.out_of_range(field, text, position)
            magnitude = abs(value)
        if not self.writer.write_integer(field, magnitude, is_negative):
            raise _faults.out_of_range(field, text, position)

    def write_real(self, field: Field, text: bytes, is_quoted: bool, position: int) -> None:
        if is_quoted and not _json_scalars.is_number(text):
            special = _json_scalars.not_finite(text)
            if special is None:
                expected = 'a number, "NaN", "Infinity" or "-Infinity"'
                raise _faults.unexpected(expected, self.scanner.data, position)
            self.writer.write_real(field, special)
            return
        value = _decimals.real(text, 0, len(text))
        if self.writer.is_too_large(field, value):
            raise _faults.Fault(
                f"this field cannot hold {_faults.quoted(text)}, which is too large", position
            )
        self.writer.write_real(field, value)

    def parse_one_string(self, schema: Schema) -> None:
        """Parse a Timestamp, a Duration or a FieldMask."""
        self.scanner.peek()
        position = self.scanner.position
        text = self.scanner.read_string(f"a string for {schema.name}")
        try:
            values = _well_known.from_string(schema.name, text.decode())
        except ValueError as error:
            raise _faults.Fault(f"{_faults.quoted(text)} is not valid: {error}", position) from None
        for name, value in values:
            field = schema.by_text_name[name.encode()]
            self.writer.write_tag(field)
            if field.kind == STRING:
                self.writer.write_bytes(value)
            else:
                self.writer.write_integer(field, abs(value), value < 0)

    def parse_any(self, schema: Schema) -> None:
        """An Any is the object of the message that it holds, with one more member, `@type`, anywhere in it."""
        scanner = self.scanner
        scanner.peek()
        start_of_object = scanner.position
        if not self.open_object(schema):
            return
        scanner.position = start_of_object
        position = self.find_member(schema, b"@type")
        url = scanner.read_string("a type's URL")
        held = schema.type_at(url.decode()) if url.rfind(b"/") > 0 else None
        if held is None:
            raise _faults.unknown_type(url.decode(), position)

        scanner.position = start_of_object
        start = self.writer.begin_any(schema, url, position)
        if held.kind == ORDINARY:
            self.parse_object(held, True)
        else:
            self.parse_well_known_in_any(schema, held)
        self.writer.finish_any(held, start)

    def find_member(self, schema: Schema, wanted: bytes) -> int:
        """Go through an Any's object, and then move to the value of the member that it must have exactly once."""
        scanner = self.scanner
        start_of_object = scanner.position
        positions = []
        has_member = self.open_object(schema)
        while has_member:
            scanner.peek()
            if scanner.read_key() == wanted:
                scanner.peek()
                positions.append(scanner.position)
            scanner.skip_value(0)
            has_member = scanner.has_another_item(CLOSING_BRACE)
        if len(positions) != 1:
            raise _faults.Fault(f'this Any must have exactly one member "{wanted.decode()}"', start_of_object)
        scanner.position = positions[0]
        return scanner.position

    def parse_well_known_in_any(self, schema: Schema, held: Schema) -> None:
        """A type that has a JSON form of its own is the Any's member `value`."""
        scanner = self.scanner
        start_of_object = scanner.position
        self.find_member(schema, b"value")
        scanner.position = start_of_object
        has_member = self.open_object(schema)
        while has_member:
            scanner.peek()
            start = scanner.position
            name = scanner.read_key()
            if name == b"value":
                self.parse_message(held)
            elif name == b"@type" or self.ignore_unknown:
                scanner.skip_value(0)
            else:
                raise _faults.no_such_field(schema, name, [b"value"], start)
            has_member = scanner.has_another_item(CLOSING_BRACE)


def _can_be_null(field: Field) -> bool:
    """Tell whether null is a value that a field holds, rather than a way to leave it unset."""
    is_value = field.kind == MESSAGE and field.schema.kind == VALUE
    return not field.is_repeated and (is_value or field.is_null_enum)
